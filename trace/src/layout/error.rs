//! Why a source gives no layout.

use std::io;
use symidx_symbolizer::Miss;

/// Why a source gives no layout.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A `perf.data` is damaged, or does not place the kernel.
    #[cfg(feature = "profile")]
    #[error(transparent)]
    Recording(#[from] crate::profile::Error),
    /// [`Layout`](symidx_symbolizer::kernel::Layout) refused the source, or the kallsyms in a tracer's file.
    #[error(transparent)]
    Refused(#[from] Miss),
    /// A tracer's file or a dump could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A tracer's file or a dump is cut short or damaged.
    #[error("cut short or damaged: {0}")]
    Malformed(String),
    /// A tracer's file or a dump has a version or a compression that is not known.
    #[error("not supported: {0}")]
    Unsupported(String),
    /// A tracer's file or a dump is sound, but does not say where the kernel was.
    #[error("no kernel addresses: {0}")]
    NoAddresses(String),
    /// A tracer's file or a dump is past a limit that no real one reaches.
    #[error("too large: {0}")]
    TooLarge(String),
}
