//! Lines for the first bytes of functions, which debug info may leave out.
//!
//! With `-fpatchable-function-entry`, gcc puts a function's symbol before the no-ops that a tracer will patch,
//! and on some machines starts its DWARF after them. Function pointers, ftrace and kprobes all report the symbol.

use super::code::{Code, Location, NO_SCOPE, Row};
use super::symbols::Symbols;
use foldhash::HashSet;
use std::ops::Range;

/// Kernels ask for 8 bytes, and a landing pad may come before those. A longer stretch is something else.
const MAX_PADDING: u64 = 64;

/// Gives the padding at the start of each function that function's first line.
pub fn add_entry_rows(code: &mut Code, symbols: &Symbols) {
    let declared = functions(code, symbols).filter_map(|(range, row)| declared_entry(code, row, range));
    let mut entries: Vec<Row> = declared.collect();
    if entries.is_empty() {
        return;
    }
    let paddings: HashSet<u64> = entries.iter().map(|entry| entry.end - entry.start).collect();
    entries.extend(
        functions(code, symbols)
            .filter_map(|(range, row)| undeclared_entry(code, row, range, |size| paddings.contains(&size))),
    );
    entries.sort_by_key(|entry| entry.start);

    // The function before may have left a row there, with one of its own lines.
    let mut ahead = &entries[..];
    code.rows.retain(|row| {
        ahead = &ahead[ahead.iter().take_while(|entry| entry.end <= row.start).count()..];
        ahead.first().is_none_or(|entry| row.start < entry.start)
    });
    insert_in_place(&mut code.rows, entries);
}

/// Whether [`add_entry_rows`] leaves these rows as they are, whatever is around them.
pub fn is_settled(code: &Code) -> bool {
    code.rows.iter().all(|row| is_declared(code, row))
}

/// The code whose rows [`add_entry_rows`] looks at for the sake of `address`.
pub fn window_of(symbols: &Symbols, address: u64) -> Range<u64> {
    let last = symbols.list[..symbols.list.partition_point(|symbol| symbol.address <= address)].last();
    let function = last.filter(|it| it.is_code && it.is_sized && it.range().contains(&address));
    function.map_or(address..address + 1, |it| it.address.saturating_sub(MAX_PADDING)..it.range().end)
}

/// Whether only the file's other functions can show if `address` is in padding.
pub fn may_be_padding(code: &Code, symbols: &Symbols, address: u64) -> bool {
    let mut entries = functions(code, symbols)
        .filter_map(|(range, row)| undeclared_entry(code, row, range, |size| size <= MAX_PADDING));
    entries.any(|entry| (entry.start..entry.end).contains(&address))
}

/// Each function's range up to the next symbol, and the position of the first row that ends past its start.
fn functions(code: &Code, symbols: &Symbols) -> impl Iterator<Item = (Range<u64>, usize)> {
    let groups = symbols.list.chunk_by(|a, b| a.address == b.address);
    let nexts = groups.clone().skip(1).map(|next| next[0].address).chain([u64::MAX]);
    let mut row = 0;
    groups.zip(nexts).filter_map(move |(aliases, next)| {
        let symbol = aliases.last().filter(|symbol| symbol.is_code && symbol.is_sized)?;
        row += code.rows[row..].iter().take_while(|row| row.end <= symbol.address).count();
        Some((symbol.address..symbol.range().end.min(next), row))
    })
}

/// The row for the padding of the function at `range`, if DWARF starts that function later.
fn declared_entry(code: &Code, row: usize, range: Range<u64>) -> Option<Row> {
    let rows = &code.rows[row..];
    let near = range.end.min(range.start.saturating_add(MAX_PADDING + 1));
    let position = rows.iter().take_while(|row| row.start < near).position(|row| is_declared(code, row))?;
    let first = &rows[position];
    if first.start <= range.start || rows[0].start < range.start {
        return None;
    }
    // Compilers reorder code, so the first instruction need not be of the first line.
    let (scope, opening) = outermost(code, first);
    let own = rows[position..].iter().take_while(|row| row.start < range.end).map(|row| outermost(code, row));
    let in_body = own.filter(|&(other, location)| {
        other == scope && location.file == opening.file && location.line >= start_line(code, scope)
    });
    let location = in_body.map(|(_, location)| location).min_by_key(|it| (it.line, it.column));
    Some(Row { start: range.start, end: first.start, scope, location: location.unwrap_or(opening) })
}

