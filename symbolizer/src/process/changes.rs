//! Cheap ways to learn that a mapping without a reachable file is still there.
//!
//! Since Linux 6.11, `PROCMAP_QUERY` describes one mapping without printing them all. Before, `stat` must do.

use super::mappings::{BackingKind, Mapping};
use super::procfs::{Maps, read_link, stat_fields};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// `struct procmap_query` of `linux/fs.h`.
#[derive(Default)]
#[repr(C)]
struct ProcmapQuery {
    size: u64,
    flags: u64,
    address: u64,
    start: u64,
    end: u64,
    permissions: u64,
    page_size: u64,
    offset: u64,
    inode: u64,
    device: [u32; 2],
    /// The sizes, then the addresses, of buffers for the name and the build ID. Neither is asked for.
    buffers: [u64; 3],
}

const EXECUTABLE: u64 = 4;

fn query(maps: &File, address: u64) -> io::Result<ProcmapQuery> {
    let mut query =
        ProcmapQuery { size: size_of::<ProcmapQuery>() as u64, address, ..ProcmapQuery::default() };
    // SAFETY: the struct has the size that both it and the request state, and names no
    // buffer, so the kernel writes nowhere else.
    #[allow(unsafe_code)]
    let status = unsafe {
        libc::ioctl(maps.as_raw_fd(), libc::_IOWR::<ProcmapQuery>(b'f'.into(), 17), &raw mut query)
    };
    if status == 0 { Ok(query) } else { Err(io::Error::last_os_error()) }
}

/// Whether the kernel confirms that each address is in the mapping it was in, or still in none.
/// `None` if it cannot be asked.
pub fn confirm_mappings(maps: &Maps, addresses: &[u64]) -> Option<bool> {
    let Ok(file) = File::open(maps.folder.join("maps")) else { return Some(false) };
    for &address in addresses {
        let old = maps.mappings.at(address);
        let is_same = match (query(&file, address).map_err(|error| error.raw_os_error()), old) {
            (Ok(now), Some(Mapping { range, offset, is_executable, file })) => {
                let inode = file.inode.map_or(0, |inode| inode.number);
                (now.start..now.end) == *range
                    && now.inode == inode
                    && (inode == 0 || now.offset == *offset)
                    && (now.permissions & EXECUTABLE != 0) == *is_executable
            }
            (Err(Some(libc::ENOENT)), old) => old.is_none(),
            (Ok(_), None) | (Err(Some(libc::ESRCH)), _) => false,
            (Err(_), _) => return None,
        };
        if !is_same {
            return Some(false);
        }
    }
    Some(true)
}

/// What changes with an `exec`, a reused PID, and any mapping that comes or goes unless another of its size does:
/// when it started, the size of all its mappings, where its code starts and ends, and where its stack is.
///
/// It reads one thread's `stat`, because the process's adds up all of theirs.
pub fn stat_fingerprint(thread: u32) -> Option<[u64; 5]> {
    stat_fields(format!("/proc/{thread}/task/{thread}").as_ref(), [22, 23, 26, 27, 28])
}

/// Whether the file at exactly the addresses of `mapping` is the one that was, or is still none.
pub fn has_same_link(maps: &Maps, mapping: &Mapping) -> bool {
    match read_link(&maps.link_to(mapping)) {
        // Shared anonymous memory has a file too, which the process may have renamed in `maps`.
        Ok(target) if mapping.file.kind == BackingKind::Anonymous => target.kind == BackingKind::Anonymous,
        Ok(target) => target.path == mapping.file.path && target.is_deleted == mapping.file.is_deleted,
        Err(error) => {
            error.kind() == io::ErrorKind::NotFound && mapping.file.inode.is_some_and(|it| it.number == 0)
        }
    }
}
