use std::path::PathBuf;

/// Why a debug file was not written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The index is damaged.
    #[error(transparent)]
    Index(#[from] symidx_reader::Error),
    /// The index lacks something that the file needs, or has something that it cannot hold.
    #[error("{0}")]
    Unsuitable(String),
    /// A file or folder of a tree could not be written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

impl Error {
    pub(crate) fn unwritable(cause: impl std::fmt::Display) -> Self {
        Self::Unsuitable(format!("its index does not fit a debug file: {cause}"))
    }
}
