//! Adding to a store.
//!
//! All work on one build happens under its lock, in its own scratch folder, and
//! ends with a rename. So a killed process leaves only scratch files, which the
//! lock's next holder removes.

use super::{INDEX_FILE, POINTER_FILE, Store, Stored, build_id_folder, fullness, open, release_folder};
use crate::{BuildId, Indexed};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(super) const SCRATCH_FOLDER: &str = ".work";
const LOCK_FILE: &str = "lock";

/// A store could not be changed.
#[derive(Debug)]
#[non_exhaustive]
pub struct StoreError {
    /// The file or folder.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: io::Error,
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for StoreError {}

pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |cause| StoreError { path: path.to_owned(), cause }
}

/// The right to write one build's index.
pub(crate) struct Lock {
    store: PathBuf,
    id: BuildId,
    scratch: PathBuf,
    _file: File,
}

impl Lock {
    /// Returns `None` if another holds it and `wait` is false.
    pub(super) fn take(store: &Path, id: &BuildId, wait: bool) -> Result<Option<Self>, StoreError> {
        let scratch = store.join(SCRATCH_FOLDER).join(id.to_string());
        let path = scratch.join(LOCK_FILE);
        fs::create_dir_all(store).map_err(at(store))?;
        for _ in 0..10_000 {
            let file = match fs::create_dir_all(&scratch)
                .and_then(|()| File::options().append(true).create(true).open(&path))
            {
                // The last holder is removing the folder.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) =>
                {
                    continue;
                }
                opened => opened.map_err(at(store))?,
            };
            if wait {
                file.lock().map_err(at(&path))?;
            } else if file.try_lock().is_err() {
                return Ok(None);
            }
            // A holder unlinks the file before it lets go, so the lock may be on a dead one.
            let inode = file.metadata().map_err(at(&path))?.ino();
            if fs::metadata(&path).is_ok_and(|current| current.ino() == inode) {
                let lock = Self { store: store.to_owned(), id: id.clone(), scratch, _file: file };
                lock.clear_scratch();
                return Ok(Some(lock));
            }
        }
        Err(at(&scratch)(io::Error::other("cannot be made a folder")))
    }

    /// A folder for temporary files, removed with the lock.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    fn clear_scratch(&self) {
        for entry in fs::read_dir(&self.scratch)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name() != LOCK_FILE)
        {
            let _ = fs::remove_file(entry.path());
        }
    }

    /// The index now filed under this build.
    pub fn current(&self) -> Option<Stored> {
        open(&self.store, &self.id, &self.id)
    }

    /// Files `index`, whose first object is this build, with pointers to it if it is a bundle.
    pub fn install(&self, index: &Indexed) -> Result<Stored, StoreError> {
        let folder = build_id_folder(&self.store, &self.id);
        self.place(index.file().bytes(), &folder, INDEX_FILE, true)?;
        let release = index.object().kernel_release().ok().flatten().map(|release| release.to_string());
        let modules = index.siblings().skip(1).filter_map(|module| module.build_id());
        let pointers = modules
            .map(|id| build_id_folder(&self.store, &id))
            .chain(release.and_then(|release| release_folder(&self.store, &release)));
        for pointer in pointers {
            // A pointer that a crash leaves empty counts as absent, so a thousand need not be synced.
            self.place(format!("{}\n", self.id).as_bytes(), &pointer, POINTER_FILE, false)?;
        }
        self.current().ok_or_else(|| at(&folder)(io::Error::other("the index cannot be read back")))
    }

    fn place(&self, bytes: &[u8], folder: &Path, name: &str, sync: bool) -> Result<(), StoreError> {
        let (temporary, path) = (self.scratch().join(name), folder.join(name));
        let write = || {
            let mut file = File::create(&temporary)?;
            file.write_all(bytes)?;
            if sync {
                file.sync_all()?;
            }
            fs::create_dir_all(folder)?;
            fs::rename(&temporary, &path)
        };
        write().map_err(at(&path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.clear_scratch();
        let _ = fs::remove_file(self.scratch.join(LOCK_FILE));
        let _ = fs::remove_dir(&self.scratch);
        let _ = fs::remove_dir(self.store.join(SCRATCH_FOLDER));
    }
}

/// The fuller of two indexes of one build, with the other's segments if it has none.
/// `None` if that is `old` as it is.
pub(crate) fn better_of(old: &Indexed, new: Indexed) -> Option<Indexed> {
    let is_new_fuller = fullness(&new) >= fullness(old);
    let (fuller, other) = if is_new_fuller { (&new, old) } else { (old, &new) };
    let completed = symidx_builder::internal::with_segments_of(fuller.file().bytes(), other.file().bytes());
    let completed = completed.and_then(|bytes| Indexed::from_bytes(&bytes).ok());
    completed.or(is_new_fuller.then_some(new))
}

impl Store {
    pub(super) fn writable_folder(&self) -> Result<&Path, StoreError> {
        self.folders
            .first()
            .map(PathBuf::as_path)
            .ok_or_else(|| at(Path::new("SYMIDX_STORE"))(io::Error::other("no store folder")))
    }

    /// Waits for the right to write the index of `id`.
    pub(crate) fn lock(&self, id: &BuildId) -> Result<Lock, StoreError> {
        let folder = self.writable_folder()?;
        Lock::take(folder, id, true)?.ok_or_else(|| at(folder)(io::ErrorKind::WouldBlock.into()))
    }

    /// Files a finished index under its build ID, unless the first folder has a fuller one.
    ///
    /// A module of a bundle brings the whole bundle, which is filed under the kernel's build ID.
    pub fn insert(&self, index: Indexed) -> Result<Stored, StoreError> {
        let stored = self.insert_whole(index.first_sibling())?;
        let wanted = index.build_id().and_then(|id| stored.indexed.sibling_with_id(&id));
        Ok(Stored { indexed: wanted.unwrap_or(index), ..stored })
    }

    fn insert_whole(&self, index: Indexed) -> Result<Stored, StoreError> {
        let invalid = |why: String| {
            at(self.folders.first().map_or(Path::new(""), PathBuf::as_path))(io::Error::other(why))
        };
        let id = index.build_id().ok_or_else(|| invalid("cannot hold an index without a build ID".into()))?;
        let lock = self.lock(&id)?;
        match lock.current() {
            Some(current) => {
                better_of(&current.indexed, index).map_or(Ok(current), |better| lock.install(&better))
            }
            None => lock.install(&index),
        }
    }
}
