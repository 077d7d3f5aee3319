//! Folders of debug files, by build ID.

use crate::error::Error;
use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use symidx_base::output::{Readers, prepare, starts_with};
use symidx_builder::{Identity, Input, files_and_links_under};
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
    /// A fuller file of that build is there, or something that symidx did not write. It was left alone.
    Kept,
}

/// A folder of debug files, which others may have written to as well.
#[derive(Clone, Debug)]
pub struct Tree {
    root: PathBuf,
    kind: TreeKind,
    /// The builds whose debug files are elsewhere in the tree, where tools look only if the build ID leads to none.
    by_link: OnceLock<HashSet<Vec<u8>>>,
}

/// Whether `path` is a regular file that symidx exported. A symbolic link is not.
pub fn is_exported(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_file())
        && Input::open(path).and_then(|input| Identity::of(&input)).is_ok_and(|file| file.export.is_some())
}

/// Whether the file at `path` is an export of the build of `object`, and holds more than `object` does.
pub fn is_fuller_export(path: &Path, object: Object<'_>) -> bool {
    let Ok(old) = Input::open(path).and_then(|input| Identity::of(&input)) else { return false };
    let Some(held) = old.export.filter(|_| object.build_id() == Ok(&old.id)) else { return false };
    let own = [object.has_all_symbols(), !object.is_incomplete(), !object.is_slim(), object.has_columns()];
    (old.has_dwarf, [held.has_all_symbols, !held.is_incomplete, !held.is_slim, held.has_columns])
        > (object.has_lines(), own)
}

impl Tree {
    /// The tree in the folder `root`, which need not exist yet.
    pub fn new(root: impl Into<PathBuf>, kind: TreeKind) -> Self {
        Self { root: root.into(), kind, by_link: OnceLock::new() }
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
        let would_hide = || {
            self.kind == TreeKind::BuildId && object.build_id().is_ok_and(|id| self.by_link().contains(id))
        };
        if is_foreign() || is_fuller_export(&path, object) || !path.exists() && would_hide() {
            return Ok(Outcome::Kept);
        }
        let bytes = crate::debug_file(object)?;
        place(&path, &bytes).map_err(|cause| Error::Io { path, cause })
    }

    fn by_link(&self) -> &HashSet<Vec<u8>> {
        self.by_link.get_or_init(|| {
            let entries = fs::read_dir(&self.root).into_iter().flatten().flatten().map(|entry| entry.path());
            let below =
                |path: PathBuf| files_and_links_under(&path).map_or_else(|_| vec![path], |it| it.files);
            let files = entries.filter(|path| !path.ends_with(".build-id")).flat_map(below);
            let identities = files
                .filter(|path| starts_with(path, b"\x7fELF"))
                .filter_map(|path| Identity::of(&Input::open(path).ok()?).ok());
            identities
                .filter(|it| it.is_debug_only && it.has_dwarf && it.export.is_none())
                .map(|it| it.id)
                .collect()
        })
    }
}

/// Looks again at what is there, since a package may have been installed meanwhile.
fn place(path: &Path, bytes: &[u8]) -> io::Result<Outcome> {
    if is_exported(path) && fs::read(path)? == bytes {
        return Ok(Outcome::Unchanged);
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = prepare(path, Readers::Usual, |file| file.write_all(bytes))?;
    match if is_exported(path) { file.persist(path) } else { file.persist_noclobber(path) } {
        Ok(_) => Ok(Outcome::Written),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(Outcome::Kept),
        Err(failure) => Err(failure.error),
    }
}
