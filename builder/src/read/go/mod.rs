//! Go's `.gopclntab`, which survives stripping: functions, lines, inlined calls and the sizes of frames.

use crate::error::{Cause, Error};
use crate::input::elf::Elf;
use crate::model::Code;
use crate::options::Options;
use crate::warning::{WarningKind, Warnings};
use foldhash::HashMap;
use function::FunctionReader;
use memory::Memory;
use module_data::ModuleData;
use std::ops::Range;
use table::Pclntab;
use version::Version;

mod function;
mod memory;
mod module_data;
mod table;
mod version;

/// Reads the file's table, if it has one.
///
/// It is what the runtime's own tracebacks use, and is right at a few addresses where Go's
/// DWARF is not, so it is read even if the file `has_dwarf`, unless that would say more.
pub fn read(
    file: &Elf<'_>,
    has_dwarf: bool,
    options: &Options<'_>,
    warnings: &mut Warnings<'_>,
) -> Result<Option<Code>, Error> {
    let Some((memory, module, bytes)) = find_table(file) else { return Ok(None) };

    let (fallback, kind) = match has_dwarf {
        true => ("its DWARF is used instead", WarningKind::IgnoredFile),
        false => ("it has names only", WarningKind::Incomplete),
    };
    let magic = file.integer(bytes.get(..4).unwrap_or_default());
    let Some(version) = Version::of_magic(magic) else {
        let unknown =
            format!("a Go line table that starts with {magic:#x} (symidx knows those of Go 1.16 to 1.27)");
        warnings.go_without(kind, Cause::Unsupported(unknown).at(file.path), fallback);
        return Ok(None);
    };
    let malformed = || Cause::malformed("malformed Go line table (.gopclntab)").at(file.path);
    let Some(table) = Pclntab::parse(&memory, module.as_ref(), version, bytes) else {
        return warnings.damage(malformed(), fallback).map(|()| None);
    };
    if table.data_base.is_none() {
        if has_dwarf {
            return Ok(None);
        }
        warnings
            .add(kind, "its Go runtime is of a kind that symidx does not know, so inlined code has no lines");
    }
    let (code, bad_count) = read_functions(&table, options);
    if bad_count > 0 {
        warnings.damage(malformed(), format_args!("{bad_count} of the functions in it are left out"))?;
    }
    Ok(Some(code))
}

/// Calls `visit` with each run of code, its function's name, how far it has moved the stack pointer, and whether it starts a stack.
pub fn each_frame_size(file: &Elf<'_>, mut visit: impl FnMut(Range<u64>, &[u8], i32, bool)) -> Option<()> {
    const NAME_FIELD: u64 = 0;
    const SIZES_FIELD: u64 = 3;
    const TOP_FRAME: u64 = 1;
    const WRITES_STACK_POINTER: u64 = 2;
    let (memory, module, bytes) = find_table(file)?;
    let version = Version::of_magic(file.integer(bytes.get(..4)?))?;
    let table = Pclntab::parse(&memory, module.as_ref(), version, bytes)?;
    let mut covered = 0;
    for index in 0..table.function_count {
        let (range, record) = table.function(index).filter(|(range, _)| covered <= range.start)?;
        covered = range.end;
        let flags = table.field(record, table.fixed_field_count() * 4 - 3, 1)?;
        // One that switches stacks has no rule.
        if flags & (TOP_FRAME | WRITES_STACK_POINTER) != WRITES_STACK_POINTER {
            let sizes = table.pc_values(table.field(record, SIZES_FIELD * 4, 4)?, &range)?;
            let name = table.function_name(table.field(record, NAME_FIELD * 4, 4)?).unwrap_or_default();
            for size in sizes.iter().filter(|size| (0..1 << 30).contains(&size.value)) {
                visit(size.start..size.end, name, size.value, flags & TOP_FRAME != 0);
            }
        }
    }
    Some(())
}

/// The size of the file's table; 0 if it has none.
pub fn table_size(file: &Elf<'_>) -> u64 {
    find_table(file).map_or(0, |(.., bytes)| bytes.len() as u64)
}

fn find_table<'a>(file: &'a Elf<'a>) -> Option<(Memory<'a>, Option<ModuleData>, &'a [u8])> {
    let section = file.section(".gopclntab").or(file.section(".data.rel.ro.gopclntab"));
    let may_be_go = section.is_some() || file.section(".go.buildinfo").is_some() || file.sections.is_empty();
    if !may_be_go || file.is_relocatable {
        return None;
    }
    let memory = Memory::new(file);
    let module = ModuleData::find(&memory);
    // An external linker may merge the table into another section.
    let bytes = section.map(|section| section.data).or_else(|| file.bytes_at(module.as_ref()?.table()?));
    bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| (memory, module, bytes))
}

/// The functions that can be read, and the number of those that cannot.
fn read_functions(table: &Pclntab<'_>, options: &Options<'_>) -> (Code, u64) {
    let (mut code, mut paths, mut bad_count) = (Code::default(), HashMap::default(), 0);
    for index in 0..table.function_count {
        let (row_count, covered) = (code.rows.len(), code.rows.last().map_or(0, |last| last.end));
        let added =
            table.function(index).filter(|(range, _)| covered <= range.start).and_then(|(range, record)| {
                FunctionReader { table, options, record, range, code: &mut code, paths: &mut paths }.add()
            });
        if added.is_none() {
            code.rows.truncate(row_count);
            bad_count += 1;
        }
    }
    (code, bad_count)
}
