//! Function descriptors of 64-bit PowerPC's first ABI.
//!
//! There a function's symbol names an entry of `.opd`, whose first word is the address of the code.

use crate::error::Cause;
use crate::input::elf::tables::{self, RawSymbol};
use crate::input::elf::{Elf, Section};
use foldhash::HashMap;
use object::elf;

fn section<'e, 'a>(file: &'e Elf<'a>) -> Option<&'e Section<'a>> {
    file.section(".opd").filter(|section| file.machine == elf::EM_PPC64 && section.size > 0)
}

/// Whether `file` had descriptors and lost them, as a debug file does. The symbols of an exported one name the code.
pub fn are_cut_out(file: &Elf<'_>) -> bool {
    file.export.is_none() && section(file).is_some_and(|section| section.data.is_empty())
}

/// Moves each function among the `symbols` of `file` to its code, or drops it. `main` has the descriptors.
pub fn resolve(file: &Elf<'_>, main: &Elf<'_>, symbols: &mut Vec<RawSymbol<'_>>) -> Result<(), Cause> {
    let (Some(own), Some(descriptors)) = (section(file), section(main)) else { return Ok(()) };
    let entries = entry_points(main, descriptors)?;
    // Old toolchains also name the code `.NAME`. Only that symbol has the function's size.
    let dotted = symbols.iter().filter(|symbol| symbol.kind == elf::STT_FUNC);
    let undotted: Vec<_> = dotted
        .filter_map(|symbol| Some(RawSymbol { name: symbol.name.strip_prefix(b".")?, ..*symbol }))
        .collect();
    let sizes: HashMap<_, _> = undotted.iter().map(|symbol| (symbol.value, symbol.size)).collect();
    let code: Vec<_> = file.sections.iter().filter(|section| section.is_code()).collect();
    symbols.retain_mut(|symbol| {
        if symbol.section != Some(own.index)
            || !matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
        {
            return true;
        }
        // A label without a size, such as the kernel's `__start_opd`, marks the place itself.
        if symbol.kind == elf::STT_NOTYPE && symbol.size == 0 {
            return true;
        }
        let Some(&entry) = entries.get(&symbol.value) else { return false };
        symbol.value = entry;
        if symbol.kind == elf::STT_NOTYPE {
            symbol.kind = elf::STT_FUNC;
        }
        symbol.size = sizes.get(&entry).copied().unwrap_or(symbol.size);
        symbol.section = code.iter().find(|section| section.range().contains(&entry)).map(|it| it.index);
        true
    });
    symbols.extend(undotted);
    Ok(())
}

/// Each word of `.opd` by its address, as it will be once relocated.
fn entry_points(file: &Elf<'_>, descriptors: &Section<'_>) -> Result<HashMap<u64, u64>, Cause> {
    let addresses = descriptors.range().step_by(8);
    let mut words: HashMap<_, _> =
        addresses.zip(descriptors.data.chunks_exact(8).map(|word| file.integer(word))).collect();
    for table in file.sections.iter().filter(|table| table.kind == elf::SHT_RELA) {
        if file.is_relocatable && table.info == descriptors.index {
            let symbols =
                file.sections.get(table.link).map_or(Ok(Vec::new()), |it| tables::symbols(file, it))?;
            tables::for_each_relocation(file, table, |relocation| {
                let target = symbols.get(relocation.symbol).map_or(0, |symbol| symbol.value);
                let place = descriptors.address.wrapping_add(relocation.offset);
                words.insert(place, target.wrapping_add_signed(relocation.addend.unwrap_or(0)));
                Ok(())
            })?;
        } else if !file.is_relocatable && table.is_allocated() {
            tables::for_each_relocation(file, table, |relocation| {
                if let (Some(word), elf::R_PPC64_RELATIVE) =
                    (words.get_mut(&relocation.offset), relocation.kind)
                {
                    *word = relocation.addend.unwrap_or(0) as u64;
                }
                Ok(())
            })?;
        }
    }
    Ok(words)
}
