//! Gathers the tables of every object, and lays them out as sections.

use super::blocks::Blocks;
use super::calls::CallTables;
use super::functions::{FunctionTables, Numbering};
use super::span::append;
use super::strings;
use super::symbols::SymbolTable;
use super::types::TypeTables;
use super::unwind::UnwindTables;
use crate::error::Cause;
use crate::model::names::{Name, NameList, Names, Renamer};
use crate::model::{Object, WalkerData};
use crate::options::Options;
use symidx_format::container::{self, Kind};
use symidx_format::records::{self, Provenance, Span, TextRef, object_flags};
use symidx_format::symbols::Page;
use symidx_format::table;
use zerocopy::IntoBytes;

/// The builder's revision, which every index records. Release 1.0's is 0.
///
/// Raise it whenever a fix changes the answers for some input. A store then builds
/// again the indexes that an earlier revision made on first use.
pub const REVISION: u32 = 2;

#[derive(Default)]
pub struct Encoder {
    is_first_use: bool,
    assumed_release: Vec<u8>,
    /// The first object's.
    kernel_version: Name,
    /// The first object's.
    module_release: Name,
    /// The first object's.
    code_samples: Vec<u8>,
    names: Names,
    /// Records whose names are filled in last.
    objects: Vec<(records::Object, [Name; 2])>,
    sections: Vec<(records::Section, Name)>,
    build_ids: Vec<u8>,
    segments: Vec<records::Segment>,
    functions: FunctionTables,
    blocks: Blocks,
    symbols: SymbolTable,
    calls: CallTables,
    unwind: UnwindTables,
    types: TypeTables,
}

impl Encoder {
    pub fn new(options: &Options<'_>) -> Self {
        Self { is_first_use: options.first_use, ..Self::default() }
    }

    /// Gives the first object this release, if that is a kernel or a module that states none.
    pub fn assuming(self, release: Option<&str>) -> Self {
        Self { assumed_release: release.unwrap_or_default().into(), ..self }
    }

