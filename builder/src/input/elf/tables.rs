//! Symbol and relocation tables.

use super::file::{Elf, Section};
use crate::error::{Cause, malformed_elf};
use object::read::elf::{FileHeader, Rel, Rela, Sym};
use object::{Endianness, elf, pod};
use rayon::prelude::*;
use std::sync::OnceLock;
use symidx_base::memory::large_vector;

const MIN_SHARED: usize = 16 << 10;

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

fn entries<'a, T: pod::Pod>(bytes: &'a [u8], table: &str) -> Result<&'a [T], Cause> {
    pod::slice_from_all_bytes(bytes)
        .map_err(|()| Cause::Malformed(format!("malformed ELF: {table} ends inside an entry")))
}

/// Every entry of the symbol table `table`, so that positions are symbol indexes.
pub fn symbols<'a>(file: &Elf<'a>, table: &Section<'a>) -> Result<Vec<RawSymbol<'a>>, Cause> {
    let names = file.sections.get(table.link);
    let wide_indexes =
        file.sections.iter().find(|other| other.kind == elf::SHT_SYMTAB_SHNDX && other.link == table.index);
    let [names, wide_indexes] = [names, wide_indexes].map(|section| section.map_or(&[][..], |it| it.data));
    parse_symbols(file, table.data, names, wide_indexes)
}

/// As [`symbols`], from the bytes of the table, of its names and of its `SHT_SYMTAB_SHNDX`.
pub fn parse_symbols<'a>(
    file: &Elf<'a>,
    table: &'a [u8],
    names: &'a [u8],
    wide_indexes: &[u8],
) -> Result<Vec<RawSymbol<'a>>, Cause> {
    if file.is_64 {
        symbols_of_class::<elf::FileHeader64<Endianness>>(file, table, names, wide_indexes)
    } else {
        symbols_of_class::<elf::FileHeader32<Endianness>>(file, table, names, wide_indexes)
    }
}

fn symbols_of_class<'a, H: FileHeader<Endian = Endianness, Sym: Sync>>(
    file: &Elf<'a>,
    table: &'a [u8],
    names: &'a [u8],
    wide_indexes: &[u8],
) -> Result<Vec<RawSymbol<'a>>, Cause> {
    let strings = object::StringTable::new(names, 0, names.len() as u64);
    let wide_index =
        |symbol: usize| Some(file.integer(wide_indexes.get(symbol * 4..symbol * 4 + 4)?) as usize);

    let entries = entries::<H::Sym>(table, "a symbol table")?;
    let fault = OnceLock::new();
    let parse = |(index, symbol): (usize, &H::Sym)| {
        let section = match symbol.st_shndx(file.endian) {
            elf::SHN_XINDEX => wide_index(index),
            number => (1..0xff00).contains(&number.0).then_some(number.0.into()),
        }
        .filter(|&section| section < file.sections.len());
        let base =
            section.filter(|_| file.is_relocatable).map_or(0, |section| file.sections[section].address);
        RawSymbol {
            name: symbol.name(file.endian, strings).map_err(|error| fault.set(error)).unwrap_or_default(),
            value: base.wrapping_add(symbol.st_value(file.endian).into()),
            size: symbol.st_size(file.endian).into(),
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            section,
        }
    };
    let mut symbols = large_vector(entries.len());
    // Finding where each name ends is a cache miss. A small table is read on the spot, where no pool may have been started.
    if entries.len() >= MIN_SHARED && rayon::current_thread_index().is_some() {
        symbols.par_extend(entries.par_iter().enumerate().map(parse));
    } else {
        symbols.extend(entries.iter().enumerate().map(parse));
    }
    fault.into_inner().map_or(Ok(symbols), |error| Err(malformed_elf(error)))
}

/// Visits each entry of `table`, if it is a relocation table.
pub fn for_each_relocation<'a>(
    file: &Elf<'a>,
    table: &Section<'a>,
    visit: impl FnMut(Relocation) -> Result<(), Cause>,
) -> Result<(), Cause> {
    if file.is_64 {
        relocations_of_class::<elf::FileHeader64<Endianness>>(file, table, visit)
    } else {
        relocations_of_class::<elf::FileHeader32<Endianness>>(file, table, visit)
    }
}

fn relocations_of_class<'a, H: FileHeader<Endian = Endianness>>(
    file: &Elf<'a>,
    table: &Section<'a>,
    mut visit: impl FnMut(Relocation) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let endian = file.endian;
    // 64-bit MIPS has several fields where others have one number, so their order does not follow the bytes'.
    let is_mips64el = file.machine == elf::EM_MIPS && file.is_64 && endian == Endianness::Little;
    match table.kind {
        elf::SHT_RELA => entries::<H::Rela>(table.data, "a relocation table")?.iter().try_for_each(|entry| {
            visit(Relocation {
                offset: entry.r_offset(endian).into(),
                kind: entry.r_type(endian, is_mips64el),
                symbol: entry.r_sym(endian, is_mips64el) as usize,
                addend: Some(entry.r_addend(endian).into()),
            })
        }),
        elf::SHT_REL => entries::<H::Rel>(table.data, "a relocation table")?.iter().try_for_each(|entry| {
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
