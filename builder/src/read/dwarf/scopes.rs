//! Walks a unit's entries for its functions and inlined calls.

use super::calls::CallReader;
use super::context::Context;
use super::entries::{CodeEntries, CodeEntry};
use super::files::{Position, SourceFiles};
use super::functions::Description;
use super::sections::Reader;
use super::units::{Entry, Units};
use crate::error::{Cause, Fault};
use crate::model::calls::{Body, BodyScope};
use crate::model::folded::Definitions;
use crate::model::layers::{self, Layer};
use crate::model::names::{Name, Names};
use crate::model::{Code, Location, NO_SCOPE};
use foldhash::{HashMap, HashMapExt};
use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset, UnitRef, constants as dw};
use std::cmp::Reverse;
use std::ops::Range;
use symidx_format::limits::MAX_DEPTH;

/// The scope that has some code. Where several claim it, the greatest does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// Its unit's position among those that share a line program. The first wins.
    pub unit: Reverse<u32>,
    /// Scopes are numbered in preorder, so a callee wins over its caller.
    pub scope: u32,
}

/// Where the code of one unit's scopes is.
#[derive(Default)]
pub struct UnitScopes {
    /// They overlap.
    pub ranges: Vec<Layer<u32>>,
    /// Whether the unit describes functions that the linker dropped.
    pub has_dead_code: bool,
    /// Why a function has no name. The fault may be in another unit, so it costs nothing more.
    pub bad_description: Option<gimli::Error>,
}

/// Where the code is of all the units that share a line program.
pub struct ScopeMap {
    /// The innermost scope at each address, flattened.
    pub innermost: Vec<Layer<Owner>>,
    pub has_dead_code: bool,
}

impl ScopeMap {
    pub fn new(units: &[UnitScopes]) -> Self {
        let owned = units.iter().zip(0..).flat_map(|(scopes, unit)| {
            let owner = move |scope| Owner { unit: Reverse(unit), scope };
            scopes.ranges.iter().map(move |range| Layer::new(range.start..range.end, owner(range.value)))
        });
        let has_dead_code = units.iter().any(|scopes| scopes.has_dead_code);
        Self { innermost: layers::flatten(owned.collect()), has_dead_code }
    }
}

/// The scope that the entries at some depth are in.
#[derive(Clone, Copy)]
struct Enclosing {
    /// `NO_SCOPE` outside functions, and in those without code.
    scope: u32,
    frames: usize,
    entry: UnitOffset,
    /// Its function among the definitions that calls are read for.
    definition: Option<u32>,
    /// Its place in the last of the bodies, if its function may have been folded.
    in_body: Option<u32>,
}

const OUTSIDE: Enclosing =
    Enclosing { scope: NO_SCOPE, frames: 0, entry: UnitOffset(0), definition: None, in_body: None };

/// The attributes of a function or inlined call.
#[derive(Default)]
struct Attributes<'a> {
    low_pc: Option<u64>,
    high_pc: Option<AttributeValue<Reader<'a>>>,
    ranges: Option<AttributeValue<Reader<'a>>>,
    origin: Option<AttributeValue<Reader<'a>>>,
    /// Whether it has its own name or line, besides its origin's.
    describes_itself: bool,
    call_file: Option<u64>,
    call_line: u64,
    call_column: u64,
    entry_pc: Option<AttributeValue<Reader<'a>>>,
    has_all_tail_calls: bool,
}

struct ScopeReader<'w, 'a, 'f> {
    units: &'a Units<'f>,
    unit: UnitRef<'a, Reader<'a>>,
    context: &'w Context<'w>,
    code: &'w mut Code,
    calls: &'w mut CallReader,
    /// Functions by the entry that describes them.
    inlined_functions: HashMap<(bool, usize), u32>,
    ranges: Vec<Range<u64>>,
    definitions: Definitions,
    found: UnitScopes,
}

