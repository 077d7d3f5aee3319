//! Split DWARF: finds the `.dwo` or `.dwp` half of a skeleton unit.

use super::sections::{DwarfSections, Reader};
use super::units::Units;
use crate::error::{At, Error, Fault};
use crate::input::elf::Elf;
use crate::locate::{DebugFiles, SplitFiles, path_of};
use crate::options::Options;
use gimli::{Dwarf, DwarfPackage, SectionId, UnitHeader, UnitRef, UnitType};
use std::path::{Path, PathBuf};

/// Where the compiler wrote the `.dwo` file.
pub fn dwo_path(skeleton: UnitRef<'_, Reader<'_>>) -> PathBuf {
    let name = skeleton.dwo_name().ok().flatten().and_then(|name| skeleton.attr_string(name).ok());
    let [folder, name] = [skeleton.comp_dir, name].map(|part| path_of(part.map_or(&[], |part| part.slice())));
    folder.join(name)
}

pub struct SplitUnits<'a> {
    package: Option<(DwarfPackage<Reader<'a>>, &'a Path)>,
    files: SplitFiles<'a>,
}

impl SplitUnits<'_> {
    /// Keeps the input's `.dwp` file open, if it has one, while `work` runs.
    ///
    /// If that file is damaged, `work` is told why, and finds only `.dwo` files.
    pub fn with<T>(
        files: &DebugFiles<'_>,
        options: &Options<'_>,
        work: impl FnOnce(&SplitUnits<'_>, Option<Error>) -> T,
    ) -> T {
        let files = SplitFiles::new(files, options);
        let mut damage = None;
        let input = files.package().map_err(|error| damage = Some(error)).ok().flatten();
        let sections = input.as_ref().and_then(|input| {
            let sections = Elf::parse(input).and_then(|file| DwarfSections::load_split(&file));
            sections.map_err(|error| damage = Some(error)).ok()
        });
        let package = sections.as_ref().and_then(|sections| {
            // Addresses stay in the executable, so this section is always empty here.
            let empty = sections.reader(SectionId::DebugAddr);
            let package = DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections.reader(id)), empty);
            Some((package.at(sections.path).map_err(|error| damage = Some(error)).ok()?, sections.path))
        });
        work(&SplitUnits { package, files }, damage)
    }

    /// Calls `read` with the split unit of `skeleton`. `None` if no file has it.
    pub fn with_unit<T>(
        &self,
        skeleton: UnitRef<'_, Reader<'_>>,
        mut read: impl for<'u, 'd> FnMut(&'u Units<'d>, UnitRef<'u, Reader<'u>>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Error> {
        self.search(skeleton, |dwarf| read_matching(dwarf, skeleton, &mut read))
    }

    /// Offers `accept` each file that may have the split unit of `skeleton`, until it takes one.
    pub fn search<T>(
        &self,
        skeleton: UnitRef<'_, Reader<'_>>,
        mut accept: impl FnMut(Dwarf<Reader<'_>>) -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Error> {
        if let (Some((package, path)), Some(id)) = (&self.package, skeleton.dwo_id) {
            let package: &DwarfPackage<Reader<'_>> = package;
            if let Some(dwarf) = package.find_cu(id, skeleton.dwarf).at(path)? {
                return accept(dwarf).at(path);
            }
        }
        for input in self.files.candidates(&dwo_path(skeleton)) {
            let input = input?;
            let sections = DwarfSections::load_split(&Elf::parse(&input)?)?;
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(skeleton.dwarf);
            if let Some(result) = accept(dwarf).at(input.path())? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

/// Reads the unit with the skeleton's ID. A stale file has none.
fn read_matching<'d, T>(
    dwarf: Dwarf<Reader<'d>>,
    skeleton: UnitRef<'_, Reader<'_>>,
    read: &mut impl for<'u> FnMut(&'u Units<'d>, UnitRef<'u, Reader<'u>>) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    let units = Units::new(dwarf, None);
    let may_match = |header: &&UnitHeader<_>| match header.type_() {
        UnitType::SplitCompilation(id) => Some(id) == skeleton.dwo_id,
        kind => kind == UnitType::Compilation,
    };
    for &header in units.headers().iter().filter(may_match) {
        let mut unit = units.open(header)?.unit;
        if unit.dwo_id == skeleton.dwo_id {
            // What needs relocating stays in the skeleton.
            unit.low_pc = skeleton.low_pc;
            unit.addr_base = skeleton.addr_base;
            if header.version() < 5 {
                unit.rnglists_base = skeleton.rnglists_base;
            }
            return read(&units, UnitRef::new(&units.dwarf, &unit)).map(Some);
        }
    }
    match units.damaged_headers() {
        [[error, ..], _] => Err((*error).into()),
        _ => Ok(None),
    }
}
