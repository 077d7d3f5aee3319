//! Reading a file, compressed or not.

use crate::error::{At, Cause, Error};
use memmap2::Mmap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The most that a compressed file or section may expand to.
pub const MAX_DECOMPRESSED_SIZE: u64 = 8 << 30;

pub(crate) const ELF_MAGIC: &[u8] = b"\x7fELF";

/// A file's contents, decompressed if it is xz, zstd or gzip.
#[derive(Debug)]
pub struct Input {
    path: PathBuf,
    contents: Contents,
}

#[derive(Debug)]
enum Contents {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Input {
    /// Opens the regular file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        // Checked first, because opening a FIFO would wait for a writer.
        if !std::fs::metadata(path).at(path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")).at(path);
        }
        Self::from_file(&File::open(path).at(path)?, path)
    }

    /// Reads an open file. Its debug info is sought as if it were at `path`.
    pub fn from_file(mut file: &File, path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let contents = if file.metadata().at(&path)?.len() == 0 {
            // Files under /proc claim to be empty, and cannot be mapped.
            let mut bytes = Vec::new();
            (&mut file).take(MAX_DECOMPRESSED_SIZE).read_to_end(&mut bytes).at(&path)?;
            Contents::Owned(bytes)
        } else {
            // SAFETY: like a linker, the builder requires that its inputs are not
            // rewritten while it runs. It only reads them, with bounds checks.
            #[allow(unsafe_code)]
            Contents::Mapped(unsafe { Mmap::map(file) }.at(&path)?)
        };
        Self { path, contents }.decompressed()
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
            Contents::Owned(bytes) => bytes,
        }
    }

    fn decompressed(self) -> Result<Self, Error> {
        let Some(decoder) = decoder(self.bytes()).at(&self.path)? else {
            return Ok(self);
        };
        let bytes = decompress(decoder).at(&self.path)?;
        Ok(Self { path: self.path, contents: Contents::Owned(bytes) })
    }
}

fn decoder(bytes: &[u8]) -> io::Result<Option<Box<dyn Read + '_>>> {
    Ok(Some(match bytes {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(bytes))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(bytes)?),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        _ => return Ok(None),
    }))
}

fn decompress(mut decoder: impl Read) -> Result<Vec<u8>, Cause> {
    let failed = |error: io::Error| Cause::Malformed(format!("cannot decompress: {error}"));
    let mut bytes = Vec::new();
    (&mut decoder).take(64).read_to_end(&mut bytes).map_err(failed)?;
    // Refuse an archive or a bomb before expanding it.
    let is_symbol_map = bytes.len() > 8 && bytes[..8].iter().all(u8::is_ascii_hexdigit);
    if !bytes.starts_with(ELF_MAGIC) && !is_symbol_map {
        return Err(Cause::NotElf);
    }
    decoder.take(MAX_DECOMPRESSED_SIZE).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > MAX_DECOMPRESSED_SIZE {
        return Err(Cause::TooLarge(format!("it expands to over {} GiB", MAX_DECOMPRESSED_SIZE >> 30)));
    }
    Ok(bytes)
}
