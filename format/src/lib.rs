//! The bytes of a symidx index, as `spec/index.md` describes them.
//!
//! Each structure's encoder sits beside its decoder. Decoders take any bytes
//! without panicking; encoders need the `write` feature. Programs that only
//! look addresses up want `symidx-reader`, whose interface is stable: this
//! crate's follows the needs of the reader and the builder.
#![no_std]

#[cfg(feature = "write")]
extern crate alloc;

pub mod bits;
pub mod block;
pub mod calls;
pub mod container;
mod error;
pub mod export_note;
pub mod limits;
pub mod records;
pub mod symbols;
pub mod table;
pub mod types;
pub mod unwind;

pub use error::{Error, Part};

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, ..Default::default() }
}
