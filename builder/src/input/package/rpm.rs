//! An .rpm is a lead, a signature, a header, and a cpio archive of the files, which is usually compressed.

use super::faults::{damage, damaged, truncated};
use super::files::{MAX_FILES, MAX_PATH_SIZE, Visitor};
use super::payload::with_expanded;
use super::rpm_header::Header;
use crate::error::Cause;
use crate::input::file::Input;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use zerocopy::big_endian::{U16, U32, U64};

pub const MAGIC: &[u8] = b"\xed\xab\xee\xdb";
const LEAD_SIZE: usize = 96;
/// Starts an entry that has only a position in the header's list. Format 6 has these, as do files of over 4 GiB.
const NUMBERED_ENTRY: &[u8] = b"07070X";

mod tag {
    pub const FILE_MODES: u32 = 1030;
    pub const FILE_FLAGS: u32 = 1037;
    pub const FILE_INODES: u32 = 1096;
    pub const DIR_INDEXES: u32 = 1116;
    pub const BASE_NAMES: u32 = 1117;
    pub const DIR_NAMES: u32 = 1118;
    pub const LONG_FILE_SIZES: u32 = 5008;
    pub const PAYLOAD_SHA256: u32 = 5092;
    pub const EXPANDED_PAYLOAD_SHA256: u32 = 5097;
}

struct Entry {
    path: PathBuf,
    mode: u32,
    /// Of what the archive holds for it.
    size: u64,
}

pub fn read(package: &Input, visit: &mut Visitor<'_>) -> Result<(), Cause> {
    let bytes = package.bytes();
    let (_signature, rest) = Header::parse(bytes.get(LEAD_SIZE..).ok_or_else(truncated)?)?;
    let padded = bytes.get((bytes.len() - rest.len()).next_multiple_of(8)..).ok_or_else(truncated)?;
    let (header, payload) = Header::parse(padded)?;
    // rpm writes zstd without checksums, so nothing else would show a changed byte. As for rpm, either digest will do.
    let recorded = |tag| header.strings(tag).next().filter(|digest| digest.len() == 64);
    let is_digest = |hasher: Sha256, recorded: &[u8]| hex::encode(hasher.finalize()).as_bytes() == recorded;
    let changed = || damaged("it is truncated or was changed, as its files do not match their checksum");
    let is_sound = recorded(tag::PAYLOAD_SHA256)
        .map(|it| is_digest(package.consume(payload).fold(Sha256::new(), Sha256::chain_update), it));
    let of_expanded = recorded(tag::EXPANDED_PAYLOAD_SHA256).filter(|_| is_sound != Some(true));
    if is_sound == Some(false) && of_expanded.is_none() {
        return Err(changed());
    }
    let list = FileList::new(&header);
    let read = with_expanded(package, payload, |archive| {
        let Some(recorded) = of_expanded else { return read_archive(archive, &list, visit) };
        let mut hashed = Hashed { archive, hasher: Sha256::new() };
        read_archive(&mut hashed, &list, visit)?;
        io::copy(&mut hashed, &mut io::sink()).map_err(damage)?;
        if is_digest(hashed.hasher, recorded) { Ok(()) } else { Err(changed()) }
    });
    read.map_err(|cause| if is_sound == Some(false) { changed() } else { cause })
}

fn read_archive(archive: &mut dyn Read, list: &FileList<'_>, visit: &mut Visitor<'_>) -> Result<(), Cause> {
    while let Some(Entry { path, mode, size }) = next_entry(archive, list)? {
        if is_kind(mode, libc::S_IFREG) {
            visit(&path, size, archive)?;
        } else {
            skip(archive, size)?;
        }
        skip(archive, size.wrapping_neg() % 4)?;
    }
    Ok(())
}

struct Hashed<'a> {
    archive: &'a mut dyn Read,
    hasher: Sha256,
}

impl Read for Hashed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.archive.read(buffer).inspect(|&size| self.hasher.update(&buffer[..size]))
    }
}

/// `None` at the archive's end.
fn next_entry(archive: &mut dyn Read, list: &FileList<'_>) -> Result<Option<Entry>, Cause> {
    let mut start = [0; 16];
    archive.read_exact(&mut start).map_err(damage)?;
    if let Some(digits) = start[..14].strip_prefix(NUMBERED_ENTRY) {
        let position = str::from_utf8(digits).ok().and_then(|digits| usize::from_str_radix(digits, 16).ok());
        let entry = position.and_then(|position| list.entry(position));
        return entry.map(Some).ok_or_else(|| damaged("it holds a file that its header does not list"));
    }
    let header = start.chain(archive.take(2 * MAX_PATH_SIZE as u64));
    let entry = cpio::NewcReader::new(header).map_err(damage)?.entry().clone();
    Ok((!entry.is_trailer()).then(|| Entry {
        path: entry.name().into(),
        mode: entry.mode(),
        size: entry.file_size().into(),
    }))
}

fn skip(archive: &mut dyn Read, size: u64) -> Result<(), Cause> {
    let skipped = io::copy(&mut archive.take(size), &mut io::sink()).map_err(damage)?;
    if skipped == size { Ok(()) } else { Err(truncated()) }
}

#[allow(clippy::useless_conversion, reason = "`mode_t` is narrower on some systems")]
fn is_kind(mode: u32, kind: libc::mode_t) -> bool {
    mode & u32::from(libc::S_IFMT) == u32::from(kind)
}

/// What the header says of each file.
struct FileList<'a> {
    names: Vec<&'a [u8]>,
    folders: Vec<&'a [u8]>,
    folder_positions: &'a [U32],
    modes: &'a [U16],
    sizes: &'a [U64],
    inodes: &'a [U32],
    /// By inode. Of a file's hard links, only the last has the contents.
    last_links: HashMap<u32, usize>,
}

