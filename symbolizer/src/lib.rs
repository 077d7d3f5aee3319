//! Turns run-time addresses into names and source lines, from symidx indexes.
//!
//! Start with [`Symbolizer`] for live processes and the running kernel, and
//! [`kernel::Kernel`] for a kernel that ran elsewhere.
//!
//! | feature | adds |
//! | --- | --- |
//! | `build` (default) | indexing the ELF files that the store lacks |
//! | `demangle` (default) | [`demangle`] |
//! | `fetch` | downloads from `SYMIDX_URLS` and `DEBUGINFOD_URLS` |
//! | `snapshot` | reading and writing kernel snapshots |

mod answer;
mod background;
mod build_id;
mod catalog;
mod display;
#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "build")]
mod import;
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
mod process;
mod query;
mod running_kernel;
mod space;
mod store;
mod symbolizer;

pub use answer::{AddressKind, Addresses, Answer, Place, Stack};
pub use build_id::{BuildId, InvalidBuildId};
#[cfg(feature = "demangle")]
pub use display::demangle;
pub use display::printable;
#[cfg(feature = "fetch")]
pub use fetch::Servers;
#[cfg(feature = "build")]
pub use import::{ImportError, index_symbol_list, open_checked};
pub use indexer::{Indexer, WarningSink};
pub use miss::{Miss, Reason};
pub use module::{FileOffset, Indexed, LinkAddress, Module, Symbol};
pub use name_table::NamedRange;
#[cfg(feature = "demangle")]
pub use pattern::Pattern;
pub use process::{Normalized, ProcessSpace};
pub use query::{Query, Subject, SymbolOffset, parse_hex};
pub use space::{Candidate, FileSpace, Resolved, Space};
#[cfg(feature = "build")]
pub use store::{Collected, GcPolicy, StoreEntry, StoreError};
pub use store::{Store, Stored};
pub use symbolizer::{Config, Symbolizer};
pub use symidx_reader::{Frame, Text};
