//! Reads DWARF into [`PackedCode`]. Units are independent, so they are read in parallel, and damage to one spares the rest.

use crate::error::{At, Error, fault_at};
use crate::locate::{DebugFiles, Supplement};
use crate::model::calls::CallLog;
use crate::model::packed::PackedCode;
use crate::options::Options;
use crate::warning::{WarningKind, Warnings};
use flaws::Flaws;
use group::GroupReader;
use stream::{STREAMED, UnitStream};
use symidx_base::sync::lock;
use units::Units;

mod calls;
mod chosen;
mod context;
mod entries;
mod files;
mod flaws;
mod functions;
mod group;
mod headers;
mod lines;
mod marks;
mod pieces;
mod root;
mod scopes;
mod sections;
mod shared;
mod split;
mod stream;
mod units;
mod whole;

pub use chosen::ChosenUnits;
pub use context::Context;
pub use sections::{DwarfSections, Reader, expanded_size};
pub use shared::SharedSections;
pub use split::{SplitUnits, dwo_path};

/// Whether every skeleton unit has its split unit at hand.
pub fn has_split_units(files: &DebugFiles<'_>, options: &Options<'_>) -> Result<bool, Error> {
    let sections = DwarfSections::load(files.debug())?;
    let units = Units::new(sections.dwarf(), None);
    SplitUnits::with(files, options, |split, _| {
        for &header in units.headers() {
            let unit = units.open(header).at(sections.path)?.unit;
            if unit.dwo_id.is_some()
                && split.with_unit(gimli::UnitRef::new(&units.dwarf, &unit), |_, _| Ok(()))?.is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// One result for each unit, or why none of them counts.
type Results = Result<Vec<(PackedCode, Flaws)>, Error>;

/// Each unit's code, in file order.
pub fn read<'a>(
    files: &DebugFiles<'a>,
    sections: SharedSections<'a>,
    context: &Context<'_>,
    warnings: &mut Warnings<'_>,
) -> Result<Vec<PackedCode>, Error> {
    if let Supplement::Missing(path) = &files.supplement {
        warnings.add(WarningKind::Incomplete, format_args!(
            "its dwz file {} is missing, so some inlined functions have no name; pass its folder as --debug-dir",
            path.display()
        ));
    }
    let (file, SharedSections { mut own, supplement, mut flaws }) = (files.debug(), sections);
    let supplement_path = supplement.as_ref().map_or(file.path, |sections| sections.path);
    let supplement = || supplement.as_ref().map(DwarfSections::dwarf);
    let results = SplitUnits::with(files, context.options, |split, split_damage| {
        // Which units reached the limit on ranges depends on the threads, so none of them counts then.
        let conclude = |units: &Units<'_>, damage: Option<Error>, results| -> Results {
            flaws.damage.extend(damage);
            for (errors, path) in units.damaged_headers().into_iter().zip([file.path, supplement_path]) {
                flaws.damage.extend(errors.iter().map(|&error| fault_at(error, path)));
            }
            flaws.damage.extend(split_damage);
            units.count_ranges(0).at(file.path).map(|()| results)
        };
        // A relocation may change any byte of a section, so it must be whole.
        if let Some(Ok((stream, partial_units))) =
            (!file.is_relocatable).then(|| UnitStream::open(file, &own))
        {
            let mut dwarf = own.dwarf();
            dwarf.debug_info = gimli::DebugInfo::new(&partial_units, own.endian);
            let units = Units::new(dwarf, supplement()).followed_by_stream(stream.size);
            if let Ok(results) =
                stream.read_units(GroupReader { units: &units, split, context, path: file.path })
            {
                return conclude(&units, None, results);
            }
        }
        context.calls.iter().for_each(|log| *lock(log) = CallLog::default());
        let (rest, damage) = DwarfSections::load_where(file, |id| STREAMED.contains(&id));
        own.extend(rest);
        let units = Units::new(own.dwarf(), supplement());
        let results = whole::read_units(GroupReader { units: &units, split, context, path: file.path }, &own);
        conclude(&units, damage, results)
    });
    let results = match results {
        Ok(results) => results,
        Err(error) => return warnings.damage(error, "its DWARF is left out").map(|()| Vec::new()),
    };
    let mut codes = Vec::new();
    for (code, unit_flaws) in results {
        codes.push(code);
        flaws.append(unit_flaws);
    }
    flaws.report(warnings)?;
    Ok(codes)
}
