//! A section's contents, decompressed: whole, or as a stream.

use super::file::{Elf, Section};
use crate::error::Cause;
use crate::input::decompress::{allowance, limit_text};
use object::elf;
use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use symidx_base::memory::prefer_huge_pages;

/// What is zeroed and then written while it is still in the processor's cache.
const STEP: usize = 256 << 10;

/// Reads a section once, from its start. What has been read of the file is released.
pub struct SectionStream<'a> {
    reader: Box<dyn Read + Send + 'a>,
    /// How much is yet to come.
    pub left: usize,
    pub is_compressed: bool,
}

fn name(section: &Section<'_>) -> String {
    String::from_utf8_lossy(section.name).into_owned()
}

fn malformed(section: &Section<'_>) -> Cause {
    Cause::Malformed(format!("malformed ELF: section {} does not decompress", name(section)))
}

fn too_large(section: &Section<'_>, size: u64, why: &str) -> Cause {
    Cause::TooLarge(format!("section {} claims to expand to {size} bytes: {why}", name(section)))
}

impl<'a> SectionStream<'a> {
    pub fn open(file: &Elf<'a>, section: &Section<'a>) -> Result<Self, Cause> {
        let source = |bytes| Chunks { rest: file.input.consume(bytes), current: &[] };
        let (method, size, stream) = if section.has(elf::SHF_COMPRESSED) {
            let word = if file.is_64 { 8 } else { 4 };
            let (header, stream) =
                section.data.split_at_checked(3 * word).ok_or_else(|| malformed(section))?;
            let method = elf::CompressionType(file.integer(&header[..4]) as u32);
            (method, file.integer(&header[word..2 * word]), stream)
        } else if let Some(rest) =
            section.data.strip_prefix(b"ZLIB").filter(|_| section.name.starts_with(b".zdebug_"))
        {
            let (size, stream) = rest.split_first_chunk().ok_or_else(|| malformed(section))?;
            (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), stream)
        } else {
            return Ok(Self {
                reader: Box::new(source(section.data)),
                left: section.data.len(),
                is_compressed: false,
            });
        };
        let left = usize::try_from(size).ok().filter(|_| size <= allowance(stream.len()));
        let left = left.ok_or_else(|| too_large(section, size, &limit_text()))?;
        let reader: Box<dyn Read + Send> = match method {
            elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(source(stream))),
            elf::ELFCOMPRESS_ZSTD => {
                let mut decoder = zstd::Decoder::with_buffer(source(stream))?;
                decoder.window_log_max(usize::BITS.min(32) - 1)?;
                Box::new(decoder)
            }
            other => {
                return Err(Cause::Unsupported(format!(
                    "compression type {} of section {}",
                    other.0,
                    name(section)
                )));
            }
        };
        Ok(Self { reader, left, is_compressed: true })
    }

    /// Fills `buffer`. `None` if the section is damaged, or has less left.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Option<()> {
        self.left = self.left.checked_sub(buffer.len())?;
        self.reader.read_exact(buffer).ok()
    }

    /// Whether it ends where it said, with the right checksum. All of it must have been read.
    pub fn has_ended_well(&mut self) -> bool {
        self.left == 0 && matches!(self.reader.read(&mut [0]), Ok(0))
    }
}

pub fn decompressed<'a>(file: &Elf<'a>, section: &Section<'a>) -> Result<Cow<'a, [u8]>, Cause> {
    let mut stream = SectionStream::open(file, section)?;
    if !stream.is_compressed {
        return Ok(Cow::Borrowed(section.data));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(stream.left).map_err(|_| {
        let why = format!("out of memory: section {} expands to {} bytes", name(section), stream.left);
        io::Error::new(io::ErrorKind::OutOfMemory, why)
    })?;
    prefer_huge_pages(&mut bytes);
    while stream.left > 0 {
        let start = bytes.len();
        bytes.resize(start + stream.left.min(STEP), 0);
        stream.fill(&mut bytes[start..]).ok_or_else(|| malformed(section))?;
    }
    if stream.has_ended_well() { Ok(Cow::Owned(bytes)) } else { Err(malformed(section)) }
}

/// Slices, read one after another.
struct Chunks<'a, I> {
    rest: I,
    current: &'a [u8],
}

impl<'a, I: Iterator<Item = &'a [u8]>> Read for Chunks<'a, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}

impl<'a, I: Iterator<Item = &'a [u8]>> BufRead for Chunks<'a, I> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.is_empty() {
            self.current = self.rest.next().unwrap_or_default();
        }
        Ok(self.current)
    }

    fn consume(&mut self, length: usize) {
        self.current.consume(length);
    }
}
