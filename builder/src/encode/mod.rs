//! Turns objects of the model into the bytes of an index.
//!
//! An object's rows are packed as it is added, so a bundle of thousands needs
//! little more memory than its largest. Strings wait until all are known.

mod blocks;
mod calls;
mod encoder;
mod functions;
#[cfg(test)]
mod round_trip;
mod span;
mod strings;
mod symbols;
mod types;
mod unwind;

pub use encoder::{Encoder, REVISION};
