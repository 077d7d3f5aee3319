//! ELF files of either class and byte order, as one plain structure.

use crate::error::{At, Cause, Error, malformed_elf};
use crate::input::file::{ELF_MAGIC, Input};
use crate::input::package;
use crate::model::Segment;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use std::ops::Range;
use std::path::Path;
use symidx_format::export_note::{self, ExportNote};

/// A relocatable object's first section goes here, so that 0 means "nowhere".
const FIRST_ASSIGNED_ADDRESS: u64 = 0x1000;

pub struct Elf<'a> {
    pub input: &'a Input,
    pub path: &'a Path,
    pub bytes: &'a [u8],
    pub endian: Endianness,
    pub is_64: bool,
    pub machine: elf::Machine,
    pub is_relocatable: bool,
    pub is_position_independent: bool,
    pub entry: u64,
    pub sections: Vec<Section<'a>>,
    pub segments: Vec<Segment>,
    /// The contents of `PT_DYNAMIC`, if there is no section table.
    pub dynamic: &'a [u8],
    /// The GNU build ID; empty if there is none.
    pub build_id: &'a [u8],
    /// If `symidx export` wrote the file, what it says of the index that it was written from.
    pub export: Option<ExportNote<'a>>,
}

#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub index: usize,
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: u64,
    /// In a relocatable object, an address chosen here.
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    pub link: usize,
    pub info: usize,
    /// As stored, so perhaps compressed; empty for `SHT_NOBITS`.
    pub data: &'a [u8],
}

