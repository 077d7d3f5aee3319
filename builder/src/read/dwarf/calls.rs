//! What a unit says of its calls: their sites, where inlined calls and statements start, and the lines of folded functions.

use super::context::Context;
use super::files::{Position, SourceFiles};
use super::functions::Description;
use super::lines::Marks;
use super::scopes::ScopeMap;
use super::sections::Reader;
use super::units::{Entry, Units};
use crate::model::calls::{Body, BodyScope, Callee, Definition, Site, UnitCalls};
use crate::model::names::Name;
use crate::model::{Code, Location, NO_SCOPE, layers};
use foldhash::HashMap;
use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitRef, constants as dw};

/// A function's first row is no further than this past the line that declares it.
const MAX_HEADING: u32 = 64;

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

    /// Adds what the line program has marked.
    pub fn finish(
        mut self,
        marks: Marks,
        scopes: &ScopeMap,
        files: &mut SourceFiles<'_, '_>,
        code: &mut Code,
    ) -> UnitCalls {
        let mut locate = |position: Position| files.location(position, &mut code.names);
        let statements =
            Vec::from_iter(marks.statements.into_iter().map(|(address, it)| (address, locate(it))));
        let sequences = marks
            .shared
            .into_iter()
            .map(|rows| Vec::from_iter(rows.into_iter().map(|(address, it)| (address, locate(it)))));
        let sequences = Vec::from_iter(sequences);
        self.found.bodies.iter_mut().for_each(|body| choose_rows(body, &sequences));
        self.entries.retain(|&scope, _| !is_second_part(code, scope));
        if !statements.is_empty() {
            self.add_entries(code);
            self.add_statements(statements, scopes, code);
        }
        self.found
    }

    fn add_entries(&mut self, code: &Code) {
        for (&number, &address) in &self.entries {
            let scope = code.scopes[number as usize];
            let function = code.functions[scope.function as usize];
            let file = self.files.get(&scope.function).copied().unwrap_or_default();
            // clang gives no line to an instruction that it has merged from two calls, which have their own entries.
            let is_call = scope.parent != NO_SCOPE && scope.call.line != 0;
            self.found.entries.extend(is_call.then_some((file, function, address)));
        }
    }

    /// Keeps the first statement of a line in each copy of its function.
    fn add_statements(&mut self, statements: Vec<(u64, Location)>, scopes: &ScopeMap, code: &Code) {
        let key = |function: u32| code.functions[function as usize];
        let chain = |scope: u32| {
            std::iter::successors(Some(scope), |&it| {
                Some(code.scopes[it as usize].parent).filter(|&it| it != NO_SCOPE)
            })
        };
        let chain_at = |address| {
            layers::find(&scopes.innermost, address).into_iter().flat_map(move |it| chain(it.value.scope))
        };
        let mut declared = Vec::from_iter(
            self.files.iter().map(|(&function, &file)| (file, key(function).start_line, key(function).name)),
        );
        declared.sort_unstable();
        let instance = |(&scope, &address): (&u32, &u64)| {
            (chain(scope).last(), key(code.scopes[scope as usize].function).name, address, scope)
        };
        let mut instances = Vec::from_iter(self.entries.iter().map(instance));
        instances.sort_unstable();

        // A statement without instructions stands at the address of another function's code.
        let copy_of = |address: u64, at: Location| {
            let outer = chain_at(address).last()?;
            let before = declared[..declared.partition_point(|it| (it.0, it.1) <= (at.file, at.line))].last();
            let Some(&(_, _, name)) = before.filter(|it| it.0 == at.file) else {
                return chain_at(address).next();
            };
            let own = &instances[instances.partition_point(|it| (it.0, it.1) < (Some(outer), name))..];
            let own = &own[..own.partition_point(|it| (it.0, it.1) == (Some(outer), name))];
            let nearest = own.get(own.partition_point(|it| it.2 <= address).saturating_sub(1));
            let around = chain_at(address).find(|&it| key(code.scopes[it as usize].function).name == name);
            let around = around.and_then(|it| chain(it).find(|&it| !is_second_part(code, it)));
            let entered = nearest.filter(|it| it.2 == address).map(|it| it.3);
            entered.or(around).or(nearest.map(|it| it.3)).or(Some(outer))
        };
        let calls = self.entries.iter().map(|(&scope, &address)| (address, code.scopes[scope as usize]));
        let calls = calls
            .filter(|(_, it)| it.parent != NO_SCOPE)
            .map(|(address, it)| (Some(it.parent), it.call, true, address));
        // The line that declares a function stands for its entry.
        let headings = self.entries.iter().filter_map(|(&scope, &address)| {
            let function = code.scopes[scope as usize].function;
            let at =
                Location { file: *self.files.get(&function)?, line: key(function).start_line, column: 0 };
            Some((Some(scope), at, false, address))
        });
        let rows = statements.into_iter().map(|(address, at)| (copy_of(address, at), at, false, address));
        let mut firsts = HashMap::default();
        // A line that only calls an inlined function may have no statement.
        for (copy, at, is_call, address) in
            rows.chain(calls).chain(headings).filter(|it| it.1.line != 0 && it.1.file != Name::EMPTY)
        {
            let entry = copy.and_then(|it| self.entries.get(&chain(it).last()?)).copied().unwrap_or(address);
            // What lies before the entry is the cold part.
            let rank = (is_call, address.wrapping_sub(entry), address);
            let first = firsts.entry((copy.ok_or(address), at.file, at.line)).or_insert(rank);
            *first = rank.min(*first);
        }
        self.found
            .statements
            .extend(firsts.into_iter().map(|((_, file, line), (.., address))| (file, line, address)));
    }
}

/// gcc splits a function, and inlines the second part back into the first.
fn is_second_part(code: &Code, scope: u32) -> bool {
    let scope = code.scopes[scope as usize];
    let function = code.functions[scope.function as usize];
    code.scopes.get(scope.parent as usize).is_some_and(|parent| {
        function == code.functions[parent.function as usize] && scope.call.line == function.start_line
    })
}

/// Of the sequences at a folded function's address, its own is the one that starts nearest after its declaration.
fn choose_rows(body: &mut Body, sequences: &[Vec<(u64, Location)>]) {
    let BodyScope { file, start_line, .. } = body.scopes[0];
    let distance = |rows: &&Vec<(u64, Location)>| {
        let &(address, first) = rows.first()?;
        let is_own = body.addresses.contains(&address) && (file == Name::EMPTY || first.file == file);
        first.line.checked_sub(start_line).filter(|&distance| is_own && distance <= MAX_HEADING)
    };
    let nearest = sequences.iter().filter_map(|rows| Some((distance(&rows)?, rows))).min_by_key(|it| it.0);
    body.rows = nearest.map(|it| it.1.clone()).unwrap_or_default();
}
