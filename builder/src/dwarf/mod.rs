//! Reads DWARF into [`Code`]. Units are independent, so they are read in parallel.

mod files;
mod functions;
mod lines;
mod scopes;
mod sections;
pub mod split;
mod unit;

pub use sections::{Reader, Sections, Units};

use crate::elf::Elf;
use crate::error::{At, Error};
use crate::layers::Layer;
use crate::model::{Code, Symbols};
use crate::options::{Options, Progress};
use rayon::prelude::*;
use std::collections::BTreeMap;

/// What reading any unit needs.
pub struct Context<'a> {
    pub options: &'a Options<'a>,
    pub symbols: &'a Symbols,
    /// Where the file has code, flattened.
    pub code_ranges: &'a [Layer<()>],
}

/// Something that cost part of a unit's answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    FileIndex,
    MissingDwo,
}

/// The DWARF of one file.
#[derive(Default)]
pub struct Extracted {
    /// Each unit's code, in file order.
    pub units: Vec<Code>,
    pub warnings: Vec<String>,
    /// Whether files that it refers to are missing.
    pub is_incomplete: bool,
}

/// Whether every skeleton unit of `file` has its split unit at hand.
pub fn has_split_units(file: &Elf<'_>, executable: &Elf<'_>, options: &Options<'_>) -> Result<bool, Error> {
    let sections = Sections::load(file)?;
    let dwarf = sections.dwarf();
    split::with_finder(file, executable, options, |finder| {
        for header in dwarf.units() {
            let unit = header.and_then(|header| dwarf.unit(header)).at(file.path)?;
            if unit.dwo_id.is_some() && finder.with_unit(unit.unit_ref(&dwarf), |_, _| Ok(()))?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// Reads `file`. `supplement` is its dwz file, and `executable` is what split DWARF is sought beside.
pub fn read(
    file: &Elf<'_>,
    supplement: Option<&Elf<'_>>,
    executable: &Elf<'_>,
    context: &Context<'_>,
) -> Result<Extracted, Error> {
    context.options.report(Progress::Stage { name: "loading sections", steps: 0 });
    let (sections, supplement_sections) =
        rayon::join(|| Sections::load(file), || supplement.map(Sections::load).transpose());
    let (sections, supplement_sections) = (sections?, supplement_sections?);
    let units =
        Units::new(sections.dwarf(), supplement_sections.as_ref().map(Sections::dwarf)).at(file.path)?;

    context.options.report(Progress::Stage { name: "reading DWARF", steps: units.headers().len() as u64 });
    let results: Vec<_> = split::with_finder(file, executable, context.options, |finder| {
        let results = units.headers().par_iter().with_max_len(1).map(|header| {
            let result = unit::read(&units, *header, finder, context, file.path);
            context.options.report(Progress::Step);
            result
        });
        Ok(results.collect())
    })?;

    let mut extracted = Extracted::default();
    let mut flaws: BTreeMap<Flaw, (usize, String)> = BTreeMap::new();
    for result in results {
        let (code, unit_flaws) = result?;
        extracted.units.push(code);
        for (flaw, example) in unit_flaws {
            flaws.entry(flaw).or_insert((0, example)).0 += 1;
        }
    }
    extracted.is_incomplete = flaws.contains_key(&Flaw::MissingDwo);
    extracted.warnings.extend(flaws.into_iter().map(|(flaw, (count, example))| match flaw {
        Flaw::FileIndex => format!("a file index is out of range in {count} of its units ({example}): those lines are unknown"),
        Flaw::MissingDwo => format!(
            "the split DWARF of {count} of its units is missing or stale ({example}): they have no inlined calls; \
             put the .dwo files or a .dwp beside it, or pass --debug-dir"
        ),
    }));
    Ok(extracted)
}
