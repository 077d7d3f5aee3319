//! Expands a package's archive as it is read, within the limit that stops a bomb early.

use super::faults::{damage, damaged};
use crate::error::Cause;
use crate::input::decompress::MAX_DECODER_MEMORY;
use crate::input::decompress::{Watched, decoder, ratio_limit_text, stream_allowance};
use crate::input::file::Input;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{Error as XzError, MtStreamBuilder, Stream};
use std::cell::Cell;
use std::io::{self, BufReader, Read};
use symidx_base::memory::data_limit;

/// What xz's threads may hold together. A block of a Debian package takes 50 MB.
const THREADS_MEMORY: u64 = 512 << 20;
/// The package's pages are given back in steps of this many bytes.
const RELEASE_STEP: usize = 16 << 20;

/// Lets `work` read `payload`, a part of `package`, expanded. Then it checks the rest.
pub fn with_expanded(
    package: &Input,
    payload: &[u8],
    work: impl FnOnce(&mut dyn Read) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let unread = Cell::new(payload);
    let decoder = any_decoder(&unread).map_err(damage)?;
    let limited = Limited { decoder, package, payload, unread: &unread, produced: 0, released: 0 };
    let mut expanded = BufReader::with_capacity(256 << 10, limited);
    work(&mut expanded)?;
    // The last checksum follows the last file.
    io::copy(&mut expanded, &mut io::sink()).map_err(damage)?;
    match unread.get().iter().all(|&byte| byte == 0) {
        true => Ok(()),
        false => Err(damaged("something follows its compressed files")),
    }
}

fn any_decoder<'c>(unread: &'c Cell<&[u8]>) -> io::Result<Box<dyn Read + 'c>> {
    let source = Watched(unread);
    Ok(match unread.get() {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            let threads = rayon::current_num_threads();
            let affordable =
                data_limit().map_or(THREADS_MEMORY, |limit| THREADS_MEMORY.min(limit as u64 / 8));
            let stream = MtStreamBuilder::new()
                .threads(threads as u32)
                // With no memory for one, it starts no thread.
                .memlimit_threading(if threads == 1 { 1 } else { affordable })
                .memlimit_stop(MAX_DECODER_MEMORY)
                .timeout_ms(0)
                .decoder()?;
            Box::new(XzDecoder::new_stream(source, stream))
        }
        [0x5d, 0, 0, ..] => {
            Box::new(XzDecoder::new_stream(source, Stream::new_lzma_decoder(MAX_DECODER_MEMORY)?))
        }
        _ => decoder(source)?.unwrap_or_else(|plain| Box::new(plain)),
    })
}

/// Tells a lack of memory from damage.
fn with_kind(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(XzError::Mem) => io::ErrorKind::OutOfMemory.into(),
        Some(XzError::MemLimit) => {
            let why = format!("expanding it takes over {} GiB of memory", MAX_DECODER_MEMORY >> 30);
            io::Error::new(io::ErrorKind::FileTooLarge, why)
        }
        _ => error,
    }
}

struct Limited<'c, 'a> {
    decoder: Box<dyn Read + 'c>,
    package: &'a Input,
    payload: &'a [u8],
    unread: &'c Cell<&'a [u8]>,
    produced: u64,
    released: usize,
}

impl Read for Limited<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer).map_err(with_kind)?;
        let consumed = self.payload.len() - self.unread.get().len();
        self.produced += length as u64;
        if self.produced > stream_allowance(consumed) {
            let why = format!("it expands too far: {}", ratio_limit_text());
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        if consumed - self.released >= RELEASE_STEP {
            self.package.release(&self.payload[self.released..consumed]);
            self.released = consumed;
        }
        Ok(length)
    }
}
