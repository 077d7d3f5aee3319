//! Split DWARF: finds the `.dwo` or `.dwp` half of a skeleton unit.

use super::sections::{Reader, Sections, Units};
use crate::elf::Elf;
use crate::error::{At, Error, Fault};
use crate::input::Input;
use crate::locate::{path_of, real_folder};
use crate::options::Options;
use gimli::{Dwarf, DwarfPackage, SectionId, UnitRef};
use std::path::{Path, PathBuf};

/// Opens `NAME.dwp`, from beside the executable or its debug file, or from a debug folder.
fn open_package(
    executable: &Elf<'_>,
    debug: &Elf<'_>,
    options: &Options<'_>,
) -> Result<Option<Input>, Error> {
    let with_suffix =
        |path: &Path| PathBuf::from_iter([[path.as_os_str(), ".dwp".as_ref()].join("".as_ref())]);
    let real = executable.path.canonicalize().unwrap_or_default();
    let in_dirs = options.debug_dirs.iter().filter_map(|dir| Some(dir.join(executable.path.file_name()?)));
    let stems = [executable.path.to_owned(), real, debug.path.to_owned(), debug.path.with_extension("")];
    stems
        .into_iter()
        .chain(in_dirs)
        .map(|stem| with_suffix(&stem))
        .find(|path| path.is_file())
        .map(Input::open)
        .transpose()
}

/// Where the compiler wrote the `.dwo` file.
pub fn dwo_path(skeleton: UnitRef<'_, Reader<'_>>) -> PathBuf {
    let name = skeleton.dwo_name().ok().flatten().and_then(|name| skeleton.attr_string(name).ok());
    let [folder, name] = [skeleton.comp_dir, name].map(|part| path_of(part.map_or(&[], |part| part.slice())));
    folder.join(name)
}

pub struct Finder<'a> {
    package: Option<(DwarfPackage<Reader<'a>>, &'a Path)>,
    /// Where a `.dwo` may have moved to.
    folders: Vec<PathBuf>,
}

/// Calls `work` with a finder of the split units of `debug`.
pub fn with_finder<T>(
    debug: &Elf<'_>,
    executable: &Elf<'_>,
    options: &Options<'_>,
    work: impl FnOnce(&Finder<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let input = open_package(executable, debug, options)?;
    let sections = input.as_ref().map(|input| Sections::load_split(&Elf::parse(input)?)).transpose()?;
    let package = sections.as_ref().map(|sections| {
        // Addresses stay in the executable, so this section is always empty here.
        let empty = sections.reader(SectionId::DebugAddr);
        let package = DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections.reader(id)), empty);
        package.map(|package| (package, sections.path)).at(sections.path)
    });
    let mut folders = options.debug_dirs.clone();
    folders.extend([real_folder(executable.path), real_folder(debug.path)]);
    folders.dedup();
    work(&Finder { package: package.transpose()?, folders })
}

impl Finder<'_> {
    /// Calls `read` with the split unit of `skeleton`. `None` if no file has it.
    pub fn with_unit<T>(
        &self,
        skeleton: UnitRef<'_, Reader<'_>>,
        mut read: impl for<'u, 'd> FnMut(&'u Units<'d>, UnitRef<'u, Reader<'d>>) -> Result<T, Fault>,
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
        let recorded = dwo_path(skeleton);
        // The whole tree may have moved, so ever shorter tails of the path are tried.
        let components: Vec<_> = recorded.iter().filter(|&component| component != "/").collect();
        let moved = (0..components.len()).flat_map(|skipped| {
            let tail = PathBuf::from_iter(&components[skipped..]);
            self.folders.iter().map(move |folder| folder.join(&tail))
        });
        for path in [recorded.clone()].into_iter().chain(moved).filter(|path| path.is_file()) {
            let input = Input::open(&path)?;
            let sections = Sections::load_split(&Elf::parse(&input)?)?;
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(skeleton.dwarf);
            if let Some(result) = accept(dwarf).at(&path)? {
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
    read: &mut impl for<'u> FnMut(&'u Units<'d>, UnitRef<'u, Reader<'d>>) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    let units = Units::new(dwarf, None)?;
    for &header in units.headers() {
        let mut unit = units.dwarf.unit(header)?;
        if unit.dwo_id == skeleton.dwo_id {
            // What needs relocating stays in the skeleton.
            (unit.low_pc, unit.addr_base) = (skeleton.low_pc, skeleton.addr_base);
            if header.version() < 5 {
                unit.rnglists_base = skeleton.rnglists_base;
            }
            return read(&units, unit.unit_ref(&units.dwarf)).map(Some);
        }
    }
    Ok(None)
}
