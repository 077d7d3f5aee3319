//! What the store, the kernels and the symbolizer of symidx speak in: addresses, modules, names, answers and misses.
//!
//! Programs use these through `symidx-symbolizer`.

mod address;
mod answer;
mod build_id;
mod calls;
mod elf;
mod frame_kind;
mod instructions;
mod loaded;
mod marks;
mod miss;
mod module;
mod name_cache;
mod names;
mod pattern;
mod spelling;
mod stack;
mod tally;

pub use address::{FileOffset, LinkAddress};
pub use answer::{Answer, Normalized, Place};
pub use build_id::{BuildId, InvalidBuildId};
pub use calls::{Link, Linked, calls_of, is_telling, link};
pub use elf::{ElfBytes, ElfFile, ElfImage, is_c_library};
pub use frame_kind::{
    AddressKind, Addresses, Callee, KindReader, Marker, is_exception_entry, is_listed, may_be_exception_entry,
};
pub use loaded::{Inode, KERNEL_IMAGE, Provenance, is_kernel_address, is_kernel_image, kernel_module_name};
pub use marks::{inlined_entries, line_starts};
pub use miss::{Error, Miss, Reason};
pub use module::{Module, plain_module_name, same_module_name};
pub use name_cache::{HeldNames, KeptName, NameRoom, Spelled};
pub use names::{
    Indexed, JitDump, JitLoad, ListedModule, NameSource, NameTable, NamedRange, PAGE_SIZE, PartReader,
    Shortfall, SourceLine, Symbol, SymbolList, addresses_hidden, is_code, parse_perf_map,
};
pub use pattern::{LTO_SUFFIX, Pattern, without_parameters};
pub use spelling::Spelling;
#[cfg(feature = "demangle")]
pub use spelling::demangle::demangle;
pub use stack::{Request, Stack, answer_all};
pub use symidx_reader::Segment;
pub use tally::Tallies;
