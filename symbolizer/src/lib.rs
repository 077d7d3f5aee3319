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
//! | `build` (default) | indexing the ELF files that the store lacks |
//! | `demangle` (default) | `demangle` |
//! | `fetch` | `Servers`, and downloads from `SYMIDX_URLS` and `DEBUGINFOD_URLS` |
//! | `json` | `Serialize` for what is in [`report`], and `report::to_json` |
//! | `snapshot` | kernel snapshots, and `Layout::read_source` |
//!
//! Without `build`, the crate only reads the store, and links no DWARF parser.
//!
#![doc = include_str!("guide.md")]

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
pub mod source;

pub mod process;

mod cache;

mod space;

pub mod report;

mod config;

mod target;

mod open;

mod walker_data;

mod symbolizer;

/// Linux kernels. A [`Layout`](kernel::Layout) describes one boot, and a [`Kernel`](kernel::Kernel) joins it with indexes.
pub mod kernel {
    pub use symidx_kernel::{Kernel, Layout, LoadedModule, Slide};
    #[cfg(feature = "snapshot")]
    pub use symidx_kernel::{LayoutError, SnapshotError};
}

pub use config::{Config, Counters};
pub use space::{Found, Match, MatchKind, Origin, PlacedSymbol, Query, Search, Space};
pub use symbolizer::Symbolizer;
pub use symidx_base::text::printable;
pub use symidx_base::thread::Priority;
pub use symidx_base::{Clock, LogEntry, LogLevel, Warning, WarningKind};
#[cfg(feature = "demangle")]
pub use symidx_model::demangle;
pub use symidx_model::{
    AddressKind, Addresses, Answer, BuildId, Error, FileOffset, HeldNames, Indexed, InvalidBuildId, KeptName,
    LinkAddress, Miss, Module, Normalized, Place, Reason, Spelled, Spelling, Stack, Symbol,
};
pub use symidx_reader::unwind::{Architecture, Registers, StackCopy, StackFrame, Stop};
pub use symidx_reader::{Frame, Text};
#[cfg(feature = "fetch")]
pub use symidx_store::Servers;
pub use symidx_store::{
    Budget, Collected, GcPolicy, Indexer, LogSink, Mode, ModuleFiles, Store, StoreEntry, StoreError, Stored,
};
#[cfg(feature = "build")]
pub use symidx_store::{ImportError, serve_as_child};
pub use target::{InvalidTarget, OpenOptions, Target};
pub use walker_data::{Part, UnwindRows};
