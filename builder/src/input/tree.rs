//! Lists a tree of files.

use crate::error::{At, Cause, Error};
use std::io;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// The files below a folder.
#[derive(Debug, Default)]
pub struct Listing {
    /// Sorted.
    pub files: Vec<PathBuf>,
    /// Each folder below it that could not be read.
    pub faults: Vec<Error>,
}

/// Every regular file below `root`.
///
/// Links are not followed: in a kernel's tree they lead to its sources, or in circles.
pub fn files_under(root: &Path) -> Result<Listing, Error> {
    entries_under(root, |entry| entry.file_type().is_file())
}

/// The same, and each link to a regular file.
pub fn files_and_links_under(root: &Path) -> Result<Listing, Error> {
    entries_under(root, |entry| {
        entry.file_type().is_file() || entry.path_is_symlink() && entry.path().is_file()
    })
}

fn entries_under(root: &Path, is_wanted: impl Fn(&DirEntry) -> bool) -> Result<Listing, Error> {
    if !root.metadata().at(root)?.is_dir() {
        return Err(io::Error::from(io::ErrorKind::NotADirectory)).at(root);
    }
    root.read_dir().at(root)?;
    let mut listing = Listing::default();
    for entry in WalkDir::new(root).sort_by_file_name() {
        match entry {
            Ok(entry) => listing.files.extend(is_wanted(&entry).then(|| entry.into_path())),
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let cause = error.into_io_error().unwrap_or_else(|| io::Error::other("a loop of links"));
                listing.faults.push(Cause::Io(cause).at(path));
            }
        }
    }
    Ok(listing)
}
