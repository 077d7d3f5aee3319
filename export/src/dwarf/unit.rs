//! One stretch of code as a compilation unit.

use super::names::{Language, Namer};
use super::output::DebugSection;
use super::paths;
use super::stretch::{Function, Stretch};
use crate::image::{Image, c_string};
use gimli::write::{
    Address, AttributeValue as Value, DebuggingInformationEntry, FileId, LineProgram, LineString,
    LineStringTable, Range, RangeList, Result, Sections, StringId, StringTable, Unit, UnitTable, Writer,
};
use gimli::{Encoding, Format, LineEncoding, constants as dw};
use symidx_base::text::is_mangled;
use symidx_reader::Symbol;

pub struct UnitWriter<'a> {
    pub image: &'a Image<'a>,
    pub sections: Sections<DebugSection>,
    pub aranges: DebugSection,
    pub strings: StringTable,
    pub namer: Namer,
    /// The compilation directory of every unit; empty for none.
    pub root: Vec<u8>,
}

/// What a unit's entries refer to, by the stretch's numbers.
struct Tables {
    files: Vec<FileId>,
    /// Each plain name and linkage name.
    names: Vec<[StringId; 2]>,
}

impl UnitWriter<'_> {
    pub fn write(&mut self, stretch: &Stretch<'_>) -> Result<()> {
        let (Some((first, _)), Some((last, _))) = (stretch.rows.first(), stretch.rows.last()) else {
            return Ok(());
        };
        let (start, size) = (self.address(stretch, first.start), last.end - first.start);
        let encoding = self.encoding();
        let (program, files) = self.line_program(stretch, encoding);
        let mut language = Language::C;
        let names = stretch.names.list.iter().map(|&name| {
            let linkage_name = c_string(name);
            let (plain, own_language) = self.namer.plain_name(&linkage_name);
            language = language.max(own_language);
            [plain, linkage_name].map(|name| self.strings.add(name))
        });
        let tables = Tables { files, names: names.collect() };

        let mut unit = Unit::new(encoding, program);
        let root = unit.get_mut(unit.root());
        let name = stretch.files.list.first().map_or_else(|| b"<unknown>".into(), |&path| c_string(path));
        let language = match language {
            Language::C => dw::DW_LANG_C99,
            Language::Rust => dw::DW_LANG_Rust,
            Language::Cpp => dw::DW_LANG_C_plus_plus,
        };
        root.set(dw::DW_AT_producer, Value::StringRef(self.strings.add("symidx")));
        root.set(dw::DW_AT_language, Value::Language(language));
        root.set(dw::DW_AT_name, Value::StringRef(self.strings.add(paths::below(&self.root, &name))));
        if !self.root.is_empty() {
            root.set(dw::DW_AT_comp_dir, Value::StringRef(self.strings.add(&self.root[..])));
        }
        root.set(dw::DW_AT_low_pc, Value::Address(start));
        root.set(dw::DW_AT_high_pc, Value::Udata(size));
        self.add_scopes(&mut unit, stretch, &tables, first.start);

        self.write_arange(start, size)?;
        self.write_unit(unit)
    }

    /// Defines the folded functions whose names are not mangled, which would otherwise pass for aliases.
    pub fn write_twins(&mut self, twins: &[Symbol<'_>]) -> Result<()> {
        let names = twins.iter().map(|twin| c_string(twin.name));
        let mut plain = names.filter(|name| !is_mangled(name)).peekable();
        if plain.peek().is_none() {
            return Ok(());
        }
        let mut unit = Unit::new(self.encoding(), LineProgram::none());
        let root = unit.root();
        unit.get_mut(root).set(dw::DW_AT_language, Value::Language(dw::DW_LANG_C99));
        unit.get_mut(root).set(dw::DW_AT_name, Value::StringRef(self.strings.add("<folded>")));
        for name in plain {
            let function = unit.add(root, dw::DW_TAG_subprogram);
            unit.get_mut(function).set(dw::DW_AT_name, Value::StringRef(self.strings.add(name)));
        }
        self.write_unit(unit)
    }

    fn encoding(&self) -> Encoding {
        Encoding { format: Format::Dwarf32, version: 4, address_size: self.image.machine.address_size() }
    }

    fn write_unit(&mut self, unit: Unit) -> Result<()> {
        let mut table = UnitTable::default();
        table.add(unit);
        table.write(&mut self.sections, &mut LineStringTable::default(), &mut self.strings)
    }

    fn address(&self, stretch: &Stretch<'_>, address: u64) -> Address {
        if !self.image.object.is_relocatable() {
            return Address::Constant(address);
        }
        Address::Symbol {
            symbol: stretch.section,
            addend: (address - self.image.bias(stretch.section)) as i64,
        }
    }

    fn line_program(&self, stretch: &Stretch<'_>, encoding: Encoding) -> (LineProgram, Vec<FileId>) {
        let text = |bytes: &[u8]| LineString::String(bytes.into());
        let mut program =
            LineProgram::new(encoding, LineEncoding::default(), text(b""), None, text(b""), None);
        let files = stretch.files.list.iter().map(|&path| {
            let path = c_string(path);
            let (directory, name) = paths::split(paths::below(&self.root, &path));
            let directory = if directory.is_empty() {
                program.default_directory()
            } else {
                program.add_directory(text(directory))
            };
            program.add_file(text(name), directory, None)
        });
        let files: Vec<_> = files.collect();
        let sequences = stretch
            .rows
            .chunk_by(|(a, at_a), (b, at_b)| a.end == b.start && at_a.file.is_some() && at_b.file.is_some());
        for rows in sequences.filter(|rows| rows[0].1.file.is_some()) {
            let start = rows[0].0.start;
            program.begin_sequence(Some(self.address(stretch, start)));
            for (range, place) in rows {
                let row = program.row();
                row.file = place.file.map_or(row.file, |file| files[file]);
                row.address_offset = range.start - start;
                row.line = place.line.into();
                row.column = place.column.into();
                program.generate_row();
            }
            program.end_sequence(rows[rows.len() - 1].0.end - start);
        }
        (program, files)
    }

    fn add_scopes(&self, unit: &mut Unit, stretch: &Stretch<'_>, tables: &Tables, base: u64) {
        let root = unit.root();
        // elfutils looks for an inlined call's origin in the call's own unit only.
        let mut origins = vec![None; stretch.functions.len()];
        for scope in stretch.scopes.iter().filter(|scope| scope.call.is_some()) {
            origins[scope.function].get_or_insert_with(|| {
                let origin = unit.add(root, dw::DW_TAG_subprogram);
                tables.describe(unit.get_mut(origin), &stretch.functions[scope.function]);
                unit.get_mut(origin).set(dw::DW_AT_inline, Value::Inline(dw::DW_INL_inlined));
                origin
            });
        }
        let mut entries = Vec::with_capacity(stretch.scopes.len());
        for scope in &stretch.scopes {
            let function = &stretch.functions[scope.function];
            let id = match scope.call.zip(origins[scope.function]) {
                Some(((caller, place), origin)) => {
                    let id = unit.add(entries[caller], dw::DW_TAG_inlined_subroutine);
                    let entry = unit.get_mut(id);
                    entry.set(dw::DW_AT_abstract_origin, Value::UnitRef(origin));
                    if let Some(file) = place.file {
                        entry.set(dw::DW_AT_call_file, Value::FileIndex(Some(tables.files[file])));
                    }
                    entry.set(dw::DW_AT_call_line, Value::Udata(place.line.into()));
                    if place.column != 0 {
                        entry.set(dw::DW_AT_call_column, Value::Udata(place.column.into()));
                    }
                    id
                }
                None => {
                    let id = unit.add(root, dw::DW_TAG_subprogram);
                    tables.describe(unit.get_mut(id), function);
                    // Lets readers skip its inlined calls.
                    unit.get_mut(id).set_sibling(true);
                    id
                }
            };
            if let [range] = &scope.ranges[..] {
                unit.get_mut(id).set(dw::DW_AT_low_pc, Value::Address(self.address(stretch, range.start)));
                unit.get_mut(id).set(dw::DW_AT_high_pc, Value::Udata(range.end - range.start));
            } else {
                let ranges = scope
                    .ranges
                    .iter()
                    .map(|it| Range::OffsetPair { begin: it.start - base, end: it.end - base });
                let list = unit.ranges.add(RangeList(ranges.collect()));
                unit.get_mut(id).set(dw::DW_AT_ranges, Value::RangeListRef(list));
            }
            entries.push(id);
        }
    }

    /// Lists the unit that is written next. gimli has no writer for this section.
    fn write_arange(&mut self, start: Address, size: u64) -> Result<()> {
        const VERSION: u16 = 2;
        const PADDED_HEADER_SIZE: u32 = 16;
        let (out, word) = (&mut self.aranges, self.image.machine.address_size());
        out.write_u32(PADDED_HEADER_SIZE - 4 + 4 * u32::from(word))?;
        out.write_u16(VERSION)?;
        out.write_udata(self.sections.debug_info.len() as u64, 4)?;
        out.write(&[word, 0, 0, 0, 0, 0])?;
        out.write_address(start, word)?;
        [size, 0, 0].into_iter().try_for_each(|value| out.write_udata(value, word))
    }
}

impl Tables {
    fn describe(&self, entry: &mut DebuggingInformationEntry, function: &Function) {
        if let Some([plain, linkage_name]) = function.name.map(|name| self.names[name]) {
            entry.set(dw::DW_AT_name, Value::StringRef(plain));
            entry.set(dw::DW_AT_linkage_name, Value::StringRef(linkage_name));
        }
        if let Some(file) = function.opening.file {
            entry.set(dw::DW_AT_decl_file, Value::FileIndex(Some(self.files[file])));
        }
        if function.start_line != 0 {
            entry.set(dw::DW_AT_decl_line, Value::Udata(function.start_line.into()));
        }
    }
}
