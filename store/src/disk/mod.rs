//! Folders of indexes, by build ID. `spec/store.md` describes the layout.

use damage::Damage;
use folder::{
    INDEX_FILE, LISTED_FILE, POINTER_FILE, Pointer, build_id_folder, builds_under, children, id_named,
    name_of, open_stored, packaged_module, rivals_in,
};
use lock::at;
use std::path::{Path, PathBuf};
use std::{env, io};
use symidx_base::text::parse_size;
use symidx_model::{BuildId, ElfFile, ElfImage, Indexed, Miss, Reason};
use symidx_reader::OpenError;

mod candidates;
mod damage;
pub(crate) mod fit;
pub(crate) mod folder;
mod gc;
mod lock;
mod rewrite;
mod seal;
mod spent;
mod waiting;

pub(crate) use candidates::{Candidates, is_named_as, is_outdated};
pub(crate) use damage::{Check, open_checked, open_embedded};
pub use fit::fitted;
pub use folder::{ByRelease, Stored};

pub use gc::{Collected, GcPolicy, StoreEntry};
pub use lock::StoreError;
pub(crate) use lock::{Lock, Slot};
pub(crate) use rewrite::{as_added, merged};
pub(crate) use seal::written_at;
pub(crate) use spent::Spent;

/// What brings back an index that cannot be built or fetched here.
pub(crate) const ADVICE: &str =
    "run `symidx store add` on its file or debug package, or for a kernel, on its build tree or bundle";

