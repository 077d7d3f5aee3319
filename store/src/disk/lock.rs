//! Adding to a store.
//!
//! All work on one build happens under its lock, in its own scratch folder, and
//! ends with a rename. So a killed process leaves only scratch files, which the
//! lock's next holder removes.

use super::damage::Check;
use super::folder::{
    ByRelease, INDEX_FILE, POINTER_FILE, Stored, build_id_folder, children, id_named, is_rival_file, name_of,
    open_stored, rival_file, rivals_in,
};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use symidx_base::fork::ParentOnlyFile;
use symidx_model::{BuildId, Indexed};

pub(super) const SCRATCH_FOLDER: &str = ".work";
const LOCK_FILE: &str = "lock";
/// What a download's name has after its build ID.
const DOWNLOADS: [&str; 3] = [INDEX_FILE, POINTER_FILE, "debuginfo"];
/// Bounds what a program that is rebuilt under a fixed ID leaves behind.
const MAX_RIVALS: usize = 64;

/// Where in its build ID's folder an index goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// It replaces the main index.
    Main,
    /// It becomes the main index, and the one that was, of another file, becomes a rival.
    Displacing,
    /// It becomes a rival.
    Beside,
}

/// The right to write one build's index.
pub(crate) struct Lock {
    store: PathBuf,
    id: BuildId,
    scratch: PathBuf,
    file: ParentOnlyFile,
}

impl Lock {
    /// Returns `None` if another holds it and `wait` is false.
    pub(super) fn take(store: &Path, id: &BuildId, wait: bool) -> Result<Option<Self>, StoreError> {
        let scratch = store.join(SCRATCH_FOLDER).join(id.to_string());
        let path = scratch.join(LOCK_FILE);
        fs::create_dir_all(store).map_err(at(store))?;
        for _ in 0..10_000 {
            let owned = match fs::create_dir_all(&scratch)
                .and_then(|()| File::options().append(true).create(true).open(&path))
            {
                // The last holder is removing the folder.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) =>
                {
                    continue;
                }
                opened => ParentOnlyFile::new(opened.map_err(at(store))?),
            };
            let Some(file) = owned.get() else { continue };
            if wait {
                file.lock().map_err(at(&path))?;
            } else if file.try_lock().is_err() {
                return Ok(None);
            }
            // A holder unlinks the file before it lets go, so the lock may be on a dead one.
            let inode = file.metadata().map_err(at(&path))?.ino();
            if fs::metadata(&path).is_ok_and(|current| current.ino() == inode) {
                let lock = Self { store: store.to_owned(), id: id.clone(), scratch, file: owned };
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

    /// Whatever else is in the folder is somebody else's.
    fn clear_scratch(&self) {
        let is_own = |name: &str| {
            let download = name.split_once('.').filter(|(id, _)| id_named(id).is_some());
            [INDEX_FILE, POINTER_FILE, &self.id.to_string()].contains(&name)
                || is_rival_file(name)
                || download.is_some_and(|(_, kind)| DOWNLOADS.contains(&kind))
        };
        for path in children(&self.scratch).iter().filter(|path| is_own(name_of(path))) {
            let _ = fs::remove_file(path);
        }
    }

    fn folder(&self) -> PathBuf {
        build_id_folder(&self.store, &self.id)
    }

    /// The main index now filed under this build, if it is sound.
    pub fn current(&self) -> Option<Stored> {
        open_stored(self.folder().join(INDEX_FILE), &self.id, Check::Everything).ok()?
    }

    /// Files `index`, whose first object is this build, with pointers to it if it is a bundle.
    pub fn install(&self, index: &Indexed, slot: Slot) -> Result<Stored, StoreError> {
        let folder = self.folder();
        if slot != Slot::Main {
            self.make_room_for_rival();
        }
        if let Some(Stored { indexed, .. }) = (slot == Slot::Displacing).then(|| self.current()).flatten() {
            self.place(indexed.file().bytes(), &folder, &rival_file(&indexed), true)?;
        }
        let name = if slot == Slot::Beside { rival_file(index) } else { INDEX_FILE.into() };
        self.place(index.file().bytes(), &folder, &name, true)?;
        if slot != Slot::Beside {
            self.point_to(index)?;
        }
        let stored = open_stored(folder.join(name), &self.id, Check::AndSeal).ok().flatten();
        stored.ok_or_else(|| at(&folder)(io::Error::other("the index cannot be read back")))
    }

    /// Writes the pointers to `index`, which is this build's main one.
    pub fn point_to(&self, index: &Indexed) -> Result<(), StoreError> {
        let object = index.object();
        let [of_kernel, of_module] =
            [object.kernel_release(), object.module_release()].map(|it| Some(it.ok()??.to_string()));
        let name = index.name();
        let kernel = of_kernel.as_deref().map(|release| ByRelease { release, module: None });
        // A module that was only looked at may never have been loaded.
        let is_added = !index.file().index().is_made_on_first_use();
        let module = of_module
            .as_deref()
            .filter(|_| is_added)
            .map(|release| ByRelease { release, module: Some(&name) });
        let modules = index.siblings().skip(1).filter_map(|module| module.build_id());
        let mut pointers = modules
            .map(|id| build_id_folder(&self.store, &id))
            .chain(kernel.or(module).and_then(|named| Some(self.store.join(named.folder()?))));
        // A pointer that a crash leaves empty is mended when it is read, so a thousand need not be synced.
        let text = format!("{}\n", self.id);
        pointers.try_for_each(|pointer| self.place(text.as_bytes(), &pointer, POINTER_FILE, false))
    }

    fn make_room_for_rival(&self) {
        let mut rivals: Vec<_> = rivals_in(&self.folder()).collect();
        rivals.sort_by_cached_key(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
        for oldest in &rivals[..(rivals.len() + 1).saturating_sub(MAX_RIVALS)] {
            let _ = fs::remove_file(oldest);
        }
    }

    fn place(&self, bytes: &[u8], folder: &Path, name: &str, sync: bool) -> Result<(), StoreError> {
        let temporary = self.scratch().join(name);
        let path = folder.join(name);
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
        let Some(file) = self.file.get() else { return };
        self.clear_scratch();
        // symidx never writes to a lock file.
        if file.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(self.scratch.join(LOCK_FILE));
        }
        let _ = fs::remove_dir(&self.scratch);
        let _ = fs::remove_dir(self.store.join(SCRATCH_FOLDER));
        // Closing it would not do while a child that is about to `exec` has a copy.
        let _ = file.unlock();
    }
}

/// A store could not be changed.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
#[non_exhaustive]
pub struct StoreError {
    /// The file or folder.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: io::Error,
}

pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |cause| StoreError { path: path.to_owned(), cause }
}
