//! Adding to a store.
//!
//! All work on one build happens under its lock, in its own scratch folder, and
//! ends with a rename. So a killed process leaves only scratch files, which the
//! lock's next holder removes.

use super::damage::Check;
use super::fit::are_of_one_program;
use super::folder::{
    ByRelease, FETCHED_FILE, INDEX_FILE, LISTED_FILE, PACKAGED_FOLDER, POINTER_FILE, Pointer, Stored,
    build_id_folder, children, id_named, is_rival_file, name_of, open_stored, read, rival_file, rivals_in,
    with_release,
};
use super::rewrite::{as_added, merged};
use super::spent::Spent;
use super::waiting::wait_for_lock;
use std::collections::HashMap;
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
/// Bounds what lookups in a program that is rebuilt under a fixed ID leave behind.
const MAX_RIVALS: usize = 64;

/// Where in its build ID's folder an index goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// It is merged with the main index.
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
    spares_pointers: bool,
}

impl Lock {
    /// Waits for it. If its holder is stopped or takes too long, this takes the next of the build's locks instead: every
    /// change is a rename of what was merged just before. `tell` hears whom a long wait is for.
    pub(super) fn take(store: &Path, id: &BuildId, tell: &dyn Fn(&str)) -> Result<Self, StoreError> {
        let mut names =
            (0..).map(|number| if number == 0 { id.to_string() } else { format!("{id}.{number}") });
        let take =
            |name: String| Self::take_named(store, id, &name, |file| wait_for_lock(file, tell)).transpose();
        names.find_map(take).expect("the names have no end")
    }

    /// Returns `None` if another holds it. `name` is that of its folder.
    pub(super) fn try_take(store: &Path, id: &BuildId, name: &str) -> Result<Option<Self>, StoreError> {
        Self::take_named(store, id, name, |file| Ok(file.try_lock().is_ok()))
    }

