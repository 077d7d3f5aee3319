//! Flattens `.eh_frame` and `.debug_frame` into rows with deduplicated rules.

mod cfi;
mod expression;
mod stubs;

use crate::elf::Elf;
use crate::error::{At, Cause, Error};
use crate::layers::{self, Layer};
use crate::model::Unwind;
use foldhash::HashMap;
use object::elf;
use std::ops::Range;
use symidx_format::unwind::{Architecture, Rule};

/// Where a row came from. Of rows that overlap, the last kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Instructions,
    DebugFrame,
    EhFrame,
}

/// Rows as they are found: in any order, and perhaps overlapping.
#[derive(Default)]
struct Rows {
    /// Each row's source, the start of its function (the inner of two wins), and its rule.
    layers: Vec<Layer<(Source, u64, u32)>>,
    rules: Vec<Rule>,
    numbers: HashMap<Rule, u32>,
}

impl Rows {
    fn add(&mut self, source: Source, function: u64, range: Range<u64>, rule: Rule) {
        let number = *self.numbers.entry(rule).or_insert_with(|| {
            self.rules.push(rule);
            self.rules.len() as u32 - 1
        });
        self.layers.push(Layer::new(range, (source, function, number)));
    }

    fn finish(self) -> Unwind {
        let mut rows: Vec<Layer<u32>> = Vec::new();
        for Layer { start, end, value: (_, _, rule) } in layers::flatten(self.layers) {
            match rows.last_mut() {
                Some(last) if last.end == start && last.value == rule => last.end = end,
                _ => rows.push(Layer::new(start..end, rule)),
            }
        }
        Unwind { rules: self.rules, rows }
    }
}

/// The rows of `main`. `debug` is its debug file, or itself.
pub fn read(main: &Elf<'_>, debug: &Elf<'_>, warnings: &mut Vec<String>) -> Result<Unwind, Error> {
    let architecture = Architecture::of_machine(main.machine.0)
        .filter(|_| main.is_64 && main.endian == object::Endianness::Little)
        .ok_or_else(|| {
            Cause::Unsupported("unwinding anything but 64-bit little-endian x86-64 and aarch64".into())
        })
        .at(main.path)?;
    let code = code_ranges(main);
    let mut rows = Rows::default();
    let mut reader = cfi::Reader::new(architecture, &code, &mut rows);
    reader.eh_frame(main).at(main.path)?;
    // `strip` moves `.debug_frame` to the debug file, and leaves `.eh_frame` behind.
    let holder = if main.debug_section(".debug_frame").is_some() { main } else { debug };
    reader.debug_frame(holder).at(holder.path)?;
    warnings.extend(reader.warning());

    let is_left_behind = main.section(".eh_frame").is_some_and(|section| section.kind == elf::SHT_NOBITS);
    let advice = "a debug file has no .eh_frame: index the executable, and pass this file as --debug-file";
    if rows.layers.is_empty() {
        let why = if is_left_behind { advice } else { "build it with -fasynchronous-unwind-tables or -g" };
        return Err(
            Cause::Absent(format!("no unwind info in .eh_frame or .debug_frame; {why}")).at(main.path)
        );
    }
    if is_left_behind {
        warnings.push(format!("unwind rows are from .debug_frame alone, since {advice}"));
    }
    if !main.is_relocatable {
        stubs::add(main, architecture, &mut rows);
    }
    Ok(rows.finish())
}

fn code_ranges(file: &Elf<'_>) -> Vec<Layer<()>> {
    let sections = file.sections.iter().filter(|section| section.is_code()).map(|section| section.range());
    let segments = (file.segments.iter())
        .filter(|segment| file.sections.is_empty() && segment.flags & elf::PF_X.0 != 0)
        .map(|segment| segment.address..segment.address.saturating_add(segment.memory_size));
    layers::flatten(sections.chain(segments).map(|range| Layer::new(range, ())).collect())
}
