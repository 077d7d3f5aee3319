//! A file, and what is wrong with it.

use std::io;
use std::path::{Path, PathBuf};

/// Why a file could not be indexed or written: a file, and what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    /// The file at fault, which may be a debug file rather than the input.
    pub path: PathBuf,
    /// What is wrong.
    pub cause: Cause,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// It could not be read or written.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// It is something other than ELF.
    #[error("not an ELF file")]
    NotElf,
    /// It ends before the named part does.
    #[error("truncated: {0} lies past the end of the file")]
    Truncated(String),
    /// Its contents contradict themselves.
    #[error("{0}")]
    Malformed(String),
    /// It uses something that symidx does not know, and will not guess at.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// It is past one of the stated limits.
    #[error("too large: {0}")]
    TooLarge(String),
    /// It belongs to another build.
    #[error("{0}")]
    Mismatch(String),
    /// There is nothing to index. The text says where debug info was sought.
    #[error("no symbols and no debug info; {0}")]
    NoSymbols(String),
    /// It lacks the unwind info or the type that was asked for. The text lists what it has instead.
    #[error("{0}")]
    Absent(String),
    /// A name fits types with different layouts. The text lists them.
    #[error("{0}")]
    Ambiguous(String),
    /// It is sound, and what was asked cannot be done with it or to it.
    #[error("{0}")]
    Refused(&'static str),
    /// It is named as an output, and is this, which must not be lost.
    #[error("the output would replace {0}; name another file, or remove this one first")]
    Precious(&'static str),
}

impl Cause {
    /// Names the file that has this fault.
    pub fn at(self, path: impl AsRef<Path>) -> Error {
        Error { path: path.as_ref().to_owned(), cause: self }
    }

    /// Its contents contradict themselves, as `what` says.
    pub fn malformed(what: impl Into<String>) -> Self {
        Self::Malformed(what.into())
    }
}
