//! Writes an object of an index as an ELF debug file, for gdb, perf, elfutils and other tools that read DWARF.
//!
//! The file has symbols, lines and inlined calls, and no types or variables. The same index gives the same bytes.
//!
//! ```no_run
//! let bytes = std::fs::read("app.symidx")?;
//! let index = symidx_reader::Index::parse(&bytes)?;
//! std::fs::write("app.debug", symidx_export::debug_file(index.main_object())?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dwarf;
mod elf;
mod error;
mod image;
mod machine;
mod segments;
mod tree;

pub use error::Error;
pub use tree::{Outcome, Tree, TreeKind, is_exported, is_fuller_export};

/// The debug file of `object`.
///
/// Checksums are not checked. Calls that are inlined thousands deep take several MiB of stack.
pub fn debug_file(object: symidx_reader::Object<'_>) -> Result<Vec<u8>, Error> {
    let image = image::Image::of(object)?;
    elf::write(&image, dwarf::write(&image)?)
}
