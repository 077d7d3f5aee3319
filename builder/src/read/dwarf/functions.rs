//! A function's name and first line, which DWARF spreads over several entries.

use super::sections::Reader;
use super::units::{Entry, Units};
use crate::model::{Symbols, without_clone_suffix};
use gimli::{AttributeValue, Section, constants as dw};
use symidx_base::text::is_mangled;

/// Entries to visit for one function. Real chains have three; corrupt ones loop.
const MAX_ENTRIES: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Description<'a> {
    linkage_name: Option<&'a [u8]>,
    name: Option<&'a [u8]>,
    line: Option<u32>,
}

impl<'a> Description<'a> {
    /// Reads `start`, then its abstract origin and specification for what it lacks.
    pub fn read(units: &'a Units<'_>, start: Entry<'a>) -> gimli::Result<Self> {
        let mut description = Self::default();
        let mut pending = [Some(start), None];
        for _ in 0..MAX_ENTRIES {
            let Some(entry) = pending[0].take().or_else(|| pending[1].take()) else { break };
            let mut raw = entry.unit.entries_raw(Some(entry.offset))?;
            let Some(abbreviation) = raw.read_abbreviation()? else { continue };
            let mut name = None;
            for &spec in abbreviation.attributes() {
                let attribute = raw.read_attribute_inline(spec)?;
                match attribute.name() {
                    dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name
                        if description.linkage_name.is_none() =>
                    {
                        description.linkage_name = string(entry, attribute.value())?;
                    }
                    dw::DW_AT_name => name = name.or(Some(attribute.value())),
                    dw::DW_AT_decl_line if description.line.is_none() => {
                        description.line = attribute.udata_value().and_then(|line| line.try_into().ok());
                    }
                    dw::DW_AT_specification => pending[0] = units.follow(entry, attribute.value())?,
                    dw::DW_AT_abstract_origin => pending[1] = units.follow(entry, attribute.value())?,
                    _ => {}
                }
            }
            // Beside a linkage name it is never used, and fetching it is a cache miss.
            if let (Some(name), None, None) = (name, description.name, description.linkage_name) {
                description.name = string(entry, name)?;
            }
            if description.linkage_name.is_some() && description.line.is_some() {
                break;
            }
        }
        Ok(description)
    }

    /// The file that declares the function at `start`, if the entry that says so is in the same unit.
    pub fn declaring_file(units: &'a Units<'_>, start: Entry<'a>) -> gimli::Result<Option<u64>> {
        let mut entry = start;
        for _ in 0..MAX_ENTRIES {
            let found = entry.unit.entry(entry.offset)?;
            if let Some(file) = found.attr(dw::DW_AT_decl_file) {
                return Ok(file.udata_value().filter(|_| std::ptr::eq(entry.unit.unit, start.unit.unit)));
            }
            let origin =
                found.attr_value(dw::DW_AT_abstract_origin).or(found.attr_value(dw::DW_AT_specification));
            let Some(next) = origin.map(|it| units.follow(entry, it)).transpose()?.flatten() else { break };
            entry = next;
        }
        Ok(None)
    }

    pub fn start_line(&self) -> u32 {
        self.line.unwrap_or(0)
    }

    pub fn name(&self) -> &'a [u8] {
        self.linkage_name.or(self.name).unwrap_or_default()
    }

    /// The name of the function whose own code starts at `address`.
    ///
    /// Without a linkage name (`-g1`, or gcc's static C++ functions), only the
    /// symbol says which namespace, class and overload it is.
    pub fn outer_name<'s>(&self, symbols: &'s Symbols, address: u64) -> &'s [u8]
    where
        'a: 's,
    {
        if self.linkage_name.is_some() {
            return self.name();
        }
        let mut candidates =
            symbols.names_at(address).filter(|symbol| self.name.is_none() || is_mangled(symbol));
        // Folded functions share an address.
        let own = candidates.clone().find(|symbol| self.is_named_by(symbol));
        own.or_else(|| candidates.next()).map_or(self.name(), without_clone_suffix)
    }

    /// Whether `symbol` could be this function's.
    pub fn is_named_by(&self, symbol: &[u8]) -> bool {
        let symbol = without_clone_suffix(symbol);
        let identifier =
            self.name.and_then(|name| name.split(|&byte| byte == b'<').next()).unwrap_or_default();
        let mangled = || [identifier.len().to_string().as_bytes(), identifier].concat();
        symbol == self.name()
            || (self.linkage_name.is_none() && symbol.starts_with(b"_") && contains(symbol, &mangled()))
    }
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

fn string<'a>(entry: Entry<'a>, value: AttributeValue<Reader<'a>>) -> gimli::Result<Option<&'a [u8]>> {
    if matches!(value, AttributeValue::DebugStrRefSup(_)) && entry.unit.dwarf.sup().is_none() {
        return Ok(None);
    }
    // gimli seeks a string's end a byte at a time, and C++ names are long.
    let quickly = |offset: usize| {
        let rest = entry.unit.dwarf.debug_str.reader().slice().get(offset..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    };
    let offset = match value {
        AttributeValue::DebugStrRef(offset) => Some(offset),
        AttributeValue::DebugStrOffsetsIndex(index) => entry.unit.string_offset(index).ok(),
        _ => None,
    };
    let text = match offset.and_then(|offset| quickly(offset.0)) {
        Some(text) => text,
        None => entry.unit.attr_string(value)?.slice(),
    };
    Ok(Some(text).filter(|text| !text.is_empty()))
}
