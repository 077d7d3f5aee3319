//! Reading a file, compressed or not.

use super::decompress::{MAX_DECOMPRESSED_SIZE, decompress};
use crate::error::{At, Cause, Error};
use crate::unpacked::Unpacked;
use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use symidx_base::mapped::MappedFile;

pub(crate) const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Less is not worth a system call.
const MIN_RELEASE: usize = 1 << 20;
const CHUNK_SIZE: usize = 4 << 20;

/// A file's contents, decompressed if it is xz, zstd or gzip.
#[derive(Debug)]
pub struct Input {
    path: PathBuf,
    contents: Contents,
}

#[derive(Debug)]
enum Contents {
    Mapped(MappedFile),
    /// A part of a file that nobody else can reach.
    Unpacked(Mmap),
    Owned(Vec<u8>),
}

impl Input {
    /// Opens the regular file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_through(path.as_ref(), path.as_ref())
    }

    /// Opens the file that is known as `path`, and that `route` leads to.
    pub(crate) fn open_through(route: &Path, path: &Path) -> Result<Self, Error> {
        // Checked first, because opening a FIFO would wait for a writer.
        if !std::fs::metadata(route).at(path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")).at(path);
        }
        Self::from_file(&File::open(route).at(path)?, path)
    }

    /// Opens a file that may have come out of a package.
    pub(crate) fn open_among(path: &Path, unpacked: Option<&Unpacked>) -> Result<Self, Error> {
        let Some((file, part)) = unpacked.and_then(|unpacked| unpacked.get(path)) else {
            return Self::open(path);
        };
        // SAFETY: the file has no name, and what has been written to it is never changed.
        #[allow(unsafe_code)]
        let map =
            unsafe { MmapOptions::new().offset(part.start).len((part.end - part.start) as usize).map(file) };
        Self { path: path.into(), contents: Contents::Unpacked(map.at(path)?) }.decompressed()
    }

    /// Reads an open file. Its debug info is sought as if it were at `path`.
    pub fn from_file(file: &File, path: impl Into<PathBuf>) -> Result<Self, Error> {
        Self::as_stored(file, path.into())?.decompressed()
    }

    pub(crate) fn as_stored(mut file: &File, path: PathBuf) -> Result<Self, Error> {
        let contents = if file.metadata().at(&path)?.len() == 0 {
            // Files under /proc claim to be empty, and cannot be mapped.
            let mut bytes = Vec::new();
            (&mut file).take(MAX_DECOMPRESSED_SIZE).read_to_end(&mut bytes).at(&path)?;
            Contents::Owned(bytes)
        } else {
            Contents::Mapped(MappedFile::new(file).at(&path)?)
        };
        Ok(Self { path, contents })
    }

    /// Takes contents that have no file, such as the vDSO's. Errors name `path`.
    pub fn from_bytes(bytes: Vec<u8>, path: impl Into<PathBuf>) -> Result<Self, Error> {
        Self { path: path.into(), contents: Contents::Owned(bytes) }.decompressed()
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its contents.
    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Mapped(map) => map,
            Contents::Unpacked(map) => map,
            Contents::Owned(bytes) => bytes,
        }
    }

    /// Fails if the file was cut or written to since it was opened, so that what was read cannot be trusted.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        match &self.contents {
            Contents::Mapped(map) if map.has_changed() => {
                Err(Cause::Refused("it changed while it was read").at(&self.path))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_elf_or_index(&self) -> bool {
        self.bytes().starts_with(ELF_MAGIC) || self.bytes().starts_with(&symidx_format::container::MAGIC)
    }

    /// Lets the system take `part` of the contents out of this process's memory. It can still be read.
    pub(crate) fn release(&self, part: &[u8]) {
        let map: &Mmap = match &self.contents {
            Contents::Mapped(map) => map,
            Contents::Unpacked(map) => map,
            Contents::Owned(_) => return,
        };
        let offset = part.as_ptr().addr().wrapping_sub(map.as_ptr().addr());
        if offset < map.len() && part.len() >= MIN_RELEASE {
            // SAFETY: the mapping is a shared one of a file, so its pages come back with the same contents.
            #[allow(unsafe_code)]
            let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, part.len()) };
        }
    }

    /// `part` of the contents in chunks, of which only the latest stay in memory.
    pub(crate) fn consume<'a>(&'a self, part: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + Send {
        let mut chunks = part.chunks(CHUNK_SIZE);
        let mut taken = 0;
        std::iter::from_fn(move || {
            // Reading a page may bring back those around it.
            self.release(&part[taken - taken.min(2 * CHUNK_SIZE)..taken]);
            chunks.next().inspect(|chunk| taken += chunk.len())
        })
    }

    fn decompressed(self) -> Result<Self, Error> {
        Ok(match decompress(self.bytes(), check_start).at(&self.path)? {
            Some(bytes) => Self { path: self.path, contents: Contents::Owned(bytes) },
            None => self,
        })
    }
}

/// Refuses an archive before it is expanded.
fn check_start(bytes: &[u8]) -> Result<(), Cause> {
    let is_symbol_map = bytes.len() > 8 && bytes[..8].iter().all(u8::is_ascii_hexdigit);
    if bytes.starts_with(ELF_MAGIC) || is_symbol_map { Ok(()) } else { Err(Cause::NotElf) }
}
