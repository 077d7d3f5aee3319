//! The calls that make an index: of one file, of a kernel and its modules, or of a list of symbols.

mod bundle;
mod collection;
mod embed;
mod join;
mod kernels;
mod member;
mod object;
mod partial;
mod probe;
mod single;
mod symbol_list;
mod threads;
mod unpack;

pub use bundle::{build_bundle, build_kernel};
pub use collection::Collection;
pub use embed::{Embedded, Host};
pub use join::join;
pub use kernels::{KernelFiles, kernels_in};
pub use partial::Partial;
pub use probe::{Available, DebugInfo, Identity, code_samples, debug_section};
pub use single::{build, build_symbols, build_walker_data, build_without_dwarf};
pub use symbol_list::{ListedModule, ListedSymbol, build_from_list};
pub use threads::{default_threads, start_threads, threads_for};
