//! Where things are in one store folder.

use super::damage::{Check, Damage, open_sound};
use crate::model::{BuildId, Indexed};
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) const INDEX_FILE: &str = "v1.symidx";
/// Holds the build ID of the bundle that has a module or a kernel release.
pub(crate) const POINTER_FILE: &str = "v1.bundle";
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
    /// Whether it stands beside the main index of its build ID, being of another file with that ID.
    pub(crate) fn is_rival(&self) -> bool {
        !self.path.ends_with(INDEX_FILE)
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
#[cfg(feature = "build")]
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