    fn take_named(
        store: &Path,
        id: &BuildId,
        name: &str,
        lock: impl Fn(&File) -> io::Result<bool>,
    ) -> Result<Option<Self>, StoreError> {
        let scratch = store.join(SCRATCH_FOLDER).join(name);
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
            if !lock(file).map_err(at(&path))? {
                return Ok(None);
            }
            // A holder unlinks the file before it lets go, so the lock may be on a dead one.
            let inode = file.metadata().map_err(at(&path))?.ino();
            if fs::metadata(&path).is_ok_and(|current| current.ino() == inode) {
                let mut lock = Self {
                    store: store.to_owned(),
                    id: id.clone(),
                    scratch,
                    file: owned,
                    spares_pointers: false,
                };
                lock.spares_pointers = lock.package_mark().exists();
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
            [INDEX_FILE, LISTED_FILE, POINTER_FILE, &self.id.to_string()].contains(&name)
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
        match (slot, self.current()) {
            (Slot::Beside, _) => self.write_rival(index),
            (Slot::Main, Some(current)) if are_of_one_program(index, &current.indexed) => {
                self.merge(current, index)
            }
            (_, Some(current)) => self.write_rival(&current.indexed).and_then(|_| self.write_main(index)),
            (_, None) => self.write_main(index),
        }
    }

    /// What somebody added stays added, and no module is lost with its bundle.
    fn merge(&self, current: Stored, new: &Indexed) -> Result<Stored, StoreError> {
        let old = &current.indexed;
        let mut kept = merged(old, new.clone()).unwrap_or_else(|| old.clone());
        if [old, new].iter().any(|it| !it.file().index().is_made_on_first_use()) {
            kept = as_added(kept);
        }
        let with_lines = |it: Indexed| Some((it.build_id()?, it.object().has_lines()));
        let held: HashMap<_, _> = kept.siblings().filter_map(with_lines).collect();
        let is_lost =
            |it: &Indexed| with_lines(it.clone()).is_some_and(|(id, lines)| held.get(&id) < Some(&lines));
        for bundle in [old, new] {
            let lost: Vec<_> = bundle.siblings().skip(1).filter(is_lost).collect();
            if !lost.is_empty() {
                self.write_rival(bundle)?;
                lost.iter()
                    .try_for_each(|module| self.point_to_module(module).and_then(|()| self.name(module)))?;
            }
        }
        if kept.file().bytes() == old.file().bytes() && !old.object().is_incomplete() {
            return self.point_to(old).map(|()| current);
        }
        self.write_main(&kept)
    }

    fn write_main(&self, index: &Indexed) -> Result<Stored, StoreError> {
        let stored = self.write(index, INDEX_FILE)?;
        Spent::on(&self.id, Some(&self.store)).forget();
        self.point_to(index).map(|()| stored)
    }

    fn write_rival(&self, index: &Indexed) -> Result<Stored, StoreError> {
        self.make_room_for_rival();
        self.write(index, &rival_file(index))
    }

    fn write(&self, index: &Indexed, name: &str) -> Result<Stored, StoreError> {
        let folder = self.folder();
        self.place(index.file().bytes(), &folder, name, true)?;
        let stored = open_stored(folder.join(name), &self.id, Check::AndSeal).ok().flatten();
        stored.ok_or_else(|| at(&folder)(io::Error::other("the index cannot be read back")))
    }

    /// Whether the main index is one that somebody chose to keep.
    pub fn is_pinned(&self) -> bool {
        let main = open_stored(self.folder().join(INDEX_FILE), &self.id, Check::Header);
        main.ok().flatten().is_some_and(|main| !main.is_cached())
    }

    /// Says whether a lookup downloaded the main index, which may then go when room is needed.
    pub fn set_fetched(&self, is_fetched: bool) {
        let path = self.folder().join(FETCHED_FILE);
        let _ = if is_fetched { File::create_new(path).map(drop) } else { fs::remove_file(path) };
    }

    fn package_mark(&self) -> PathBuf {
        self.store.join(PACKAGED_FOLDER).join(self.id.to_string())
    }

    /// Says that this bundle's modules get no pointers. The mark of one that has had none stays true.
    pub fn set_packaged(&mut self, is_packaged: bool) -> Result<(), StoreError> {
        self.spares_pointers = is_packaged;
        let place = || self.place(b"", &self.store.join(PACKAGED_FOLDER), &self.id.to_string(), false);
        if is_packaged { place() } else { Ok(()) }
    }

    /// Forgets that this bundle was packaged, now that it is gone.
    pub fn forget_package(&self) {
        let _ = fs::remove_file(self.package_mark());
        let _ = fs::remove_dir(self.store.join(PACKAGED_FOLDER));
    }

    /// Writes the pointers to `index`, which is this build's main one.
    pub fn point_to(&self, index: &Indexed) -> Result<(), StoreError> {
        index.siblings().skip(1).try_for_each(|module| self.point_to_module(&module))?;
        self.name(index)
    }

    fn point_to_module(&self, module: &Indexed) -> Result<(), StoreError> {
        let id = module.build_id().filter(|_| !self.spares_pointers);
        id.map_or(Ok(()), |id| self.point(Pointer::Module(&id), &self.id))
    }

    /// Makes a kernel's release, or a module's name, lead to it.
    fn name(&self, object: &Indexed) -> Result<(), StoreError> {
        with_release(object, |named| {
            let folder = Pointer::Release(named).folder(&self.store);
            let first = folder.filter(|folder| named.module.is_none() && !folder.join(POINTER_FILE).exists());
            self.list_as(named)?;
            self.point(Pointer::Release(named), &self.id)?;
            first.map_or(Ok(()), |folder| self.place(b"", &folder, LISTED_FILE, false))
        })
        .unwrap_or(Ok(()))
    }

    /// If `named` leads to another build, gives both their own pointers, so that neither passes for the only one.
    pub fn list_as(&self, named: ByRelease<'_>) -> Result<(), StoreError> {
        let pointer = Pointer::Release(named).folder(&self.store).map(|folder| folder.join(POINTER_FILE));
        let other = pointer.and_then(|pointer| read(&pointer)).filter(|other| *other != self.id);
        other
            .iter()
            .flat_map(|other| [other, &self.id])
            .try_for_each(|id| self.point(Pointer::Build(named, id), id))
    }

    /// A pointer that a crash leaves empty is mended when it is read, so a thousand need not be synced.
    fn point(&self, pointer: Pointer<'_>, id: &BuildId) -> Result<(), StoreError> {
        let place = |folder: PathBuf| self.place(format!("{id}\n").as_bytes(), &folder, POINTER_FILE, false);
        pointer.folder(&self.store).map_or(Ok(()), place)
    }

    fn make_room_for_rival(&self) {
        let is_cached = |path: &PathBuf| {
            open_stored(path.clone(), &self.id, Check::Header)
                .is_ok_and(|it| it.is_some_and(|it| it.is_cached()))
        };
        let mut rivals: Vec<_> = rivals_in(&self.folder()).filter(is_cached).collect();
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