/// Adds the unit's functions and scopes to `code`.
pub fn read<'a>(
    units: &'a Units<'_>,
    unit: UnitRef<'a, Reader<'a>>,
    files: &mut SourceFiles<'_, '_>,
    context: &Context<'_>,
    code: &mut Code,
    calls: &mut CallReader,
) -> Result<UnitScopes, Fault> {
    calls.start_unit();
    let mut reader = ScopeReader {
        units,
        unit,
        context,
        code,
        calls,
        inlined_functions: HashMap::new(),
        ranges: Vec::new(),
        definitions: Definitions::default(),
        found: UnitScopes::default(),
    };
    reader.walk(files)?;
    let language = unit.entry(unit.header.root_offset())?.attr_value(dw::DW_AT_language);
    let is_assembly = matches!(language, Some(AttributeValue::Language(dw::DW_LANG_Mips_Assembler)));
    context.suspects.define(
        reader.definitions,
        !reader.found.ranges.is_empty() || reader.found.has_dead_code,
        is_assembly,
    );
    Ok(reader.found)
}

impl<'a> ScopeReader<'_, 'a, '_> {
    fn walk(&mut self, files: &mut SourceFiles<'_, '_>) -> Result<(), Fault> {
        let mut entries = CodeEntries::new(self.unit.unit, self.context.calls.is_some())?;
        // The scopes whose children have not ended, each with its depth.
        let mut open: Vec<(isize, Enclosing)> = Vec::new();
        while let Some(CodeEntry { offset, abbreviation, mut raw, depth, least_depth }) = entries.next()? {
            while open.pop_if(|(depth, _)| least_depth <= *depth).is_some() {}
            let enclosing = open.last().map_or(OUTSIDE, |&(_, enclosing)| enclosing);
            if matches!(abbreviation.tag(), dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site) {
                let site = (self.units, Entry::new(self.unit, offset));
                self.calls.add_site(site, &mut raw, abbreviation, enclosing.definition, self.context)?;
            } else {
                let attributes = self.read_attributes(&mut raw, abbreviation)?;
                let is_inlined = abbreviation.tag() == dw::DW_TAG_inlined_subroutine;
                let mut own = self.add_scope(&attributes, is_inlined, offset, enclosing, files)?;
                if self.context.calls.is_some() {
                    own = self.note_for_calls(
                        &attributes,
                        is_inlined.then_some(enclosing),
                        Enclosing { entry: offset, ..own },
                        files,
                    );
                }
                open.push((depth, own));
            }
            entries.pass(&raw);
        }
        Ok(())
    }

    /// Reads a function or inlined call, and returns what its children are in.
    fn add_scope(
        &mut self,
        attributes: &Attributes<'a>,
        is_inlined: bool,
        offset: UnitOffset,
        enclosing: Enclosing,
        files: &mut SourceFiles<'_, '_>,
    ) -> Result<Enclosing, Fault> {
        if is_inlined && enclosing.scope == NO_SCOPE {
            // gold leaves a dropped function's callees at small offsets, which can look alive.
            return Ok(OUTSIDE);
        }
        self.read_ranges(attributes)?;
        let entry = Entry::new(self.unit, offset);
        let (scope, frames) = if is_inlined {
            if enclosing.frames == MAX_DEPTH {
                return Err(Cause::TooLarge(format!("calls are inlined over {MAX_DEPTH} deep")).into());
            }
            let function = self.inlined_function(entry, attributes);
            let call = self.call(attributes, enclosing, files);
            (self.code.add_scope(function, enclosing.scope, call), enclosing.frames + 1)
        } else {
            self.note_definition(entry, attributes);
            let Some(function) = self.outer_function(entry) else {
                self.found.has_dead_code |= attributes.low_pc.is_some() || attributes.ranges.is_some();
                return Ok(OUTSIDE);
            };
            (self.code.add_scope(function, NO_SCOPE, Location::default()), 1)
        };
        self.found.ranges.extend(self.ranges.iter().map(|range| Layer::new(range.clone(), scope)));
        Ok(Enclosing { scope, frames, entry: offset, ..OUTSIDE })
    }

