//! What ELF itself says: which file it is, where it loads, and its symbols.

pub mod code_samples;
pub mod descriptors;
pub mod header;
pub mod kernel;
mod plt;
pub mod symbol_tables;
mod symbols;

pub mod trampolines;
