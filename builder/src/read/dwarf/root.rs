//! A unit's first entry, which says how to read the rest.

use super::sections::Reader;
use gimli::{
    Abbreviations, AttributeValue, DebugAddrBase, DebugLineOffset, DebugLocListsBase, DebugRngListsBase,
    DebugStrOffsetsBase, Dwarf, Unit, UnitHeader, UnitType, constants as dw,
};
use std::sync::Arc;

/// A unit whose line program has not been touched.
///
/// gimli's `Unit::new` also parses that program's list of files. It would do so again for each of the
/// units that share the program, and would fail the unit if the program were damaged.
pub struct Root<'a> {
    pub unit: Unit<Reader<'a>>,
    pub tag: gimli::DwTag,
    pub line_program: Option<DebugLineOffset>,
}

impl<'a> Root<'a> {
    pub fn read(
        dwarf: &Dwarf<Reader<'a>>,
        header: UnitHeader<Reader<'a>>,
        abbreviations: Arc<Abbreviations>,
    ) -> gimli::Result<Self> {
        let entry = header.entry(&abbreviations, header.root_offset())?;
        let (encoding, file_type) = (header.encoding(), dwarf.file_type);
        let mut unit = Unit {
            header,
            abbreviations,
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: DebugStrOffsetsBase::default_for_encoding_and_file(encoding, file_type),
            addr_base: DebugAddrBase(0),
            loclists_base: DebugLocListsBase::default_for_encoding_and_file(encoding, file_type),
            rnglists_base: DebugRngListsBase::default_for_encoding_and_file(encoding, file_type),
            line_program: None,
            dwo_id: None,
        };
        let mut line_program = None;
        for attribute in entry.attrs() {
            match (attribute.name(), attribute.value()) {
                (dw::DW_AT_stmt_list, AttributeValue::DebugLineRef(offset)) => line_program = Some(offset),
                (_, AttributeValue::DebugStrOffsetsBase(base)) => unit.str_offsets_base = base,
                (_, AttributeValue::DebugAddrBase(base)) => unit.addr_base = base,
                (_, AttributeValue::DebugRngListsBase(base)) => unit.rnglists_base = base,
                (_, AttributeValue::DwoId(id)) => unit.dwo_id = Some(id),
                _ => {}
            }
        }
        if let UnitType::Skeleton(id) | UnitType::SplitCompilation(id) = header.type_() {
            unit.dwo_id = Some(id);
        }
        // These may count from the bases above.
        let text = |name| dwarf.attr_string(&unit, entry.attr_value(name)?).ok();
        let [name, directory] = [dw::DW_AT_name, dw::DW_AT_comp_dir].map(text);
        unit.name = name;
        unit.comp_dir = directory;
        if let Some(low_pc) = entry.attr_value(dw::DW_AT_low_pc) {
            unit.low_pc = dwarf.attr_address(&unit, low_pc)?.unwrap_or(0);
        }
        Ok(Self { unit, tag: entry.tag(), line_program })
    }
}
