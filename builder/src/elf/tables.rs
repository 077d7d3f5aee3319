//! Symbol and relocation tables.

use super::{Elf, Section};
use crate::error::Cause;
use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{Endianness, elf, pod};

#[derive(Clone, Copy, Debug)]
pub struct RawSymbol<'a> {
    pub name: &'a [u8],
    /// In a relocatable object, the section's assigned address is included.
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    /// `None` if undefined, absolute or common.
    pub section: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: usize,
    /// `None` if it is stored in the place to relocate.
    pub addend: Option<i64>,
}

fn entries<'a, T: pod::Pod>(section: &Section<'a>) -> Result<&'a [T], Cause> {
    pod::slice_from_all_bytes(section.data).map_err(|()| {
        Cause::Malformed(format!(
            "malformed ELF: section {} ends inside an entry",
            String::from_utf8_lossy(section.name)
        ))
    })
}

impl<'a> Elf<'a> {
    /// Every entry of the symbol table `table`, so that positions are symbol indexes.
    pub fn symbols(&self, table: &Section<'a>) -> Result<Vec<RawSymbol<'a>>, Cause> {
        if self.is_64 {
            self.symbols_of_class::<elf::FileHeader64<Endianness>>(table)
        } else {
            self.symbols_of_class::<elf::FileHeader32<Endianness>>(table)
        }
    }

    fn symbols_of_class<H: FileHeader<Endian = Endianness>>(
        &self,
        table: &Section<'a>,
    ) -> Result<Vec<RawSymbol<'a>>, Cause> {
        let strings = self.sections.get(table.link).map_or(&[][..], |strings| strings.data);
        let strings = object::StringTable::<&[u8]>::new(strings);
        let wide_indexes = self
            .sections
            .iter()
            .find(|other| other.kind == elf::SHT_SYMTAB_SHNDX && other.link == table.index);
        let wide_index =
            |symbol: usize| Some(self.integer(wide_indexes?.data.get(symbol * 4..symbol * 4 + 4)?) as usize);

        let symbols = entries::<H::Sym>(table)?.iter().enumerate();
        symbols
            .map(|(index, symbol)| {
                let section = match symbol.st_shndx(self.endian) {
                    elf::SHN_XINDEX => wide_index(index),
                    number => (1..0xff00).contains(&number.0).then_some(number.0.into()),
                }
                .filter(|&section| section < self.sections.len());
                let base = section
                    .filter(|_| self.is_relocatable)
                    .map_or(0, |section| self.sections[section].address);
                Ok(RawSymbol {
                    name: symbol.name(self.endian, strings).map_err(Cause::elf)?,
                    value: base.wrapping_add(symbol.st_value(self.endian).into()),
                    size: symbol.st_size(self.endian).into(),
                    kind: symbol.st_type(),
                    binding: symbol.st_bind(),
                    section,
                })
            })
            .collect()
    }

    /// Visits each entry of `table`, if it is a relocation table.
    pub fn for_each_relocation(
        &self,
        table: &Section<'a>,
        visit: impl FnMut(Relocation) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        if self.is_64 {
            self.relocations_of_class::<elf::FileHeader64<Endianness>>(table, visit)
        } else {
            self.relocations_of_class::<elf::FileHeader32<Endianness>>(table, visit)
        }
    }

    fn relocations_of_class<H: FileHeader<Endian = Endianness>>(
        &self,
        table: &Section<'a>,
        mut visit: impl FnMut(Relocation) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let endian = self.endian;
        match table.kind {
            elf::SHT_RELA => entries::<H::Rela>(table)?.iter().try_for_each(|entry| {
                visit(Relocation {
                    offset: entry.r_offset(endian).into(),
                    kind: entry.r_type(endian, false),
                    symbol: entry.r_sym(endian, false) as usize,
                    addend: Some(entry.r_addend(endian).into()),
                })
            }),
            elf::SHT_REL => entries::<H::Rel>(table)?.iter().try_for_each(|entry| {
                visit(Relocation {
                    offset: entry.r_offset(endian).into(),
                    kind: entry.r_type(endian),
                    symbol: entry.r_sym(endian) as usize,
                    addend: None,
                })
            }),
            _ => Ok(()),
        }
    }
}
