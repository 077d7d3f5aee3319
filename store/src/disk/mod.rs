//! Folders of indexes, by build ID. `spec/store.md` describes the layout.

use damage::Damage;
use folder::{INDEX_FILE, Pointer, build_id_folder, children, id_named, name_of, open_stored, rivals_in};
use lock::at;
use std::path::{Path, PathBuf};
use std::{env, io};
use symidx_model::{BuildId, ElfImage, Indexed, Miss, Reason};

mod candidates;
mod damage;
pub(crate) mod fit;
pub(crate) mod folder;
mod gc;
mod lock;
mod rewrite;
mod seal;

pub(crate) use candidates::{Candidates, is_named_as, is_outdated};
pub(crate) use damage::{Check, open_checked};
pub use fit::fitted;
pub use folder::{ByRelease, Stored};

pub use gc::{Collected, GcPolicy, StoreEntry};
pub use lock::StoreError;
pub(crate) use lock::{Lock, Slot};
pub(crate) use rewrite::{as_added, better_of};
pub(crate) use seal::written_at;

/// What brings back an index that cannot be built or fetched here.
pub(crate) const ADVICE: &str =
    "run `symidx store add` on its file or debug package, or for a kernel, on its build tree or bundle";

const SYSTEM_STORE: &str = "/usr/lib/symidx";

/// A list of store folders. All are searched, and the first is written.
///
/// ```no_run
/// let store = symidx_store::Store::from_env();
/// if let Some(bundle) = store.find_release("6.12.0-1-amd64") {
///     println!("{} is in {}", bundle.indexed.name(), bundle.path.display());
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Store {
    folders: Vec<PathBuf>,
}

/// `$XDG_CACHE_HOME`, or `~/.cache`.
pub(crate) fn user_cache() -> Option<PathBuf> {
    let absolute = |path: PathBuf| path.is_absolute().then_some(path);
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).and_then(absolute);
    configured.or_else(|| Some(env::home_dir().and_then(absolute)?.join(".cache")))
}

impl Store {
    /// A store of these folders, which need not exist yet.
    pub fn new(folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { folders: folders.into_iter().map(Into::into).collect() }
    }

    /// A store without folders. It has nothing, and what is indexed with it lives in memory.
    pub fn empty() -> Self {
        Self { folders: Vec::new() }
    }

    /// The folders in `SYMIDX_STORE`, or else the user's cache folder and `/usr/lib/symidx`.
    pub fn from_env() -> Self {
        let listed = env::var_os("SYMIDX_STORE").unwrap_or_default();
        let store = Self::new(env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty()));
        if !store.folders.is_empty() {
            return store;
        }
        Self::new(user_cache().map(|cache| cache.join("symidx")).into_iter().chain([SYSTEM_STORE.into()]))
    }

    /// Its folders.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// The fullest sound index of a build. Of equals, the earliest folder's.
    pub fn find(&self, id: &BuildId) -> Option<Stored> {
        self.candidates(id, Check::AndSeal).main().cloned()
    }

    /// The best index of the build `id` that fits `image`, which was found at `path`.
    pub fn find_for_image(&self, id: &BuildId, image: &ElfImage<'_>, path: &Path) -> Option<Indexed> {
        self.candidates(id, Check::AndSeal).for_image(image, path)
    }

    /// The index of the build `id` for a file of which only the `path` is known, which may be empty.
    pub fn find_for_name(&self, id: &BuildId, path: &Path) -> Option<Indexed> {
        Some(self.candidates(id, Check::AndSeal).for_name(path).ok()??.indexed.clone())
    }

    /// The bundle of the kernel whose `uname -r` is `release`.
    pub fn find_release(&self, release: &str) -> Option<Stored> {
        self.find_by_release(ByRelease { release, module: None })
    }

    /// The index of a kernel or a module of which no build ID is known.
    pub fn find_by_release(&self, wanted: ByRelease<'_>) -> Option<Stored> {
        self.folders.iter().find_map(|store| {
            let found = self.follow(store, Pointer::Release(wanted), Check::Header).ok()??;
            self.find(&found.indexed.build_id()?)
        })
    }

    /// An index that `accepts`, sought among all. It sees only headers that have not been checked.
    pub fn search(&self, accepts: impl Fn(&Indexed) -> bool) -> Option<Stored> {
        let mut folders = self.folders.iter().flat_map(|store| children(&store.join("buildid")));
        folders.find_map(|folder| {
            let id = id_named(name_of(&folder))?;
            let found = open_stored(folder.join(INDEX_FILE), &id, Check::Header).ok()??;
            accepts(&found.indexed).then(|| self.find(&id))?
        })
    }

    /// Everything that is filed under `id`, in every folder.
    pub(crate) fn candidates(&self, id: &BuildId, check: Check) -> Candidates {
        let mut candidates = Candidates::default();
        for store in &self.folders {
            let check =
                if check == Check::AndSeal && !self.is_written(store) { Check::UnlessSealed } else { check };
            let folder = build_id_folder(store, id);
            candidates.add(open_stored(folder.join(INDEX_FILE), id, check));
            candidates.add(self.follow(store, Pointer::Module(id), check));
            rivals_in(&folder).for_each(|rival| candidates.add(open_stored(rival, id, check)));
        }
        candidates
    }

    fn is_written(&self, store: &Path) -> bool {
        self.folders.first().is_some_and(|first| first == store)
    }

    fn follow(&self, store: &Path, pointer: Pointer<'_>, check: Check) -> Result<Option<Stored>, Damage> {
        pointer.follow(store, check, |bundle| {
            if self.is_written(store) {
                gc::mend_pointers(store, bundle);
            }
        })
    }

    /// What to tell a user who asked for a build that is not here.
    pub fn absent(&self, id: &BuildId) -> Miss {
        Reason::MissingSymbols.because(format_args!(
            "no index for build ID {id} in {}; {ADVICE}; or set SYMIDX_URLS or DEBUGINFOD_URLS",
            self.describe()
        ))
    }

    /// The bundle of a release. If there is none because of damage, the error says so, and what to run.
    pub fn bundle_or_damage(&self, release: &str) -> Result<Option<Stored>, Miss> {
        if let Some(bundle) = self.find_release(release) {
            return Ok(Some(bundle));
        }
        let pointer = Pointer::Release(ByRelease { release, module: None });
        let follow = |store: &PathBuf| self.follow(store, pointer, Check::UnlessSealed).err();
        let damage = self.folders.iter().find_map(follow);
        damage.map_or(Ok(None), |damage| {
            Err(Reason::MissingSymbols.because(format_args!("{damage}; {ADVICE}")))
        })
    }

    /// The folders, for a message.
    pub fn describe(&self) -> String {
        self.folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
    }

    /// Every index, folder by folder.
    pub fn entries(&self) -> impl Iterator<Item = StoreEntry> {
        self.folders.iter().flat_map(|store| gc::entries_in(store))
    }

    /// Tidies the first folder. Other processes may use it meanwhile.
    pub fn gc(&self, policy: GcPolicy) -> Result<Collected, StoreError> {
        gc::collect(self.writable_folder()?, policy)
    }

    fn writable_folder(&self) -> Result<&Path, StoreError> {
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
    /// An index of another program with that ID is kept beside it.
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
        let Some(current) = lock.current() else { return lock.install(&index, Slot::Main) };
        if !fit::are_of_one_program(&index, &current.indexed) {
            return lock.install(&index, Slot::Displacing);
        }
        match better_of(&current.indexed, index) {
            Some(better) => lock.install(&better, Slot::Main),
            None => lock.point_to(&current.indexed).map(|()| current),
        }
    }
}
