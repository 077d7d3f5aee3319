//! The units of a file, and references between them.

use super::headers::{self, Headers};
use super::root::Root;
use super::sections::Reader;
use crate::error::Cause;
use foldhash::HashMap;
use gimli::{
    Abbreviations, DebugAbbrevOffset, DebugInfoOffset, Dwarf, Section, Unit, UnitHeader, UnitOffset, UnitRef,
    UnitType,
};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// A file may have this many address ranges, and one more for each byte of its entries and range lists.
///
/// Only entries that share long lists can pass that, and they would take quadratic time and memory.
const FREE_RANGES: usize = 1 << 20;

/// The units of a file and of its dwz supplement, for following references between them.
pub struct Units<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    own: UnitList<'a>,
    supplement: UnitList<'a>,
    ranges_read: AtomicUsize,
    /// How much more `.debug_info` there is than `dwarf` holds, when the rest comes as a stream.
    streamed_size: usize,
    has_missed_unit: AtomicBool,
}

#[derive(Default)]
struct UnitList<'a> {
    headers: Headers<'a>,
    /// Only units that others refer to are parsed and kept.
    parsed: Vec<OnceLock<gimli::Result<Box<Unit<Reader<'a>>>>>>,
    /// Abbreviations are kept from their second use on, since most have only one.
    abbreviations: Mutex<HashMap<DebugAbbrevOffset, Option<gimli::Result<Arc<Abbreviations>>>>>,
}

impl<'a> UnitList<'a> {
    fn new(dwarf: &Dwarf<Reader<'a>>) -> Self {
        let headers = headers::read(&dwarf.debug_info);
        Self { parsed: headers.sound.iter().map(|_| OnceLock::new()).collect(), headers, ..Self::default() }
    }

    fn open<'u>(&self, dwarf: &Dwarf<Reader<'u>>, header: UnitHeader<Reader<'u>>) -> gimli::Result<Root<'u>> {
        let known = || self.abbreviations.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = header.debug_abbrev_offset();
        let before = {
            let mut known = known();
            let before = known.get(&offset).cloned();
            known.entry(offset).or_default();
            before
        };
        let abbreviations = match before {
            None => dwarf.abbreviations(&header),
            Some(None) => {
                let parsed = dwarf.abbreviations(&header);
                known().insert(offset, Some(parsed.clone()));
                parsed
            }
            Some(Some(kept)) => kept,
        };
        Root::read(dwarf, header, abbreviations?)
    }
}

/// A debugging information entry, wherever it is.
#[derive(Clone, Copy)]
pub struct Entry<'u> {
    pub unit: UnitRef<'u, Reader<'u>>,
    pub offset: UnitOffset,
    in_supplement: bool,
}

impl<'u> Entry<'u> {
    /// An entry of the file itself.
    pub fn new(unit: UnitRef<'u, Reader<'u>>, offset: UnitOffset) -> Self {
        Self { unit, offset, in_supplement: false }
    }

    /// Tells entries apart.
    pub fn key(&self) -> (bool, usize) {
        (self.in_supplement, self.unit.header.offset().0.wrapping_add(self.offset.0))
    }
}

impl<'a> Units<'a> {
    pub fn new(mut dwarf: Dwarf<Reader<'a>>, supplement: Option<Dwarf<Reader<'a>>>) -> Self {
        if let Some(supplement) = supplement {
            dwarf.set_sup(supplement);
        }
        let supplement = dwarf.sup().map(UnitList::new).unwrap_or_default();
        let (ranges_read, has_missed_unit) = Default::default();
        Self { own: UnitList::new(&dwarf), supplement, dwarf, ranges_read, streamed_size: 0, has_missed_unit }
    }

    /// Says that `size` more bytes of units follow these, of which each is in memory only while it is read.
    pub fn followed_by_stream(self, size: usize) -> Self {
        Self { streamed_size: size, ..self }
    }

    /// The size of `.debug_info`.
    pub fn section_size(&self) -> usize {
        self.dwarf.debug_info.reader().len() + self.streamed_size
    }

