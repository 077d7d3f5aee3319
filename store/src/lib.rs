//! Gets the index of a file or a build: from a [`Store`] on disk, or else by building or fetching it.
//!
//! Programs use this through `symidx-symbolizer`, which has the same features.

// What only building needs is still compiled without it, which spares a condition on each item.
#![cfg_attr(not(feature = "build"), allow(dead_code, unused_imports))]

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod disk;

#[cfg_attr(not(feature = "fetch"), path = "no_fetch.rs")]
mod fetch;

mod settings;

#[cfg_attr(not(feature = "build"), path = "no_build.rs")]
mod build;

mod indexer;

pub use build::SourceArchive;
#[cfg(feature = "build")]
pub use build::{ImportError, build_file, build_kernel, embed, serve_as_child};
pub use disk::{ByRelease, Collected, GcPolicy, Store, StoreEntry, StoreError, Stored, fitted};
#[cfg(feature = "fetch")]
pub use fetch::Servers;
pub use indexer::id_of;
pub use settings::{Budget, FileOptions, Indexer, LARGE_DEBUG_INFO, LogSink, Mode, ModuleFiles, WalkerData};
