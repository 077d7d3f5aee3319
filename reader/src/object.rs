use crate::{Error, Index, Part, Text};
use symidx_format::records::{self, object_flags};

/// One ELF file's part of an index.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    pub(crate) index: &'a Index<'a>,
    pub(crate) record: &'a records::Object,
}

/// A `PT_LOAD` segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its link-time address.
    pub address: u64,
    /// Its size in memory.
    pub memory_size: u64,
    /// Where it starts in the file.
    pub file_offset: u64,
    /// How much of it is in the file.
    pub file_size: u64,
    /// ELF `p_flags`.
    pub flags: u32,
}

impl Segment {
    /// Whether it is executable.
    pub fn is_code(&self) -> bool {
        self.flags & 1 != 0
    }

    /// Where the byte at `offset` in the file is linked. Memory past `file_size` is zero-filled, and has no offset.
    #[inline]
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.address
            .checked_add(offset.checked_sub(self.file_offset).filter(|&within| within < self.file_size)?)
    }

    /// The reverse.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.file_offset
            .checked_add(address.checked_sub(self.address).filter(|&within| within < self.file_size)?)
    }
}

/// An allocated ELF section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section<'a> {
    /// Its name.
    pub name: Text<'a>,
    /// Its link-time address. In a relocatable object, the one the builder gave it.
    pub address: u64,
    /// Its size in memory.
    pub size: u64,
    /// What its address must be a multiple of.
    pub alignment: u64,
    /// Whether it may be written.
    pub writable: bool,
    /// Whether it holds code.
    pub executable: bool,
    /// The low half of ELF `sh_flags`.
    pub flags: u16,
}

/// What an ELF file's header says, besides its machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElfKind {
    /// Whether it is of the 64-bit class.
    pub is_64: bool,
    /// Whether it is big-endian.
    pub is_big_endian: bool,
    /// Whether its type is `ET_DYN`, as a library's is.
    pub is_position_independent: bool,
}

impl Section<'_> {
    /// Whether `address` is inside it.
    pub fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.address).is_some_and(|offset| offset < self.size)
    }
}

