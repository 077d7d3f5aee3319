//! The one rule for whether a stored index may be used.
//!
//! An index is sound if it opens, passes its checksums and holds the build that it is filed under.
//! Any other counts as absent, so that it is built or fetched again, and is reported as [`Damage`].

use super::seal;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};
use symidx_base::{Cause, Error};
use symidx_model::{BuildId, Indexed};
use symidx_reader::OpenError;

/// A file in a store that cannot be used.
#[derive(Debug)]
pub(crate) struct Damage {
    pub path: PathBuf,
    pub cause: OpenError,
}

/// How much of an index is read to check it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// Every byte.
    Everything,
    /// Every byte, unless the file is large and has a [seal](seal).
    UnlessSealed,
    /// The same, and a large file that passes is sealed.
    AndSeal,
    /// Only its header, for a caller that will not look anything up.
    Header,
}

impl Damage {
    pub(super) fn new(path: &Path, what: impl fmt::Display) -> Self {
        let cause = io::Error::new(io::ErrorKind::InvalidData, what.to_string());
        Self { path: path.to_owned(), cause: OpenError::Io(cause) }
    }

    /// False for a file that another user, or a later release, may be able to read.
    pub fn is_certain(&self) -> bool {
        use symidx_reader::Error::{UnknownRequiredSection, UnknownVersion};
        match &self.cause {
            OpenError::Format(error) => !matches!(error, UnknownVersion(_) | UnknownRequiredSection(_)),
            OpenError::Io(error) => error.kind() == io::ErrorKind::InvalidData,
            _ => false,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot use {}: {}", self.path.display(), self.cause)
    }
}

/// The object `id` of the index at `path`; `None` if there is no such file.
pub(super) fn open_sound(path: &Path, id: &BuildId, check: Check) -> Result<Option<Indexed>, Damage> {
    let Ok(file) = fs::metadata(path) else { return Ok(None) };
    let damage = |cause| Damage { path: path.to_owned(), cause };
    let index = match Indexed::open(path) {
        Err(OpenError::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(damage)?,
    };
    let is_trusted = match check {
        Check::Everything => false,
        Check::UnlessSealed | Check::AndSeal => seal::is_sealed(&file),
        Check::Header => true,
    };
    if !is_trusted {
        index.verify().map_err(|error| damage(OpenError::Format(error)))?;
        seal::remember(&file);
        if check == Check::AndSeal {
            seal::put_on(path, &file);
        }
    }
    index.sibling_with_id(id).map(Some).ok_or_else(|| Damage::new(path, "it is the index of another build"))
}

/// Opens an index and checks every byte of it against its checksums.
pub fn open_checked(path: &Path) -> Result<Indexed, Error> {
    let malformed = |error: &dyn std::fmt::Display| Cause::Malformed(error.to_string()).at(path);
    let index = Indexed::open(path).map_err(|error| malformed(&error))?;
    index.verify().map_err(|error| malformed(&error))?;
    Ok(index)
}
