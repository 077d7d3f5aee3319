//! Lists a tree of files.

use crate::error::{At, Cause, Error};
use std::io;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// Every regular file below `root`, sorted.
///
/// Links are not followed: in a kernel's tree they lead to its sources, or in circles.
pub fn files_under(root: &Path) -> Result<Vec<PathBuf>, Error> {
    entries_under(root, |entry| entry.file_type().is_file())
}

/// The same, and each link to a regular file.
pub fn files_and_links_under(root: &Path) -> Result<Vec<PathBuf>, Error> {
    entries_under(root, |entry| {
        entry.file_type().is_file() || entry.path_is_symlink() && entry.path().is_file()
    })
}

fn entries_under(root: &Path, is_wanted: impl Fn(&DirEntry) -> bool) -> Result<Vec<PathBuf>, Error> {
    if !root.metadata().at(root)?.is_dir() {
        return Err(io::Error::from(io::ErrorKind::NotADirectory)).at(root);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name() {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(root).to_owned();
            Cause::Io(error.into_io_error().unwrap_or_else(|| io::Error::other("a loop of links"))).at(path)
        })?;
        if is_wanted(&entry) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
