//! Expanding compressed files, within limits that stop a bomb early.

use crate::error::Cause;
use liblzma::stream::{CONCATENATED, Stream};
use std::cell::Cell;
use std::io::{self, BufRead, Read};

/// The most that a compressed file or section may expand to.
pub(crate) const MAX_DECOMPRESSED_SIZE: u64 = 8 << 30;

/// Data may expand to this much whatever its own size,
const FREE_SIZE: u64 = 256 << 20;
/// and beyond that by this factor. Debug info expands by 3 to 15.
const MAX_RATIO: u64 = 200;

/// rpm may ask for 1 GiB. A decoder touches only as much of that as it fills.
const MAX_ZSTD_WINDOW_LOG: u32 = if usize::BITS == 64 { 31 } else { 30 };

/// The most that `compressed` bytes may expand to.
pub(crate) fn allowance(compressed: usize) -> u64 {
    stream_allowance(compressed).min(MAX_DECOMPRESSED_SIZE)
}

/// The same, for data that is never held whole.
pub(super) fn stream_allowance(compressed: usize) -> u64 {
    (compressed as u64).saturating_mul(MAX_RATIO).saturating_add(FREE_SIZE)
}

/// States the limit that [`allowance`] applies, for a message.
pub(crate) fn limit_text() -> String {
    format!("{}, and at most {} GiB", ratio_limit_text(), MAX_DECOMPRESSED_SIZE >> 30)
}

/// The same for [`stream_allowance`].
pub(super) fn ratio_limit_text() -> String {
    format!("the limit is {} MiB plus {MAX_RATIO} times its compressed size", FREE_SIZE >> 20)
}

/// Expands what [`decoder`] does; `None` for any other `bytes`.
///
/// `check_start` sees the first 64 bytes, and can refuse the rest.
pub(crate) fn decompress(
    bytes: &[u8],
    check_start: impl FnOnce(&[u8]) -> Result<(), Cause>,
) -> Result<Option<Vec<u8>>, Cause> {
    let failed = |error: io::Error| Cause::Malformed(format!("cannot decompress: {error}"));
    let unread = Cell::new(bytes);
    let Ok(mut decoder) = decoder(Watched(&unread))? else { return Ok(None) };
    let mut expanded = Vec::new();
    (&mut decoder).take(64).read_to_end(&mut expanded).map_err(failed)?;
    check_start(&expanded)?;
    loop {
        // Only what has been read earns an allowance, so a long bomb is refused as soon as a short one.
        let allowed = allowance(bytes.len() - unread.get().len());
        let Some(room) = allowed.checked_sub(expanded.len() as u64) else {
            return Err(Cause::TooLarge(format!("it expands too far: {}", limit_text())));
        };
        let step = room.max(1 << 20);
        if ((&mut decoder).take(step).read_to_end(&mut expanded).map_err(failed)? as u64) < step
            && expanded.len() as u64 <= MAX_DECOMPRESSED_SIZE
        {
            return Ok(Some(expanded));
        }
    }
}

/// `xz -9` needs 65 MiB.
pub(super) const MAX_DECODER_MEMORY: u64 = 1 << 30;

/// What `source` expands to, if it is xz, zstd, gzip or bzip2. Otherwise it is given back. Nothing limits the size.
pub fn decoder<'a, R: BufRead + 'a>(mut source: R) -> io::Result<Result<Box<dyn Read + 'a>, R>> {
    Ok(Ok(match source.fill_buf()? {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            let stream = Stream::new_auto_decoder(MAX_DECODER_MEMORY, CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(source, stream))
        }
        // pzstd starts with a frame that is skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(source)?;
            decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
        _ => return Ok(Err(source)),
    }))
}

/// Bytes whose unread rest stays visible while a decoder owns the reader.
pub(super) struct Watched<'c, 'a>(pub &'c Cell<&'a [u8]>);

impl Read for Watched<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.get().read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Watched<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.0.get())
    }

    fn consume(&mut self, length: usize) {
        self.0.set(&self.0.get()[length..]);
    }
}
