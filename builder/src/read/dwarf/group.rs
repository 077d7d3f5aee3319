//! Reads the units that share a line program, which is nearly always one: their scopes, its lines,
//! and the rows where the two meet.

use super::calls::CallReader;
use super::context::Context;
use super::files::{Position, SourceFiles};
use super::flaws::Flaws;
use super::lines::{self, Marks};
use super::root::Root;
use super::scopes::{self, Owner, ScopeMap, UnitScopes};
use super::sections::Reader;
use super::split::{SplitUnits, dwo_path};
use super::units::Units;
use crate::error::{At, Error, Fault, fault_at};
use crate::model::layers::{self, Layer};
use crate::model::names::{Name, Renamer};
use crate::model::packed::PackedCode;
use crate::model::{Code, Location, NO_SCOPE, Row, Scope};
use gimli::{DebugLine, DebugLineOffset, Dwarf, UnitHeader, UnitRef};
use std::path::Path;
use symidx_base::sync::lock;

const ANY_CODE: Layer<()> = Layer { start: 0, end: u64::MAX, value: () };

#[derive(Clone, Copy)]
pub struct GroupReader<'r, 'a> {
    pub units: &'r Units<'a>,
    pub split: &'r SplitUnits<'r>,
    pub context: &'r Context<'r>,
    /// The file that has the units.
    pub path: &'r Path,
}

impl<'a> GroupReader<'a, '_> {
    /// `None` if the unit can have no code.
    pub fn open(&self, header: UnitHeader<Reader<'a>>) -> Result<Option<Root<'a>>, Error> {
        self.units.open_if_code(header).at(self.path)
    }

    /// A damaged unit keeps its lines, and a damaged line program leaves its units their functions.
    ///
    /// `program` holds the group's line program from its start on, and is `None` if they have none.
    pub fn read(&self, group: &'a [Root<'a>], program: Option<Reader<'a>>) -> (PackedCode, Flaws) {
        let (mut code, mut flaws) = (Code::default(), Flaws::default());
        let dwarf: &Dwarf<Reader<'a>> = &self.units.dwarf;
        let program = group.first().zip(program).and_then(|(first, program)| {
            let program =
                DebugLine::from(program).program(DebugLineOffset(0), first.unit.address_size(), None, None);
            program.at(self.path).map_err(|error| flaws.damage.push(error)).ok()
        });

        let (mut files, mut scopes) = (Vec::new(), Vec::new());
        let (mut calls, mut marks) = (CallReader::default(), Marks::default());
        for root in group {
            let unit = root.unit.unit_ref(dwarf);
            let mut own_files =
                SourceFiles::new(unit, program.as_ref().map(|it| it.header()), self.context.options);
            scopes.push(self.read_scopes(unit, &mut own_files, (&mut code, &mut calls), &mut flaws));
            files.push(own_files);
        }
        let map = ScopeMap::new(&scopes);
        drop(scopes);

        let lines = program.clone().and_then(|program| {
            let lines = lines::read(program, &map, self.context, &code, &mut marks);
            lines.at(self.path).map_err(|error| flaws.damage.push(error)).ok()
        });
        // The ranges only trim lines, so lines are kept whole where they cannot be read.
        let claimed = self.claimed_code(group).unwrap_or_else(|_| vec![ANY_CODE]);
        add_rows(&lines.unwrap_or_default(), &map, &claimed, &mut files, &mut code);
        add_callers_files(&mut code);
        if let Some((log, files)) =
            self.context.calls.zip(files.first_mut()).filter(|_| flaws.damage.is_empty())
        {
            let mut found = calls.finish(marks, &map, files, &mut code);
            let (log, mut renamer) = (&mut *lock(log), Renamer::new(&code.names));
            found.rename(|name| renamer.rename(name, &mut log.names));
            log.units.push(found);
        }
        for (root, files) in group.iter().zip(&files) {
            let name = || root.unit.name.map(|name| name.to_string_lossy()).unwrap_or_default();
            flaws.bad_file_indexes.extend(files.bad_index.map(|index| format!("{index} in {}", name())));
        }
        (PackedCode::new(code, self.context.pool), flaws)
    }

    /// The code that the units say is theirs, flattened. A unit that does not say may have any.
    fn claimed_code(&self, group: &[Root<'a>]) -> Result<Vec<Layer<()>>, Fault> {
        let mut claimed = Vec::new();
        for root in group {
            let (before, mut ranges) =
                (claimed.len(), UnitRef::new(&self.units.dwarf, &root.unit).unit_ranges()?);
            while let Some(range) = ranges.next()? {
                claimed.push(Layer::new(range.begin..range.end, ()));
            }
            self.units.count_ranges(claimed.len() - before)?;
            if claimed.len() == before {
                claimed.push(ANY_CODE);
            }
        }
        Ok(layers::flatten(claimed))
    }

    fn read_scopes(
        &self,
        unit: UnitRef<'a, Reader<'a>>,
        files: &mut SourceFiles<'_, '_>,
        (code, calls): (&mut Code, &mut CallReader),
        flaws: &mut Flaws,
    ) -> UnitScopes {
        let scopes_before = code.scopes.len();
        match self.try_read_scopes(unit, files, (code, calls), flaws) {
            Ok(scopes) => {
                flaws.damage.extend(scopes.bad_description.map(|error| fault_at(error, self.path)));
                scopes
            }
            // Damage shows some way after it starts, so what came before cannot be trusted either.
            Err(error) => {
                flaws.damage.push(error);
                code.scopes.truncate(scopes_before);
                UnitScopes::default()
            }
        }
    }

    fn try_read_scopes(
        &self,
        unit: UnitRef<'a, Reader<'a>>,
        files: &mut SourceFiles<'_, '_>,
        (code, calls): (&mut Code, &mut CallReader),
        flaws: &mut Flaws,
    ) -> Result<UnitScopes, Error> {
        if unit.dwo_id.is_some() {
            match self
                .split
                .with_unit(unit, |units, unit| scopes::read(units, unit, files, self.context, code, calls))?
            {
                Some(scopes) => return Ok(scopes),
                None => flaws.missing_split_units.push(dwo_path(unit).display().to_string()),
            }
        }
        // A skeleton may hold inlined calls too (clang's -fsplit-dwarf-inlining).
        scopes::read(self.units, unit, files, self.context, code, calls).at(self.path)
    }
}

