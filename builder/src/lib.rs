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
mod types;
mod unwind;
mod walk;
mod walker_data;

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
    // First, so that a misspelt type costs no build.
    let walker_data = walker_data::read(input, options)?;
    let loaded = match load::load(input, options) {
        // A stripped static program keeps its `.eh_frame`.
        Err(error @ Error { cause: Cause::NoSymbols(_), .. })
            if options.unwind || !options.types.is_empty() =>
        {
            load::Loaded { object: walker_data::bare_object(input)?, warnings: vec![error.to_string()] }
        }
        loaded => loaded?,
    };
    finish(input, loaded, walker_data, options)
}

/// As [`build`], with only the unwind rows and types that `options` asks for: no symbols or lines.
pub fn build_walker_data(input: &Input, options: &Options<'_>) -> Result<Built, Error> {
    let loaded = load::Loaded { object: walker_data::bare_object(input)?, warnings: Vec::new() };
    finish(input, loaded, walker_data::read(input, options)?, options)
}

fn finish(
    input: &Input,
    loaded: load::Loaded,
    (walker_data, warnings): (model::WalkerData, Vec<String>),
    options: &Options<'_>,
) -> Result<Built, Error> {
    options.report(Progress::Stage { name: "encoding", steps: 0 });
    let mut encoder = encode::Encoder::default();
    encoder.add_with(&loaded.object, &walker_data).at(input.path())?;
    drop(loaded.object);
    Ok(Built { bytes: encoder.finish().at(input.path())?, warnings: [loaded.warnings, warnings].concat() })
}
