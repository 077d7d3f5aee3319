//! Flattens `.eh_frame`, `.debug_frame` and Go's table into rows with deduplicated rules.

use crate::error::{At, Cause, Error};
use crate::input::elf::Elf;
use crate::model::Unwind;
use crate::model::layers::{self, Layer};
use crate::warning::{WarningKind, Warnings};
use object::elf;
use rows::UnwindRows;
use std::ops::Range;
use symidx_format::unwind::{Architecture, Rule};

mod cfi;
mod expression;
mod go;
mod rows;
mod stubs;

/// The rows of `main`. `debug` is its debug file, or itself.
pub fn read(main: &Elf<'_>, debug: &Elf<'_>, warnings: &mut Warnings<'_>) -> Result<Unwind, Error> {
    let architecture = Architecture::of_machine(main.machine.0)
        .filter(|_| main.is_64 && main.endian == object::Endianness::Little)
        .ok_or_else(|| {
            Cause::Unsupported("unwinding anything but 64-bit little-endian x86-64 and aarch64".into())
        })
        .at(main.path)?;
    let code = code_ranges(main);
    let mut rows = UnwindRows::default();
    let mut interpreter = cfi::Interpreter::new(architecture, &code, &mut rows);
    interpreter.eh_frame(main).at(main.path)?;
    // `strip` moves `.debug_frame` to the debug file, and leaves `.eh_frame` behind.
    let holder = if main.debug_section(".debug_frame").is_some() { main } else { debug };
    interpreter.debug_frame(holder).at(holder.path)?;
    if let Some(text) = interpreter.warning() {
        warnings.add(WarningKind::PartialUnwindRows, text);
    }
    go::add(main, architecture, holder.debug_section(".debug_frame").is_some(), &mut rows);

    let is_left_behind = main.section(".eh_frame").is_some_and(|section| section.kind == elf::SHT_NOBITS);
    let advice = "a debug file has no .eh_frame: index the executable, and pass this file as --debug-file";
    // arm64's vDSO may have none, and a walk must still get past its signal trampoline.
    if rows.layers.is_empty() && !main.path.ends_with("[vdso]") {
        let why = if is_left_behind { advice } else { "build it with -fasynchronous-unwind-tables or -g" };
        return Err(
            Cause::Absent(format!("no unwind info in .eh_frame or .debug_frame; {why}")).at(main.path)
        );
    }
    if is_left_behind {
        warnings.add(
            WarningKind::PartialUnwindRows,
            format_args!("unwind rows are from .debug_frame alone, since {advice}"),
        );
    }
    if !main.is_relocatable {
        stubs::add(main, architecture, &mut rows);
    }
    Ok(rows.finish())
}

/// The rows in the `.eh_frame` that a jitdump has for one function, by offset in that function. Damage gives none.
pub fn jit_unwind_rows(eh_frame: &[u8], machine: u16) -> Vec<(Range<u64>, Rule)> {
    let Some(architecture) = Architecture::of_machine(machine) else { return Vec::new() };
    let mut rows = UnwindRows::default();
    cfi::Interpreter::new(architecture, &[Layer::new(0..u64::MAX, ())], &mut rows).lone_eh_frame(eh_frame);
    let Unwind { rules, rows } = rows.finish();
    let start = rows.first().map_or(0, |first| first.start);
    rows.iter().map(|row| (row.start - start..row.end - start, rules[row.value as usize])).collect()
}

fn code_ranges(file: &Elf<'_>) -> Vec<Layer<()>> {
    let sections = file.sections.iter().filter(|section| section.is_code()).map(|section| section.range());
    let segments = (file.segments.iter())
        .filter(|segment| file.sections.is_empty() && segment.flags & elf::PF_X.0 != 0)
        .map(|segment| segment.address..segment.address.saturating_add(segment.memory_size));
    layers::flatten(sections.chain(segments).map(|range| Layer::new(range, ())).collect())
}
