//! Fixed-size records, for the tables that are small or rarely read.

use core::ops::Range;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Views a section as records; `None` if its length is not a whole number of them.
pub fn parse<T: FromBytes + Immutable + Unaligned>(bytes: &[u8]) -> Option<&[T]> {
    <[T]>::ref_from_bytes(bytes).ok()
}

/// A run of items in another section.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Span {
    /// The first item's index.
    pub first: U32,
    /// How many items.
    pub count: U32,
}

impl Span {
    /// The items of `table` that the span covers.
    #[inline]
    pub fn of<T>(self, table: &[T]) -> Option<&[T]> {
        table.get(self.first.get() as usize..)?.get(..self.count.get() as usize)
    }

    /// The indexes that the span covers.
    #[inline]
    pub fn range(self) -> Range<u32> {
        self.first.get()..self.first.get().saturating_add(self.count.get())
    }
}

/// A string: a shared head, then `length` bytes at `offset` in the strings section.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub struct TextRef {
    /// A row of the heads table. Row 0 is empty.
    pub head: U32,
    /// Where the tail starts.
    pub offset: U32,
    /// The tail's length.
    pub length: U32,
}

impl TextRef {
    /// From the three columns that hold it in a packed table.
    #[inline(always)]
    pub fn new(head: u32, offset: u32, length: u32) -> Self {
        Self { head: head.into(), offset: offset.into(), length: length.into() }
    }
}

/// One ELF file.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Object {
    /// Its name, without a folder.
    pub name: TextRef,
    /// For a kernel, its release.
    pub release: TextRef,
    /// Bytes of the build IDs section.
    pub build_id: Span,
    /// Its load segments.
    pub segments: Span,
    /// Its allocated sections, in ELF order.
    pub sections: Span,
    /// Its regions, by address.
    pub regions: Span,
    /// Its symbols, by address. The first starts a page.
    pub symbols: Span,
    /// Tells apart builds that share an ID and differ in debug info.
    pub debug_digest: U64,
    /// Bits from [`object_flags`].
    pub flags: U32,
    /// The size of the `__pfx_` symbol before each padded symbol.
    pub padding_size: U32,
    /// ELF `e_machine`.
    pub machine: U16,
    /// Width of an outer scope's function in this object's blocks.
    pub function_bits: u8,
    /// Width of a far position's file.
    pub file_bits: u8,
    /// Width of a far position's line.
    pub line_bits: u8,
    /// Zero.
    pub reserved: [u8; 3],
}

/// What an [`Object`] is and holds.
pub mod object_flags {
    /// It has a full symbol table, not just the exported names.
    pub const ALL_SYMBOLS: u32 = 1;
    /// It has files and lines.
    pub const LINES: u32 = 1 << 1;
    /// It was built with columns.
    pub const COLUMNS: u32 = 1 << 2;
    /// The builder gave its sections their addresses.
    pub const RELOCATABLE: u32 = 1 << 3;
    /// Its build ID is a hash of its contents, since the ELF had none.
    pub const CONTENT_ID: u32 = 1 << 4;
    /// It is a Linux kernel image.
    pub const KERNEL: u32 = 1 << 5;
    /// Part of its debug info could not be found or read.
    pub const INCOMPLETE: u32 = 1 << 6;
    /// It has unwind rows.
    pub const UNWIND_ROWS: u32 = 1 << 7;
    /// It has type layouts.
    pub const TYPES: u32 = 1 << 8;
    /// It is incomplete because something that was found could not be read.
    pub const DAMAGED: u32 = 1 << 9;
    /// Most of its data symbols were left out.
    pub const SLIM: u32 = 1 << 10;
    /// The next three flags are recorded. Release 1.0 left them clear.
    pub const ELF_KIND: u32 = 1 << 11;
    /// The ELF is of the 64-bit class.
    pub const ELF_64: u32 = 1 << 12;
    /// The ELF is big-endian.
    pub const BIG_ENDIAN: u32 = 1 << 13;
    /// The ELF's type is `ET_DYN`.
    pub const POSITION_INDEPENDENT: u32 = 1 << 14;
    /// It is a module for a kernel with `CONFIG_MODULE_UNLOAD`.
    pub const MODULE_UNLOAD: u32 = 1 << 15;
    /// It is a module for a kernel without.
    pub const NO_MODULE_UNLOAD: u32 = 1 << 16;
    /// It has all of its calls, and its marks.
    pub const CALLS: u32 = 1 << 17;
    /// It has folded functions that their callers tell apart.
    pub const TWINS: u32 = 1 << 18;
}

/// The provenance section: what made the index, and from which build of a kernel.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Provenance {
    /// The builder's revision.
    pub builder_revision: U32,
    /// [`FIRST_USE`](Self::FIRST_USE), or 0.
    pub flags: U32,
    /// If the first object is a kernel, its build version.
    pub kernel_version: TextRef,
    /// If the first object is a kernel module, the release that it was built for.
    pub module_release: TextRef,
}

impl Provenance {
    /// A lookup made the index, because it found none.
    pub const FIRST_USE: u32 = 1;

    /// Reads the start of the section, which may grow. Fields that it lacks are zeros.
    pub fn parse(section: &[u8]) -> Self {
        const LEAST_SIZE: usize = 20;
        let mut record = Self::default();
        let known = if section.len() < size_of::<Self>() { section.get(..LEAST_SIZE) } else { Some(section) };
        record.as_mut_bytes().iter_mut().zip(known.unwrap_or_default()).for_each(|(to, from)| *to = *from);
        record
    }
}

/// The checksum of a piece of the first object's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct CodeSample {
    /// The link-time address of its first byte.
    pub address: U64,
    /// How many bytes it has.
    pub size: U32,
    /// Their CRC-32.
    pub checksum: U32,
}

/// A `PT_LOAD` segment.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Segment {
    /// `p_vaddr`.
    pub address: U64,
    /// `p_memsz`.
    pub memory_size: U64,
    /// `p_offset`.
    pub file_offset: U64,
    /// `p_filesz`.
    pub file_size: U64,
    /// `p_flags`.
    pub flags: U32,
}

/// An allocated ELF section.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Section {
    /// Its name.
    pub name: TextRef,
    /// Its link-time address.
    pub address: U64,
    /// `sh_size`.
    pub size: U64,
    /// The low half of `sh_flags`.
    pub flags: U16,
    /// Log2 of `sh_addralign`.
    pub alignment_log2: u8,
    /// Zero.
    pub reserved: u8,
}

/// A run of consecutive windows.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Region {
    /// The address of its first window.
    pub address: U64,
    /// Its entries in the windows section.
    pub windows: Span,
}

/// An entry of the windows section: where a window's block starts. The next entry ends it.
pub type Window = U32;
