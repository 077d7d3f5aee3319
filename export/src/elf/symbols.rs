//! The symbol table.

use crate::error::Error;
use crate::image::{Image, c_string};
use object::write::StringTable;
use object::write::elf::{Encoder, Sym};
use object::{Endianness, elf};
use symidx_reader::{Binding, Symbol};

#[derive(Default)]
pub struct SymbolTable {
    pub entries: Vec<u8>,
    pub names: Vec<u8>,
    /// The contents of `.symtab_shndx`; empty unless a section's number is too large for its symbol.
    pub large_sections: Vec<u8>,
    pub local_count: u32,
}

/// In a relocatable file, each section's number is also that of its symbol.
pub fn write(image: &Image<'_>, encoder: Encoder<Endianness>) -> Result<SymbolTable, Error> {
    let names: Vec<_> = image.symbols.iter().map(|symbol| c_string(symbol.name)).collect();
    let mut strings = StringTable::new();
    let ids: Vec<_> = names.iter().map(|name| (!name.is_empty()).then(|| strings.add(name))).collect();
    let mut table = SymbolTable::default();
    encoder.strtab(&mut table.names, &mut strings).map_err(Error::unwritable)?;

    let entry = |section: usize, binding, kind| Sym {
        section: Some(section as u32 + 1),
        st_name: 0,
        st_info: elf::SymbolInfo::new(binding, kind),
        st_other: Default::default(),
        st_shndx: elf::SHN_UNDEF,
        st_value: 0,
        st_size: 0,
    };
    let with_symbols = if image.object.is_relocatable() { image.sections.len() } else { 0 };
    let mut locals: Vec<_> =
        (0..with_symbols).map(|at| entry(at, elf::STB_LOCAL, elf::STT_SECTION)).collect();
    let mut others = Vec::new();
    for (at, symbol) in image.symbols.iter().enumerate() {
        let is_alias = |other: Option<&Symbol<'_>>| other.is_some_and(|other| other.start == symbol.start);
        let wins = is_alias(image.symbols[..at].last()) && !is_alias(image.symbols.get(at + 1));
        let section = section_of(image, symbol);
        // The index does not say which unsized symbols had a type. Having one decides among aliases.
        let is_label = symbol.size == 0 && !wins && symbol.is_code == image.sections[section].is_code();
        let kind = match (is_label, symbol.is_code) {
            (true, _) => elf::STT_NOTYPE,
            (_, true) => elf::STT_FUNC,
            (_, false) => elf::STT_OBJECT,
        };
        let (list, binding) = match symbol.binding {
            Binding::Local => (&mut locals, elf::STB_LOCAL),
            Binding::Weak => (&mut others, elf::STB_WEAK),
            _ => (&mut others, elf::STB_GLOBAL),
        };
        // Without a size, a label would run on over the variables that a slim index has dropped.
        let needs_size = image.object.is_slim() && !symbol.is_code && symbol.extent > 1;
        list.push(Sym {
            st_name: strings.maybe_get_offset(ids[at]),
            st_value: symbol.start.wrapping_sub(image.bias(section)),
            st_size: if needs_size { symbol.extent } else { symbol.size },
            ..entry(section, binding, kind)
        });
    }

    table.local_count = locals.len() as u32 + 1;
    encoder.null_symbol(&mut table.entries);
    let large: Vec<_> =
        locals.iter().chain(&others).map(|sym| encoder.symbol(&mut table.entries, sym)).collect();
    if large.iter().any(Option::is_some) {
        let numbers = [None].into_iter().chain(large).map(|number| number.unwrap_or(0).into());
        table.large_sections.extend(numbers.flat_map(|number| image.machine.integer(number, 4)));
    }
    Ok(table)
}

/// A label such as `_etext` is of the section that ends there, although another may start there.
fn section_of(image: &Image<'_>, symbol: &Symbol<'_>) -> usize {
    /// Enough to pass the empty sections that linkers leave between two others.
    const NEARBY: usize = 8;
    let misfit = |&at: &usize| {
        let section = &image.sections[at];
        let is_marker = symbol.size == 0 && symbol.extent == 1;
        let is_inside = symbol.start < section.end;
        let touches = is_inside || (is_marker && symbol.start == section.end);
        (!touches, section.is_code() != symbol.is_code && touches, is_marker && is_inside)
    };
    image.sections_up_to(symbol.start).take(NEARBY).min_by_key(misfit).unwrap_or(0)
}
