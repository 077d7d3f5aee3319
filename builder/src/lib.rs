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
//! Work is spread over the current rayon thread pool, or over [threads of its own](Options::threads).
//! The same input gives the same bytes, whatever the number of threads. If no thread can be
//! started, the calling thread does all the work.

// Each module uses only those in the groups above it.
mod error;

mod unpacked;

mod options;

mod warning;

mod model;

mod input;

mod locate;

mod read;

mod encode;

mod build;

pub use build::{
    Available, Collection, DebugInfo, Embedded, Host, Identity, KernelFiles, ListedModule, ListedSymbol,
    Partial, build, build_bundle, build_from_list, build_kernel, build_symbols, build_walker_data,
    build_without_dwarf, code_samples, debug_section, default_threads, join, kernels_in, start_threads,
    threads_for,
};
pub use encode::REVISION;
pub use error::{Cause, Error};
pub use input::{Input, Listing, SourceArchive, decoder, files_and_links_under, is_package, read_package};
pub use locate::open_debug_file;
pub use options::{DebugFileFinder, Options, PathMap, Progress};
pub use read::elf::kernel::{is_named_as_image, module_in_path, release_in_path};
pub use read::elf::symbol_tables::indirect_functions;
pub use read::unwind::jit_unwind_rows;
pub use warning::{Built, Warning, WarningKind};