impl<'a> Object<'a> {
    /// Its name: the file's, `vmlinux`, or a module's.
    pub fn name(&self) -> Result<Text<'a>, Error> {
        self.index.text(self.record.name)
    }

    /// For a kernel, its release, as `uname -r` prints it.
    pub fn kernel_release(&self) -> Result<Option<Text<'a>>, Error> {
        self.index.text(self.record.release).map(Text::non_empty)
    }

    /// For a kernel, its build version, as `uname -v` prints it. Indexes of release 1.0 have none.
    pub fn kernel_version(&self) -> Result<Option<Text<'a>>, Error> {
        if self.position() != 0 {
            return Ok(None);
        }
        self.index.text(self.index.provenance().kernel_version).map(Text::non_empty)
    }

    /// For a kernel module that was indexed alone, the release that it was built for.
    pub fn module_release(&self) -> Result<Option<Text<'a>>, Error> {
        if self.position() != 0 {
            return Ok(None);
        }
        self.index.text(self.index.provenance().module_release).map(Text::non_empty)
    }

    /// Its build ID; empty if it has none. See also [`has_content_id`](Self::has_content_id).
    pub fn build_id(&self) -> Result<&'a [u8], Error> {
        self.record.build_id.of(self.index.build_ids).ok_or(Error::Corrupt(Part::Objects))
    }

    /// ELF `e_machine`.
    pub fn machine(&self) -> u16 {
        self.record.machine.get()
    }

    /// Its ELF class, byte order and type. Indexes of release 1.0 have none.
    pub fn elf_kind(&self) -> Option<ElfKind> {
        self.has(object_flags::ELF_KIND).then(|| ElfKind {
            is_64: self.has(object_flags::ELF_64),
            is_big_endian: self.has(object_flags::BIG_ENDIAN),
            is_position_independent: self.has(object_flags::POSITION_INDEPENDENT),
        })
    }

    /// A digest of the debug info it was built from, to tell apart builds that share an ID.
    pub fn debug_digest(&self) -> u64 {
        self.record.debug_digest.get()
    }

    /// Its position among the index's objects.
    #[inline]
    pub(crate) fn position(&self) -> usize {
        (core::ptr::from_ref(self.record).addr() - self.index.objects.as_ptr().addr())
            / size_of::<records::Object>()
    }

    fn has(&self, flag: u32) -> bool {
        self.record.flags.get() & flag != 0
    }

    /// Whether it has a full symbol table, not just the exported names.
    pub fn has_all_symbols(&self) -> bool {
        self.has(object_flags::ALL_SYMBOLS)
    }

    /// Whether it has files and lines.
    pub fn has_lines(&self) -> bool {
        self.has(object_flags::LINES)
    }

    /// Whether it was built with columns.
    pub fn has_columns(&self) -> bool {
        self.has(object_flags::COLUMNS)
    }

    /// Whether most of its data symbols were left out.
    pub fn is_slim(&self) -> bool {
        self.has(object_flags::SLIM)
    }

    /// Whether it was built with unwind rows.
    pub fn has_unwind_rows(&self) -> bool {
        self.has(object_flags::UNWIND_ROWS)
    }

    /// Whether it was built with type layouts.
    pub fn has_types(&self) -> bool {
        self.has(object_flags::TYPES)
    }

    /// Whether it has its calls and tail calls, and where inlined calls and statements start.
    pub fn has_calls(&self) -> bool {
        self.has(object_flags::CALLS)
    }

    /// Whether it knows calls to functions that the linker folded.
    pub fn has_twins(&self) -> bool {
        self.has(object_flags::TWINS)
    }

    /// Whether the ELF had no build ID, so that its ID is a hash of its contents.
    pub fn has_content_id(&self) -> bool {
        self.has(object_flags::CONTENT_ID)
    }

    /// Whether part of its debug info, such as a `.dwo` file, was missing or unreadable.
    pub fn is_incomplete(&self) -> bool {
        self.has(object_flags::INCOMPLETE)
    }

    /// Whether it is incomplete because of damage, so that the same files would give no more.
    pub fn is_damaged(&self) -> bool {
        self.has(object_flags::DAMAGED)
    }

    /// Whether the builder gave its sections their addresses, as for a kernel module.
    pub fn is_relocatable(&self) -> bool {
        self.has(object_flags::RELOCATABLE)
    }

    /// For a kernel module, whether it was built for a kernel with `CONFIG_MODULE_UNLOAD`, if it says so.
    pub fn has_module_unload(&self) -> Option<bool> {
        let is_known = self.has(object_flags::MODULE_UNLOAD | object_flags::NO_MODULE_UNLOAD);
        is_known.then(|| self.has(object_flags::MODULE_UNLOAD))
    }

    /// Whether it is a Linux kernel image.
    pub fn is_kernel(&self) -> bool {
        self.has(object_flags::KERNEL)
    }

    /// Its load segments. An index made from a debug file alone has none.
    pub fn segments(&self) -> impl Iterator<Item = Segment> + use<'a> {
        self.record.segments.of(self.index.segments).unwrap_or_default().iter().map(|segment| Segment {
            address: segment.address.get(),
            memory_size: segment.memory_size.get(),
            file_offset: segment.file_offset.get(),
            file_size: segment.file_size.get(),
            flags: segment.flags.get(),
        })
    }

    /// Its allocated sections, in ELF order.
    pub fn sections(&self) -> impl Iterator<Item = Result<Section<'a>, Error>> + use<'a> {
        const SHF_WRITE: u16 = 1;
        const SHF_EXECINSTR: u16 = 4;
        let index = self.index;
        self.record.sections.of(index.sections).unwrap_or_default().iter().map(move |section| {
            Ok(Section {
                name: index.text(section.name)?,
                address: section.address.get(),
                size: section.size.get(),
                alignment: 1 << (section.alignment_log2 & 63),
                writable: section.flags.get() & SHF_WRITE != 0,
                executable: section.flags.get() & SHF_EXECINSTR != 0,
                flags: section.flags.get(),
            })
        })
    }

    /// The address at which the byte at `offset` in the ELF file is loaded.
    pub fn address_of_file_offset(&self, offset: u64) -> Option<u64> {
        self.segments().find_map(|segment| segment.address_of(offset))
    }
}
