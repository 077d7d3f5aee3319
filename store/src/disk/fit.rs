//! Whether an index is of a given program. A build ID does not settle that: patchelf keeps the ID and
//! moves the code, and some toolchains give every program the same one.

use std::ops::Range;
use symidx_format::container::{Container, Kind};
use symidx_format::records::{self, CodeSample};
use symidx_model::{ElfImage, Indexed, Segment};
use symidx_reader::Section;

/// How many of its symbols stand for an index.
const SYMBOLS_COMPARED: usize = 4096;

/// `indexed` with the segments of `image`, unless it is of another program.
pub fn fitted(indexed: &Indexed, image: &ElfImage<'_>) -> Option<Indexed> {
    (has_code_of(indexed, image) && has_names_of(indexed, image)).then(|| with_segments_of(indexed, image))
}

/// File offsets then mean those of `image`.
pub(crate) fn with_segments_of(indexed: &Indexed, image: &ElfImage<'_>) -> Indexed {
    if image.segments.is_empty() || image.is_debug_only() {
        return indexed.clone();
    }
    indexed.clone().with_segments(&image.segments)
}

/// Whether the code is at the same addresses and, as far as the index records, has the same bytes.
pub(crate) fn has_code_of(indexed: &Indexed, image: &ElfImage<'_>) -> bool {
    if image.is_relocatable {
        return true;
    }
    let samples = code_samples(indexed);
    let sections = code_sections(indexed);
    let is_laid_out_alike = match sorted(image.code_sections()) {
        found if !found.is_empty() && !sections.is_empty() => found == sections,
        _ => !samples.is_empty() || has_segments_for(indexed, &sections, image),
    };
    let is_found = |sample: &CodeSample| {
        let bytes = image.loaded_at(sample.address.get(), sample.size.get().into());
        bytes.is_some_and(|bytes| crc32fast::hash(&bytes) == sample.checksum.get())
    };
    let has_same_code =
        || if samples.is_empty() { has_shape_of(indexed, image) } else { samples.iter().all(is_found) };
    is_laid_out_alike && (image.is_debug_only() || has_same_code())
}

/// A debug file has no code to sample, but it says where the data is, and where each function starts.
fn has_shape_of(indexed: &Indexed, image: &ElfImage<'_>) -> bool {
    let object = indexed.outline();
    // Neither strip nor patchelf moves these.
    let is_fixed =
        |it: &Section<'_>| [".rodata", ".eh_frame", ".data", ".bss"].iter().any(|name| it.name == *name);
    let is_there =
        |it: Section<'_>| image.sections.contains(&(it.address..it.address.saturating_add(it.size)));
    let is_within_function = |start: &&u64| {
        object
            .symbol(**start)
            .is_ok_and(|it| it.is_some_and(|it| it.is_code && it.size > 0 && it.start != **start))
    };
    let starts = image.some_function_starts();
    // A function in assembly may have several entries.
    (image.sections.is_empty() || object.sections().flatten().filter(is_fixed).all(is_there))
        && 16 * starts.iter().filter(is_within_function).count() <= starts.len()
}

/// Two programs may differ in nothing but their names.
pub(crate) fn has_names_of(indexed: &Indexed, image: &ElfImage<'_>) -> bool {
    image.is_relocatable
        || !image.some_functions().iter().any(|(address, name)| has_other_name(indexed, *address, name))
}

/// Whether two indexes of one build ID have the same code, under the same names.
pub(crate) fn are_of_one_program(a: &Indexed, b: &Indexed) -> bool {
    if a.outline().is_relocatable() || b.outline().is_relocatable() {
        return true;
    }
    let a_sections = code_sections(a);
    let b_sections = code_sections(b);
    if !a_sections.is_empty() && !b_sections.is_empty() && a_sections != b_sections {
        return false;
    }
    let differs = |ours: &CodeSample| {
        let is_same_piece = |theirs: &&CodeSample| (theirs.address, theirs.size) == (ours.address, ours.size);
        code_samples(b).iter().find(is_same_piece).is_some_and(|theirs| theirs != ours)
    };
    let object = a.outline();
    let mut name = Vec::new();
    // Without a symbol table, the builder makes some names up.
    let functions = object.symbols().flatten().filter(|it| it.is_code && object.has_all_symbols());
    let is_renamed = functions.take(SYMBOLS_COMPARED).any(|symbol| {
        name.clear();
        symbol.name.append_to(&mut name);
        has_other_name(b, symbol.start, &name)
    });
    !is_renamed && !code_samples(a).iter().any(differs)
}

/// Whether a function starts at `address`, and no symbol there is called `name`.
fn has_other_name(indexed: &Indexed, address: u64, name: &[u8]) -> bool {
    let object = indexed.outline();
    let Ok(Some(symbol)) = object.symbol(address) else { return false };
    if !object.has_all_symbols() || symbol.start != address || name.is_empty() {
        return false;
    }
    let unversioned = name.split(|&byte| byte == b'@').next().unwrap_or(name);
    let is_here = |name| object.symbols_named(name).flatten().any(|alias| alias.start == address);
    !(str::from_utf8(name).is_ok_and(|name| symbol.name == name) || is_here(name) || is_here(unversioned))
}

/// All that can be compared when one side has no section table, and the index has no samples.
fn has_segments_for(indexed: &Indexed, sections: &[Range<u64>], image: &ElfImage<'_>) -> bool {
    let code = |segments: &[Segment]| {
        sorted(
            segments
                .iter()
                .filter(|it| it.is_code())
                .map(|it| it.address..it.address.saturating_add(it.file_size))
                .collect(),
        )
    };
    let recorded = code(&indexed.segments());
    let found = code(&image.segments);
    let is_loaded = |code: &Range<u64>| found.iter().any(|it| it.start <= code.start && code.end <= it.end);
    // patchelf may grow a segment at its start.
    let end_alike = recorded.iter().map(|it| it.end).eq(found.iter().map(|it| it.end));
    image.is_debug_only() || (sections.iter().all(is_loaded) && (recorded.is_empty() || end_alike))
}

fn code_sections(indexed: &Indexed) -> Vec<Range<u64>> {
    let code =
        indexed.outline().sections().flatten().filter(|section| section.executable && section.size > 0);
    sorted(code.map(|section| section.address..section.address.saturating_add(section.size)).collect())
}

fn sorted(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| (range.start, range.end));
    ranges
}

/// Only an index's first object has any.
fn code_samples(indexed: &Indexed) -> &[CodeSample] {
    let container = Container::parse(indexed.outline_file().bytes()).ok().filter(|_| indexed.is_first());
    container.and_then(|container| records::parse(container.section(Kind::CODE_SAMPLES))).unwrap_or_default()
}
