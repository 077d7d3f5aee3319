//! Picks the symbols that name an address out of an ELF's tables.

use super::descriptors;
use crate::error::{At, Error};
use crate::input::elf::tables::{self, RawSymbol};
use crate::input::elf::{Elf, dynamic};
use crate::model::Binding;
use crate::model::symbol_set::{Candidate, SymbolSet};
use object::elf;

/// Adds the `.symtab` or the `.dynsym` of `file`, which is `main` or holds its debug info.
pub fn add_table(
    file: &Elf<'_>,
    main: &Elf<'_>,
    kind: elf::SectionType,
    set: &mut SymbolSet,
) -> Result<(), Error> {
    let Some(table) = file.section_of_kind(kind) else { return Ok(()) };
    let mut symbols = tables::symbols(file, table).at(file.path)?;
    descriptors::resolve(file, main, &mut symbols).at(main.path)?;
    set.reserve(symbols.len(), symbols.iter().map(|it| it.name.len()).sum::<usize>().min(file.bytes.len()));
    let is_full = kind == elf::SHT_SYMTAB && file.has_all_symbols();
    for symbol in symbols {
        let Some(section) =
            symbol.section.map(|index| &file.sections[index]).filter(|section| section.is_allocated())
        else {
            continue;
        };
        // `.dynsym` omits most names, so the stretch after a label is probably another's.
        let may_stretch = is_full && section.address <= symbol.value;
        add(file, &symbol, if may_stretch { section.range().end } else { 0 }, section.is_code(), set);
    }
    Ok(())
}

/// Adds the exported symbols of a file that has no sections.
pub fn add_dynamic(file: &Elf<'_>, set: &mut SymbolSet) -> Result<(), Error> {
    // Without sections, a size is what tells a definition from an import.
    for symbol in
        dynamic::symbols(file).at(file.path)?.iter().filter(|symbol| symbol.size > 0 && symbol.value > 0)
    {
        add(file, symbol, 0, false, set);
    }
    Ok(())
}

fn add(file: &Elf<'_>, symbol: &RawSymbol<'_>, limit: u64, is_in_code: bool, set: &mut SymbolSet) {
    if !names_an_address(file, symbol) {
        return;
    }
    let is_function = matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
    let thumb_bit = u64::from(is_function && file.machine == elf::EM_ARM);
    let candidate = Candidate {
        address: symbol.value & !thumb_bit,
        size: symbol.size,
        limit,
        is_code: is_function || (is_in_code && symbol.kind != elf::STT_OBJECT),
        is_typed: symbol.kind != elf::STT_NOTYPE,
        binding: match symbol.binding {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_WEAK => Binding::Weak,
            _ => Binding::Global,
        },
    };
    set.add(symbol.name, candidate);
    // `.symtab` spells a versioned symbol `name@VERSION`; people search for `name`.
    if let Some(at) = memchr::memchr(b'@', symbol.name).filter(|&at| at > 0)
        && has_version(symbol.name, at)
    {
        set.add(&symbol.name[..at], candidate);
    }
}

/// Linkers put `@` in names of their own too: `puts@plt`, and arm64's erratum veneers, as in `e843419@0613_00ea_124`.
fn has_version(name: &[u8], at: usize) -> bool {
    let suffix = &name[at..];
    let version = suffix.strip_prefix(b"@@").unwrap_or(&suffix[1..]);
    version != b"plt"
        && &name[..at] != b"e843419"
        && version.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

fn names_an_address(file: &Elf<'_>, symbol: &RawSymbol<'_>) -> bool {
    // Parts of a kernel are linked with a prefix on every symbol, even on the assembler's own.
    let prefixes = [&b"__kvm_nvhe_"[..], b"__pi_", b"__efistub_"];
    let name = prefixes.iter().find_map(|prefix| symbol.name.strip_prefix(*prefix)).unwrap_or(symbol.name);
    match symbol.kind {
        _ if symbol.name.is_empty() => false,
        elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
        elf::STT_OBJECT => !is_local_label(file.machine, name),
        elf::STT_NOTYPE => !is_local_label(file.machine, name) && !is_mapping_symbol(file.machine, name),
        _ => false,
    }
}

/// Whether the compiler or the assembler made `name` up. `L0\x01` is the GNU assembler's label for `.`.
fn is_local_label(machine: elf::Machine, name: &[u8]) -> bool {
    name.starts_with(b".L") || name == b"L0\x01" || (machine == elf::EM_MIPS && name.starts_with(b"$"))
}

/// Whether `name` only tells a disassembler that code or data starts here.
fn is_mapping_symbol(machine: elf::Machine, name: &[u8]) -> bool {
    match machine {
        elf::EM_ARM | elf::EM_AARCH64 => {
            matches!(name, [b'$', b'a' | b'd' | b't' | b'x'] | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..])
        }
        // `$x` may be followed by an ISA string.
        elf::EM_RISCV => matches!(name, [b'$', b'd' | b'x', ..]),
        _ => false,
    }
}
