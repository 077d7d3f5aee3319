//! The header and the directory of sections.

use crate::limits::MAX_SECTIONS;
use crate::{Error, Part};
use core::fmt;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The first bytes of every index.
pub const MAGIC: [u8; 8] = *b"\x89SYMIDX\n";

/// The format version that this crate reads and writes.
pub const VERSION: u32 = 1;

/// The ELF section in which a program carries its own index.
pub const ELF_SECTION: &str = ".symidx";

const REQUIRED: u32 = 1;

/// What a section holds. Unknown values survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u32);

macro_rules! kinds {
    ($($name:ident = $value:literal, $label:literal;)*) => {
        impl Kind {
            $(#[doc = concat!("The `", $label, "` section.")] pub const $name: Self = Self($value);)*

            /// The section's name in the specification, if this crate knows the kind.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some($label),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    OBJECTS = 1, "objects";
    BUILD_IDS = 2, "build_ids";
    SEGMENTS = 3, "segments";
    SECTIONS = 4, "sections";
    REGIONS = 5, "regions";
    WINDOWS = 6, "windows";
    BLOCKS = 7, "blocks";
    FUNCTIONS = 8, "functions";
    FILES = 9, "files";
    HEADS = 10, "heads";
    STRINGS = 11, "strings";
    SYMBOL_PAGES = 12, "symbol_pages";
    SYMBOLS = 13, "symbols";
    NAME_ORDER = 14, "name_order";
    UNWIND_OBJECTS = 15, "unwind_objects";
    UNWIND_PAGES = 16, "unwind_pages";
    UNWIND_RUNS = 17, "unwind_runs";
    UNWIND_RULES = 18, "unwind_rules";
    TYPE_OBJECTS = 19, "type_objects";
    TYPES = 20, "types";
    TYPE_FIELDS = 21, "type_fields";
    PROVENANCE = 22, "provenance";
    CODE_SAMPLES = 23, "code_samples";
    CALL_OBJECTS = 24, "call_objects";
    CALLS = 25, "calls";
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "kind_{}", self.0),
        }
    }
}

#[derive(Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U32,
    section_count: U32,
    file_size: U64,
    reserved: U32,
    /// Of the header's other bytes, then the directory.
    checksum: U32,
}

#[derive(Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Entry {
    kind: U32,
    flags: U32,
    offset: U64,
    length: U64,
    checksum: U32,
    reserved: U32,
}

/// One section of a file.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    /// What it holds.
    pub kind: Kind,
    /// Whether a reader that does not know the kind must refuse the file.
    pub required: bool,
    /// Its contents.
    pub bytes: &'a [u8],
}

/// A file whose header and directory are sound.
#[derive(Clone, Copy, Debug)]
pub struct Container<'a> {
    bytes: &'a [u8],
    entries: &'a [Entry],
}

impl<'a> Container<'a> {
    /// Checks the header and that every section lies inside `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !bytes.starts_with(&MAGIC) {
            return Err(Error::NotAnIndex);
        }
        let (header, rest) = Header::ref_from_prefix(bytes).map_err(|_| Error::Truncated)?;
        if header.version != VERSION {
            return Err(Error::UnknownVersion(header.version.get()));
        }
        if header.file_size.get() > bytes.len() as u64 {
            return Err(Error::Truncated);
        }
        let corrupt = Error::Corrupt(Part::Directory);
        let count = header.section_count.get() as usize;
        if count > MAX_SECTIONS {
            return Err(corrupt);
        }
        let (entries, _) = <[Entry]>::ref_from_prefix_with_elems(rest, count).map_err(|_| corrupt)?;
        for entry in entries {
            let end = entry.offset.get().checked_add(entry.length.get());
            if end.is_none_or(|end| end > header.file_size.get()) {
                return Err(corrupt);
            }
            if entry.flags.get() & REQUIRED != 0 && Kind(entry.kind.get()).name().is_none() {
                return Err(Error::UnknownRequiredSection(entry.kind.get()));
            }
        }
        Ok(Self { bytes, entries })
    }

    /// Every section, in file order.
    pub fn sections(&self) -> impl Iterator<Item = Section<'a>> + use<'a> {
        let bytes = self.bytes;
        self.entries.iter().map(move |entry| Section {
            kind: Kind(entry.kind.get()),
            required: entry.flags.get() & REQUIRED != 0,
            // `parse` checked these bounds.
            bytes: bytes
                .get(entry.offset.get() as usize..)
                .and_then(|rest| rest.get(..entry.length.get() as usize))
                .unwrap_or_default(),
        })
    }

    /// The section of this kind. An absent one is empty.
    pub fn section(&self, kind: Kind) -> &'a [u8] {
        self.sections().find(|section| section.kind == kind).map_or(&[], |section| section.bytes)
    }

    /// Checks every byte of the file: checksums, padding and length.
    #[cfg(feature = "checksums")]
    pub fn verify(&self) -> Result<(), Error> {
        let (header, _) = Header::ref_from_prefix(self.bytes).map_err(|_| Error::Truncated)?;
        if header.checksum != directory_checksum(header, self.entries) {
            return Err(Error::Checksum(0));
        }
        let mut end = size_of::<Header>() + size_of_val(self.entries);
        for (entry, section) in self.entries.iter().zip(self.sections()) {
            let start = entry.offset.get() as usize;
            let padding = self.bytes.get(end..start).ok_or(Error::Corrupt(Part::Directory))?;
            if padding.iter().any(|&byte| byte != 0) {
                return Err(Error::Corrupt(Part::Padding));
            }
            if entry.checksum != crc32fast::hash(section.bytes) {
                return Err(Error::Checksum(section.kind.0));
            }
            end = start + section.bytes.len();
        }
        if end != self.bytes.len() {
            return Err(Error::Corrupt(Part::Padding));
        }
        Ok(())
    }
}

