//! The small files that lead from a module or a kernel release to its bundle.

use super::by_release::ByRelease;
use super::damage::{Check, Damage};
use super::folder::{
    INDEX_FILE, MAX_POINTER_SIZE, POINTER_FILE, Stored, build_id_folder, children, id_named, name_of,
    open_stored,
};
use crate::model::BuildId;
use std::fs;
use std::path::{Path, PathBuf};

/// What a pointer is for.
#[derive(Clone, Copy)]
pub enum Pointer<'a> {
    Module(&'a BuildId),
    Release(ByRelease<'a>),
}

impl Pointer<'_> {
    pub fn folder(self, store: &Path) -> Option<PathBuf> {
        match self {
            Self::Module(id) => Some(build_id_folder(store, id)),
            Self::Release(wanted) => Some(store.join(wanted.folder()?)),
        }
    }

    /// The object that it is for, if `bundle` has that.
    fn object_in(self, bundle: Stored) -> Option<Stored> {
        let indexed = match self {
            Self::Module(id) => bundle.indexed.sibling_with_id(id),
            Self::Release(wanted) => Some(bundle.indexed).filter(|indexed| wanted.is(indexed)),
        };
        Some(Stored { indexed: indexed?, path: bundle.path })
    }

    /// Follows it. If it is damaged, the bundle is sought among all of the folder's indexes, and `mend` is told.
    pub fn follow(
        self,
        store: &Path,
        check: Check,
        mend: impl FnOnce(&Stored),
    ) -> Result<Option<Stored>, Damage> {
        let Some(path) = self.folder(store).map(|folder| folder.join(POINTER_FILE)).filter(|it| it.exists())
        else {
            return Ok(None);
        };
        let open = |id: &BuildId, check| {
            let bundle = open_stored(build_id_folder(store, id).join(INDEX_FILE), id, check)?;
            Ok(bundle.and_then(|bundle| self.object_in(bundle)))
        };
        if let Some(id) = read(&path) {
            let astray =
                || Damage::new(&path, format_args!("it leads to bundle {id}, which is gone or is another"));
            return open(&id, check)?.ok_or_else(astray).map(Some);
        }
        let folders = children(&store.join("buildid"));
        let mut ids = folders.iter().filter_map(|folder| id_named(name_of(folder)));
        let is_bundle = |id: &BuildId| {
            let is_own = matches!(self, Self::Module(module) if module == id);
            !is_own && matches!(open(id, Check::Header), Ok(Some(_)))
        };
        let id = ids.find(is_bundle).ok_or_else(|| Damage::new(&path, "it holds no build ID"))?;
        let found: Option<Stored> = open(&id, check)?;
        if let Some(found) = &found {
            mend(found);
        }
        Ok(found)
    }
}

/// Whether `path` could be a pointer, by its kind and size.
pub fn is_small_file(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MAX_POINTER_SIZE)
}

fn read(path: &Path) -> Option<BuildId> {
    is_small_file(path).then(|| fs::read_to_string(path).ok())??.trim().parse().ok()
}
