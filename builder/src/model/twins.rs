//! Gives each of several folded functions its own lines.
//!
//! A linker keeps the lines of a function that it folds, and wipes the addresses of the calls that are inlined in it. So a
//! row's line says whose it is, and the function that kept its addresses must agree on how deep that is.

use super::calls::{Body, BodyScope, CallLog};
use super::code::{Code, Location, NO_SCOPE, Row};
use super::folded::function_of;
use super::names::{Name, Names};
use super::symbols::source_name;
use foldhash::HashMap;
use std::borrow::Cow;
use std::ops::Range;

/// The functions that have lines of their own at an address.
pub struct Bodies<'a> {
    names: &'a Names,
    by_address: HashMap<u64, HashMap<Cow<'a, [u8]>, &'a Body>>,
}

impl<'a> Bodies<'a> {
    pub fn new(log: &'a CallLog) -> Self {
        let mut by_address = HashMap::<_, HashMap<_, &Body>>::default();
        // Several units may describe one inline function, and they come in no set order.
        let rank = |body: &Body| {
            let (first, scope) = (body.rows[0].1, body.scopes[0]);
            (
                first.line - scope.start_line,
                log.names.get(first.file),
                first.line,
                body.rows.len(),
                body.scopes.len(),
            )
        };
        for body in log.units.iter().flat_map(|unit| &unit.bodies).filter(|body| !body.rows.is_empty()) {
            let Some(key) = function_of(log.names.get(body.scopes[0].name)) else { continue };
            let known = by_address.entry(body.rows[0].0).or_default().entry(key).or_insert(body);
            *known = if rank(body) < rank(known) { body } else { known };
        }
        Self { names: &log.names, by_address }
    }

    pub fn get(&self, address: u64, symbol: &[u8]) -> Option<&'a Body> {
        self.by_address.get(&address)?.get(&*function_of(source_name(symbol))?).copied()
    }

    pub fn has_any(&self, address: u64) -> bool {
        self.by_address.contains_key(&address)
    }
}

/// The rows of the twins. Their scopes are among the object's.
#[derive(Default)]
pub struct TwinCode {
    pub rows: Vec<Row>,
}

fn outward(code: &Code, scope: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(scope), |&it| {
        Some(code.scopes[it as usize].parent).filter(|&it| it != NO_SCOPE)
    })
}

/// The one scope whose function has `line`, and how many frames deep it is.
fn scope_of(body: &Body, at: Location) -> Option<(usize, usize)> {
    if let [_] = body.scopes[..] {
        return Some((0, 1));
    }
    let holders = body
        .scopes
        .iter()
        .enumerate()
        .filter(|(_, it)| it.file == at.file && (1..=at.line).contains(&it.start_line));
    let nearest = holders.clone().map(|(_, it)| it.start_line).max()?;
    let mut holders = holders.filter(|(_, it)| it.start_line == nearest);
    let (position, _) = holders
        .next()
        .filter(|_| holders.next().is_none() && body.scopes.iter().all(|it| it.file != Name::EMPTY))?;
    let parents = std::iter::successors(Some(position), |&it| {
        Some(body.scopes[it].parent).filter(|&it| it != NO_SCOPE).map(|it| it as usize)
    });
    Some((position, parents.count()))
}

impl TwinCode {
    /// Returns where the rows of the function `name` start, or `None` if the object's own at `range` are that function's.
    pub fn add(
        &mut self,
        range: Range<u64>,
        name: &[u8],
        bodies: &Bodies<'_>,
        code: &mut Code,
    ) -> Option<u64> {
        let row_at = |code: &Code, address| {
            code.rows
                .get(code.rows.partition_point(|row| row.end <= address))
                .copied()
                .filter(|row| row.start <= address)
        };
        let outer = row_at(code, range.start).and_then(|row| outward(code, row.scope).last());
        let shown =
            outer.map(|it| code.names.get(code.functions[code.scopes[it as usize].function as usize].name));
        if shown.is_some_and(|shown| function_of(shown) == function_of(source_name(name))) {
            return None;
        }
        let start = self.rows.last().map_or(0, |last| last.end);
        let body = bodies.get(range.start, name);
        let take = |code: &mut Code, at: Location| Location {
            file: code.names.intern(bodies.names.get(at.file)),
            ..at
        };
        let mut scopes = Vec::new();
        for &BodyScope { name, start_line, parent, call, .. } in body.iter().flat_map(|body| &body.scopes) {
            let (function, call) = (code.add_function(bodies.names.get(name), start_line), take(code, call));
            scopes.push(code.add_scope(
                function,
                scopes.get(parent as usize).copied().unwrap_or(NO_SCOPE),
                call,
            ));
        }
        if scopes.is_empty() {
            let function = code.add_function(source_name(name), 0);
            scopes.push(code.add_scope(function, NO_SCOPE, Location::default()));
        }
        let lines = body.map_or(&[][..], |body| &body.rows);
        let mut address = range.start;
        while address < range.end {
            let (after, shared) = (lines.partition_point(|line| line.0 <= address), row_at(code, address));
            let ends = [lines.get(after).map(|next| next.0), shared.map(|row| row.end)];
            let end = ends.into_iter().flatten().fold(range.end, u64::min);
            let own = body.zip(lines[..after].last()).and_then(|(body, &(_, at))| {
                let (scope, depth) = scope_of(body, at)?;
                let agrees = body.scopes.len() == 1
                    || shared.is_some_and(|row| outward(code, row.scope).count() == depth);
                (agrees && at.line != 0).then_some((scope, at))
            });
            let (scope, at) = own.unwrap_or_default();
            let [start, stop] = [address, end].map(|it| start + (it - range.start));
            self.rows.push(Row { start, end: stop, scope: scopes[scope], location: take(code, at) });
            address = end;
        }
        Some(start)
    }
}