    /// Adds an object of a bundle.
    pub fn add(&mut self, object: &Object) -> Result<(), Cause> {
        let mut blocks = std::mem::take(&mut self.blocks);
        let numbering = self.number(object);
        let (regions, ()) = rayon::join(
            || blocks.add(object, &numbering),
            || self.add_rest(object, &WalkerData::default(), &numbering),
        );
        self.blocks = blocks;
        self.set_regions(regions?);
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<u8>, Cause> {
        let (strings, name_order) = self.pack_strings();
        self.write(strings, &name_order, None)
    }

    /// The index of one object. Its blocks are packed while its strings are, which is mostly serial work.
    pub fn finish_with(mut self, object: Object, walker_data: &WalkerData) -> Result<Vec<u8>, Cause> {
        let mut blocks = std::mem::take(&mut self.blocks);
        let numbering = self.number(&object);
        let ((strings, name_order), regions) = rayon::join(
            || {
                self.add_rest(&object, walker_data, &numbering);
                self.pack_strings()
            },
            || blocks.add(&object, &numbering),
        );
        drop(object);
        self.blocks = blocks;
        self.set_regions(regions?);
        self.write(strings, &name_order, None)
    }

    /// The same for an index that is used once. Its strings are not packed.
    pub fn finish_quickly(mut self, object: &Object) -> Result<Vec<u8>, Cause> {
        // Its symbols keep their own numbers for their names.
        let names = &object.symbols.names;
        let numbering = self.functions.add(object, &mut self.names);
        let symbols = self.symbols.add(&object.symbols, |name| name);
        self.add_record(object, &WalkerData::default(), &numbering, symbols);
        let regions = self.blocks.add(object, &numbering)?;
        self.set_regions(regions);
        let (name_order, (strings, symbols)) = rayon::join(
            || self.symbols.own_name_order(names),
            || {
                (
                    strings::unpacked(names, &self.names),
                    self.symbols.finish(|it| strings::reference(names.range(it))),
                )
            },
        );
        self.write(strings, &name_order, Some(symbols))
    }

    fn number(&mut self, object: &Object) -> Numbering {
        let both = [&*object.code.names, &object.symbols.names];
        let [count, size] = [both.map(NameList::len), both.map(|it| it.bytes().len())].map(|[a, b]| a.max(b));
        self.names.reserve(count, size);
        self.functions.add(object, &mut self.names)
    }

    fn set_regions(&mut self, [regions, of_twins]: [Span; 2]) {
        self.calls.set_twin_regions(of_twins);
        self.objects.last_mut().expect("an object was added").0.regions = regions;
    }

    /// Adds all of an object but its blocks.
    fn add_rest(&mut self, object: &Object, walker_data: &WalkerData, numbering: &Numbering) {
        let mut renamer = Renamer::new(&object.symbols.names);
        let symbols = self.symbols.add(&object.symbols, |name| renamer.rename(name, &mut self.names));
        self.add_record(object, walker_data, numbering, symbols);
    }

    fn add_record(
        &mut self,
        object: &Object,
        walker_data: &WalkerData,
        numbering: &Numbering,
        (symbols, padding_size): (Span, u32),
    ) {
        let flags_of_calls = self.calls.add(object, numbering, &mut self.names);
        let segments = object.segments.iter().map(|segment| records::Segment {
            address: segment.address.into(),
            memory_size: segment.memory_size.into(),
            file_offset: segment.file_offset.into(),
            file_size: segment.file_size.into(),
            flags: segment.flags.into(),
        });
        let sections = object.sections.iter().map(|section| {
            let record = records::Section {
                name: TextRef::default(),
                address: section.address.into(),
                size: section.size.into(),
                flags: (section.flags as u16).into(),
                alignment_log2: section.alignment.max(1).ilog2() as u8,
                reserved: 0,
            };
            (record, self.names.intern(&section.name))
        });
        let flags = object.flags
            | flags_of_calls
            | if walker_data.unwind.rows.is_empty() { 0 } else { object_flags::UNWIND_ROWS }
            | if walker_data.types.is_empty() { 0 } else { object_flags::TYPES };
        let record = records::Object {
            build_id: append(&mut self.build_ids, object.build_id.iter().copied()),
            segments: append(&mut self.segments, segments),
            sections: append(&mut self.sections, sections),
            symbols,
            debug_digest: object.debug_digest.into(),
            flags: flags.into(),
            padding_size: padding_size.into(),
            machine: object.machine.into(),
            function_bits: numbering.widths.function,
            file_bits: numbering.widths.file,
            line_bits: numbering.widths.line,
            ..records::Object::default()
        };
        let assumed = std::mem::take(&mut self.assumed_release);
        let [kernel_release, module_release] = [
            (&object.kernel_release, object.flags & object_flags::KERNEL != 0),
            (&object.module_release, object.is_kernel_module()),
        ]
        .map(|(stated, has_one)| if has_one && stated.is_empty() { &assumed } else { stated });
        let names = [&object.name, kernel_release].map(|name| self.names.intern(name));
        if self.objects.is_empty() {
            self.kernel_version = self.names.intern(&object.kernel_version);
            self.module_release = self.names.intern(module_release);
            self.code_samples = object.code_samples.as_bytes().to_vec();
        }
        self.objects.push((record, names));
        self.unwind.add(&walker_data.unwind);
        self.types.add(&walker_data.types, &mut self.names);
    }

    /// The strings, and the name order section.
    fn pack_strings(&self) -> (strings::Packed, Vec<u8>) {
        let sorted = strings::sort(&self.names);
        rayon::join(|| strings::pack(&self.names, &sorted), || self.symbols.name_order(&sorted))
    }

    fn write(
        self,
        mut strings: strings::Packed,
        name_order: &[u8],
        symbols: Option<(Vec<Page>, Vec<u8>)>,
    ) -> Result<Vec<u8>, Cause> {
        drop(self.names);
        let text = |name: Name| strings.references[name.index()];
        let objects: Vec<_> = (self.objects.iter())
            .map(|&(record, [name, release])| records::Object {
                name: text(name),
                release: text(release),
                ..record
            })
            .collect();
        let sections: Vec<_> = self
            .sections
            .iter()
            .map(|&(record, name)| records::Section { name: text(name), ..record })
            .collect();
        let ((functions, files), (symbol_pages, symbols)) = rayon::join(
            || self.functions.finish(text, &mut strings.bytes),
            || symbols.unwrap_or_else(|| self.symbols.finish(text)),
        );
        let (regions, windows, blocks) = self.blocks.finish();
        let heads = table::write(&strings.heads);

        let contents = [
            (Kind::OBJECTS, objects.as_bytes()),
            (Kind::BUILD_IDS, &self.build_ids),
            (Kind::SEGMENTS, self.segments.as_bytes()),
            (Kind::SECTIONS, sections.as_bytes()),
            (Kind::REGIONS, regions.as_bytes()),
            (Kind::WINDOWS, windows.as_bytes()),
            (Kind::BLOCKS, &blocks),
            (Kind::FUNCTIONS, &functions),
            (Kind::FILES, &files),
            (Kind::HEADS, &heads),
            (Kind::STRINGS, &strings.bytes),
            (Kind::SYMBOL_PAGES, symbol_pages.as_bytes()),
            (Kind::SYMBOLS, &symbols),
            (Kind::NAME_ORDER, name_order),
        ];
        let (unwind, types) = (self.unwind.finish(), self.types.finish(text));
        let calls = self.calls.finish(text);
        let provenance = Provenance {
            builder_revision: REVISION.into(),
            flags: if self.is_first_use { Provenance::FIRST_USE } else { 0 }.into(),
            kernel_version: text(self.kernel_version),
            module_release: text(self.module_release),
        };
        let provenance = (Kind::PROVENANCE, provenance.as_bytes().to_vec());
        let code_samples = (!self.code_samples.is_empty()).then_some((Kind::CODE_SAMPLES, self.code_samples));
        let optional = unwind
            .iter()
            .chain(&types)
            .chain(&calls)
            .chain(&code_samples)
            .chain([&provenance])
            .map(|(kind, bytes)| container::Section { kind: *kind, required: false, bytes });
        let required = contents.map(|(kind, bytes)| container::Section { kind, required: true, bytes });
        let all: Vec<_> = required.into_iter().chain(optional).collect();
        if let Some(section) = all.iter().find(|section| u32::try_from(section.bytes.len()).is_err()) {
            return Err(Cause::TooLarge(format!("the index's {} section would pass 4 GiB", section.kind)));
        }
        Ok(container::write(&all))
    }
}