    /// Tells the reader of calls about `own`, which has just been added. An inlined call has a `caller`.
    fn note_for_calls(
        &mut self,
        attributes: &Attributes<'a>,
        caller: Option<Enclosing>,
        mut own: Enclosing,
        files: &mut SourceFiles<'_, '_>,
    ) -> Enclosing {
        let (entry, context) = (Entry::new(self.unit, own.entry), self.context);
        let mut file_of = |names: &mut Names| {
            let file = Description::declaring_file(self.units, entry).ok().flatten();
            file.map_or(Name::EMPTY, |it| {
                files.location(Position::new(it, 0, 0, context.options), names).file
            })
        };
        own.definition = caller.and_then(|it| it.definition);
        if let Some(scope) = self.code.scopes.get(own.scope as usize).copied() {
            let first = self.ranges.first().map(|range| range.start);
            if caller.is_none() {
                let name = self.code.names.get(self.code.functions[scope.function as usize].name);
                let parts = self.ranges.iter().map(|range| range.start).collect();
                own.definition =
                    Some(self.calls.define(self.unit, name, parts, attributes.has_all_tail_calls));
            }
            if context.options.calls {
                let start = match attributes.entry_pc {
                    Some(AttributeValue::Udata(offset)) => {
                        attributes.low_pc.or(first).map(|it| it.wrapping_add(offset))
                    }
                    Some(address) => self.unit.attr_address(address).ok().flatten(),
                    None => attributes.low_pc.or(first),
                };
                let start = start.filter(|&it| it > 1 && layers::find(context.code_ranges, it).is_some());
                self.calls.entries.extend(start.map(|it| (own.scope, it)));
                self.calls.files.entry(scope.function).or_insert_with(|| file_of(&mut self.code.names));
            }
        }
        let has_code = attributes.low_pc.is_some() || attributes.ranges.is_some();
        if context.twins.is_empty() || !has_code || caller.is_some_and(|it| it.in_body.is_none()) {
            return own;
        }
        let Ok(description) = Description::read(self.units, entry) else { return own };
        let addresses = context.twins.addresses_of(description.name());
        if caller.is_none() && addresses.is_empty() {
            return own;
        }
        let (name, file) = (self.code.names.intern(description.name()), file_of(&mut self.code.names));
        let call = caller.map(|caller| self.call(attributes, caller, files)).unwrap_or_default();
        let parent = caller.and_then(|it| it.in_body).unwrap_or(NO_SCOPE);
        let bodies = &mut self.calls.found.bodies;
        bodies.extend(caller.is_none().then(|| Body {
            addresses: addresses.into(),
            scopes: Vec::new(),
            rows: Vec::new(),
        }));
        if let Some(body) = bodies.last_mut().filter(|it| {
            it.scopes.len() < MAX_DEPTH && (caller.is_none() || (parent as usize) < it.scopes.len())
        }) {
            own.in_body = Some(body.scopes.len() as u32);
            body.scopes.push(BodyScope { name, file, start_line: description.start_line(), parent, call });
        }
        own
    }

    /// Where a call is. Zig gives no file, since it is the caller's.
    fn call(
        &mut self,
        call: &Attributes<'a>,
        caller: Enclosing,
        files: &mut SourceFiles<'_, '_>,
    ) -> Location {
        let file = match call.call_file {
            None if call.call_line == 0 => return Location::default(),
            None => {
                Description::declaring_file(self.units, Entry::new(self.unit, caller.entry)).ok().flatten()
            }
            file => file,
        };
        let position =
            Position::new(file.unwrap_or(0), call.call_line, call.call_column, self.context.options);
        match file {
            Some(_) => Some(files.location(position, &mut self.code.names))
                .filter(|it| it.file != Name::EMPTY)
                .unwrap_or_default(),
            None => position.without_file(),
        }
    }

    /// Of functions that were folded, lld keeps the address of one, gold of all, and gcc of one.
    fn note_definition(&mut self, entry: Entry<'a>, attributes: &Attributes<'a>) {
        let suspects = self.context.suspects;
        let address = self.ranges.first().map(|range| range.start).filter(|&start| start > 1);
        let size = attributes.high_pc.and_then(|it| it.udata_value()).filter(|_| address.is_none());
        if address.map_or_else(|| suspects.may_have_size(size), |address| suspects.may_be_at(address))
            && let Ok(description) = Description::read(self.units, entry)
        {
            let Definitions { linked, unlinked } = &mut self.definitions;
            let has_code = attributes.low_pc.is_some() || attributes.ranges.is_some();
            if has_code { linked } else { unlinked }.extend(suspects.fitting(
                description.name(),
                address,
                size,
            ));
        }
    }

