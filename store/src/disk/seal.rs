//! Spares a large index its checksums, once it has passed them.
//!
//! The seal is the nanoseconds of the file's modification time, set to a number that its inode and size
//! give. Writing to the file breaks it, and so does copying the file.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};
use symidx_base::FileKey;
use symidx_base::fork::ForkLocal;
use symidx_base::sync::lock;

/// A file of up to this size is checked at every opening, which takes under a millisecond.
pub const ALWAYS_CHECKED_SIZE: u64 = 2 << 20;
const MAX_REMEMBERED: usize = 256;

/// The large files that this process has checked. A folder that is only read can have no seals.
fn remembered() -> MutexGuard<'static, VecDeque<FileKey>> {
    static REMEMBERED: ForkLocal<Mutex<VecDeque<FileKey>>> = ForkLocal::new();
    lock(REMEMBERED.get())
}

fn is_large(file: &Metadata) -> bool {
    file.len() > ALWAYS_CHECKED_SIZE
}

/// Never 0, which is what archives and coarse file systems give.
fn nanoseconds(file: &Metadata) -> u32 {
    let mixed = (file.ino() ^ file.len().rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed % 999_999_999) as u32 + 1
}

pub fn is_sealed(file: &Metadata) -> bool {
    is_large(file) && (file.mtime_nsec() == i64::from(nanoseconds(file)) || is_remembered(file))
}

pub fn is_remembered(file: &Metadata) -> bool {
    remembered().contains(&file.into())
}

/// The earliest time at which an index can have been written: a seal hides the fraction of the second.
pub(crate) fn written_at(file: &Metadata) -> (i64, i64) {
    (file.mtime(), if is_large(file) { 0 } else { file.mtime_nsec() })
}

/// Seals the file for this process alone.
pub fn remember(file: &Metadata) {
    if is_large(file) {
        let mut remembered = remembered();
        remembered.truncate(MAX_REMEMBERED - 1);
        remembered.push_front(file.into());
    }
}

/// Seals `path`, if it is still as `checked` says. Failing only costs a check later.
pub fn put_on(path: &Path, checked: &Metadata) {
    let Some(seconds) = u64::try_from(checked.mtime()).ok().filter(|_| is_large(checked)) else { return };
    let is_unchanged = |file: &File| file.metadata().is_ok_and(|now| FileKey::from(&now) == checked.into());
    if let Some(file) = File::open(path).ok().filter(is_unchanged) {
        let _ = file.set_modified(SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds(checked)));
    }
}

/// The same for a file that is not the store's to change: a note in the store of which version of it has passed.
pub struct Receipt {
    path: PathBuf,
    text: String,
}

impl Receipt {
    /// `None` for a small file, and for one so new that another change could leave its ctime as it is.
    pub fn of(store: &Path, file: &Metadata) -> Option<Self> {
        const MAX_RECEIPTS: u64 = 1021;
        let key @ FileKey { device, inode, size, changed: (seconds, nanoseconds) } = FileKey::from(file);
        let changed = key.changed_at()?;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        (is_large(file) && changed.elapsed().ok()? > tick).then(|| Self {
            path: store.join(".checked").join(((inode ^ device) % MAX_RECEIPTS).to_string()),
            text: format!("{device} {inode} {size} {seconds} {nanoseconds}"),
        })
    }

    pub fn exists(&self) -> bool {
        fs::read_link(&self.path).is_ok_and(|text| text.as_os_str() == &*self.text)
    }

    /// As the target of a link, it is written and read in one step. Failing only costs a check later.
    pub fn write(&self) {
        let _ = self.path.parent().map(fs::create_dir_all);
        let _ = fs::remove_file(&self.path);
        let _ = std::os::unix::fs::symlink(&self.text, &self.path);
    }
}