impl Section<'_> {
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags & flag.0 != 0
    }

    pub fn is_allocated(&self) -> bool {
        self.has(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.is_allocated() && self.has(elf::SHF_EXECINSTR)
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

impl<'a> Elf<'a> {
    pub fn parse(input: &'a Input) -> Result<Self, Error> {
        match input.bytes().strip_prefix(ELF_MAGIC) {
            Some([1, ..]) => Self::parse_class::<elf::FileHeader32<Endianness>>(input),
            Some(_) => Self::parse_class::<elf::FileHeader64<Endianness>>(input),
            None if is_boot_image(input.bytes()) => Err(Cause::malformed(
                "a kernel's boot image has no symbols: give the vmlinux of its -dbg or -debuginfo package",
            )),
            None if package::has_magic(input.bytes()) => Err(Cause::malformed(
                "a package, not an ELF file; give it to `symidx store add` or `symidx build-kernel`",
            )),
            None => Err(Cause::NotElf),
        }
        .at(input.path())
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(input: &'a Input) -> Result<Self, Cause> {
        let bytes = input.bytes();
        let require = |what: &str, offset: u64, size: u64| match offset.checked_add(size) {
            Some(end) if end <= bytes.len() as u64 => Ok(&bytes[offset as usize..end as usize]),
            _ => Err(Cause::Truncated(what.to_owned())),
        };
        require("the ELF header", 0, size_of::<H>() as u64)?;
        let header = H::parse(bytes).map_err(malformed_elf)?;
        let endian = header.endian().map_err(malformed_elf)?;
        if header.e_type(endian) == elf::ET_CORE {
            return Err(Cause::Refused(
                "it is a core; `symidx stack` reads a program's, and `--layout` takes a kernel's",
            ));
        }
        let table_size = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
        require("the section table", header.e_shoff(endian).into(), table_size)?;

        let (mut build_id, mut export): (&[u8], _) = (&[], None);
        let mut read_notes = |notes: object::Result<Option<object::read::elf::NoteIterator<'a, H>>>| {
            for note in notes.into_iter().flatten().flatten().map_while(Result::ok) {
                if build_id.is_empty()
                    && note.name() == elf::ELF_NOTE_GNU
                    && note.n_type(endian) == elf::NT_GNU_BUILD_ID
                {
                    build_id = note.desc();
                } else if note.name() == export_note::OWNER && note.n_type(endian).0 == export_note::TYPE {
                    export = ExportNote::parse(note.desc());
                }
            }
        };

        let table = header.sections(endian, bytes).map_err(malformed_elf)?;
        let mut sections = Vec::with_capacity(table.len());
        for (index, section) in table.iter().enumerate() {
            let name = table.section_name(endian, section).map_err(malformed_elf)?;
            let data = match section.file_range(endian) {
                Some((offset, size)) if index != 0 && size != 0 => {
                    require(&format!("section {}", String::from_utf8_lossy(name)), offset, size)?
                }
                _ => &[],
            };
            read_notes(section.notes(endian, bytes));
            sections.push(Section {
                index,
                name,
                kind: section.sh_type(endian),
                // patchelf can write over the first entry, which stands for no section.
                flags: if index == 0 { 0 } else { section.sh_flags(endian).0 },
                address: section.sh_addr(endian).into(),
                size: section.sh_size(endian).into(),
                alignment: section.sh_addralign(endian).into(),
                link: section.sh_link(endian) as usize,
                info: section.sh_info(endian) as usize,
                data,
            });
        }

        let (mut segments, mut dynamic) = (Vec::new(), &[][..]);
        for segment in header.program_headers(endian, bytes).map_err(malformed_elf)? {
            if sections.is_empty() {
                read_notes(segment.notes(endian, bytes));
                if segment.p_type(endian) == elf::PT_DYNAMIC {
                    dynamic = require(
                        "the dynamic segment",
                        segment.p_offset(endian).into(),
                        segment.p_filesz(endian).into(),
                    )?;
                }
            }
            if segment.p_type(endian) == elf::PT_LOAD {
                segments.push(Segment {
                    address: segment.p_vaddr(endian).into(),
                    memory_size: segment.p_memsz(endian).into(),
                    file_offset: segment.p_offset(endian).into(),
                    file_size: segment.p_filesz(endian).into(),
                    flags: segment.p_flags(endian).0,
                });
            }
        }

        let is_relocatable = header.e_type(endian) == elf::ET_REL;
        if is_relocatable {
            assign_addresses(&mut sections)?;
        }
        // `eu-unstrip` copies the note into a whole program, which is then no longer ours.
        let has_contents =
            |it: &Section| it.is_allocated() && it.kind != elf::SHT_NOTE && !it.data.is_empty();
        let export = export.filter(|_| !sections.iter().any(has_contents));
        let (is_64, machine) = (header.is_type_64(), header.e_machine(endian));
        Ok(Self {
            input,
            path: input.path(),
            entry: header.e_entry(endian).into(),
            bytes,
            endian,
            is_64,
            machine,
            is_relocatable,
            is_position_independent: header.e_type(endian) == elf::ET_DYN,
            sections,
            segments,
            dynamic,
            build_id,
            export,
        })
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    pub fn section_of_kind(&self, kind: elf::SectionType) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.kind == kind && !section.data.is_empty())
    }

    /// The sections called `name`, which starts with `.debug_`, or by its `.zdebug_` form.
    pub fn debug_sections(&self, name: &str) -> impl DoubleEndedIterator<Item = &Section<'a>> {
        self.sections.iter().filter(move |section| {
            let stem = section.name.strip_prefix(b".z").or(section.name.strip_prefix(b"."));
            !section.data.is_empty() && stem == name.as_bytes().get(1..)
        })
    }

    /// The main one of [`debug_sections`](Self::debug_sections). Those in groups hold type units.
    pub fn debug_section(&self, name: &str) -> Option<&Section<'a>> {
        self.debug_sections(name).min_by_key(|section| section.has(elf::SHF_GROUP))
    }

    pub fn has_dwarf(&self) -> bool {
        self.debug_section(".debug_info").is_some()
    }

    pub fn has_symtab(&self) -> bool {
        self.section_of_kind(elf::SHT_SYMTAB).is_some()
    }

    /// An exported file has a `.symtab` even if its index had only the names of a `.dynsym`.
    pub fn has_all_symbols(&self) -> bool {
        self.has_symtab() && self.export.is_none_or(|export| export.has_all_symbols)
    }

    /// Whether the code was cut out, leaving segments that no longer describe the executable.
    pub fn is_debug_only(&self) -> bool {
        self.sections
            .iter()
            .any(|section| section.is_code() && section.kind == elf::SHT_NOBITS && section.size > 0)
            && !self.sections.iter().any(|section| section.is_code() && !section.data.is_empty())
    }

    /// The file's contents from `address` to the end of its section, or without sections, of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&'a [u8]> {
        let (start, bytes) = self
            .loaded_parts(false)
            .find(|(start, bytes)| address.wrapping_sub(*start) < bytes.len() as u64)?;
        bytes.get(address.wrapping_sub(start) as usize..)
    }

    /// The address and contents of each allocated section, or without sections, of each segment.
    pub fn loaded_parts(&self, only_writable: bool) -> impl Iterator<Item = (u64, &'a [u8])> {
        let sections = (self.sections.iter())
            .filter(move |section| section.is_allocated() && (!only_writable || section.has(elf::SHF_WRITE)))
            .map(|section| (section.address, section.data));
        let segments = (self.segments.iter())
            .filter(move |segment| {
                self.sections.is_empty() && (!only_writable || segment.flags & elf::PF_W.0 != 0)
            })
            .filter_map(|segment| {
                let rest = self.bytes.get(usize::try_from(segment.file_offset).ok()?..)?;
                Some((segment.address, rest.get(..usize::try_from(segment.file_size).ok()?)?))
            });
        sections.chain(segments)
    }

    /// The unsigned integer that fills `bytes`, in the file's byte order.
    pub fn integer(&self, bytes: &[u8]) -> u64 {
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match self.endian {
            Endianness::Little => bytes.iter().rev().fold(0, append),
            Endianness::Big => bytes.iter().fold(0, append),
        }
    }
}

/// Gives sections, which all claim address 0, disjoint ranges: code first, so that it is dense.
fn assign_addresses(sections: &mut [Section<'_>]) -> Result<(), Cause> {
    let mut next = FIRST_ASSIGNED_ADDRESS;
    sections.iter_mut().for_each(|section| section.address = 0);
    for is_code in [true, false] {
        for section in
            sections.iter_mut().filter(|section| section.is_allocated() && section.is_code() == is_code)
        {
            section.address = next;
            // The gap keeps one section's end from being the next one's start.
            let end = next.checked_add(section.size).and_then(|end| (end | 15).checked_add(1));
            next = end.ok_or(Cause::malformed("malformed ELF: sections larger than the address space"))?;
        }
    }
    Ok(())
}

/// Whether `bytes` have the magic of an x86 `bzImage` or an arm64 `Image`.
fn is_boot_image(bytes: &[u8]) -> bool {
    bytes.get(0x202..0x206) == Some(b"HdrS") || bytes.get(0x38..0x3c) == Some(b"ARMd")
}
