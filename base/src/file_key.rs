//! Tells files apart, and versions of one file.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// One version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileKey {
    /// The device that holds it.
    pub device: u64,
    /// Its number there.
    pub inode: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its ctime, in seconds and nanoseconds.
    pub changed: (i64, i64),
}

impl From<&Metadata> for FileKey {
    fn from(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

impl FileKey {
    /// Its ctime. `None` if that is before 1970.
    pub fn changed_at(&self) -> Option<SystemTime> {
        let (seconds, nanoseconds) = self.changed;
        Some(SystemTime::UNIX_EPOCH + Duration::new(seconds.try_into().ok()?, nanoseconds as u32))
    }

    /// Opens `path` if it leads to this file. Whoever owns its folder may have put a FIFO there by now.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        let found = file.metadata()?;
        let is_same = found.is_file() && (found.dev(), found.ino()) == (self.device, self.inode);
        if is_same { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }
}
