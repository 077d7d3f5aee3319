//! Finds the units that have some code, and reads them one by one. It goes no further into a section than they are.
//!
//! Every `None` means that something is amiss, which a whole build will mend or report.

use super::context::Context;
use super::group::GroupReader;
use super::sections::{DwarfSections, Reader};
use super::shared::SharedSections;
use super::split::SplitUnits;
use super::units::Units;
use crate::input::elf::{Prefix, decompressed};
use crate::locate::DebugFiles;
use crate::model::packed::PackedCode;
use foldhash::HashMap;
use gimli::{DebugAranges, DebugInfo, DebugInfoOffset, Reader as _, RunTimeEndian, UnitRef};
use std::ops::Range;

/// What gcc calls a unit that LTO has made.
const LTO_NAME: &[u8] = b"<artificial>";

/// Listing a unit takes as long as reading this many bytes of one.
const HEADER_COST: usize = 32;

pub struct ChosenUnits<'a> {
    endian: RunTimeEndian,
    /// Loaded at the first address.
    shared: Option<SharedSections<'a>>,
    entries: Prefix<'a>,
    programs: Option<Prefix<'a>>,
    /// What `.debug_aranges` says, by the unit's offset, until the unit is listed.
    stated: HashMap<usize, Vec<Range<u64>>>,
    /// The first units.
    listed: Vec<Listed>,
    /// Where the entries end that a unit may refer to.
    reach: usize,
    /// How many bytes of units and line programs have been read.
    pub read_size: usize,
    /// No unit is read that would take that past this.
    pub max_read_size: usize,
    /// Whether any unit that has been read is of gcc's LTO.
    pub has_lto: bool,
}

struct Listed {
    extent: Range<usize>,
    /// `None` if it does not say.
    code: Option<Vec<Range<u64>>>,
}

fn overlaps(ranges: &[Range<u64>], window: &Range<u64>) -> bool {
    ranges.iter().any(|range| range.start < window.end && window.start < range.end)
}

/// Expands the unit or line program at `offset`, and returns where it ends.
fn reach_piece(section: &mut Prefix<'_>, offset: usize, endian: RunTimeEndian) -> Option<usize> {
    section.grow(offset.checked_add(12)?)?;
    let (length, format) = Reader::new(section.bytes().get(offset..)?, endian).read_initial_length().ok()?;
    let end = offset.checked_add(format.initial_length_size().into())?.checked_add(length)?;
    (length > 0 && end <= section.size()).then(|| section.grow(end))?.map(|()| end)
}

impl<'a> ChosenUnits<'a> {
    pub fn open(files: &DebugFiles<'a>) -> Option<Self> {
        let file = files.debug();
        let endian = DwarfSections::endian_of(file);
        let mut stated = HashMap::<_, Vec<_>>::default();
        if let Some(section) = file.debug_section(".debug_aranges") {
            let bytes = decompressed(file, section).ok()?;
            let mut sets = DebugAranges::new(&bytes, endian).headers();
            while let Some(set) = sets.next().ok()? {
                let (ranges, mut entries) =
                    (stated.entry(set.debug_info_offset().0).or_default(), set.entries());
                while let Some(entry) = entries.next().ok()? {
                    ranges.push(entry.range().begin..entry.range().end);
                }
            }
        }
        let programs = match file.debug_section(".debug_line") {
            Some(section) => Some(Prefix::open(file, section)?),
            None => None,
        };
        let entries = Prefix::open(file, file.debug_section(".debug_info")?)?;
        let (shared, listed, reach, read_size, has_lto) = Default::default();
        Some(Self {
            endian,
            shared,
            entries,
            programs,
            stated,
            listed,
            reach,
            read_size,
            max_read_size: usize::MAX,
            has_lto,
        })
    }

    /// How many bytes have been decompressed.
    pub fn expanded_size(&self) -> usize {
        let shared = self.shared.iter().flat_map(|it| it.supplement.iter().chain([&it.own]));
        let streamed = self.programs.iter().chain([&self.entries]).map(Prefix::expanded_size);
        shared.map(DwarfSections::expanded_size).chain(streamed).sum()
    }

