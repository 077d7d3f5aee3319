//! Builds symidx indexes from ELF files.
//!
//! ```no_run
//! use std::path::Path;
//! use symidx_builder::{Input, Options};
//! # fn main() -> Result<(), symidx_builder::Error> {
//! let built = symidx_builder::build(&Input::open("vmlinux")?, &Options::default())?;
//! symidx_builder::write_atomically(Path::new("vmlinux.symidx"), &built.bytes, 0o666)?;
//! # Ok(()) }
//! ```
//!
//! Work is spread over the current rayon thread pool. The same input gives the
//! same bytes, whatever the number of threads.

mod bundle;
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
mod symbol_list;
mod symbol_set;
mod walk;

pub use bundle::build_kernel;
pub use error::{Cause, Error};
pub use input::{Input, MAX_DECOMPRESSED_SIZE};
pub use options::{DebugFileFinder, Options, PathMap, Progress};
pub use output::{TEMPORARY_PREFIX, write_atomically};
pub use walk::files_under;

pub use probe::{Available, Identity};
pub use segments::with_segments_of;
pub use symbol_list::{ListedModule, ListedSymbol, build_from_list};

use error::At;

/// A finished index.
#[derive(Debug)]
#[non_exhaustive]
pub struct Built {
    /// The file's contents.
    pub bytes: Vec<u8>,
    /// What it lacks and why, a line each, naming the input.
    pub warnings: Vec<String>,
}

/// Indexes an ELF file with whatever debug info can be found.
pub fn build(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    let path = input.path();
    let loaded = load::load(input, options)?;
    options.report(Progress::Stage { name: "encoding", steps: 0 });
    let mut encoder = encode::Encoder::default();
    encoder.add(&loaded.object).at(path)?;
    drop(loaded.object);
    Ok(Built { bytes: encoder.finish().at(path)?, warnings: loaded.warnings })
}
