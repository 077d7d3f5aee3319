//! The structure of an ELF file: headers, sections and tables. `read` decides what they mean.

pub mod dynamic;
mod file;
pub mod identity;
pub mod relocate;
mod section_data;
mod spill;
pub mod tables;

pub use file::{Elf, Section};
pub use section_data::{SectionStream, decompressed};
pub use spill::spill;