/// Each row takes its path from the unit whose function it is in, or else from the first.
fn add_rows(
    lines: &[Layer<Position>],
    scopes: &ScopeMap,
    claimed: &[Layer<()>],
    files: &mut [SourceFiles<'_, '_>],
    code: &mut Code,
) {
    code.rows.reserve(lines.len() + lines.len() / 8);
    let mut rest = &scopes.innermost[..];
    let mut covered = 0;
    let end = Layer::new(u64::MAX..u64::MAX, Position::default());
    for line in lines.iter().chain([&end]) {
        layers::split(covered..line.start, &mut rest, |range, owner| {
            if let Some(Owner { scope, .. }) = owner {
                code.add_row(Row {
                    start: range.start,
                    end: range.end,
                    scope,
                    location: Location::default(),
                });
            }
        });
        layers::split(line.start..line.end, &mut rest, |mut range, owner| {
            if owner.is_none() {
                // A function's last row runs on through the padding after it. In Ada, it also runs
                // through the functions that the compiler made up, which the unit's ranges leave out.
                match layers::find(claimed, range.start).filter(|_| range.start == line.start) {
                    Some(own) => range.end = range.end.min(own.end),
                    None => return,
                }
            }
            let (unit, scope) = owner.map_or((0, NO_SCOPE), |owner| (owner.unit.0, owner.scope));
            let location = files[unit as usize].location(line.value, &mut code.names);
            let location = if location.file == Name::EMPTY { Location::default() } else { location };
            code.add_row(Row { start: range.start, end: range.end, scope, location });
        });
        covered = line.end;
    }
}

/// A call that has a line and no file is in the file of its caller's own code.
fn add_callers_files(code: &mut Code) {
    let lacks_file = |scope: &Scope| scope.call.line != 0 && scope.call.file == Name::EMPTY;
    if !code.scopes.iter().any(lacks_file) {
        return;
    }
    let mut files = vec![Name::EMPTY; code.functions.len()];
    for row in code.rows.iter().rev().filter(|row| row.scope != NO_SCOPE && row.location.file != Name::EMPTY)
    {
        files[code.scopes[row.scope as usize].function as usize] = row.location.file;
    }
    for position in 0..code.scopes.len() {
        let scope = code.scopes[position];
        if lacks_file(&scope) {
            code.scopes[position].call.file = files[code.scopes[scope.parent as usize].function as usize];
        }
    }
}
