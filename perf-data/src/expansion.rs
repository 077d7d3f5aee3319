//! The records inside those that `perf record -z` compresses.
//!
//! All compressed records continue one zstd stream, and a record inside may start in one and end in the next.

use crate::fields::Fields;
use linux_perf_data::Endianness;
use std::io::{self, ErrorKind};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

/// perf compresses at most one ring buffer's worth into a record, and that is 512 KiB by default.
const MAX_SIZE: usize = 64 << 20;
const STEP: usize = 128 << 10;
/// The types from here on are perf's own. It compresses only the kernel's.
const FIRST_USER_TYPE: u64 = 64;
const HEADER_SIZE: u64 = 8;

#[derive(Default)]
pub struct Expansion {
    decoder: Option<Decoder<'static>>,
    bytes: Vec<u8>,
    taken: usize,
}

impl Expansion {
    /// Adds what one record holds.
    pub fn add(&mut self, compressed: &[u8]) -> io::Result<()> {
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        self.bytes.drain(..std::mem::take(&mut self.taken));
        let mut input = InBuffer::around(compressed);
        let most = self.bytes.len() + MAX_SIZE;
        loop {
            self.bytes.reserve(STEP);
            let end = self.bytes.len();
            decoder.run(&mut input, &mut OutBuffer::around_pos(&mut self.bytes, end))?;
            if self.bytes.len() > most {
                let why =
                    "too large: a compressed record expands to at most 64 MiB; record with a smaller -m";
                return Err(io::Error::new(ErrorKind::FileTooLarge, why));
            }
            if input.pos() == compressed.len() && self.bytes.len() < self.bytes.capacity() {
                return Ok(());
            }
        }
    }

    /// The next record, if all of it is there.
    pub fn next_record(&mut self, endian: Endianness) -> io::Result<Option<&[u8]>> {
        loop {
            let mut rest = Fields { rest: &self.bytes[self.taken..], endian };
            let mut header = rest;
            let (Some(kind), _, Some(size)) =
                (header.number::<4>(), header.number::<2>(), header.number::<2>())
            else {
                return Ok(None);
            };
            if size < HEADER_SIZE {
                return Err(io::Error::new(ErrorKind::InvalidData, "a record is shorter than its header"));
            }
            let Some(record) = rest.bytes(size) else { return Ok(None) };
            self.taken += record.len();
            if kind < FIRST_USER_TYPE {
                return Ok(Some(record));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Endianness, Expansion};

    #[test]
    fn records_come_whole_wherever_the_stream_is_divided() {
        let record = |kind: u8, fill: u8| [&[kind, 0, 0, 0, 0, 0, 8, 0x80][..], &[fill; 0x8000]].concat();
        let wanted: Vec<_> = (0..20).map(|fill| record(9, fill)).collect();
        let stream = zstd::encode_all(&[record(81, 0), wanted.concat()].concat()[..], 1).unwrap();
        for size in [1, 7, stream.len()] {
            let (mut expansion, mut found) = (Expansion::default(), Vec::new());
            for piece in stream.chunks(size) {
                expansion.add(piece).unwrap();
                while let Some(record) = expansion.next_record(Endianness::LittleEndian).unwrap() {
                    found.push(record.to_vec());
                }
            }
            assert!(found == wanted, "{size}");
        }
    }
}
