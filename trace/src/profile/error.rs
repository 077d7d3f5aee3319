//! Why a recording gave no profile.

use std::io;
use symidx_symbolizer::Miss;

/// Why a recording gave no profile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is damaged, or is no recording. The text says which.
    #[error("{0}")]
    Malformed(String),
    /// It has no sample, or none that the filter lets through. The text says what it has.
    #[error("{0}")]
    Empty(String),
    /// The filter names events that count different things, or two profiles that are compared do.
    #[error("{0}")]
    Unlike(String),
    /// The layout that was given is of another kernel.
    #[error(transparent)]
    Layout(Miss),
}
