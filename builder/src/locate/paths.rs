//! Paths as files record them.

use crate::options::Options;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Every name of the file at `path`: its real one, then each link that leads to it.
///
/// Bazel and Nix link to a program from a tree that has its debug file too.
pub fn names_of(path: &Path, options: &Options<'_>) -> Vec<PathBuf> {
    /// Linux's own limit.
    const MAX_LINKS: usize = 40;
    if let Some(found) = options.find_in_roots(path) {
        return found.map(|found| found.real_path).into_iter().chain([path.into()]).collect();
    }
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let mut names: Vec<_> = std::iter::successors(std::path::absolute(path).ok(), target)
        .take(MAX_LINKS)
        .map(|name| match (name.parent().and_then(|folder| folder.canonicalize().ok()), name.file_name()) {
            (Some(folder), Some(file_name)) => folder.join(file_name),
            _ => name,
        })
        .collect();
    if let Some(real) = names.pop() {
        names.insert(0, real);
    }
    names
}

/// The folders of [`names_of`], each once.
pub fn folders_of(path: &Path, options: &Options<'_>) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for name in names_of(path, options) {
        folders.extend(name.parent().map(Path::to_owned).filter(|folder| !folders.contains(folder)));
    }
    folders
}

/// Where `absolute` would be if `root` were `/`.
pub fn below(root: &Path, absolute: &Path) -> PathBuf {
    root.join(absolute.strip_prefix("/").unwrap_or(absolute))
}
