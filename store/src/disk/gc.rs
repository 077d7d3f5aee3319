//! Listing a store, and removing what is old or damaged.

use super::damage::{Check, Damage, open_sound};
use super::folder::{
    ByRelease, INDEX_FILE, LISTED_FILE, POINTER_FILE, Pointer, Stored, build_id_folder, builds_under,
    children, id_named, is_small_file, name_of, open_stored, rivals_in, with_release,
};
use super::lock::{Lock, SCRATCH_FOLDER, StoreError, at};
use std::cmp::Reverse;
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
    /// When it was last written or used.
    pub last_used: SystemTime,
}

/// What [`Store::gc`](crate::Store::gc) removes, besides damaged indexes and what killed processes left.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GcPolicy {
    /// Indexes unused for longer than this.
    pub max_age: Option<Duration>,
    /// Indexes until the rest fit in this many bytes: first those that lookups made, and the least recently used first.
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

    fn stored(&self, check: Check) -> Result<Option<Stored>, Damage> {
        open_stored(self.path.clone(), &self.build_id, check)
    }

    fn is_cached(&self) -> bool {
        self.stored(Check::Header).is_ok_and(|it| it.is_some_and(|it| it.is_cached()))
    }
}

/// Tidies one folder. Other processes may use it meanwhile.
pub fn collect(store: &Path, policy: GcPolicy, cache_size: u64) -> Result<Collected, StoreError> {
    let is_useless = |entry: &StoreEntry| {
        let is_old = policy.max_age.is_some_and(|max| entry.last_used.elapsed().is_ok_and(|age| age > max));
        is_old || entry.stored(Check::Everything).is_err_and(|damage| damage.is_certain())
    };
    let collected = evict(store, policy, cache_size, is_useless)?;
    if !policy.dry_run {
        list_builds(store);
        remove_leftovers(store)?;
    }
    Ok(collected)
}

/// Removes what lookups have made, as far as it is past `cache_size`, and nothing else.
pub fn trim_cache(store: &Path, cache_size: u64) -> Result<(), StoreError> {
    let removed = evict(store, GcPolicy::default(), cache_size, |_| false)?.removed;
    if removed.is_empty() { Ok(()) } else { remove_leftovers(store) }
}

fn evict(
    store: &Path,
    policy: GcPolicy,
    cache_size: u64,
    is_useless: impl Fn(&StoreEntry) -> bool,
) -> Result<Collected, StoreError> {
    let mut entries: Vec<_> = entries_in(store).into_iter().map(|entry| (entry.is_cached(), entry)).collect();
    entries.sort_by_key(|(is_cached, entry)| (*is_cached, Reverse(entry.last_used)));
    let mut collected = Collected::default();
    let mut cached_size = 0;
    let mut is_full = false;
    for (is_cached, entry) in entries {
        let is_useless = is_useless(&entry);
        let cached = if is_cached { entry.size } else { 0 };
        is_full |= !is_useless
            && (cached_size + cached > cache_size
                || policy.max_size.is_some_and(|max| collected.kept_size + entry.size > max));
        if (is_useless || is_full) && (policy.dry_run || remove(store, &entry, is_cached)?) {
            collected.removed.push(entry);
        } else {
            collected.kept_size += entry.size;
            cached_size += cached;
        }
    }
    Ok(collected)
}

/// Release 1.1 kept no record of the earlier builds that a release or a module's name had led to.
pub fn list_builds(store: &Path) {
    let mut is_whole = true;
    for stored in entries_in(store).iter().filter_map(|entry| entry.stored(Check::Header).ok()?) {
        let Some(id) = stored.indexed.build_id().filter(|_| !stored.is_rival()) else { continue };
        is_whole &= with_release(&stored.indexed, |named| try_lock(store, &id).ok()??.list_as(named).ok())
            != Some(None);
    }
    for folder in
        children(&store.join("release")).iter().filter(|it| is_whole && is_small_file(&it.join(POINTER_FILE)))
    {
        let _ = fs::File::create_new(folder.join(LISTED_FILE));
    }
}

fn try_lock(store: &Path, id: &BuildId) -> Result<Option<Lock>, StoreError> {
    Lock::try_take(store, id, &id.to_string())
}

/// Returns false if the index is being rewritten.
fn remove(store: &Path, entry: &StoreEntry, was_cached: bool) -> Result<bool, StoreError> {
    let Some(lock) = try_lock(store, &entry.build_id)? else { return Ok(false) };
    // Another process may have removed it meanwhile, or added it.
    if !entry.path.exists() || was_cached && !entry.is_cached() {
        return Ok(false);
    }
    fs::remove_file(&entry.path).map_err(at(&entry.path))?;
    if entry.path.ends_with(INDEX_FILE) {
        lock.set_fetched(false);
    }
    if fs::remove_dir(build_id_folder(store, &entry.build_id)).is_ok() {
        lock.forget_package();
    }
    Ok(true)
}

fn remove_leftovers(store: &Path) -> Result<(), StoreError> {
    for folder in children(&store.join(SCRATCH_FOLDER)).iter().filter(|folder| folder.is_dir()) {
        if let Some(id) = name_of(folder).split('.').next().and_then(id_named) {
            // Taking and dropping a free lock clears its folder.
            Lock::try_take(store, &id, name_of(folder))?;
        }
    }
    for id in children(&store.join("buildid")).iter().filter_map(|folder| id_named(name_of(folder))) {
        remove_if_astray(store, Pointer::Module(&id))?;
    }
    for folder in children(&store.join("release")) {
        let tidy = |module| {
            let named = ByRelease { release: name_of(&folder), module };
            builds_under(store, named)
                .iter()
                .try_for_each(|id| remove_if_astray(store, Pointer::Build(named, id)))?;
            remove_if_astray(store, Pointer::Release(named))
        };
        let modules = children(&folder.join("modules"));
        modules.iter().try_for_each(|module| tidy(Some(name_of(module))))?;
        let was_emptied = !modules.is_empty() && fs::remove_dir(folder.join("modules")).is_ok();
        tidy(None)?;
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
        let _ = fs::remove_file(folder.join(LISTED_FILE));
        let _ = fs::remove_dir(&folder);
    }
    Ok(())
}

/// Writes the pointers to a bundle again, if the folder allows. Failing only costs a search later.
pub fn mend_pointers(store: &Path, found: &Stored) {
    let bundle = found.indexed.first_sibling();
    if let Some(Ok(Some(lock))) = bundle.build_id().map(|id| try_lock(store, &id)) {
        let _ = lock.point_to(&bundle);
    }
}
