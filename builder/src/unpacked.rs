//! Files that were taken out of packages.
//!
//! Those of a package lie in one temporary file without a name. So no path in a package leads to a write, and nothing
//! is left behind. Each is known by its package's path, followed by its own.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use symidx_base::memory::file_size_limit;

#[derive(Default)]
pub struct Unpacked {
    /// The one that is added to.
    file: Option<Arc<File>>,
    parts: HashMap<PathBuf, (Arc<File>, Range<u64>)>,
}

impl Unpacked {
    /// Keeps the `size` bytes of `contents`.
    pub fn add(&mut self, path: &Path, size: u64, contents: &mut dyn Read) -> io::Result<()> {
        let shared = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(in_temporary_folder)?.into()),
        };
        let mut file = &**shared;
        let start = file.seek(SeekFrom::End(0))?;
        if file_size_limit().is_some_and(|limit| start.saturating_add(size) > limit as u64) {
            return Err(in_temporary_folder(io::ErrorKind::FileTooLarge.into()));
        }
        let mut writer = io::BufWriter::with_capacity(1 << 20, file);
        let copied = io::copy(contents, &mut writer).and_then(|copied| writer.flush().map(|()| copied));
        let copied = copied.map_err(|error| match error.raw_os_error() {
            Some(_) => in_temporary_folder(error),
            None => error,
        })?;
        self.parts.insert(key(path), (shared.clone(), start..start + copied));
        Ok(())
    }

    /// The file and the part of it that hold `path`.
    pub fn get(&self, path: &Path) -> Option<(&File, Range<u64>)> {
        let (file, part) = (!self.parts.is_empty()).then(|| self.parts.get(&key(path)))??;
        Some((file, part.clone()))
    }

    pub fn append(&mut self, other: Self) {
        self.parts.extend(other.parts);
    }

    pub fn size(&self) -> u64 {
        self.parts.values().map(|(_, part)| part.end - part.start).sum()
    }
}

fn in_temporary_folder(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let why = format!("cannot unpack into {}: {error}; set TMPDIR to another folder", folder.display());
    io::Error::new(io::ErrorKind::StorageFull, why)
}

/// One spelling for a path. A link to a dwz file climbs out of its folder with `..`.
fn key(path: &Path) -> PathBuf {
    let mut key = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = key.pop(),
            component => key.push(component),
        }
    }
    key
}
