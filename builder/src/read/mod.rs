//! Readers, each of which turns one kind of information into the model.

pub mod dwarf;
pub mod elf;
pub mod go;
pub mod index;
pub mod types;
pub mod unwind;
