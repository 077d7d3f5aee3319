//! Folders of debug files, by build ID.

use crate::error::Error;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use symidx_builder::Identity;
use symidx_builder::Input;
use symidx_reader::Object;

/// How a tree names its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TreeKind {
    /// `.build-id/ab/cdef.debug`, as in `/usr/lib/debug`.
    BuildId,
    /// `buildid/abcdef/debuginfo`, which a debuginfod client asks a web server for.
    Debuginfod,
}

/// What became of a file of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is new, or took the place of an exported one.
    Written,
    /// The same bytes were there.
    Unchanged,
    /// Something that symidx did not write is there, and was left alone.
    Kept,
}

/// A folder of debug files, which others may have written to as well.
#[derive(Clone, Debug)]
pub struct Tree {
    root: PathBuf,
    kind: TreeKind,
}

/// Whether `path` is a regular file that symidx exported. A symbolic link is not.
pub fn is_exported(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_file())
        && Input::open(path).and_then(|input| Identity::of(&input)).is_ok_and(|file| file.is_export)
}

impl Tree {
    /// The tree in the folder `root`, which need not exist yet.
    pub fn new(root: impl Into<PathBuf>, kind: TreeKind) -> Self {
        Self { root: root.into(), kind }
    }

    /// Where the debug file of `object` belongs. `None` if it has no build ID, by which tools would find it.
    pub fn path_of(&self, object: Object<'_>) -> Option<PathBuf> {
        let id = object.build_id().ok().filter(|id| !id.is_empty() && !object.has_content_id())?;
        let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        Some(self.root.join(match self.kind {
            TreeKind::BuildId => format!(".build-id/{}/{}.debug", &hex[..2], &hex[2..]),
            TreeKind::Debuginfod => format!("buildid/{hex}/debuginfo"),
        }))
    }

    /// Writes the debug file of `object`, so that readers see all of it or none.
    pub fn add(&self, object: Object<'_>) -> Result<Outcome, Error> {
        let path = self.path_of(object).ok_or_else(|| Error::Unsuitable("it has no build ID".into()))?;
        let is_foreign = || fs::symlink_metadata(&path).is_ok() && !is_exported(&path);
        if is_foreign() {
            return Ok(Outcome::Kept);
        }
        let bytes = crate::debug_file(object)?;
        place(&path, &bytes).map_err(|cause| Error::Io { path, cause })
    }
}

/// Looks again at what is there, since a package may have been installed meanwhile.
fn place(path: &Path, bytes: &[u8]) -> io::Result<Outcome> {
    if is_exported(path) && fs::read(path)? == bytes {
        return Ok(Outcome::Unchanged);
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // The error is cut down to its kind, since the temporary name means nothing to the user.
    let mut file = tempfile::Builder::new()
        .prefix(".symidx-tmp-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .map_err(|error| error.kind())?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    match if is_exported(path) { file.persist(path) } else { file.persist_noclobber(path) } {
        Ok(_) => Ok(Outcome::Written),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(Outcome::Kept),
        Err(failure) => Err(failure.error),
    }
}
