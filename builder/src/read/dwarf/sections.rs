//! The DWARF sections of a file.

use crate::error::{At, Error};
use crate::input::Input;
use crate::input::elf::{Elf, Section, SectionStream, relocate, spill};
use gimli::{Dwarf, RunTimeEndian, SectionId};
use rayon::prelude::*;
use std::borrow::Cow;
use std::path::Path;

pub type Reader<'a> = gimli::EndianSlice<'a, RunTimeEndian>;

/// Location lists and the like are never read, so never decompressed.
const NEEDED: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStrOffsets,
];

/// A package is cut into units by its index, which must find every section that it lists.
const NEEDED_IN_PACKAGE: [SectionId; 5] = [
    SectionId::DebugCuIndex,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

/// The size of the sections that hold a file's functions and lines, once they are decompressed.
pub fn expanded_size(file: &Elf<'_>) -> u64 {
    let size =
        |section: &Section<'_>| SectionStream::open(file, section).map_or(section.size, |it| it.left as u64);
    NEEDED.iter().filter_map(|id| file.debug_section(id.name())).map(size).fold(0, u64::saturating_add)
}

/// Decompressed and relocated sections.
pub struct DwarfSections<'a> {
    pub path: &'a Path,
    pub endian: RunTimeEndian,
    input: &'a Input,
    contents: Vec<(SectionId, Contents<'a>)>,
}

enum Contents<'a> {
    InPlaceOrMemory(Cow<'a, [u8]>),
    Spilled(Input),
}

impl<'a> DwarfSections<'a> {
    pub fn load(file: &Elf<'a>) -> Result<Self, Error> {
        let (sections, damage) = Self::load_readable(file);
        damage.map_or(Ok(sections), Err)
    }

    /// Takes a section that cannot be read as empty, and returns what is wrong with the first such.
    pub fn load_readable(file: &Elf<'a>) -> (Self, Option<Error>) {
        Self::load_where(file, |_| true)
    }

    /// The same for only some sections.
    pub fn load_where(file: &Elf<'a>, is_wanted: impl Fn(SectionId) -> bool) -> (Self, Option<Error>) {
        let wanted = NEEDED.into_iter().filter(|&id| is_wanted(id));
        Self::load_parts(
            file,
            wanted.filter_map(|id| Some((id, vec![file.debug_section(id.name())?]))).collect(),
        )
    }

    /// Adds the sections of `other`, which is of the same file.
    pub fn extend(&mut self, other: Self) {
        self.contents.extend(other.contents);
    }

    /// Loads a `.dwo` or `.dwp` file.
    pub fn load_split(file: &Elf<'a>) -> Result<Self, Error> {
        let ids = NEEDED.iter().chain(&NEEDED_IN_PACKAGE).chain([&SectionId::DebugTypes]);
        let present = ids.filter_map(|&id| {
            let parts = match id {
                // gcc gives each type unit a section of its own, and the compilation unit the last.
                SectionId::DebugInfo | SectionId::DebugTypes => {
                    file.debug_sections(id.dwo_name()?).rev().collect()
                }
                _ => vec![file.debug_section(id.dwo_name()?)?],
            };
            Some((id, parts))
        });
        let (sections, damage) = Self::load_parts(file, present.collect());
        damage.map_or(Ok(sections), Err)
    }

    pub fn endian_of(file: &Elf<'_>) -> RunTimeEndian {
        if file.endian == object::Endianness::Little { RunTimeEndian::Little } else { RunTimeEndian::Big }
    }

    /// How many of their bytes are not read in place.
    pub fn expanded_size(&self) -> usize {
        let copied =
            self.contents.iter().filter(|(_, it)| !matches!(it, Contents::InPlaceOrMemory(Cow::Borrowed(_))));
        copied.map(|&(id, _)| self.find(id).0.len()).sum()
    }

    /// Joins the parts of each section.
    fn load_parts(file: &Elf<'a>, present: Vec<(SectionId, Vec<&Section<'a>>)>) -> (Self, Option<Error>) {
        let endian = Self::endian_of(file);
        let mut sections = Self { path: file.path, endian, input: file.input, contents: Vec::new() };
        let symbols = match relocate::symbols(file) {
            Ok(symbols) => symbols,
            Err(cause) => return (sections, Some(cause.at(file.path))),
        };
        let load = |(id, parts): (SectionId, Vec<&Section<'a>>)| {
            if let ([only], false) = (&parts[..], file.is_relocatable)
                && let Some(spilled) = spill(file, only)
            {
                return Ok((id, Contents::Spilled(spilled)));
            }
            let mut whole = Cow::default();
            for part in parts {
                let bytes = relocate::contents(file, part, &symbols).at(file.path)?;
                if <[u8]>::is_empty(&whole) {
                    whole = bytes;
                } else {
                    whole.to_mut().extend_from_slice(&bytes);
                }
            }
            Ok((id, Contents::InPlaceOrMemory(whole)))
        };
        let mut damage = None;
        for loaded in present.into_par_iter().with_max_len(1).map(load).collect::<Vec<_>>() {
            match loaded {
                Ok(section) => sections.contents.push(section),
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        (sections, damage)
    }

    /// A section's bytes, and the file that they may be mapped from.
    fn find(&self, id: SectionId) -> (&[u8], &Input) {
        match self.contents.iter().find(|(other, _)| *other == id) {
            Some((_, Contents::InPlaceOrMemory(bytes))) => (bytes, self.input),
            Some((_, Contents::Spilled(file))) => (file.bytes(), file),
            None => (&[], self.input),
        }
    }

    pub fn reader(&self, id: SectionId) -> Reader<'_> {
        Reader::new(self.find(id).0, self.endian)
    }

    /// Lets the system take a section's pages out of this process's memory. It can still be read.
    pub fn release(&self, id: SectionId) {
        let (bytes, file) = self.find(id);
        file.release(bytes);
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.reader(id)));
        dwarf
    }
}
