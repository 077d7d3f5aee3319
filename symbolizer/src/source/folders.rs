//! From a path of the machine that built the code to a file in the user's folders.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_store::SourceArchive;

const MAX_FILE_SIZE: u64 = 64 << 20;
/// Of a deeper path, only the end is sought.
const MAX_DEPTH: usize = 64;

/// Where source is read from, and how much of it is shown. No file outside these folders is opened.
#[derive(Clone, Debug)]
pub struct SourceFolders {
    roots: Vec<Root>,
    pub(super) context: u32,
}

/// A file or a folder, on disk or in an archive. On disk, no link is left in its path.
#[derive(Clone, Debug)]
struct Root {
    path: PathBuf,
    archive: Option<Arc<SourceArchive>>,
}

impl Root {
    fn find(&self, path: &str) -> Option<Self> {
        let path = self.path.join(path);
        let path = match &self.archive {
            Some(archive) => archive.is_file(&path).then_some(path),
            None => fs::canonicalize(path).ok(),
        };
        Some(Self { path: path?, archive: self.archive.clone() })
    }

    fn has_folder(&self, name: &str) -> bool {
        let path = self.path.join(name);
        self.archive.as_ref().map_or_else(|| path.is_dir(), |archive| archive.is_dir(&path))
    }
}

/// The file with the longest end of a path.
pub(super) struct Located {
    /// Relative to its folder.
    pub path: String,
    file: Root,
    /// Whether it may well be another file of that name.
    pub is_doubtful: bool,
}

impl SourceFolders {
    /// The most lines that are shown on each side of a frame's.
    pub const MAX_CONTEXT: u32 = 100;

    /// `context` is how many lines to show on each side of a frame's. It fails unless each of `folders` is one, or is a
    /// tarball or a source package, which it reads at once.
    pub fn new(folders: &[impl AsRef<Path>], context: u32) -> io::Result<Self> {
        if context > Self::MAX_CONTEXT {
            let message = format!("the context is at most {} lines", Self::MAX_CONTEXT);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let resolve = |folder: &Path| {
            if folder.is_file() {
                let archive = Arc::new(SourceArchive::read(folder, MAX_FILE_SIZE).map_err(io::Error::other)?);
                let root = |top: &PathBuf| Root { path: top.clone(), archive: Some(archive.clone()) };
                return Ok(archive.tops().iter().map(root).collect());
            }
            let root = fs::canonicalize(folder).and_then(|root| fs::metadata(root.join(".")).map(|_| root));
            let path =
                root.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))?;
            Ok(vec![Root { path, archive: None }])
        };
        let roots = folders.iter().map(|folder| resolve(folder.as_ref())).collect::<io::Result<Vec<_>>>()?;
        Ok(Self { roots: roots.concat(), context })
    }

    /// Drops folders from the start of `recorded` until the rest is in one of ours. The error says why none is.
    pub(super) fn locate(&self, recorded: &str) -> Result<Located, &'static str> {
        let parts = components(recorded);
        let mut has_its_folder = false;
        for start in parts.len().saturating_sub(MAX_DEPTH)..parts.len() {
            let path = parts[start..].join("/");
            for root in &self.roots {
                let Some(file) = root.find(&path) else { continue };
                let holds_it = |root: &Root| root.archive.is_none() && file.path.starts_with(&root.path);
                if file.archive.is_none() && !self.roots.iter().any(holds_it) {
                    return Err("a link leads out of the source folder");
                }
                let is_where_built =
                    Path::new("/").join(&root.path) == Path::new("/").join(parts[..start].join("/"));
                let is_weak = has_its_folder || start > 0 && start + 1 == parts.len();
                return Ok(Located { path, file, is_doubtful: is_weak && !is_where_built });
            }
            // With `arch` here, `kernel/signal.c` is hardly the missing `arch/x86/kernel/signal.c`.
            has_its_folder |= self.roots.iter().any(|root| root.has_folder(parts[start]));
        }
        Err("it is not in the source folder")
    }
}

/// The names in a path, with each `..` applied or dropped.
fn components(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts
}

impl Located {
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let Root { path, archive } = &self.file;
        archive.as_ref().map_or_else(|| read(path), |archive| archive.contents(path))
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a device can act on it, and opening a FIFO waits.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20)));
    }
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(MAX_FILE_SIZE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::components;

    #[test]
    fn no_path_climbs() {
        assert_eq!(components("/b/./arch/x86/kvm/../../../virt//a.c"), ["b", "virt", "a.c"]);
        assert_eq!(components("../../a/..\\..\\b.c"), ["b.c"]);
    }
}
