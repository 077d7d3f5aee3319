//! What identifies one build of a file.

use object::Endianness;
use object::elf::{ELF_NOTE_GNU, FileHeader32, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use std::fmt;
use std::str::FromStr;

const MAX_SIZE: usize = 64;

/// A build ID, or the content ID of a file without one: 1 to 64 bytes.
///
/// ```
/// let id: symidx_model::BuildId = "BB60".parse()?;
/// assert_eq!(id.as_bytes(), [0xbb, 0x60]);
/// assert_eq!(id.to_string(), "bb60");
/// # Ok::<(), symidx_model::InvalidBuildId>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BuildId(Box<[u8]>);

impl BuildId {
    /// `None` if `bytes` is empty or too long.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        (1..=MAX_SIZE).contains(&bytes.len()).then(|| Self(bytes.into()))
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Finds the GNU build ID in a series of ELF notes, in either byte order.
    pub fn from_notes(notes: &[u8]) -> Option<Self> {
        [Endianness::Little, Endianness::Big].into_iter().find_map(|endian| {
            let mut notes =
                NoteIterator::<FileHeader32<_>>::new(endian, 4, notes).ok()?.map_while(Result::ok);
            Self::new(
                notes.find(|it| it.name() == ELF_NOTE_GNU && it.n_type(endian) == NT_GNU_BUILD_ID)?.desc(),
            )
        })
    }

    /// An ID as perf, bpftrace and the kernel record it, filled up to 20 bytes with zeros. Zeros alone are no ID.
    pub fn from_padded(bytes: &[u8]) -> Option<Self> {
        let is_padding = |size: &usize| bytes.len() == 20 && bytes[*size..].iter().all(|&byte| byte == 0);
        Self::new(&bytes[..[0, 8, 16].into_iter().find(is_padding).unwrap_or(bytes.len())])
    }

    /// The same, from hexadecimal digits.
    pub fn from_padded_hex(digits: impl AsRef<[u8]>) -> Option<Self> {
        Self::from_padded(&hex::decode(digits).ok()?)
    }
}

/// The text is not 2 to 128 hexadecimal digits, in pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a build ID is an even number of hexadecimal digits, at most 128")]
#[non_exhaustive]
pub struct InvalidBuildId;

impl FromStr for BuildId {
    type Err = InvalidBuildId;

    fn from_str(text: &str) -> Result<Self, InvalidBuildId> {
        hex::decode(text).ok().and_then(|bytes| Self::new(&bytes)).ok_or(InvalidBuildId)
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 2 * MAX_SIZE];
        let digits = &mut digits[..2 * self.0.len()];
        hex::encode_to_slice(&self.0, digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
