//! Lists a tree of files.

use crate::error::{At, Error};
use std::fs;
use std::path::{Path, PathBuf};

/// Every regular file below `root`, sorted.
///
/// Links are not followed: in a kernel's tree they lead to its sources, or in circles.
pub fn files_under(root: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut files, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).at(&folder)? {
            let entry = entry.at(&folder)?;
            match entry.file_type().at(entry.path())? {
                kind if kind.is_dir() => folders.push(entry.path()),
                kind if kind.is_file() => files.push(entry.path()),
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}
