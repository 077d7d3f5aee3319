//! Gathers the symbols of an input and of its debug file.

use super::{descriptors, plt, symbols};
use crate::error::{At, Cause, Error};
use crate::input::Input;
use crate::input::elf::{Elf, tables};
use crate::locate::DebugFiles;
use crate::model::symbol_set::SymbolSet;
use crate::warning::{WarningKind, Warnings};
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

/// Adds every table's symbols, and returns whether one of the tables was a full one.
pub fn read(files: &DebugFiles<'_>, set: &mut SymbolSet, warnings: &mut Warnings<'_>) -> Result<bool, Error> {
    let main = &files.main;
    let (mut has_all, mut results) = (false, Vec::new());
    // A relocatable file's addresses are those that its debug file's sections were given.
    let uses_main = !main.is_relocatable || files.separate.is_none();
    for file in files.separate.iter().chain(uses_main.then_some(main)) {
        let full = symbols::add_table(file, main, SHT_SYMTAB, set);
        has_all |= file.has_all_symbols() && full.is_ok();
        results.extend([
            full,
            symbols::add_table(file, main, SHT_DYNSYM, set),
            symbols::add_dynamic(file, set),
        ]);
    }
    if uses_main {
        results.push(plt::add_stubs(main, set).at(main.path));
    }
    if let Some(error) = results.into_iter().find_map(Result::err) {
        warnings.damage(error, "the symbols of that table are left out")?;
    }
    if uses_main && !has_all {
        has_all = add_mini_debug_info(main, set, warnings);
    }
    Ok(has_all && !descriptors::are_cut_out(main))
}

/// MiniDebugInfo is a compressed ELF with the functions that `.dynsym` lacks. Returns whether it was read.
fn add_mini_debug_info(main: &Elf<'_>, set: &mut SymbolSet, warnings: &mut Warnings<'_>) -> bool {
    let Some(section) = main.section(".gnu_debugdata") else { return false };
    let added = Input::from_bytes(section.data.to_vec(), main.path)
        .and_then(|input| symbols::add_table(&Elf::parse(&input)?, main, SHT_SYMTAB, set));
    let Err(Error { cause, path }) = added else { return true };
    let error = Cause::Malformed(format!("ignored .gnu_debugdata: {cause}")).at(path);
    warnings.go_without(WarningKind::Incomplete, error, "only exported names are known");
    false
}

/// The addresses of a file's indirect functions. The code there only picks the function that calls will run.
pub fn indirect_functions(input: &Input) -> Vec<u64> {
    let Ok(file) = Elf::parse(input) else { return Vec::new() };
    let tables = [SHT_DYNSYM, SHT_SYMTAB].into_iter().filter_map(|kind| file.section_of_kind(kind));
    let all = tables.flat_map(|table| tables::symbols(&file, table).unwrap_or_default());
    all.filter(|it| it.kind == object::elf::STT_GNU_IFUNC).map(|it| it.value).collect()
}
