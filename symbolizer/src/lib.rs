//! Turns run-time addresses into names and source lines, from symidx indexes.
//!
//! Start with [`Symbolizer`] for live processes and the running kernel, and with
//! [`kernel::Kernel`] for a kernel that ran elsewhere.
//!
//! ```
//! use symidx_symbolizer::{Addresses, Config, Indexer, Store, Symbolizer};
//!
//! # if !cfg!(feature = "build") { return; }
//! fn on_timer() {}
//!
//! // An agent would use `Config::default()`, which keeps its indexes in the user's store.
//! let symbolizer = Symbolizer::new(Config::new(Indexer::new(Store::empty())));
//! let addresses = [on_timer as fn() as usize as u64];
//! let stack = symbolizer.symbolize_process(std::process::id(), &addresses, Addresses::Stack);
//! for answer in stack.iter() {
//!     assert!(answer.symbol.unwrap().name.to_string().contains("on_timer"));
//!     for frame in answer.frames().flatten() {
//!         println!("{:?} at {:?}:{:?}", frame.function, frame.file, frame.line);
//!     }
//! }
//! ```
//!
//! | feature | adds |
//! | --- | --- |
//! | `build` (default) | indexing the ELF files that the store lacks, and changing a store |
//! | `demangle` (default) | `demangle` |
//! | `fetch` | `Servers`, and downloads from `SYMIDX_URLS` and `DEBUGINFOD_URLS` |
//! | `snapshot` | reading and writing kernel snapshots |
//!
//! What this documentation does not show is for symidx's own crates, and may change in any release.

mod address;
mod answer;
mod background;
mod build_id;
mod catalog;
mod config;
#[cfg(feature = "demangle")]
mod demangle;
#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "build")]
mod file_checks;
mod file_space;
#[cfg(feature = "build")]
mod import;
mod indexed;
mod indexer;
#[cfg(feature = "build")]
mod indexing;
pub mod kernel;
mod lru;
mod miss;
mod module;
mod name_table;
#[cfg(feature = "demangle")]
mod pattern;
mod printable;
mod process;
mod query;
mod running_kernel;
mod space;
mod stack;
mod store;
#[cfg(feature = "build")]
mod symbol_list;
mod symbolizer;

pub use address::{AddressKind, Addresses, FileOffset, LinkAddress};
pub use answer::Answer;
pub use build_id::{BuildId, InvalidBuildId};
pub use config::Config;
#[cfg(feature = "demangle")]
pub use demangle::demangle;
#[cfg(feature = "fetch")]
pub use fetch::Servers;
pub use indexed::Indexed;
pub use indexer::{Indexer, WarningSink};
pub use miss::{Miss, Reason};
pub use module::{Module, Symbol};
pub use process::Normalized;
pub use stack::Stack;
#[cfg(feature = "build")]
pub use store::{Collected, GcPolicy, StoreEntry, StoreError};
pub use store::{Store, Stored};
pub use symbolizer::Symbolizer;
pub use symidx_reader::{Frame, Text};

// Within the crate, everything is named from its root.
use internal::*;

/// For symidx's own crates. Not covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::answer::Place;
    #[cfg(feature = "demangle")]
    pub use crate::demangle::readable;
    #[cfg(feature = "build")]
    pub use crate::file_checks::{open_build, open_checked, starts_with};
    pub use crate::file_space::FileSpace;
    #[cfg(feature = "build")]
    pub use crate::import::ImportError;
    pub use crate::kernel::identity::KernelIdentity;
    pub use crate::kernel::kallsyms::{ListedModule, SymbolList};
    pub use crate::name_table::NamedRange;
    #[cfg(feature = "demangle")]
    pub use crate::pattern::Pattern;
    pub use crate::printable::printable;
    pub use crate::process::ProcessSpace;
    pub use crate::query::{Query, Subject, SymbolOffset, parse_hex};
    pub use crate::space::{Candidate, Resolved, Space};
    #[cfg(feature = "build")]
    pub use crate::symbol_list::index_symbol_list;
}
