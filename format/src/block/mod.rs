//! A block: every row and scope of one window of code.
//!
//! A block stands alone, so a whole inline chain comes from a few adjacent
//! cache lines. Scopes are numbered from 1, outer scopes first; 0 marks a gap.

mod decode;
#[cfg(feature = "write")]
mod encode;
mod header;
mod starts;

pub use decode::{Block, Site};
#[cfg(feature = "write")]
pub use encode::{Contents, Inlined, Place, Row};

/// Log2 of [`WINDOW_SIZE`].
pub const WINDOW_BITS: u32 = 9;

/// The bytes of code that one block describes.
pub const WINDOW_SIZE: u64 = 1 << WINDOW_BITS;

/// Field widths that all of an object's blocks share.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedWidths {
    /// Of an outer scope's function.
    pub function: u8,
    /// Of a far position's file.
    pub file: u8,
    /// Of a far position's line.
    pub line: u8,
}

/// A file and line within a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// This many lines past the function's base line, in its home file.
    Near(u32),
    /// Anywhere else.
    Far {
        /// A row of the files table; 0 if unknown.
        file: u32,
        /// The line; 0 if unknown.
        line: u32,
    },
}
