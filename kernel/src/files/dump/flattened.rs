//! The flattened form, in which QEMU and `makedumpfile -F` write a dump to a stream.
//!
//! It is a list of writes: an offset, a size and that many bytes. They come in no order, and
//! `makedumpfile -F -E` writes the program headers last, over what it wrote there first.

use super::elf;
use crate::files::fields::{Fields, LayoutError};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

pub const MAGIC: &[u8] = b"makedumpfile";
const FIRST_WRITE: u64 = 4096;
/// The offset that ends the list.
const END: u64 = u64::MAX;
/// How many of the first writes are remembered. makedumpfile writes VMCOREINFO before the header that leads to it.
const REMEMBERED: usize = 256;
/// So are the later writes to the dump's first bytes, where its headers are, up to this many in all.
const MAX_REMEMBERED: usize = 1024;
const HEADERS_SIZE: u64 = 4 << 20;
/// How often the list may be gone through. That keeps the time linear, with no table of all its writes.
const MAX_PASSES: u32 = 8;

#[derive(Clone, Default)]
struct Write {
    /// What it covers in the dump.
    covered: Range<u64>,
    /// Where its bytes end in the file.
    end: u64,
}

/// The dump that the writes would make.
pub struct Flattened<R> {
    file: Fields<R>,
    position: u64,
    at_hand: Write,
    first: Vec<Write>,
    /// Where in the file the search goes on.
    next_write: u64,
    passes: u32,
}

/// Takes an error of [`Flattened`]'s out of the I/O error that carried it.
pub fn uncover(error: LayoutError) -> LayoutError {
    match error {
        LayoutError::Io(error) => error.downcast().unwrap_or_else(LayoutError::Io),
        other => other,
    }
}

impl<R: Read + Seek> Flattened<R> {
    pub fn new(mut file: Fields<R>) -> Result<Self, LayoutError> {
        file.is_big_endian = true;
        match (file.number_at::<8>(16)?, file.number::<8>()?) {
            (1, 1) => file.part = "flattened data",
            (kind, version) => {
                return Err(LayoutError::Unsupported(format!(
                    "a flattened dump of type {kind}, version {version}"
                )));
            }
        }
        let (at_hand, first) = Default::default();
        let mut dump = Self { file, position: 0, at_hand, first, next_write: FIRST_WRITE, passes: 1 };
        if dump.next_bytes(1)? == elf::MAGIC[..1] {
            while dump.step()? {}
        }
        Ok(Self { position: 0, at_hand: Write::default(), ..dump })
    }

    /// What the last remembered write to the position covers from there, until a later one begins.
    fn remembered(&self) -> Option<Write> {
        let number = self.first.iter().rposition(|write| write.covered.contains(&self.position))?;
        let Write { covered, end } = &self.first[number];
        let later = self.first[number..].iter().map(|write| write.covered.start);
        let stop = later.filter(|&start| start > self.position).fold(covered.end, u64::min);
        Some(Write { covered: self.position..stop, end: end - (covered.end - stop) })
    }

    /// Goes on through the list, and round again, to a write that covers the position.
    fn find_write(&mut self) -> Result<(), LayoutError> {
        let position = self.position;
        let mut has_restarted = false;
        let covers = |write: &Write| write.covered.contains(&position);
        if !covers(&self.at_hand) {
            self.at_hand = self.remembered().unwrap_or_default();
        }
        while !covers(&self.at_hand) {
            if self.step()? {
                continue;
            }
            if has_restarted {
                return Err(self.file.malformed("bytes are missing"));
            }
            if self.passes >= MAX_PASSES {
                let why = "a flattened dump's headers are too scattered; rearrange it with `makedumpfile -R`";
                return Err(LayoutError::TooLarge(why.into()));
            }
            self.next_write = FIRST_WRITE;
            has_restarted = true;
            self.passes += 1;
        }
        Ok(())
    }

    /// Returns false at the list's end, or where the file was cut.
    fn step(&mut self) -> Result<bool, LayoutError> {
        let Ok(bytes) = self.file.end_of(self.next_write, 16) else { return Ok(false) };
        let offset = self.file.number_at::<8>(self.next_write)?;
        let size = self.file.number::<8>()?;
        // Zeros are what a file that was never finished may end in.
        if offset == END || (offset, size) == (0, 0) {
            return Ok(false);
        }
        let (Some(end), Ok(next)) = (offset.checked_add(size), self.file.end_of(bytes, size)) else {
            return Ok(false);
        };
        self.at_hand = Write { covered: offset..end, end: next };
        self.next_write = next;
        let most = if offset < HEADERS_SIZE { MAX_REMEMBERED } else { REMEMBERED };
        if self.passes == 1 && self.first.len() < most {
            self.first.push(self.at_hand.clone());
        }
        Ok(true)
    }

    fn next_bytes(&mut self, most: u64) -> Result<Vec<u8>, LayoutError> {
        self.find_write()?;
        let left = self.at_hand.covered.end - self.position;
        self.file.go_to(self.at_hand.end - left)?;
        self.file.bytes(left.min(most)).inspect(|bytes| self.position += bytes.len() as u64)
    }
}

impl<R: Read + Seek> Read for Flattened<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.next_bytes(buffer.len() as u64).map_err(io::Error::other)?[..]).read(buffer)
    }
}

impl<R> Seek for Flattened<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(distance) => self.position.wrapping_add_signed(distance),
            // Only the whole list would give the size. What is not there fails as it is read.
            SeekFrom::End(distance) => (i64::MAX as u64).wrapping_add_signed(distance),
        };
        Ok(self.position)
    }
}
