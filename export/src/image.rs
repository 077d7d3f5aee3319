//! The outline of the file that an object was made from.

use crate::error::Error;
use crate::machine::Machine;
use crate::segments::{self, Segment};
use object::elf;
use symidx_reader::{Object, Symbol, Text};

pub struct Section {
    pub name: Vec<u8>,
    /// In a relocatable object, the address that the index gave it.
    pub address: u64,
    pub end: u64,
    pub alignment: u64,
    pub flags: u64,
}

impl Section {
    pub fn is_code(&self) -> bool {
        self.flags & elf::SHF_EXECINSTR.0 != 0
    }
}

pub struct Image<'a> {
    pub object: Object<'a>,
    pub machine: Machine,
    pub file_type: elf::FileType,
    pub segments: Vec<Segment>,
    /// In the original's order, by which elfutils matches a module's.
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol<'a>>,
    /// The positions of the sections that take up addresses, by address.
    by_address: Vec<usize>,
}

impl<'a> Image<'a> {
    pub fn of(object: Object<'a>) -> Result<Self, Error> {
        let listed = object.sections().collect::<Result<Vec<_>, _>>()?;
        let mut segments = segments::recorded(object);
        if listed.is_empty() && segments.is_empty() {
            return Err(Error::Unsuitable("it is a list of symbols, and not of an ELF file".into()));
        }
        if segments.is_empty() && !object.is_relocatable() {
            segments = segments::inferred(&listed);
        }
        let described = listed.iter().map(|section| Section {
            name: c_string(section.name),
            address: section.address,
            end: section.address.saturating_add(section.size),
            alignment: section.alignment,
            flags: section.flags.into(),
        });
        let sections: Vec<_> =
            if listed.is_empty() { segments.iter().map(stand_in).collect() } else { described.collect() };
        let mut by_address: Vec<_> =
            (0..sections.len()).filter(|&at| sections[at].flags & elf::SHF_TLS.0 == 0).collect();
        by_address.sort_by_key(|&at| (sections[at].address, sections[at].end));

        let starts_at_zero = !object.is_kernel() && segments.first().is_some_and(|first| first.address == 0);
        let file_type = match object.elf_kind().map_or(starts_at_zero, |kind| kind.is_position_independent) {
            _ if object.is_relocatable() => elf::ET_REL,
            true => elf::ET_DYN,
            false => elf::ET_EXEC,
        };
        let (machine, symbols) = (Machine::of(object, &listed)?, object.symbols().collect::<Result<_, _>>()?);
        Ok(Self { object, machine, file_type, segments, sections, symbols, by_address })
    }

    /// The positions of the sections that start at or before `address`, the nearest first.
    pub fn sections_up_to(&self, address: u64) -> impl Iterator<Item = usize> {
        let count = self.by_address.partition_point(|&at| self.sections[at].address <= address);
        self.by_address[..count].iter().rev().copied()
    }

    /// What to take from an address in a section, to get the value that the file has for it.
    pub fn bias(&self, section: usize) -> u64 {
        if self.object.is_relocatable() { self.sections[section].address } else { 0 }
    }
}

/// A section for a segment of a file that has lost its section table. Symbols must be in one.
fn stand_in(segment: &Segment) -> Section {
    let (name, flags) = match (segment.flags & elf::PF_X.0, segment.flags & elf::PF_W.0) {
        (0, 0) => (".rodata", 0),
        (0, _) => (".data", elf::SHF_WRITE.0),
        _ => (".text", elf::SHF_EXECINSTR.0),
    };
    let (address, end) = (segment.address, segment.end);
    Section { name: name.into(), address, end, alignment: 1, flags: flags | elf::SHF_ALLOC.0 }
}

/// Neither ELF nor DWARF can hold a NUL in a string.
pub fn c_string(text: Text<'_>) -> Vec<u8> {
    text.bytes().map(|byte| if byte == 0 { b'?' } else { byte }).collect()
}
