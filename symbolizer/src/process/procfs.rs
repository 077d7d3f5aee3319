//! What `/proc` says of a process.

use super::mappings::{Backing, Mapping, Mappings};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};
use symidx_base::text::parse_hex;
use symidx_model::{Inode, Miss, Reason};

const MAX_THREADS_TRIED: usize = 8;
const STAT_FLAGS: usize = 9;
const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x20_0000;

/// A process's mappings, and where `/proc` has it if it is alive.
#[derive(Debug)]
pub(crate) struct Maps {
    /// 0 if a recording does not say.
    pub pid: u32,
    /// One of its threads that is alive.
    pub thread: u32,
    /// That thread's folder in `/proc`.
    pub folder: PathBuf,
    pub mappings: Mappings,
}

impl Maps {
    pub fn recorded(pid: u32, mappings: Mappings) -> Self {
        Self { pid, thread: pid, folder: format!("/proc/{pid}").into(), mappings }
    }

    pub fn read(pid: u32) -> Result<Self, Miss> {
        let of_thread = |thread: u32| {
            let folder = PathBuf::from(format!("/proc/{thread}"));
            let text = fs::read(folder.join("maps"))?;
            // A list ends early if its thread does. A whole one has the stack near its end.
            let has_stack = text.rsplit(|&byte| byte == b'\n').any(|line| line.ends_with(b"[stack]"));
            if !has_stack && stat_field(&folder, STAT_FLAGS).is_none_or(|flags| flags & PF_EXITING != 0) {
                return Ok(None);
            }
            let mut mappings: Vec<_> = text.split(|&byte| byte == b'\n').filter_map(parse_mapping).collect();
            // The file is read in pieces, and a mapping that changed in between is listed again.
            mappings.reverse();
            mappings.dedup_by(|earlier, later| {
                earlier.range.end > later.range.start && {
                    earlier.range.end = later.range.start;
                    earlier.range.is_empty()
                }
            });
            mappings.reverse();
            io::Result::Ok((!mappings.is_empty()).then(|| Self {
                pid,
                thread,
                folder,
                mappings: Mappings::from_sorted(&mappings),
            }))
        };
        let main = of_thread(pid);
        if let Ok(Some(maps)) = main {
            return Ok(maps);
        }
        // A thread that has ended has no mappings, and the others may outlive the main one.
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let mut others = threads.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        if let Some(maps) =
            others.by_ref().take(MAX_THREADS_TRIED).find_map(|thread| of_thread(thread).ok()?)
        {
            return Ok(maps);
        }
        let flags = stat_field(format!("/proc/{pid}").as_ref(), STAT_FLAGS).unwrap_or(0);
        let is_zombie = flags & PF_EXITING != 0;
        Err(match main {
            _ if flags & PF_KTHREAD != 0 => Reason::Unmapped
                .because(format_args!("{pid} is a kernel thread, which has no user addresses")),
            Err(error) if !is_zombie => process_miss(pid, &error),
            _ => process_miss(pid, &io::ErrorKind::NotFound.into()),
        })
    }

    /// The link to the file of `mapping`.
    pub(super) fn link_to(&self, mapping: &Mapping) -> PathBuf {
        self.folder.join(format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end))
    }

    /// `path`, as the process sees it.
    pub fn in_root(&self, path: &Path) -> PathBuf {
        self.folder.join("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The path of its program; empty if that cannot be read.
    pub fn program(&self) -> PathBuf {
        read_link(&self.folder.join("exe")).map(|target| target.path).unwrap_or_default()
    }
}

/// What one of a process's links to its files names.
pub(super) fn read_link(link: &Path) -> io::Result<Backing> {
    fs::read_link(link).map(|target| Backing::new(target.as_os_str().as_bytes(), &(0..0), None, None))
}

/// What a failure to read a process's `/proc` files means.
pub fn process_miss(pid: u32, error: &io::Error) -> Miss {
    match error.kind() {
        io::ErrorKind::PermissionDenied => Reason::PermissionDenied
            .because(format_args!("process {pid} may not be read: run as its user, or with CAP_SYS_PTRACE")),
        // Running out of descriptors or memory says nothing of the process.
        _ if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => {
            Reason::MissingComponent.because(format_args!("process {pid} cannot be read: {error}"))
        }
        _ => Reason::ProcessExited.because(format_args!("process {pid} does not exist, or has exited")),
    }
}

/// Fields of `stat`, numbered as in proc(5). The second, the name, may hold spaces and parentheses.
pub(super) fn stat_fields<const N: usize>(folder: &Path, numbers: [usize; N]) -> Option<[u64; N]> {
    let stat = fs::read(folder.join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    Vec::from_iter(numbers.iter().map_while(|number| fields.get(number - 3)?.parse().ok())).try_into().ok()
}

pub(super) fn stat_field(folder: &Path, number: usize) -> Option<u64> {
    stat_fields(folder, [number]).map(|[field]| field)
}

/// The kernel escapes a newline in a path, and nothing else.
fn unescaped(mut path: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(path.len());
    while let Some((&first, rest)) = path.split_first() {
        let newline = path.strip_prefix(b"\\012");
        bytes.push(if newline.is_some() { b'\n' } else { first });
        path = newline.unwrap_or(rest);
    }
    bytes
}

/// A line of `/proc/PID/maps`: `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, where the path may hold spaces.
pub fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let (start, end) = next()?.split_once('-')?;
    let range = parse_hex(start)?..parse_hex(end)?;
    let is_executable = next()?.contains('x');
    let offset = parse_hex(next()?)?;
    let (major, minor) = next()?.split_once(':')?;
    let device = (parse_hex(major)? as u32, parse_hex(minor)? as u32);
    let inode = Inode { device, number: next()?.parse().ok()?, generation: None };
    let name = unescaped(fields.next().unwrap_or_default().trim_ascii_start());
    let file = Arc::new(Backing::new(&name, &range, None, Some(inode)).into());
    Some(Mapping { range, offset, is_executable, file })
}

#[cfg(test)]
mod tests {
    use super::{Inode, parse_mapping};

    #[test]
    fn a_path_keeps_its_spaces_and_loses_the_kernel_s_marks() {
        let mapping =
            parse_mapping(b"1000-3000 r-xp 00002000 fe:01 77      /opt/my app\\012x (deleted)").unwrap();
        assert_eq!((mapping.range, mapping.offset, mapping.is_executable), (0x1000..0x3000, 0x2000, true));
        assert_eq!(mapping.file.inode, Some(Inode { device: (0xfe, 1), number: 77, generation: None }));
        assert_eq!((mapping.file.path.to_str(), mapping.file.is_deleted), (Some("/opt/my app\nx"), true));
        assert!(parse_mapping(b"1000-3000 r-xp").is_none());
    }
}