/// The same for a function that has lines but no range in DWARF, as when gcc has copied an identical one.
///
/// Its padding has no line, or the last line of the function before, and is as long as other functions' is.
fn undeclared_entry(
    code: &Code,
    row: usize,
    range: Range<u64>,
    is_usual: impl Fn(u64) -> bool,
) -> Option<Row> {
    let (before, rows) = code.rows.split_at(row);
    let runs_on =
        |row: &Row| row.start == range.start && before.last().is_some_and(|it| it.location == row.location);
    let (first, body) = match rows {
        [first, body, ..] if runs_on(first) => (first, body),
        [first, ..] if first.start > range.start => (first, first),
        _ => return None,
    };
    let is_padding = body.start < range.end && is_usual(body.start - range.start);
    (is_padding && !is_declared(code, first) && !is_declared(code, body)).then_some(Row {
        start: range.start,
        end: body.start,
        ..*body
    })
}

fn start_line(code: &Code, scope: u32) -> u32 {
    code.functions[code.scopes[scope as usize].function as usize].start_line
}

/// Whether DWARF says which function `row` is of. Otherwise only the symbols do.
fn is_declared(code: &Code, row: &Row) -> bool {
    start_line(code, outermost(code, row).0) != 0
}

/// The outer scope of `row`, and where the row is in that function's own source.
fn outermost(code: &Code, row: &Row) -> (u32, Location) {
    let (mut index, mut location) = (row.scope, row.location);
    while code.scopes[index as usize].parent != NO_SCOPE {
        let scope = code.scopes[index as usize];
        index = scope.parent;
        location = scope.call;
    }
    (index, location)
}

/// Merges two sorted lists from their ends, since a kernel's rows are too many to copy.
fn insert_in_place(rows: &mut Vec<Row>, entries: Vec<Row>) {
    let mut end = rows.len();
    rows.reserve_exact(entries.len());
    rows.extend_from_slice(&entries);
    for (before, entry) in entries.into_iter().enumerate().rev() {
        let position = rows[..end].partition_point(|row| row.start < entry.start);
        rows.copy_within(position..end, position + before + 1);
        rows[position + before] = entry;
        end = position;
    }
}

#[cfg(test)]
mod tests {
    use super::add_entry_rows;
    use crate::model::symbol_set::{Candidate, Ranking, SymbolSet};
    use crate::model::{Code, Location, NO_SCOPE, Row};

    #[test]
    fn padding_gets_its_own_functions_first_line() {
        let mut code = Code::default();
        let file = code.names.intern(b"a.c");
        let at = |line| Location { file, line, column: 0 };
        let mut scope = |start_line, parent, call| {
            let function = code.add_function(b"f", start_line);
            code.add_scope(function, parent, at(call))
        };
        let [first, stray, second, whole, far] = [10, 0, 20, 30, 40].map(|line| scope(line, NO_SCOPE, 0));
        let inlined = scope(2, second, 23);
        for (start, end, scope, line) in [
            (8, 12, first, 12),
            (12, 16, first, 11),
            (16, 24, stray, 13),
            (24, 28, inlined, 3),
            (28, 32, second, 21),
            (32, 40, whole, 31),
            (200, 208, far, 41),
            (208, 216, stray, 41),
            (216, 224, stray, 51),
            (232, 240, stray, 61),
        ] {
            code.add_row(Row { start, end, scope, location: at(line) });
        }
        let mut set = SymbolSet::default();
        for (start, size) in [(0, 16), (16, 16), (32, 8), (40, 168), (208, 16), (224, 16)] {
            set.add(b"f", Candidate::function(start, size));
        }
        add_entry_rows(&mut code, &set.finish(Ranking::Program));

        let lines: Vec<_> = code.rows.iter().map(|row| (row.start, row.location.line)).collect();
        assert_eq!(lines[8..], [(208, 51), (216, 51), (224, 61), (232, 61)]);
        assert_eq!(
            lines[..8],
            [(0, 11), (8, 12), (12, 11), (16, 21), (24, 3), (28, 21), (32, 31), (200, 41)]
        );
        assert_eq!([code.rows[0].scope, code.rows[3].scope], [first, second]);
    }
}
