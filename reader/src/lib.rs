//! Looks addresses and names up in a symidx index.
//!
//! Opening takes constant time, every answer borrows from the bytes, no lookup
//! allocates, and no bytes cause a panic. Addresses are link-time addresses.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bytes = std::fs::read("vmlinux.symidx")?;
//! let index = symidx_reader::Index::parse(&bytes)?;
//! for frame in index.frames(0xffffffff8146fc05) {
//!     let frame = frame?;
//!     println!("{:?} at {:?}:{:?}", frame.function, frame.file, frame.line);
//! }
//! if let Some(symbol) = index.symbol(0xffffffff8146fc05)? {
//!     println!("{} starts at {:#x}", symbol.name, symbol.start);
//! }
//! # Ok(()) }
//! ```
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "mmap")]
extern crate std;

mod batch;
mod calls;
mod frames;
mod index;
#[cfg(feature = "mmap")]
mod mapped;
mod names;
mod object;
mod prefetch;
mod scan;
mod symbols;
mod text;
mod types;
pub mod unwind;

pub use calls::{Callee, Calls, MarkedFile, Twin};
pub use frames::{Frame, Frames};
pub use index::Index;
#[cfg(feature = "mmap")]
pub use mapped::{MappedIndex, OpenError};
pub use object::{ElfKind, Object, Section, Segment};
pub use scan::{InlinedSite, Row};
pub use symbols::{Binding, Symbol};
pub use symidx_format::types::TypeKind;
pub use symidx_format::{Error, Part};
pub use text::Text;
pub use types::{Field, TypeLayout};
