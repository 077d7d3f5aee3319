//! Why there is no answer, and why a question could not be asked.

use std::fmt;
use std::path::PathBuf;

/// Why an address has no answer. Later releases may add reasons.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Reason {
    /// Nothing is loaded at the address.
    Unmapped,
    /// The file offset is in no load segment.
    InvalidFileOffset,
    /// Something needed to place the address is missing: a mapping's file, segments or the kernel's slide.
    MissingComponent,
    /// No index or symbols exist for what is loaded there.
    MissingSymbols,
    /// The index has nothing at the address, or no such name.
    UnknownAddress,
    /// A server failed.
    FetchError,
    /// The file has no build ID.
    NoBuildId,
    /// The index or download is of another build.
    BuildIdMismatch,
    /// The index is being made in the background.
    Pending,
    /// The process or its file may not be read.
    PermissionDenied,
    /// `kernel.kptr_restrict` hides the kernel's addresses.
    AddressesHidden,
    /// The process is gone.
    ProcessExited,
    /// The query is neither an address nor a name.
    InvalidQuery,
    /// Several symbols or modules fit.
    Ambiguous,
    /// Reading a file's lines would take more than the symbolizer may spend. It still has names.
    OverBudget,
    /// It is one of perf's `PERF_CONTEXT_*` markers in a stack, and no address.
    ContextMarker,
}

impl Reason {
    /// In the order of their numbers.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Its name in JSON output, such as `unknown_address`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// A miss with this reason.
    pub fn because(self, detail: impl fmt::Display) -> Miss {
        Miss { reason: self, detail: detail.to_string() }
    }
}

/// Why a whole module has no answers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Miss {
    /// For programs.
    pub reason: Reason,
    /// For people: what was tried, and what to do.
    pub detail: String,
}

impl Miss {
    /// Its detail, starting with the name of the `file` that it is about.
    pub fn about(&self, file: &str) -> String {
        if self.detail.starts_with(file) { self.detail.clone() } else { format!("{file}: {self}") }
    }
}

/// Why a target could not be opened or searched. An address without an answer is no error: it has a
/// [`Reason`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is not an index that this release can read.
    #[error("{}: {cause}", .path.display())]
    UnreadableIndex {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: symidx_reader::OpenError,
    },
    /// Part of an open index cannot be decoded.
    #[error("the index of {module}: {cause}")]
    DamagedIndex {
        /// The module whose index it is.
        module: String,
        /// What is wrong with it.
        cause: symidx_reader::Error,
    },
    /// The file could not be indexed.
    #[error(transparent)]
    Build(#[from] symidx_base::Error),
    /// The target has no symbols at all.
    #[error(transparent)]
    Unavailable(#[from] Miss),
    /// The target is of the wrong kind, or lacks what was asked of it. The text says what to do.
    #[error("{0}")]
    Unsuitable(String),
}