    /// The position of the first unit from `first` on that has code in `window`. The inner `None` says that none has.
    pub fn next_with(
        &mut self,
        files: &DebugFiles<'a>,
        first: usize,
        window: &Range<u64>,
    ) -> Option<Option<usize>> {
        if self.shared.is_none() {
            let likely =
                self.stated.iter().filter(|(_, code)| overlaps(code, window)).map(|(&at, _)| at).min();
            let (shared, grown) =
                rayon::join(|| SharedSections::load(files), || self.entries.grow(likely.unwrap_or(0)));
            self.shared = grown.and(Some(shared).filter(|shared| shared.flaws.is_empty()));
        }
        let has_code = |unit: &Listed| unit.code.as_ref().is_some_and(|code| overlaps(code, window));
        if let Some(position) = self.listed.iter().skip(first).position(has_code) {
            return Some(Some(first + position));
        }
        let roots = Units::new(self.shared.as_ref()?.own.dwarf(), None);
        loop {
            let start = self.listed.last().map_or(0, |last| last.extent.end);
            if start == self.entries.size() {
                return Some(None);
            }
            let end = reach_piece(&mut self.entries, start, self.endian)?;
            let code = match self.stated.remove(&start) {
                None => code_of_root(&roots, DebugInfo::new(self.entries.bytes(), self.endian), start)?,
                stated => stated,
            };
            self.listed.push(Listed { extent: start..end, code });
            self.reach = self.reach.max(end);
            if self.listed.last().is_some_and(has_code) {
                return Some(Some(self.listed.len() - 1));
            }
        }
    }

    /// The positions of the units so far that do not say where their code is. Nearly all such have none.
    pub fn silent(&self) -> impl Iterator<Item = usize> {
        (0..self.listed.len()).filter(|&position| self.listed[position].code.is_none())
    }

    /// The code of the units at these `positions`. Listing the units that they may refer to is done once for all.
    pub fn read(
        &mut self,
        files: &DebugFiles<'a>,
        positions: &[usize],
        context: &Context<'_>,
    ) -> Option<Vec<PackedCode>> {
        let SharedSections { own, supplement, .. } = self.shared.as_ref()?;
        let size: usize = positions.iter().map(|&position| self.listed[position].extent.len()).sum();
        (self.read_size + size <= self.max_read_size).then_some(())?;
        loop {
            let mut dwarf = own.dwarf();
            dwarf.debug_info = DebugInfo::new(&self.entries.bytes()[..self.reach], self.endian);
            let units = Units::new(dwarf, supplement.as_ref().map(DwarfSections::dwarf))
                .followed_by_stream(self.entries.size() - self.reach);
            units.damaged_headers().iter().all(|errors| errors.is_empty()).then_some(())?;
            self.read_size += units.headers().len() * HEADER_COST;
            let codes = SplitUnits::with(files, context.options, |split, damage| {
                let reader = GroupReader { units: &units, split, context, path: files.debug().path };
                let read = |&position: &usize| {
                    let extent = &self.listed[position].extent;
                    let header =
                        units.dwarf.debug_info.header_from_offset(DebugInfoOffset(extent.start)).ok()?;
                    let Some(root) = reader.open(header).ok()? else { return Some(PackedCode::default()) };
                    self.has_lto |= root.unit.name.is_some_and(|name| name.slice() == LTO_NAME);
                    let program = match root.line_program.zip(self.programs.as_mut()) {
                        Some((start, programs)) => {
                            let end = reach_piece(programs, start.0, self.endian)?;
                            Some(Reader::new(&programs.bytes()[start.0..end], self.endian))
                        }
                        None => None,
                    };
                    self.read_size += extent.len() + program.map_or(0, |program| program.len());
                    let (code, flaws) = reader.read(&[root], program);
                    (damage.is_none() && flaws.is_empty()).then_some(code)
                };
                positions.iter().map(read).collect()
            });
            if !units.has_missed_unit() {
                return codes;
            }
            drop(units);
            self.reach = self.entries.size();
            self.entries.grow(self.reach)?;
        }
    }
}

/// The inner `None` says that the unit at `offset` may have any.
fn code_of_root(
    roots: &Units<'_>,
    entries: DebugInfo<Reader<'_>>,
    offset: usize,
) -> Option<Option<Vec<Range<u64>>>> {
    let header = entries.header_from_offset(DebugInfoOffset(offset)).ok()?;
    let Some(root) = roots.open_if_code(header).ok()? else { return Some(Some(Vec::new())) };
    let (mut code, mut ranges) = (Vec::new(), UnitRef::new(&roots.dwarf, &root.unit).unit_ranges().ok()?);
    while let Some(range) = ranges.next().ok()? {
        code.push(range.begin..range.end);
    }
    roots.count_ranges(code.len()).ok()?;
    Some(Some(code).filter(|code| !code.is_empty()))
}
