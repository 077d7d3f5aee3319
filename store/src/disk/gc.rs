//! Listing a store, and removing what is old or damaged.

use super::damage::{Check, open_sound};
use super::folder::{
    ByRelease, INDEX_FILE, POINTER_FILE, Pointer, Stored, build_id_folder, children, id_named, is_small_file,
    name_of, rivals_in,
};
use super::lock::{Lock, SCRATCH_FOLDER, StoreError, at};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};
use symidx_model::{BuildId, Indexed};
use symidx_reader::OpenError;

/// An index file in a store.
#[derive(Debug)]
#[non_exhaustive]
pub struct StoreEntry {
    /// The build ID that it is filed under.
    pub build_id: BuildId,
    /// The file.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
    /// When it was last read or written, as far as the file system records it.
    pub last_used: SystemTime,
}

/// What [`Store::gc`](crate::Store::gc) removes, besides damaged indexes and what killed processes left.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GcPolicy {
    /// Indexes unused for longer than this.
    pub max_age: Option<Duration>,
    /// The least recently used, until the rest fit in this many bytes.
    pub max_size: Option<u64>,
    /// Report, but remove nothing.
    pub dry_run: bool,
}

/// What [`Store::gc`](crate::Store::gc) did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Collected {
    /// The indexes removed.
    pub removed: Vec<StoreEntry>,
    /// The bytes of those that remain.
    pub kept_size: u64,
}

pub fn entries_in(store: &Path) -> Vec<StoreEntry> {
    let mut entries = Vec::new();
    for folder in children(&store.join("buildid")) {
        let Some(id) = id_named(name_of(&folder)) else { continue };
        entries.extend([folder.join(INDEX_FILE)].into_iter().chain(rivals_in(&folder)).filter_map(|path| {
            let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
            let last_used = file.modified().ok()?.max(file.accessed().ok()?);
            Some(StoreEntry { build_id: id.clone(), path, size: file.len(), last_used })
        }));
    }
    entries
}

impl StoreEntry {
    /// Opens the index, unless it is damaged.
    pub fn open(&self) -> Result<Indexed, OpenError> {
        let opened =
            open_sound(&self.path, &self.build_id, Check::UnlessSealed).map_err(|damage| damage.cause);
        opened?.ok_or_else(|| OpenError::Io(io::ErrorKind::NotFound.into()))
    }

    fn is_damaged(&self) -> bool {
        let opened = open_sound(&self.path, &self.build_id, Check::Everything);
        let is_damaged = opened.is_err_and(|damage| damage.is_certain());
        // Checking is not a use.
        let _ = fs::File::open(&self.path)
            .and_then(|file| file.set_times(fs::FileTimes::new().set_accessed(self.last_used)));
        is_damaged
    }
}

/// Tidies one folder. Other processes may use it meanwhile.
pub fn collect(store: &Path, policy: GcPolicy) -> Result<Collected, StoreError> {
    let mut entries = entries_in(store);
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
    let mut collected = Collected::default();
    let mut is_full = false;
    for entry in entries {
        let is_old = policy.max_age.is_some_and(|max| entry.last_used.elapsed().is_ok_and(|age| age > max));
        let is_useless = is_old || entry.is_damaged();
        is_full |= !is_useless && policy.max_size.is_some_and(|max| collected.kept_size + entry.size > max);
        if (is_useless || is_full) && (policy.dry_run || remove(store, &entry)?) {
            collected.removed.push(entry);
        } else {
            collected.kept_size += entry.size;
        }
    }
    if !policy.dry_run {
        remove_leftovers(store)?;
    }
    Ok(collected)
}

/// Returns false if the index is being rewritten.
fn remove(store: &Path, entry: &StoreEntry) -> Result<bool, StoreError> {
    let Some(_lock) = Lock::take(store, &entry.build_id, false)? else { return Ok(false) };
    fs::remove_file(&entry.path).map_err(at(&entry.path))?;
    let _ = fs::remove_dir(build_id_folder(store, &entry.build_id));
    Ok(true)
}

fn remove_leftovers(store: &Path) -> Result<(), StoreError> {
    for folder in children(&store.join(SCRATCH_FOLDER)).iter().filter(|folder| folder.is_dir()) {
        if let Some(id) = id_named(name_of(folder)) {
            // Taking and dropping a free lock clears its folder.
            Lock::take(store, &id, false)?;
        }
    }
    for id in children(&store.join("buildid")).iter().filter_map(|folder| id_named(name_of(folder))) {
        remove_if_astray(store, Pointer::Module(&id))?;
    }
    for folder in children(&store.join("release")) {
        let named = |module| Pointer::Release(ByRelease { release: name_of(&folder), module });
        let modules = children(&folder.join("modules"));
        modules.iter().try_for_each(|module| remove_if_astray(store, named(Some(name_of(module)))))?;
        let was_emptied = !modules.is_empty() && fs::remove_dir(folder.join("modules")).is_ok();
        remove_if_astray(store, named(None))?;
        if was_emptied {
            let _ = fs::remove_dir(&folder);
        }
    }
    Ok(())
}

fn remove_if_astray(store: &Path, pointer: Pointer<'_>) -> Result<(), StoreError> {
    let Some(folder) = pointer.folder(store) else { return Ok(()) };
    let path = folder.join(POINTER_FILE);
    let follow = || pointer.follow(store, Check::Header, |bundle| mend_pointers(store, bundle));
    if is_small_file(&path) && follow().is_err_and(|damage| damage.is_certain()) {
        fs::remove_file(&path).map_err(at(&path))?;
        let _ = fs::remove_dir(&folder);
    }
    Ok(())
}

/// Writes the pointers to a bundle again, if the folder allows. Failing only costs a search later.
pub fn mend_pointers(store: &Path, found: &Stored) {
    let bundle = found.indexed.first_sibling();
    if let Some(Ok(Some(lock))) = bundle.build_id().map(|id| Lock::take(store, &id, false)) {
        let _ = lock.point_to(&bundle);
    }
}
