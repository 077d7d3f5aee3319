//! From a path of the machine that built the code to a file in the user's folders.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_FILE_SIZE: u64 = 64 << 20;
/// Of a deeper path, only the end is sought.
const MAX_DEPTH: usize = 64;

/// Where source is read from, and how much of it is shown. No file outside these folders is opened.
#[derive(Clone, Debug)]
pub struct SourceFolders {
    /// With no link left in them.
    roots: Vec<PathBuf>,
    pub(super) context: u32,
}

/// The file with the longest end of a path.
pub(super) struct Located {
    /// Relative to its folder.
    pub path: String,
    pub real_path: PathBuf,
    /// Whether it may well be another file of that name.
    pub is_doubtful: bool,
}

impl SourceFolders {
    /// The most lines that are shown on each side of a frame's.
    pub const MAX_CONTEXT: u32 = 100;

    /// `context` is how many lines to show on each side of a frame's. It fails unless each of `folders` is one.
    pub fn new(folders: &[impl AsRef<Path>], context: u32) -> io::Result<Self> {
        if context > Self::MAX_CONTEXT {
            let message = format!("the context is at most {} lines", Self::MAX_CONTEXT);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let resolve = |folder: &Path| {
            let root = fs::canonicalize(folder).and_then(|root| fs::metadata(root.join(".")).map(|_| root));
            root.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))
        };
        let roots = folders.iter().map(|folder| resolve(folder.as_ref())).collect::<io::Result<_>>()?;
        Ok(Self { roots, context })
    }

    /// Drops folders from the start of `recorded` until the rest is in one of ours. The error says why none is.
    pub(super) fn locate(&self, recorded: &str) -> Result<Located, &'static str> {
        let parts = components(recorded);
        let mut has_its_folder = false;
        for start in parts.len().saturating_sub(MAX_DEPTH)..parts.len() {
            let path = parts[start..].join("/");
            for root in &self.roots {
                let Ok(real_path) = fs::canonicalize(root.join(&path)) else { continue };
                if !self.roots.iter().any(|root| real_path.starts_with(root)) {
                    return Err("a link leads out of the source folder");
                }
                let is_where_built = *root == Path::new("/").join(parts[..start].join("/"));
                let is_weak = has_its_folder || start > 0 && start + 1 == parts.len();
                return Ok(Located { path, real_path, is_doubtful: is_weak && !is_where_built });
            }
            // With `arch` here, `kernel/signal.c` is hardly the missing `arch/x86/kernel/signal.c`.
            has_its_folder |= self.roots.iter().any(|root| root.join(parts[start]).is_dir());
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

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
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
