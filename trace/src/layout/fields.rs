//! Reads the fields of a binary file in either byte order, and never past its end.

use super::error::Error;
use std::io::{Cursor, Read, Seek, SeekFrom};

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
    pub fn new(mut source: R) -> Result<Self, Error> {
        let size = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        Ok(Self { source, position: 0, size, is_big_endian: false, part: "header" })
    }

    /// The fields of `bytes`, which came from the part that is being read.
    pub fn within(&self, bytes: Vec<u8>) -> Fields<Cursor<Vec<u8>>> {
        let (size, is_big_endian, part) = (bytes.len() as u64, self.is_big_endian, self.part);
        Fields { source: Cursor::new(bytes), position: 0, size, is_big_endian, part }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn malformed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Malformed(format!("{cause}, in its {}", self.part))
    }

    /// The end of `count` bytes at `start`, which must all be there.
    pub fn end_of(&self, start: u64, count: u64) -> Result<u64, Error> {
        let end = start.checked_add(count).filter(|&end| end <= self.size);
        end.ok_or_else(|| self.malformed("bytes are missing"))
    }

    pub fn go_to(&mut self, position: u64) -> Result<(), Error> {
        self.end_of(position, 0)?;
        // Unlike `seek`, this keeps what a buffer holds.
        self.source.seek_relative(position.wrapping_sub(self.position) as i64)?;
        self.position = position;
        Ok(())
    }

    pub fn skip(&mut self, count: u64) -> Result<(), Error> {
        self.go_to(self.end_of(self.position, count)?)
    }

    /// The caller bounds `count`, since a file may be larger than memory.
    pub fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Error> {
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
    pub fn number<const N: usize>(&mut self) -> Result<u64, Error> {
        self.position = self.end_of(self.position, N as u64)?;
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        if !self.is_big_endian {
            bytes.reverse();
        }
        Ok(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// An unsigned number of `N` bytes, at `position`.
    pub fn number_at<const N: usize>(&mut self, position: u64) -> Result<u64, Error> {
        self.go_to(position)?;
        self.number::<N>()
    }

    /// Whether `expected` stands at `position`.
    pub fn has_at(&mut self, position: u64, expected: &[u8]) -> Result<bool, Error> {
        self.go_to(position)?;
        Ok(self.bytes(expected.len() as u64)? == expected)
    }

    /// A string that ends with a NUL.
    pub fn string(&mut self) -> Result<String, Error> {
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
