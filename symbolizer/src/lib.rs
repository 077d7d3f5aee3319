//! Turns run-time addresses into names and source lines, from symidx indexes.
//!
//! A [`Symbolizer`] opens any [`Target`] (a file, a build ID, a process or a kernel) as a [`Space`], which
//! does [`lookup`](Space::lookup) and [`find`](Space::find). [`report`] prints the answers as the command
//! does. An agent with many stacks calls the symbolizer itself, which remembers processes between calls:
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
//! stack.for_each(|answer, frames| {
//!     assert!(answer.symbol.unwrap().name.to_string().contains("on_timer"));
//!     for frame in frames.unwrap_or_default() {
//!         println!("{:?} at {:?}:{:?}", frame.function, frame.file, frame.line);
//!     }
//! });
//! ```
//!
//! | feature | adds |
//! | --- | --- |
//! | `build` (default) | indexing the ELF files that the store lacks, and changing a store |
//! | `demangle` (default) | `demangle` |
//! | `fetch` | `Servers`, and downloads from `SYMIDX_URLS` and `DEBUGINFOD_URLS` |
//! | `json` | `Serialize` for what is in [`report`], and `report::to_json` |
//! | `snapshot` | reading and writing kernel snapshots |

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod guest;

mod text;

mod model;

pub mod source;

mod procfs;

#[cfg(feature = "build")]
mod checked;

mod store;

#[cfg(feature = "fetch")]
mod fetch;

mod indexer;

pub mod kernel;

mod cache;

mod space;

pub mod report;

mod live;

#[cfg(feature = "fetch")]
pub use fetch::Servers;
pub use indexer::{Budget, Indexer, LogSink, Mode, TypedWarningSink, WarningSink};
#[cfg(feature = "build")]
pub use indexer::{ImportError, ModuleFiles, serve_as_child};
pub use live::{Config, Counters, InvalidTarget, OpenOptions, Symbolizer, Target};
#[cfg(feature = "build")]
pub use live::{Part, UnwindRows};
pub use model::{
    AddressKind, Addresses, Answer, BuildId, Clock, Error, FileOffset, Indexed, InvalidBuildId, LinkAddress,
    LogEntry, LogLevel, Miss, Module, Normalized, Place, Reason, Spelled, SpelledMemory, Stack, Symbol,
    Warning, WarningKind,
};
pub use space::{Found, Match, MatchKind, Origin, PlacedSymbol, Query, Search, Space};
#[cfg(feature = "build")]
pub use store::{Collected, GcPolicy, StoreEntry, StoreError};
pub use store::{Store, Stored};
pub use symidx_reader::{Frame, Text};
#[cfg(feature = "demangle")]
pub use text::demangle;
pub use text::{Spelling, printable};
