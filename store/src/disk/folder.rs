//! Where things are in one store folder: indexes, and the pointers that lead to a bundle from a module or a release.

use super::damage::{Check, Damage, open_sound};
use std::fs;
use std::path::{Path, PathBuf};
use symidx_model::{BuildId, Indexed};
use symidx_reader::Text;

pub(crate) const INDEX_FILE: &str = "v1.symidx";
/// Holds the build ID of the bundle that has a module or a kernel release.
pub(crate) const POINTER_FILE: &str = "v1.bundle";
/// Stands beside a main index that was downloaded for a lookup.
pub(crate) const FETCHED_FILE: &str = "v1.fetched";
/// Stands beside a release's pointer if every build of that release has had its own, or is the one that this leads to.
pub(crate) const LISTED_FILE: &str = "v1.listed";
/// Has an empty file for each bundle whose modules have no pointers.
pub(crate) const PACKAGED_FOLDER: &str = "packaged";
pub(crate) const MAX_POINTER_SIZE: u64 = 256;

/// An index in a store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stored {
    /// The object that was asked for.
    pub indexed: Indexed,
    /// The file that holds it.
    pub path: PathBuf,
}

impl Stored {
    /// Whether a lookup made it or fetched it, so that another could do so again.
    pub(crate) fn is_cached(&self) -> bool {
        self.indexed.file().index().is_made_on_first_use()
            || self.path.ends_with(INDEX_FILE) && self.path.with_file_name(FETCHED_FILE).exists()
    }

    /// Whether it stands beside the main index of its build ID, being of another file with that ID.
    pub(crate) fn is_rival(&self) -> bool {
        !self.path.ends_with(INDEX_FILE) && self.indexed.is_first()
    }
}

pub fn build_id_folder(store: &Path, id: &BuildId) -> PathBuf {
    store.join("buildid").join(id.to_string())
}

/// What is in `folder`, by name.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The build ID that `name` is, if it is spelt as symidx spells one.
pub fn id_named(name: &str) -> Option<BuildId> {
    name.parse().ok().filter(|id: &BuildId| id.to_string() == name)
}

/// Named for its contents, so that making it again replaces it.
pub fn rival_file(index: &Indexed) -> String {
    // The header holds a checksum of every other checksum.
    let checksum = index.file().bytes().get(28..32).unwrap_or_default();
    format!("v1-{:08x}.symidx", crc32fast::hash(checksum))
}

pub fn is_rival_file(name: &str) -> bool {
    let hex = name.strip_prefix("v1-").and_then(|rest| rest.strip_suffix(".symidx"));
    hex.is_some_and(|hex| hex.len() == 8 && id_named(hex).is_some())
}

/// The rivals in a build ID's folder.
pub fn rivals_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(folder).into_iter().filter(|path| is_rival_file(name_of(path)))
}

/// The object `id` of the index at `path`.
pub fn open_stored(path: PathBuf, id: &BuildId, check: Check) -> Result<Option<Stored>, Damage> {
    Ok(open_sound(&path, id, check)?.map(|indexed| Stored { indexed, path }))
}

/// A kernel, or a module that was indexed apart from it.
#[derive(Clone, Copy)]
pub struct ByRelease<'a> {
    /// The kernel's `uname -r`.
    pub release: &'a str,
    /// With `_` for `-`, as the kernel spells it.
    pub module: Option<&'a str>,
}

impl ByRelease<'_> {
    /// The folder of its pointer, within a store. `None` if a name could not safely be a folder's.
    pub fn folder(self) -> Option<String> {
        let is_plain = |name: &str| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-~".contains(&byte))
                && name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.len() < 256
        };
        let module = self.module.map(|name| format!("/modules/{name}")).unwrap_or_default();
        (is_plain(self.release) && self.module.is_none_or(is_plain))
            .then(|| format!("release/{}{module}", self.release))
    }

    /// Whether `indexed` is that kernel or module.
    pub fn is(self, indexed: &Indexed) -> bool {
        let is_wanted = |release: Result<Option<Text<'_>>, _>| {
            release.is_ok_and(|it| it.is_some_and(|it| it == self.release))
        };
        match self.module {
            None => is_wanted(indexed.object().kernel_release()),
            Some(name) => {
                let of_bundle = indexed.file().index().main_object().kernel_release();
                (is_wanted(indexed.object().module_release()) || !indexed.is_first() && is_wanted(of_bundle))
                    && indexed.name() == name
            }
        }
    }
}

