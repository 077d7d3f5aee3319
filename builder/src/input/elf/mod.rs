//! The structure of an ELF file: headers, sections and tables. `read` decides what they mean.

pub mod dynamic;
mod file;
pub mod identity;
mod prefix;
pub mod relocate;
mod section_data;
pub mod tables;

pub use file::{Elf, Section};
pub use prefix::{Prefix, spill};
pub use section_data::{SectionStream, decompressed};
