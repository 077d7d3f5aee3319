//! Runs a line program.

use super::context::Context;
use super::files::Position;
use super::scopes::ScopeMap;
use super::sections::Reader;
use crate::model::layers::{self, Layer};
use crate::model::{Code, NO_SCOPE};
use gimli::{ColumnType, IncompleteLineProgram};
use std::cmp::Reverse;
use std::ops::Range;

/// The rows of one run of contiguous code.
struct Sequence {
    range: Range<u64>,
    rows: Range<usize>,
    /// The line of its very first row, which is usually the function's own.
    first_line: u32,
    statements: Range<usize>,
}

/// What is wanted of a line program for the sake of calls.
#[derive(Default)]
pub struct Marks {
    /// The rows that start a statement. Several may have one address.
    pub statements: Vec<(u64, Position)>,
    /// The rows of each sequence that starts where functions may have been folded.
    pub shared: Vec<Vec<(u64, Position)>>,
}

/// The source position of each address, flattened.
pub fn read(
    program: IncompleteLineProgram<Reader<'_>>,
    scopes: &ScopeMap,
    context: &Context<'_>,
    code: &Code,
    marks: &mut Marks,
) -> gimli::Result<Vec<Layer<Position>>> {
    let mut rows: Vec<(u64, Position)> = Vec::new();
    let mut sequences = Vec::new();
    // The open sequence's first row and line, and the end of its section if it is alive.
    let mut open: Option<(usize, u32, Option<u64>)> = None;
    let (mut statements, mut first_row) = (Vec::new(), None);
    let mut state = program.rows();
    while let Some((_, row)) = state.next_row()? {
        let address = row.address();
        let line = row.line().map_or(0, u64::from);
        let is_first = open.is_none();
        let (first, first_line, section_end) = *open.get_or_insert_with(|| {
            (rows.len(), line as u32, layers::find(context.code_ranges, address).map(|section| section.end))
        });
        if row.end_sequence() {
            open = None;
            if let (Some(&(start, _)), Some(section_end)) = (rows.get(first), section_end) {
                sequences.push(Sequence {
                    range: start..address.min(section_end),
                    rows: first..rows.len(),
                    first_line,
                    statements: sequences.last().map_or(0, |last: &Sequence| last.statements.end)
                        ..statements.len(),
                });
                if context.twins.are_at(start) {
                    marks.shared.push(first_row.iter().chain(&rows[first..]).copied().collect());
                }
            }
        } else if section_end.is_some() {
            // Of several rows at one address, the last describes the instruction.
            if rows.len() > first {
                rows.pop_if(|last| last.0 >= address);
            }
            let column = if let ColumnType::Column(column) = row.column() { column.get() } else { 0 };
            let position = (address, Position::new(row.file_index(), line, column, context.options));
            if context.calls.is_some() {
                first_row = first_row.filter(|_| !is_first).or(Some(position));
                statements.extend((context.options.calls && row.is_stmt()).then_some(position));
            }
            rows.push(position);
        }
    }

    let alive = sequences.iter().filter(|sequence| sequence.range.start > 1 && !sequence.range.is_empty());
    alive.for_each(|sequence| context.suspects.start_lines(sequence.range.start, sequence.first_line));
    drop_duplicates(&mut sequences, scopes, code);
    sequences.iter().for_each(|it| marks.statements.extend(&statements[it.statements.clone()]));
    let layers = sequences
        .iter()
        .enumerate()
        .map(|(index, sequence)| Layer::new(sequence.range.clone(), Reverse(index)));
    let mut lines = Vec::with_capacity(rows.len());
    for visible in layers::flatten(layers.collect()) {
        let rows = &rows[sequences[visible.value.0].rows.clone()];
        let rows = &rows[rows.partition_point(|row| row.0 <= visible.start).saturating_sub(1)..];
        let ends = rows.iter().skip(1).map(|row| row.0).chain([u64::MAX]);
        for (&(start, position), end) in rows.iter().zip(ends).take_while(|(row, _)| row.0 < visible.end) {
            lines.push(Layer::new(start.max(visible.start)..end.min(visible.end), position));
        }
    }
    Ok(lines)
}

/// Keeps one sequence of those that start together, as folded and dropped functions' do.
fn drop_duplicates(sequences: &mut Vec<Sequence>, scopes: &ScopeMap, code: &Code) {
    let start_line = |address: u64| {
        let mut scope = &code.scopes[layers::find(&scopes.innermost, address)?.value.scope as usize];
        while scope.parent != NO_SCOPE {
            scope = &code.scopes[scope.parent as usize];
        }
        Some(code.functions[scope.function as usize].start_line)
    };
    sequences.retain(|sequence| {
        let is_dropped =
            sequence.range.start <= 1 && scopes.has_dead_code && start_line(sequence.range.start).is_none();
        !sequence.range.is_empty() && !is_dropped
    });
    // The function that won the address gets its own lines: those that start nearest after its declaration.
    sequences.sort_by_cached_key(|sequence| {
        let distance = start_line(sequence.range.start).map(|line| sequence.first_line.wrapping_sub(line));
        (sequence.range.start, distance)
    });
    sequences.dedup_by_key(|sequence| sequence.range.start);
}
