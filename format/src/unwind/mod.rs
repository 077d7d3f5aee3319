//! Unwind rows, as `spec/unwind.md` describes them.

#[cfg(feature = "write")]
pub mod flat;
mod rows;
mod rule;

#[cfg(feature = "write")]
pub use rows::write_rows;
pub use rows::{Page, Run, Runs};
pub use rule::{Architecture, Cfa, Rule, Rules, Saved, sigreturn_code};

use crate::records::Span;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// What the object at the same position in the objects section has.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Object {
    /// Its pages, by address.
    pub pages: Span,
    /// Its rules, the commonest first.
    pub rules: Span,
}
