//! Joins a unit's calls to its lines: where inlined calls and statements start, and which lines a folded function has.

use super::calls::CallReader;
use super::files::{Position, SourceFiles};
use super::lines::Marks;
use super::scopes::ScopeMap;
use crate::model::calls::{Body, BodyScope, UnitCalls};
use crate::model::names::Name;
use crate::model::{Code, Location, NO_SCOPE, layers};
use foldhash::HashMap;

/// A function's first row is no further than this past the line that declares it.
const MAX_HEADING: u32 = 64;

impl CallReader {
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
