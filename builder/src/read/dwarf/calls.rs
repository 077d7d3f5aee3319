//! What a unit's entries say of its calls.

use super::context::Context;
use super::functions::Description;
use super::sections::Reader;
use super::units::{Entry, Units};
use crate::model::calls::{Callee, Definition, Site, UnitCalls};
use crate::model::layers;
use crate::model::names::Name;
use foldhash::HashMap;
use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitRef, constants as dw};

/// Gathers them, for the units that share a line program.
#[derive(Default)]
pub struct CallReader {
    pub found: UnitCalls,
    /// By the entry that describes them, in the unit that is being read.
    callees: HashMap<(bool, usize), Option<u32>>,
    /// For each scope, where it is entered.
    pub entries: HashMap<u32, u64>,
    /// For each function, the file that declares it.
    pub files: HashMap<u32, Name>,
}

impl CallReader {
    pub fn start_unit(&mut self) {
        self.callees.clear();
    }

    /// Reads a call site in the function `caller`, which is one of the definitions.
    pub fn add_site<'a>(
        &mut self,
        (units, entry): (&'a Units<'_>, Entry<'a>),
        raw: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &Abbreviation,
        caller: Option<u32>,
        context: &Context<'_>,
    ) -> gimli::Result<()> {
        let (mut after, mut start, mut origin, mut is_tail) = (None, None, None, false);
        for &spec in abbreviation.attributes() {
            let value = raw.read_attribute_inline(spec)?.raw_value();
            match spec.name() {
                dw::DW_AT_call_return_pc | dw::DW_AT_low_pc => after = entry.unit.attr_address(value)?,
                dw::DW_AT_call_pc => start = entry.unit.attr_address(value)?,
                dw::DW_AT_call_origin | dw::DW_AT_abstract_origin => origin = Some(value),
                dw::DW_AT_call_tail_call | dw::DW_AT_GNU_tail_call => {
                    is_tail = value != AttributeValue::Flag(false)
                }
                _ => {}
            }
        }
        let Some(caller) = caller else { return Ok(()) };
        let address = start.filter(|_| is_tail).or(after.map(|it| it.wrapping_sub(1)));
        let address = address.filter(|&it| layers::find(context.code_ranges, it).is_some());
        // A callee that cannot be read is as unknown as an indirect one.
        let origin = origin.and_then(|reference| units.follow(entry, reference).ok()?);
        let callee = origin.and_then(|origin| self.callee(units, origin, context));
        let is_wanted = |callee: u32| {
            context.options.calls || context.twins.has(&self.found.callees[callee as usize].name)
        };
        match address {
            Some(address) if is_tail || callee.is_some_and(is_wanted) => {
                self.found.sites.push(Site { address, caller, callee, is_tail })
            }
            None if is_tail => self.found.definitions[caller as usize].has_all_tail_calls = false,
            _ => {}
        }
        Ok(())
    }

    fn callee<'a>(&mut self, units: &'a Units<'_>, origin: Entry<'a>, context: &Context<'_>) -> Option<u32> {
        *self.callees.entry(origin.key()).or_insert_with(|| {
            let name = Description::read(units, origin).ok()?.name();
            let entry = origin.unit.entry(origin.offset).ok()?;
            let low = entry.attr_value(dw::DW_AT_low_pc).and_then(|it| origin.unit.attr_address(it).ok()?);
            let first = || {
                Some(origin.unit.attr_ranges(entry.attr_value(dw::DW_AT_ranges)?).ok()??.next().ok()??.begin)
            };
            let address =
                low.or_else(first).filter(|&it| it > 1 && layers::find(context.code_ranges, it).is_some());
            self.found.callees.push(Callee { name: name.into(), address });
            Some(self.found.callees.len() as u32 - 1)
        })
    }

    /// Notes a function that has code, and returns its number.
    pub fn define(
        &mut self,
        unit: UnitRef<'_, Reader<'_>>,
        name: &[u8],
        parts: Vec<u64>,
        has_all_tail_calls: bool,
    ) -> u32 {
        let producer = || {
            unit.attr_string(unit.entry(unit.header.root_offset()).ok()?.attr_value(dw::DW_AT_producer)?).ok()
        };
        let may_omit = match self.found.definitions.last().filter(|_| !self.callees.is_empty()) {
            Some(last) => last.may_omit_tail_calls,
            None => !producer().is_some_and(|it| it.starts_with(b"GNU")),
        };
        self.found.definitions.push(Definition {
            name: name.into(),
            parts,
            has_all_tail_calls,
            may_omit_tail_calls: may_omit,
        });
        self.found.definitions.len() as u32 - 1
    }
}
