//! Whether a file here has been as it is since a recording saw it, as far as its inode and its times show.

use super::mappings::Backing;
use super::route::FileRoute;
use std::fs::{self, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;
use symidx_base::FileKey;
use symidx_model::{Inode, Provenance};
use symidx_store::id_of;

/// How deep links may lead to links.
const MAX_LINKS: u8 = 8;

/// `None` if the file system keeps none.
#[allow(unsafe_code)]
fn generation_of(file: &FileRoute) -> Option<u32> {
    let opened = file.key.open(&file.path).ok()?;
    // The request names a `long`, and file systems write an `int`.
    let mut generation = [0u32; 2];
    // SAFETY: the descriptor is open, and the call writes at most a `long`.
    let status = unsafe { libc::ioctl(opened.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    Some(generation[0]).filter(|&it| status == 0 && it != 0)
}

/// Whether `file` has that inode; `None` if it is another one altogether. A file that is built again often gets the
/// number that its predecessor has just freed. Devices are left out: Btrfs and overlayfs give perf others than `stat`.
pub(super) fn has_inode(file: &FileRoute, inode: Inode) -> Option<bool> {
    let is_reborn =
        || inode.generation.is_some_and(|then| generation_of(file).is_some_and(|now| now != then));
    (file.key.inode == inode.number).then(|| !is_reborn())
}

/// Whether the contents of a file, which has the recorded inode, are as they were at `time`.
pub(super) fn is_unwritten_since(file: &FileRoute, time: SystemTime) -> bool {
    // A new link or mode sets the ctime too. perf itself links each file that it records into its cache.
    let is_only_touched = |found: Metadata| {
        let (written, born) = (found.modified().ok()?, found.created().ok());
        // `cp -p` over a file gives it the time of another.
        let may_be_backdated = born.is_some_and(|born| written < born) && found.nlink() == 1;
        Some(written <= time && born.is_none_or(|born| born <= time) && !may_be_backdated)
    };
    is_unchanged_since(file, time) || fs::metadata(&file.path).ok().and_then(is_only_touched) == Some(true)
}

fn is_unchanged_since(file: &FileRoute, time: SystemTime) -> bool {
    file.key.changed_at().is_some_and(|changed| changed <= time)
}

/// Whether the path of `file` has led to it, as it is, since `time`.
pub(super) fn has_stood_since(file: &FileRoute, time: SystemTime) -> bool {
    is_unchanged_since(file, time) && !was_redirected(&file.path, time, MAX_LINKS)
}

/// Whether a link on the way to `path` was made after `time`, or a folder was moved there, as a deployment does.
fn was_redirected(path: &Path, time: SystemTime, links_left: u8) -> bool {
    path.ancestors().any(|step| {
        let Ok(found) = fs::symlink_metadata(step) else { return false };
        let changed = FileKey::from(&found).changed_at().unwrap_or(SystemTime::UNIX_EPOCH);
        match fs::read_link(step) {
            Ok(_) if step.starts_with("/proc") => false,
            Ok(target) => {
                changed > time
                    || links_left == 0
                    || was_redirected(&step.with_file_name(target), time, links_left - 1)
            }
            // Adding a file to a folder sets both of its times, and moving it sets one.
            Err(_) => changed > time && found.modified().is_ok_and(|modified| modified != changed),
        }
    })
}

impl Backing {
    /// Whether its build ID is that of another file: of one that had replaced it when perf ended, or of the host's
    /// file at the path of a container's. `mapped_by` is a time by which it had been mapped.
    pub fn has_id_of_another(&self, recording: &Provenance, mapped_by: Option<SystemTime>) -> bool {
        let judge = || {
            let inode = self.inode.filter(|inode| inode.number != 0 && self.build_id.is_some())?;
            let here = FileRoute::at(&self.path).filter(|_| recording.is_of_this_kernel())?;
            let found = fs::metadata(&self.path).ok()?;
            let written = found.modified().ok()?;
            let is_mapped =
                has_inode(&here, inode) == Some(true) && mapped_by.is_none_or(|time| written <= time);
            let made = found.created().map_or(written, |born| born.max(written));
            let was_there = recording.time.is_none_or(|end| made <= end);
            Some(!is_mapped && was_there && id_of(&here.open(&self.path).ok()?) == self.build_id)
        };
        judge() == Some(true)
    }
}
