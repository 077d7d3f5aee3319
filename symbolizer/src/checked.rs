//! Opens a file only if it is what it should be.

use crate::model::{BuildId, Indexed};
use std::path::Path;
use symidx_builder::internal::Identity;
use symidx_builder::{Cause, Error, Input};

/// Opens an index and checks every byte of it against its checksums.
pub fn open_checked(path: &Path) -> Result<Indexed, Error> {
    let malformed = |error: &dyn std::fmt::Display| Cause::Malformed(error.to_string()).at(path);
    let index = Indexed::open(path).map_err(|error| malformed(&error))?;
    index.verify().map_err(|error| malformed(&error))?;
    Ok(index)
}

/// The ELF file at `path`, if it is the build `id`.
pub fn open_build(path: &Path, id: &BuildId) -> Option<Input> {
    Input::open(path).ok().filter(|input| is_build(input, id))
}

pub(crate) fn is_build(input: &Input, id: &BuildId) -> bool {
    Identity::of(input).is_ok_and(|identity| identity.id == id.as_bytes())
}