    /// Whether an entry has referred to another unit of the stream.
    pub fn has_missed_unit(&self) -> bool {
        self.has_missed_unit.load(Ordering::Relaxed)
    }

    pub fn headers(&self) -> &[UnitHeader<Reader<'a>>] {
        &self.own.headers.sound
    }

    /// What is wrong with each unit that has no header, in the file itself and in its supplement.
    pub fn damaged_headers(&self) -> [&[gimli::Error]; 2] {
        [&self.own.headers.damaged, &self.supplement.headers.damaged]
    }

    /// Opens one of [`headers`](Self::headers), or a unit of the stream.
    pub fn open<'u>(&'u self, header: UnitHeader<Reader<'u>>) -> gimli::Result<Root<'u>> {
        self.own.open(&self.dwarf, header)
    }

    /// The same, unless the unit can have no code.
    pub fn open_if_code<'u>(&'u self, header: UnitHeader<Reader<'u>>) -> gimli::Result<Option<Root<'u>>> {
        let is_empty = !header
            .range_from(header.root_offset()..)
            .is_ok_and(|entries| entries.iter().any(|&byte| byte != 0));
        if is_empty || !matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_)) {
            return Ok(None);
        }
        // Before DWARF 5 only its tag marks a partial unit.
        Ok(Some(self.open(header)?).filter(|root| root.tag != gimli::DW_TAG_partial_unit))
    }

    /// Notes that `count` more address ranges have been read, and fails if that is too many.
    pub fn count_ranges(&self, count: usize) -> Result<(), Cause> {
        let lists = &self.dwarf.ranges;
        let limit = FREE_RANGES
            + self.section_size()
            + lists.debug_ranges().reader().len()
            + lists.debug_rnglists().reader().len();
        if self.ranges_read.fetch_add(count, Ordering::Relaxed) + count > limit {
            return Err(Cause::TooLarge(format!(
                "its functions share lists of over {limit} address ranges in all"
            )));
        }
        Ok(())
    }

    /// The entry that an attribute of `from` refers to. `None` if its file is missing.
    pub fn follow<'u>(
        &'u self,
        from: Entry<'u>,
        reference: gimli::AttributeValue<Reader<'u>>,
    ) -> gimli::Result<Option<Entry<'u>>> {
        match reference {
            gimli::AttributeValue::UnitRef(offset) => Ok(Some(Entry { offset, ..from })),
            gimli::AttributeValue::DebugInfoRef(offset) => match offset.to_unit_offset(&from.unit.header) {
                Some(offset) => Ok(Some(Entry { offset, ..from })),
                None => self.entry_at(offset, from.in_supplement),
            },
            gimli::AttributeValue::DebugInfoRefSup(offset) => self.entry_at(offset, true),
            _ => Ok(None),
        }
    }

    fn entry_at(&self, offset: DebugInfoOffset, in_supplement: bool) -> gimli::Result<Option<Entry<'_>>> {
        let beyond = offset.0.checked_sub(self.dwarf.debug_info.reader().len());
        if !in_supplement && self.streamed_size > 0 && beyond.is_some() {
            self.has_missed_unit.store(true, Ordering::Relaxed);
            return Ok(None);
        }
        let (dwarf, list) =
            if in_supplement { (self.dwarf.sup(), &self.supplement) } else { (Some(&self.dwarf), &self.own) };
        let headers = &list.headers.sound;
        let position = headers.partition_point(|header| header.offset().0 <= offset.0).checked_sub(1);
        let (Some(dwarf), Some(position)) = (dwarf, position) else { return Ok(None) };
        let parsed = list.parsed[position]
            .get_or_init(|| list.open(dwarf, headers[position]).map(|root| Box::new(root.unit)));
        let unit = UnitRef::new(dwarf, parsed.as_deref().map_err(|error| *error)?);
        Ok(offset.to_unit_offset(&unit.header).map(|offset| Entry { unit, offset, in_supplement }))
    }
}