impl<'a> FileList<'a> {
    fn new(header: &Header<'a>) -> Self {
        /// Such a file is listed, and not packed.
        const GHOST: u32 = 1 << 6;
        let inodes: &[U32] = header.numbers(tag::FILE_INODES);
        let flagged = inodes.iter().zip(header.numbers::<U32>(tag::FILE_FLAGS)).take(MAX_FILES).enumerate();
        let packed = flagged.filter(|(_, (_, flags))| flags.get() & GHOST == 0);
        Self {
            names: header.strings(tag::BASE_NAMES).take(MAX_FILES).collect(),
            folders: header.strings(tag::DIR_NAMES).take(MAX_FILES).collect(),
            folder_positions: header.numbers(tag::DIR_INDEXES),
            modes: header.numbers(tag::FILE_MODES),
            sizes: header.numbers(tag::LONG_FILE_SIZES),
            inodes,
            last_links: packed.map(|(position, (inode, _))| (inode.get(), position)).collect(),
        }
    }

    fn entry(&self, position: usize) -> Option<Entry> {
        let folder = self.folders.get(self.folder_positions.get(position)?.get() as usize)?;
        let parts = [*folder, self.names.get(position)?];
        let path = parts.iter().all(|part| part.len() <= MAX_PATH_SIZE).then(|| parts.concat())?;
        let mode = self.modes.get(position)?.get().into();
        let last_link = self.inodes.get(position).and_then(|inode| self.last_links.get(&inode.get()));
        let has_contents = is_kind(mode, libc::S_IFLNK)
            || is_kind(mode, libc::S_IFREG) && last_link.is_none_or(|&last| last == position);
        let size = if has_contents { self.sizes.get(position)?.get() } else { 0 };
        Some(Entry { path: OsStr::from_bytes(&path).into(), mode, size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(tags: &[(u32, usize, Vec<u8>)]) -> Vec<u8> {
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for (tag, count, bytes) in tags {
            entries.extend([*tag, 0, values.len() as u32, *count as u32]);
            values.extend(bytes);
        }
        let numbers = [0x8ead_e801, 0, tags.len() as u32, values.len() as u32].into_iter().chain(entries);
        numbers.flat_map(u32::to_be_bytes).chain(values).collect()
    }

    /// Debian 12's rpm writes such entries only for a file of over 4 GiB.
    #[test]
    fn numbered_entries_take_their_names_and_sizes_from_the_header() {
        let words = |numbers: [u32; 5]| numbers.map(u32::to_be_bytes).concat();
        let list = header(&[
            (tag::BASE_NAMES, 5, b"folder\0link\0first\0second\0ghost\0".to_vec()),
            (tag::DIR_NAMES, 2, b"/\0/usr/\0".to_vec()),
            (tag::DIR_INDEXES, 5, words([0, 0, 1, 1, 1])),
            (
                tag::FILE_MODES,
                5,
                [0o40755, 0o120777, 0o100644, 0o100644, 0o100644].map(u16::to_be_bytes).concat(),
            ),
            (tag::FILE_INODES, 5, words([1, 2, 3, 3, 3])),
            (tag::FILE_FLAGS, 5, words([0, 0, 0, 0, 64])),
            (tag::LONG_FILE_SIZES, 5, [4096, 2, 5, 5, 5].map(u64::to_be_bytes).concat()),
        ]);
        let mut archive = Vec::new();
        for (position, contents) in ["", "to\0\0", "", "hello\0\0\0"].iter().enumerate() {
            archive.extend(format!("07070X{position:08x}\0\0{contents}").bytes());
        }
        let bytes = [MAGIC, &[0; LEAD_SIZE - 4], &header(&[]), &list, &cpio::newc::trailer(archive).unwrap()]
            .concat();

        let files = |bytes: &[u8]| {
            let mut files = Vec::new();
            let package = Input::from_bytes(bytes.to_vec(), "").unwrap();
            let result = read(&package, &mut |path, size, contents| {
                files.push(format!("{} {}", path.display(), io::read_to_string(contents.take(size))?));
                Ok(())
            });
            result.map(|()| files)
        };
        assert_eq!(files(&bytes).unwrap(), ["/usr/first ", "/usr/second hello"]);
        assert!((0..bytes.len()).all(|size| files(&bytes[..size]).is_err()));
    }

    #[test]
    fn the_expanded_digest_may_stand_alone_and_the_window_may_be_large() {
        let archive = cpio::newc::trailer(Vec::new()).unwrap();
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(30).unwrap();
        io::copy(&mut &archive[..], &mut encoder).unwrap();
        let payload = encoder.finish().unwrap();
        let is_read = |digests: &[(u32, &[u8])]| {
            let digest =
                |&(tag, of): &(u32, &[u8])| (tag, 1, format!("{}\0", hex::encode(Sha256::digest(of))).into());
            let main = header(&Vec::from_iter(digests.iter().map(digest)));
            let bytes = [MAGIC, &[0; LEAD_SIZE - 4], &header(&[]), &main, &payload].concat();
            read(&Input::from_bytes(bytes, "").unwrap(), &mut |_, _, _| Ok(())).is_ok()
        };
        assert!(is_read(&[(tag::EXPANDED_PAYLOAD_SHA256, &archive)]));
        assert!(is_read(&[
            (tag::PAYLOAD_SHA256, b"before it was compressed again"),
            (tag::EXPANDED_PAYLOAD_SHA256, &archive)
        ]));
        assert!(
            !is_read(&[(tag::EXPANDED_PAYLOAD_SHA256, b"other")])
                && !is_read(&[(tag::PAYLOAD_SHA256, b"other")])
        );
    }
}
