//! Why a build fails.

use std::io;
use std::path::Path;

pub use symidx_base::{Cause, Error};

/// A [`Cause`] that `?` also makes of gimli's error, whose type must stay out of the public API.
#[derive(Debug)]
pub(crate) struct Fault(Cause);

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self(error.into())
    }
}

impl From<gimli::Error> for Fault {
    fn from(error: gimli::Error) -> Self {
        Self(match error {
            // Damage gives any number, and seldom the next.
            gimli::Error::UnknownVersion(version @ 6..=7) => Cause::Unsupported(format!("DWARF {version}")),
            error => Cause::Malformed(format!("malformed DWARF: {error}")),
        })
    }
}

/// The error for a `fault` of the file at `path`.
pub(crate) fn fault_at(fault: impl Into<Fault>, path: impl AsRef<Path>) -> Error {
    fault.into().0.at(path)
}

/// Adds the file's name to a failure.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<Fault>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|fault| fault_at(fault, path))
    }
}

pub(crate) fn malformed_elf(error: object::Error) -> Cause {
    Cause::Malformed(format!("malformed ELF: {error}"))
}
