//! Folders of indexes, by build ID. `spec/store.md` describes the layout.

#[cfg(feature = "build")]
mod maintain;
#[cfg(feature = "build")]
mod write;

#[cfg(feature = "build")]
pub use maintain::{Collected, GcPolicy, StoreEntry};
#[cfg(feature = "build")]
pub use write::StoreError;
#[cfg(feature = "build")]
pub(crate) use write::{Lock, better_of};

use crate::{BuildId, Indexed};
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

const SYSTEM_STORE: &str = "/usr/lib/symidx";
pub(crate) const INDEX_FILE: &str = "v1.symidx";
/// Holds the build ID of the bundle that has a module or a kernel release.
pub(crate) const POINTER_FILE: &str = "v1.bundle";
pub(crate) const MAX_POINTER_SIZE: u64 = 256;

/// A list of store folders. All are searched, and the first is written.
///
/// ```no_run
/// let store = symidx_symbolizer::Store::from_env();
/// if let Some(bundle) = store.find_release("6.12.0-1-amd64") {
///     println!("{} is in {}", bundle.indexed.name(), bundle.path.display());
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Store {
    folders: Vec<PathBuf>,
}

/// An index in a store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stored {
    /// The object that was asked for.
    pub indexed: Indexed,
    /// The file that holds it.
    pub path: PathBuf,
}

/// `$XDG_CACHE_HOME`, or `~/.cache`.
pub(crate) fn user_cache() -> Option<PathBuf> {
    let absolute = |path: PathBuf| path.is_absolute().then_some(path);
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).and_then(absolute);
    configured.or_else(|| Some(env::home_dir().and_then(absolute)?.join(".cache")))
}

/// Ranks indexes of one build by what they hold.
pub(crate) fn fullness(indexed: &Indexed) -> impl Ord + use<> {
    let object = indexed.object();
    let holds = [object.has_lines(), !object.is_incomplete(), object.has_all_symbols()];
    let extras = [object.has_unwind_rows(), object.has_types()];
    (
        holds,
        indexed.file().index().objects().len(),
        extras,
        object.has_columns(),
        object.segments().next().is_some(),
    )
}

pub(crate) fn build_id_folder(store: &Path, id: &BuildId) -> PathBuf {
    store.join("buildid").join(id.to_string())
}

/// `None` for a release that could not safely name a folder.
fn release_folder(store: &Path, release: &str) -> Option<PathBuf> {
    let is_plain = release.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-~".contains(&byte));
    (is_plain && release.starts_with(|c: char| c.is_ascii_alphanumeric()) && release.len() < 256)
        .then(|| store.join("release").join(release))
}

fn read_pointer(folder: &Path) -> Option<BuildId> {
    let path = folder.join(POINTER_FILE);
    fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= MAX_POINTER_SIZE)?;
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The object `id` in the index filed under `filed_as`. A damaged or misfiled index counts as absent.
fn open(store: &Path, filed_as: &BuildId, id: &BuildId) -> Option<Stored> {
    let path = build_id_folder(store, filed_as).join(INDEX_FILE);
    Some(Stored { indexed: Indexed::open(&path).ok()?.sibling_with_id(id)?, path })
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

    /// The fullest index of a build. Of equals, the earliest folder's.
    pub fn find(&self, id: &BuildId) -> Option<Stored> {
        let found = self.folders.iter().flat_map(|store| {
            let bundle = read_pointer(&build_id_folder(store, id));
            open(store, id, id).into_iter().chain(bundle.and_then(|bundle| open(store, &bundle, id)))
        });
        found.rev().max_by_key(|stored| fullness(&stored.indexed))
    }

    /// The bundle of the kernel whose `uname -r` is `release`.
    pub fn find_release(&self, release: &str) -> Option<Stored> {
        self.folders.iter().find_map(|store| self.find(&read_pointer(&release_folder(store, release)?)?))
    }

    /// The folders, for a message.
    pub(crate) fn describe(&self) -> String {
        self.folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
    }
}