    fn read_attributes(
        &self,
        raw: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &Abbreviation,
    ) -> gimli::Result<Attributes<'a>> {
        let mut found = Attributes::default();
        for &spec in abbreviation.attributes() {
            let attribute = raw.read_attribute_inline(spec)?;
            match spec.name() {
                dw::DW_AT_low_pc => found.low_pc = self.unit.attr_address(attribute.raw_value())?,
                dw::DW_AT_high_pc => found.high_pc = Some(attribute.value()),
                dw::DW_AT_ranges => found.ranges = Some(attribute.value()),
                dw::DW_AT_abstract_origin => found.origin = Some(attribute.raw_value()),
                dw::DW_AT_call_file => found.call_file = attribute.udata_value(),
                dw::DW_AT_call_line => found.call_line = attribute.udata_value().unwrap_or(0),
                dw::DW_AT_call_column => found.call_column = attribute.udata_value().unwrap_or(0),
                dw::DW_AT_entry_pc => {
                    found.entry_pc =
                        Some(attribute.udata_value().map_or(attribute.raw_value(), AttributeValue::Udata))
                }
                dw::DW_AT_call_all_calls
                | dw::DW_AT_call_all_tail_calls
                | dw::DW_AT_GNU_all_call_sites
                | dw::DW_AT_GNU_all_tail_call_sites => found.has_all_tail_calls = true,
                dw::DW_AT_name | dw::DW_AT_linkage_name | dw::DW_AT_decl_line => {
                    found.describes_itself = true
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Fills `self.ranges` with the ranges that start in code.
    fn read_ranges(&mut self, attributes: &Attributes<'a>) -> Result<(), Fault> {
        self.ranges.clear();
        let mut add = |start: u64, end: u64| {
            if let Some(code) = layers::find(self.context.code_ranges, start).filter(|_| start < end) {
                self.ranges.push(start..end.min(code.end));
            }
        };
        if let (Some(start), Some(high_pc)) = (attributes.low_pc, attributes.high_pc) {
            let end = match high_pc {
                AttributeValue::Udata(size) => start.checked_add(size),
                address => self.unit.attr_address(address)?,
            };
            add(start, end.unwrap_or(0));
        } else if let Some(mut list) =
            attributes.ranges.map(|ranges| self.unit.attr_ranges(ranges)).transpose()?.flatten()
        {
            let mut count = 0;
            while let Some(range) = list.next()? {
                add(range.begin, range.end);
                count += 1;
            }
            // Short lists cannot add up to much, and are most of them.
            if count > 16 {
                self.units.count_ranges(count)?;
            }
        }
        Ok(())
    }

    /// `None` if `read` failed, which is noted.
    fn described<T>(&mut self, read: gimli::Result<T>) -> Option<T> {
        read.map_err(|error| self.found.bad_description.get_or_insert(error)).ok()
    }

    fn inlined_function(&mut self, entry: Entry<'a>, attributes: &Attributes<'a>) -> u32 {
        let units = self.units;
        let origin = match attributes.origin.filter(|_| !attributes.describes_itself) {
            Some(reference) => self.described(units.follow(entry, reference)).flatten().unwrap_or(entry),
            None => entry,
        };
        if let Some(&function) = self.inlined_functions.get(&origin.key()) {
            return function;
        }
        let description = self.described(Description::read(units, origin)).unwrap_or_default();
        let function = self.code.add_function(description.name(), description.start_line());
        self.inlined_functions.insert(origin.key(), function);
        function
    }

    /// `None` if the linker dropped the function.
    fn outer_function(&mut self, entry: Entry<'a>) -> Option<u32> {
        if self.ranges.is_empty() {
            return None;
        }
        let description = self.described(Description::read(self.units, entry)).unwrap_or_default();
        // Linkers leave dropped functions at 0 or 1. Where real code is there too, only its symbol can tell.
        let symbols = self.context.symbols;
        self.ranges.retain(|range| {
            range.start > 1 || symbols.names_at(range.start).any(|name| description.is_named_by(name))
        });
        let name = description.outer_name(symbols, self.ranges.first()?.start);
        Some(self.code.add_function(name, description.start_line()))
    }
}