const SYSTEM_STORE: &str = "/usr/lib/symidx";
const DEFAULT_CACHE_SIZE: u64 = 2 << 30;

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
    cache_size: u64,
    is_for_package: bool,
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
        Self {
            folders: folders.into_iter().map(Into::into).collect(),
            cache_size: DEFAULT_CACHE_SIZE,
            is_for_package: false,
        }
    }

    /// A store without folders. It has nothing, and what is indexed with it lives in memory.
    pub fn empty() -> Self {
        Self::new(None::<PathBuf>)
    }

    /// The folders in `SYMIDX_STORE`, or else the user's cache folder and `/usr/lib/symidx`.
    pub fn from_env() -> Self {
        let listed = env::var_os("SYMIDX_STORE").unwrap_or_default();
        let mut store = Self::new(env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty()));
        if store.folders.is_empty() {
            store = Self::new(
                user_cache().map(|cache| cache.join("symidx")).into_iter().chain([SYSTEM_STORE.into()]),
            );
        }
        store.with_cache_size(Self::cache_size_from_env().unwrap_or(DEFAULT_CACHE_SIZE))
    }

    /// What `SYMIDX_CACHE_SIZE` says. [`from_env`](Self::from_env) takes the default in place of an error.
    pub fn cache_size_from_env() -> Result<u64, &'static str> {
        let given = env::var_os("SYMIDX_CACHE_SIZE").filter(|text| !text.is_empty());
        given.map_or(Ok(DEFAULT_CACHE_SIZE), |text| parse_size(&text.to_string_lossy()))
    }

    /// The same store, in which what lookups make or fetch may take this many bytes. The default is 2 GiB.
    pub fn with_cache_size(self, cache_size: u64) -> Self {
        Self { cache_size, ..self }
    }

    /// The same store, in which a bundle gets no file for each module. Only readers of the folder itself then find a
    /// module by its build ID, and not a server's clients.
    pub fn for_package(self) -> Self {
        Self { is_for_package: true, ..self }
    }

    /// Opens an index anywhere, unless it is damaged. The store remembers that a large one has passed.
    pub fn open_named(&self, path: &Path) -> Result<Indexed, OpenError> {
        damage::open_named(path, self.folders.first().map(PathBuf::as_path))
    }

    /// The same, or the index that the ELF file at `path` carries.
    pub fn open_any(&self, path: &Path) -> Result<Indexed, String> {
        match ElfFile::open(path).as_ref().and_then(ElfFile::image) {
            Some(image) => self
                .embedded_in(&image, path)
                .unwrap_or_else(|| Err("not a symidx index, and it carries none".into())),
            None => self.open_named(path).map_err(|error| error.to_string()),
        }
    }

    /// Its folders.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// The fullest sound index of a build. Of equals, the earliest folder's.
    pub fn find(&self, id: &BuildId) -> Option<Stored> {
        self.candidates(id, Check::AndSeal).main().cloned()
    }

    /// The same, for a caller that goes through the store, which counts as no use of the index.
    pub fn peek(&self, id: &BuildId) -> Option<Stored> {
        self.candidates(id, Check::UnlessSealed).main().cloned()
    }

    /// The best index of the build `id` that fits `image`, which was found at `path`.
    pub fn find_for_image(&self, id: &BuildId, image: &ElfImage<'_>, path: &Path) -> Option<Indexed> {
        self.candidates(id, Check::AndSeal).for_image(image, path)
    }

    /// The index that `image` carries, or why it cannot be used. For a slim one, a full one here is taken instead.
    pub fn embedded_in(&self, image: &ElfImage<'_>, path: &Path) -> Option<Result<Indexed, String>> {
        Some(open_embedded(image, self.writable_folder().ok())?.map(|own| {
            let id = own.build_id().filter(|_| own.object().is_slim());
            let stored = id.and_then(|id| self.find_for_image(&id, image, path));
            stored.filter(|it| it.is_complete() && !it.object().is_slim()).unwrap_or(own.of_file(path))
        }))
    }

    /// The index of the build `id` for a file of which only the `path` is known, which may be empty.
    pub fn find_for_name(&self, id: &BuildId, path: &Path) -> Option<Indexed> {
        Some(self.candidates(id, Check::AndSeal).for_name(path).ok()??.indexed.clone())
    }

    /// The bundle of the kernel whose `uname -r` is `release`.
    pub fn find_release(&self, release: &str) -> Option<Stored> {
        self.find_by_release(ByRelease { release, module: None }, |_| true).into_iter().next()
    }

    /// Each build of a kernel or a module that goes by that release and name, and that `fits`, which sees only headers
    /// that have not been checked. The one that was added last comes first.
    pub fn find_by_release(&self, wanted: ByRelease<'_>, fits: impl Fn(&Indexed) -> bool) -> Vec<Stored> {
        let mut ids = Vec::new();
        for store in &self.folders {
            let builds = builds_under(store, wanted);
            for pointer in [Pointer::Release(wanted)]
                .into_iter()
                .chain(builds.iter().map(|id| Pointer::Build(wanted, id)))
            {
                let found =
                    self.follow(store, pointer, Check::Header).ok().flatten().filter(|it| fits(&it.indexed));
                ids.extend(found.and_then(|it| it.indexed.build_id()).filter(|id| !ids.contains(id)));
            }
        }
        ids.iter().filter_map(|id| self.find(id)).collect()
    }

    /// A build of `release` that `accepts`, to which no pointer leads. It sees only headers that have not been checked.
    ///
    /// Only a folder that release 1.1 wrote can have one. If that can be written, it is searched only once.
    pub fn search(&self, release: &str, accepts: impl Fn(&Indexed) -> bool) -> Option<Stored> {
        let is_unlisted = |store: &&PathBuf| {
            let folder = Pointer::Release(ByRelease { release, module: None }).folder(store);
            folder.is_some_and(|it| it.join(POINTER_FILE).exists() && !it.join(LISTED_FILE).exists())
        };
        let unlisted = Vec::from_iter(self.folders.iter().filter(is_unlisted));
        unlisted.iter().filter(|store| self.is_written(store)).for_each(|store| gc::list_builds(store));
        let mut folders = unlisted.iter().flat_map(|store| children(&store.join("buildid")));
        folders.find_map(|folder| {
            let id = id_named(name_of(&folder))?;
            let found = open_stored(folder.join(INDEX_FILE), &id, Check::Header).ok()??;
            accepts(&found.indexed).then(|| self.find(&id))?
        })
    }

    /// The name and build ID of each program and library that was added, and not made by a lookup. It reads every header.
    pub fn added_programs(&self) -> Vec<(String, BuildId)> {
        let folders = self.folders.iter().flat_map(|store| children(&store.join("buildid")));
        let mut programs = Vec::from_iter(folders.filter_map(|folder| {
            let id = id_named(name_of(&folder))?;
            let found = open_stored(folder.join(INDEX_FILE), &id, Check::Header).ok()??;
            let is_program =
                !found.indexed.outline().is_kernel() && !found.indexed.outline().is_relocatable();
            (is_program && !found.is_cached()).then(|| (found.indexed.name(), id))
        }));
        programs.sort_unstable();
        programs.dedup();
        programs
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
            if candidates.sound.iter().all(|it| it.indexed.outline().is_relocatable()) {
                candidates.add(packaged_module(store, id, check));
            }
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
        gc::collect(self.writable_folder()?, policy, self.cache_size)
    }

    /// Keeps the cache within its size, now that a lookup has added `index` to it.
    ///
    /// That reads the whole folder, so it is done about once for each sixteenth of the size that is added. The index's
    /// checksum decides when, so that processes need share no count.
    pub(crate) fn trim_cache(&self, index: &Indexed) {
        let bytes = index.file().bytes();
        let chance =
            u64::from(crc32fast::hash(bytes.get(..32).unwrap_or_default())) % (self.cache_size / 16 + 1);
        if chance < bytes.len() as u64 {
            let _ = self.writable_folder().and_then(|folder| gc::trim_cache(folder, self.cache_size));
        }
    }

    /// Keeps the first folder's index of a build from going by itself, as if it had been added.
    pub fn pin(&self, index: &Indexed) -> Result<(), StoreError> {
        let Some(id) = index.first_sibling().build_id() else { return Ok(()) };
        let main = build_id_folder(self.writable_folder()?, &id).join(INDEX_FILE);
        match open_stored(main, &id, Check::UnlessSealed) {
            Ok(Some(main)) if main.is_cached() => self.insert(as_added(main.indexed)).map(drop),
            _ => Ok(()),
        }
    }

    fn writable_folder(&self) -> Result<&Path, StoreError> {
        self.folders
            .first()
            .map(PathBuf::as_path)
            .ok_or_else(|| at(Path::new("SYMIDX_STORE"))(io::Error::other("no store folder")))
    }

    pub(crate) fn spent_on(&self, id: &BuildId) -> Spent {
        Spent::on(id, self.writable_folder().ok())
    }

    /// Waits for the right to write the index of `id`. `tell` hears whom a long wait is for.
    pub(crate) fn lock(&self, id: &BuildId, tell: &dyn Fn(&str)) -> Result<Lock, StoreError> {
        Lock::take(self.writable_folder()?, id, tell)
    }

    /// The same, but `None` if another has it.
    pub(crate) fn try_lock(&self, id: &BuildId) -> Result<Option<Lock>, StoreError> {
        Lock::try_take(self.writable_folder()?, id, &id.to_string())
    }

    /// Files a finished index under its build ID, merged with the one that the first folder has.
    ///
    /// An index of another program with that ID is kept beside it.
    /// A module of a bundle brings the whole bundle, which is filed under the kernel's build ID.
    pub fn insert(&self, index: Indexed) -> Result<Stored, StoreError> {
        self.insert_as(index, false, &|_| {})
    }

    /// The same. If it `is_fetched` for a lookup, it is part of the cache, unless that build had been added.
    pub(crate) fn insert_as(
        &self,
        index: Indexed,
        is_fetched: bool,
        tell: &dyn Fn(&str),
    ) -> Result<Stored, StoreError> {
        let bundle = index.first_sibling();
        let invalid =
            at(self.writable_folder()?)(io::Error::other("cannot hold an index without a build ID"));
        let mut lock = self.lock(&bundle.build_id().ok_or(invalid)?, tell)?;
        let is_cached = is_fetched && !lock.is_pinned();
        lock.set_packaged(self.is_for_package && bundle.siblings().nth(1).is_some())?;
        let stored = lock.install(&bundle, Slot::Main)?;
        lock.set_fetched(is_cached);
        if is_cached {
            self.trim_cache(&bundle);
        }
        let wanted = index.build_id().and_then(|id| stored.indexed.sibling_with_id(&id));
        Ok(Stored { indexed: wanted.unwrap_or(index), ..stored })
    }
}