#[cfg(feature = "checksums")]
fn directory_checksum(header: &Header, entries: &[Entry]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&header.as_bytes()[..core::mem::offset_of!(Header, checksum)]);
    hasher.update(entries.as_bytes());
    hasher.finalize()
}

/// Lays `sections` out as a file.
#[cfg(feature = "write")]
pub fn write(sections: &[Section<'_>]) -> alloc::vec::Vec<u8> {
    use alloc::vec::Vec;
    const ALIGNMENT: usize = 8;

    let mut end = size_of::<Header>() + sections.len() * size_of::<Entry>();
    let mut entries = Vec::new();
    for section in sections {
        let offset = end.next_multiple_of(ALIGNMENT);
        end = offset + section.bytes.len();
        entries.push(Entry {
            kind: section.kind.0.into(),
            flags: if section.required { REQUIRED } else { 0 }.into(),
            offset: (offset as u64).into(),
            length: (section.bytes.len() as u64).into(),
            checksum: crc32fast::hash(section.bytes).into(),
            reserved: U32::ZERO,
        });
    }
    let mut header = Header {
        magic: MAGIC,
        version: VERSION.into(),
        section_count: (sections.len() as u32).into(),
        file_size: (end as u64).into(),
        reserved: U32::ZERO,
        checksum: U32::ZERO,
    };
    header.checksum = directory_checksum(&header, &entries).into();

    let mut file = Vec::with_capacity(end);
    file.extend_from_slice(header.as_bytes());
    file.extend_from_slice(entries.as_bytes());
    for (entry, section) in entries.iter().zip(sections) {
        file.resize(entry.offset.get() as usize, 0);
        file.extend_from_slice(section.bytes);
    }
    file
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::*;

    fn file_with(kind: u32, required: bool) -> alloc::vec::Vec<u8> {
        write(&[
            Section { kind: Kind::STRINGS, required: true, bytes: b"abc" },
            Section { kind: Kind(kind), required, bytes: b"later" },
        ])
    }

    #[test]
    fn unknown_sections_are_skipped_unless_required() {
        let optional = file_with(999, false);
        assert_eq!(Container::parse(&optional).unwrap().section(Kind::STRINGS), b"abc");
        assert_eq!(Container::parse(&file_with(999, true)).unwrap_err(), Error::UnknownRequiredSection(999));
    }

    #[test]
    fn verify_notices_any_changed_or_added_byte() {
        let check = |bytes: &[u8]| Container::parse(bytes)?.verify();
        let mut file = file_with(999, false);
        assert_eq!(check(&file), Ok(()));
        for position in 0..file.len() {
            file[position] ^= 0x10;
            assert!(check(&file).is_err(), "byte {position}");
            file[position] ^= 0x10;
        }
        file.push(0);
        assert!(check(&file).is_err());
    }
}
