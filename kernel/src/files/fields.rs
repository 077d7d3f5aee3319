//! Reads the fields of a binary file in either byte order, and never past its end.

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use symidx_model::Miss;

/// Names and versions are far shorter.
const MAX_STRING: usize = 4096;

pub struct Fields<R> {
    source: R,
    position: u64,
    size: u64,
    pub is_big_endian: bool,
    /// What is being read, for errors to name.
    pub part: &'static str,
}

impl<R: Read + Seek> Fields<R> {
    pub fn new(mut source: R) -> Result<Self, LayoutError> {
        let size = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        Ok(Self { source, position: 0, size, is_big_endian: false, part: "header" })
    }

    /// The fields of `bytes`, which came from the part that is being read.
    pub fn within(&self, bytes: Vec<u8>) -> Fields<Cursor<Vec<u8>>> {
        let size = bytes.len() as u64;
        let is_big_endian = self.is_big_endian;
        let part = self.part;
        Fields { source: Cursor::new(bytes), position: 0, size, is_big_endian, part }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn malformed(&self, cause: impl std::fmt::Display) -> LayoutError {
        LayoutError::Malformed(format!("{cause}, in its {}", self.part))
    }

    /// The end of `count` bytes at `start`, which must all be there.
    pub fn end_of(&self, start: u64, count: u64) -> Result<u64, LayoutError> {
        let end = start.checked_add(count).filter(|&end| end <= self.size);
        end.ok_or_else(|| self.malformed("bytes are missing"))
    }

    pub fn go_to(&mut self, position: u64) -> Result<(), LayoutError> {
        self.end_of(position, 0)?;
        // Unlike `seek`, this keeps what a buffer holds.
        self.source.seek_relative(position.wrapping_sub(self.position) as i64)?;
        self.position = position;
        Ok(())
    }

    pub fn skip(&mut self, count: u64) -> Result<(), LayoutError> {
        self.go_to(self.end_of(self.position, count)?)
    }

    /// The caller bounds `count`, since a file may be larger than memory.
    pub fn bytes(&mut self, count: u64) -> Result<Vec<u8>, LayoutError> {
        self.position = self.end_of(self.position, count)?;
        let mut bytes = vec![0; count as usize];
        if let Err(error) = self.source.read_exact(&mut bytes) {
            // A caller may try elsewhere, and `go_to` counts from here.
            self.source.seek(SeekFrom::Start(self.position))?;
            return Err(error.into());
        }
        Ok(bytes)
    }

    /// An unsigned number of `N` bytes.
    pub fn number<const N: usize>(&mut self) -> Result<u64, LayoutError> {
        self.position = self.end_of(self.position, N as u64)?;
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        if !self.is_big_endian {
            bytes.reverse();
        }
        Ok(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// An unsigned number of `N` bytes, at `position`.
    pub fn number_at<const N: usize>(&mut self, position: u64) -> Result<u64, LayoutError> {
        self.go_to(position)?;
        self.number::<N>()
    }

    /// Whether `expected` stands at `position`.
    pub fn has_at(&mut self, position: u64, expected: &[u8]) -> Result<bool, LayoutError> {
        self.go_to(position)?;
        Ok(self.bytes(expected.len() as u64)? == expected)
    }

    /// A string that ends with a NUL.
    pub fn string(&mut self) -> Result<String, LayoutError> {
        let mut bytes = Vec::new();
        while bytes.len() < MAX_STRING {
            match self.number::<1>()? {
                0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                byte => bytes.push(byte as u8),
            }
        }
        Err(self.malformed("a string has no end"))
    }
}

/// Why a source gives no layout.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// What it says, or the kallsyms in it, is of no use.
    #[error(transparent)]
    Refused(#[from] Miss),
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A tracer's file or a dump is cut short or damaged.
    #[error("cut short or damaged: {0}")]
    Malformed(String),
    /// A tracer's file or a dump has a version or a compression that is not known.
    #[error("not supported: {0}")]
    Unsupported(String),
    /// A tracer's file or a dump is sound, but does not say where the kernel was.
    #[error("no kernel addresses: {0}")]
    NoAddresses(String),
    /// A tracer's file or a dump is past a limit that no real one reaches.
    #[error("too large: {0}")]
    TooLarge(String),
}
