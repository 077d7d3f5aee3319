//! The ELF note that marks a debug file as written by `symidx export`.

use crate::records::object_flags;

/// The section that holds it.
pub const SECTION: &[u8] = b".note.symidx";
/// The note's name.
pub const OWNER: &[u8] = b"symidx";
/// The note's type. Tools take the lowest ones to mean the same for every owner.
pub const TYPE: u32 = 0x5844_4953;

/// What an index said that the rest of the debug file cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExportNote<'a> {
    /// The object's debug digest.
    pub debug_digest: u64,
    /// Whether it had a full symbol table.
    pub has_all_symbols: bool,
    /// Whether it had columns.
    pub has_columns: bool,
    /// Whether part of its debug info was missing.
    pub is_incomplete: bool,
    /// Whether most of its data symbols were left out.
    pub is_slim: bool,
    /// Empty for anything but a kernel image.
    pub kernel_release: &'a [u8],
    /// Likewise.
    pub kernel_version: &'a [u8],
}

impl<'a> ExportNote<'a> {
    /// Reads the note's descriptor, which may grow.
    pub fn parse(descriptor: &'a [u8]) -> Option<Self> {
        let (digest, rest) = descriptor.split_first_chunk()?;
        let (flags, rest) = rest.split_first_chunk()?;
        let has = |flag: u32| u32::from_le_bytes(*flags) & flag != 0;
        let mut texts = rest.split(|&byte| byte == 0);
        Some(Self {
            debug_digest: u64::from_le_bytes(*digest),
            has_all_symbols: has(object_flags::ALL_SYMBOLS),
            has_columns: has(object_flags::COLUMNS),
            is_incomplete: has(object_flags::INCOMPLETE),
            is_slim: has(object_flags::SLIM),
            kernel_release: texts.next()?,
            kernel_version: texts.next()?,
        })
    }

    /// The note's descriptor.
    #[cfg(feature = "write")]
    pub fn write(&self) -> alloc::vec::Vec<u8> {
        let flags = (u32::from(self.has_all_symbols) * object_flags::ALL_SYMBOLS)
            | (u32::from(self.has_columns) * object_flags::COLUMNS)
            | (u32::from(self.is_incomplete) * object_flags::INCOMPLETE)
            | (u32::from(self.is_slim) * object_flags::SLIM);
        let (digest, flags) = (self.debug_digest.to_le_bytes(), flags.to_le_bytes());
        [&digest[..], &flags, self.kernel_release, &[0], self.kernel_version, &[0]].concat()
    }
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::ExportNote;

    #[test]
    fn a_note_may_grow_but_not_be_cut() {
        let bytes = b"\x01\x02\0\0\0\0\0\0\x41\0\0\x006.1\0#1 SMP\0more";
        let note = ExportNote {
            debug_digest: 0x201,
            has_all_symbols: true,
            has_columns: false,
            is_incomplete: true,
            is_slim: false,
            kernel_release: b"6.1",
            kernel_version: b"#1 SMP",
        };
        assert_eq!(ExportNote::parse(bytes), Some(note));
        assert_eq!(note.write(), bytes[..bytes.len() - 4]);
        (0..16).for_each(|length| assert_eq!(ExportNote::parse(&bytes[..length]), None));
    }
}
