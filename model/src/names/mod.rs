//! Where a module's names come from at run time: an index, or a list, which is read into a table.

mod demangled;
mod hashed;
mod in_part;
mod indexed;
mod jit_dump;
mod jit_map;
mod kallsyms;
mod table;

pub(crate) use demangled::DemangledNames;
pub(crate) use hashed::HashedNames;
pub use in_part::PartReader;
pub use indexed::{Indexed, Shortfall};
pub use jit_dump::{JitDump, JitLoad};
pub use jit_map::parse_perf_map;
pub use kallsyms::{ListedModule, PAGE_SIZE, SymbolList, addresses_hidden};
pub use table::{NameTable, NamedRange, SourceLine, Symbol, is_code};

/// What gives a module its names.
#[derive(Debug)]
pub enum NameSource {
    /// An index.
    Index(Indexed),
    /// A table, whose link-time addresses are its run-time ones.
    Names(NameTable),
    /// Nothing, for this reason.
    Missing(crate::miss::Miss),
}
