//! Builds an index in another process, whose memory is capped and whose death costs only that index.
//!
//! The child gets a [`BuildRequest`] as its arguments, unless it is a copy of its parent, and the ELF file as its standard input. It writes the index to its
//! standard output, and reports to its standard error. The parent does all downloading, and all writing to the store.

mod parent;
mod protocol;
mod serve;
mod start;

pub(super) use parent::run;
pub(super) use protocol::{BuildRequest, Depth};
pub use serve::serve_as_child;
