use crate::{Error, Index};
use memmap2::{Mmap, MmapMut};
use std::fs::File;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

/// An index that owns its mapping.
///
/// Replacing the file by a rename, as symidx does, or deleting it leaves the
/// mapping intact. The file must not be changed in place: truncating it kills
/// the process with `SIGBUS`, as it would for a loaded shared library.
pub struct MappedIndex {
    // These borrow from the owner, so they are declared, and dropped, first.
    index: Index<'static>,
    bytes: &'static [u8],
    _owner: Arc<dyn Send + Sync + RefUnwindSafe>,
}

/// Why an index file could not be opened.
#[derive(Debug)]
#[non_exhaustive]
pub enum OpenError {
    /// The file could not be read.
    Io(io::Error),
    /// Its bytes are not an index that this reader knows.
    Format(Error),
}

#[allow(unsafe_code)]
impl MappedIndex {
    /// Maps the index at `path`, and reads it once to check it against its checksums.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        let index = Self::open_unchecked(path)?;
        index.verify().map_err(OpenError::Format)?;
        Ok(index)
    }

    /// Maps the index at `path`, and reads only its header. A damaged index may then give wrong answers.
    pub fn open_unchecked(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        // Checked first, because opening a FIFO would wait for a writer.
        if !std::fs::metadata(&path).map_err(OpenError::Io)?.is_file() {
            return Err(OpenError::Io(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")));
        }
        Self::from_file(&File::open(path).map_err(OpenError::Io)?)
    }

    /// The same, for a file that is open.
    pub fn from_file(file: &File) -> Result<Self, OpenError> {
        // SAFETY: indexes are never changed in place, as the type's documentation
        // requires, and the reader bounds-checks whatever the bytes say.
        Self::from_owner(unsafe { Mmap::map(file) }.map_err(OpenError::Io)?)
    }

    /// Copies an index that has no file into an anonymous mapping.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, OpenError> {
        let mut map = MmapMut::map_anon(bytes.len()).map_err(OpenError::Io)?;
        map.copy_from_slice(bytes);
        Self::from_owner(map.make_read_only().map_err(OpenError::Io)?)
    }

    /// The index in the bytes that `owner` holds, such as a mapping of an ELF file's section. It reads only the header.
    pub fn from_owner(
        owner: impl AsRef<[u8]> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Result<Self, OpenError> {
        let owner = Arc::new(owner);
        // SAFETY: the owner stays where it is, unchanged, for as long as `self` lives, and
        // `index()` and `bytes()` shorten the lifetime to a borrow of `self`.
        let bytes: &'static [u8] = unsafe { &*core::ptr::from_ref((*owner).as_ref()) };
        Ok(Self { index: Index::parse(bytes).map_err(OpenError::Format)?, bytes, _owner: owner })
    }

    /// Checks every byte against its checksums.
    pub fn verify(&self) -> Result<(), Error> {
        symidx_format::container::Container::parse(self.bytes)?.verify()
    }

    /// The index.
    #[inline]
    pub fn index(&self) -> &Index<'_> {
        &self.index
    }

    /// The file's bytes.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }
}

impl fmt::Debug for MappedIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MappedIndex").field("index", &self.index).finish_non_exhaustive()
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Format(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for OpenError {}
