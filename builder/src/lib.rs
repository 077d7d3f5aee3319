//! Builds symidx indexes from ELF files: [`build`] for one file, [`build_kernel`] for a kernel and its modules.
//!
//! ```
//! use symidx_builder::{Input, Options};
//!
//! let program = Input::open(std::env::current_exe()?)?;
//! let built = symidx_builder::build(&program, &Options::default())?;
//! let index = symidx_reader::Index::parse(&built.bytes)?;
//! assert!(index.main_object().symbols_named(b"main").next().is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Readers map an index, so never write over one: write a new file and rename it.
//!
//! Work is spread over the current rayon thread pool. The same input gives the
//! same bytes, whatever the number of threads.
//!
//! What this documentation does not show is for symidx's own crates, and may change in any release.

mod bundle;
mod decompress;
mod dwarf;
mod elf;
mod encode;
mod error;
mod go;
mod input;
mod kernel;
mod layers;
mod load;
mod locate;
mod merge;
mod model;
mod names;
mod options;
mod output;
mod probe;
mod segments;
mod single;
mod symbol_list;
mod symbol_set;
mod types;
mod unwind;
mod walk;
mod walker_data;

pub use bundle::build_kernel;
pub use error::{Cause, Error};
pub use input::Input;
pub use options::{DebugFileFinder, Options, PathMap, Progress};
pub use single::build;

/// For symidx's own crates. Not covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::output::write_atomically;
    pub use crate::probe::{Available, Identity};
    pub use crate::segments::with_segments_of;
    pub use crate::single::build_walker_data;
    pub use crate::symbol_list::{ListedModule, ListedSymbol, build_from_list};
    pub use crate::walk::files_under;
}

/// A finished index.
#[derive(Debug)]
#[non_exhaustive]
pub struct Built {
    /// The file's contents.
    pub bytes: Vec<u8>,
    /// What it lacks and why, a line each, naming the input.
    pub warnings: Vec<String>,
}