/// Calls `work` with the release and the name that should lead to `indexed`, if any should.
pub fn with_release<T>(indexed: &Indexed, work: impl FnOnce(ByRelease<'_>) -> T) -> Option<T> {
    let index = indexed.file().index();
    let of_kernel = index.main_object().kernel_release().ok()?;
    let is_module = of_kernel.is_none() || !indexed.is_first();
    // A module that was only looked at may never have been loaded.
    let of_module = || indexed.object().module_release().ok()?.filter(|_| !index.is_made_on_first_use());
    let release = of_kernel.or_else(of_module)?.to_string();
    Some(work(ByRelease { release: &release, module: is_module.then_some(&indexed.name()) }))
}

/// What a pointer is for.
#[derive(Clone, Copy)]
pub enum Pointer<'a> {
    Module(&'a BuildId),
    Release(ByRelease<'a>),
    /// One of several builds that have gone by that release and name.
    Build(ByRelease<'a>, &'a BuildId),
}

impl Pointer<'_> {
    pub fn folder(self, store: &Path) -> Option<PathBuf> {
        match self {
            Self::Module(id) => Some(build_id_folder(store, id)),
            Self::Release(wanted) => Some(store.join(wanted.folder()?)),
            Self::Build(wanted, id) => Some(store.join(wanted.folder()?).join(id.to_string())),
        }
    }

    /// The object that it is for, if `bundle` has that.
    fn object_in(self, bundle: Stored) -> Option<Stored> {
        let indexed = match self {
            Self::Module(id) => bundle.indexed.sibling_with_id(id),
            Self::Release(wanted) | Self::Build(wanted, _) => {
                bundle.indexed.siblings().find(|it| wanted.is(it))
            }
        };
        Some(Stored { indexed: indexed?, path: bundle.path })
    }

    /// The object that it is for, in the bundle `id`.
    fn open_in(self, store: &Path, id: &BuildId, check: Check) -> Result<Option<Stored>, Damage> {
        let folder = build_id_folder(store, id);
        let main = open_stored(folder.join(INDEX_FILE), id, check)?;
        // Another bundle of that kernel may have modules that the main one lacks.
        let in_rival =
            |path| self.object_in(open_stored(path, id, check).ok()??).filter(|it| !it.indexed.is_first());
        Ok(main.and_then(|main| self.object_in(main)).or_else(|| rivals_in(&folder).find_map(in_rival)))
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
        let open = |id: &BuildId, check| self.open_in(store, id, check);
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

/// The bundles whose modules have no pointers.
pub fn packaged_bundles(store: &Path) -> Vec<BuildId> {
    children(&store.join(PACKAGED_FOLDER)).iter().filter_map(|mark| id_named(name_of(mark))).collect()
}

/// The module `id`, if one of those has it.
pub fn packaged_module(store: &Path, id: &BuildId, check: Check) -> Result<Option<Stored>, Damage> {
    let open = |bundle: &BuildId, check| Pointer::Module(id).open_in(store, bundle, check);
    let has_it = |bundle: &BuildId| bundle != id && matches!(open(bundle, Check::Header), Ok(Some(_)));
    packaged_bundles(store).into_iter().find(has_it).map_or(Ok(None), |bundle| open(&bundle, check))
}

/// Whether `path` could be a pointer, by its kind and size.
pub fn is_small_file(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MAX_POINTER_SIZE)
}

/// The builds that have pointers of their own under a release or a module's name.
pub fn builds_under(store: &Path, wanted: ByRelease<'_>) -> Vec<BuildId> {
    let folders = Pointer::Release(wanted).folder(store).map(|folder| children(&folder)).unwrap_or_default();
    folders.iter().filter_map(|folder| id_named(name_of(folder))).collect()
}

pub fn read(path: &Path) -> Option<BuildId> {
    is_small_file(path).then(|| fs::read_to_string(path).ok())??.trim().parse().ok()
}
