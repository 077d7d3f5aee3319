//! `/proc/PID/maps`.

use super::miss_of;
use crate::{FileOffset, Miss, parse_hex};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub is_executable: bool,
    pub backing: Backing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    File { path: PathBuf, inode: u64 },
    Vdso,
    Anonymous,
}

impl Mapping {
    pub fn file_offset(&self, address: u64) -> FileOffset {
        FileOffset(self.offset.wrapping_add(address - self.range.start))
    }
}

/// A process's mappings, by address.
#[derive(Debug)]
pub(crate) struct Maps {
    pub pid: u32,
    pub mappings: Vec<Mapping>,
}

impl Maps {
    pub fn read(pid: u32) -> Result<Self, Miss> {
        let text = fs::read(format!("/proc/{pid}/maps")).map_err(|error| miss_of(pid, &error))?;
        let mappings: Vec<_> = text.split(|&byte| byte == b'\n').filter_map(parse_line).collect();
        // A zombie's file is empty.
        if mappings.is_empty() {
            return Err(miss_of(pid, &io::ErrorKind::NotFound.into()));
        }
        Ok(Self { pid, mappings })
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        let position = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings.get(position).filter(|mapping| mapping.range.contains(&address)).map(|_| position)
    }

    /// The mapping of the start of the file that the mapping at `position` is part of.
    pub fn file_start(&self, position: usize) -> Option<&Mapping> {
        let backing = &self.mappings[position].backing;
        self.mappings[..=position]
            .iter()
            .rev()
            .find(|mapping| mapping.offset == 0 && mapping.backing == *backing)
    }
}

/// `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, where the path may hold spaces.
fn parse_line(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let ((start, end), permissions, offset, _device, inode) =
        (next()?.split_once('-')?, next()?, next()?, next()?, next()?);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    let backing = match path {
        b"[vdso]" => Backing::Vdso,
        // Shared anonymous memory shows as a deleted file.
        b"/dev/zero (deleted)" | b"/anon_hugepage (deleted)" => Backing::Anonymous,
        [b'/', ..] => {
            let kept = path.strip_suffix(b" (deleted)");
            Backing::File { path: OsStr::from_bytes(kept.unwrap_or(path)).into(), inode: inode.parse().ok()? }
        }
        _ => Backing::Anonymous,
    };
    Some(Mapping {
        range: parse_hex(start)?..parse_hex(end)?,
        offset: parse_hex(offset)?,
        is_executable: permissions.contains('x'),
        backing,
    })
}
