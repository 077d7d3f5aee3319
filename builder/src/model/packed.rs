//! A unit's code while it waits for the others: in a quarter of the memory, and mostly in a shared pool.

use super::code::{Code, Function, Location, NO_SCOPE, Row, Scope};
use super::names::{Name, Names};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use symidx_base::memory::reserve_sparingly;
use symidx_format::table::{self, Table};

/// A row's start follows from those before it in its run, so a short run is quick to search.
const MAX_RUN_ROWS: usize = 256;

/// What all units' code is kept in. One large allocation goes back to the system when it is freed, and many small ones do not.
#[derive(Default)]
pub struct Pool {
    /// Each unit repeats the names of the inline functions that it uses. Here they are kept once.
    /// Their numbers depend on the threads' timing, and so must never decide an order.
    pub names: Names,
    pub tables: Vec<u8>,
}

impl Pool {
    fn add_table(&mut self, bytes: &[u8]) -> Range<usize> {
        reserve_sparingly(&mut self.tables, bytes.len());
        self.tables.extend_from_slice(bytes);
        self.tables.len() - bytes.len()..self.tables.len()
    }
}

/// What a row knows, the weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Line,
    Function,
    Both,
}

impl Claim {
    #[inline]
    fn of(row: &Row) -> Self {
        match (row.scope, row.location.file) {
            (NO_SCOPE, _) => Self::Line,
            (_, Name::EMPTY) => Self::Function,
            _ => Self::Both,
        }
    }
}

/// Rows that touch, and have one claim.
pub struct Run {
    pub addresses: Range<u64>,
    pub claim: Claim,
    pub rows: Range<u32>,
}

/// Its rows, scopes and functions still have the unit's own numbers for names.
#[derive(Default)]
pub struct PackedCode {
    /// Each name's number in the pool.
    pub pooled: Box<[Name]>,
    pub functions: Box<[Function]>,
    pub runs: Box<[Run]>,
    /// Where their tables are in the pool.
    rows: Range<usize>,
    scopes: Range<usize>,
}

/// `NO_SCOPE` becomes 0, which widens no column.
fn pack(first: u32, scope: u32, at: Location) -> [u32; 5] {
    [first, scope.wrapping_add(1), at.file.index() as u32, at.line, at.column.into()]
}

#[inline]
fn unpack([first, scope, file, line, column]: [u32; 5]) -> (u32, u32, Location) {
    (first, scope.wrapping_sub(1), Location { file: Name::at(file), line, column: column as u16 })
}

impl PackedCode {
    pub fn new(code: Code, pool: &Mutex<Pool>) -> Self {
        let size = |row: &Row| u32::try_from(row.end - row.start);
        // The last row of a run needs no size, so one of 4 GiB ends it.
        let runs =
            code.rows.chunk_by(|a, b| a.end == b.start && Claim::of(a) == Claim::of(b) && size(a).is_ok());
        let mut count = 0;
        let runs = runs.flat_map(|run| run.chunks(MAX_RUN_ROWS)).map(|rows| {
            count += rows.len() as u32;
            let addresses = rows[0].start..rows[rows.len() - 1].end;
            Run { addresses, claim: Claim::of(&rows[0]), rows: count - rows.len() as u32..count }
        });
        let rows = code.rows.iter().map(|row| pack(size(row).unwrap_or(0), row.scope, row.location));
        let scopes = code.scopes.iter().map(|scope| pack(scope.function, scope.parent, scope.call));
        let (runs, rows, scopes) = (runs.collect(), table::write_from(rows), table::write_from(scopes));
        let mut pool = pool.lock().unwrap_or_else(PoisonError::into_inner);
        Self {
            runs,
            rows: pool.add_table(&rows),
            scopes: pool.add_table(&scopes),
            pooled: pool.names.absorb(&code.names),
            functions: code.functions[..].into(),
        }
    }

    pub fn claim_at(&self, address: u64) -> Option<Claim> {
        let run = self.runs.get(self.runs.partition_point(|run| run.addresses.end <= address))?;
        (run.addresses.start <= address).then_some(run.claim)
    }

    /// The numbers of the runs that overlap `window`.
    pub fn runs_in(&self, window: &Range<u64>) -> Range<usize> {
        self.runs.partition_point(|run| run.addresses.end <= window.start)
            ..self.runs.partition_point(|run| run.addresses.start < window.end)
    }

    pub fn tables<'a>(&self, pooled: &'a [u8]) -> Tables<'a> {
        let table = |range: &Range<usize>| Table::parse(&pooled[range.clone()]).expect("it was packed here");
        Tables { rows: table(&self.rows), scopes: table(&self.scopes) }
    }
}

/// The rows and scopes of a [`PackedCode`], ready to be read.
pub struct Tables<'a> {
    rows: Table<'a, 5>,
    scopes: Table<'a, 5>,
}

impl Tables<'_> {
    pub fn scope_count(&self) -> usize {
        self.scopes.len() as usize
    }

    #[inline]
    pub fn scope(&self, index: u32) -> Scope {
        let (function, parent, call) = unpack(self.scopes.get(index).expect("scopes are numbered densely"));
        Scope { function, parent, call }
    }

    #[inline]
    pub fn rows(&self, run: &Run) -> impl Iterator<Item = Row> {
        let mut end = run.addresses.start;
        run.rows.clone().map(move |index| {
            let (size, scope, location) = unpack(self.rows.get(index).expect("a run's rows are there"));
            let start = end;
            end = if index + 1 == run.rows.end { run.addresses.end } else { start + u64::from(size) };
            Row { start, end, scope, location }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_across_gaps_long_runs_and_huge_sizes() {
        let mut code = Code::default();
        let (file, function) = (code.names.intern(b"a.c"), code.add_function(b"f", 1));
        let scope = code.add_scope(function, NO_SCOPE, Location::default());
        let mut start = 0;
        for line in 0..1000 {
            let size = if line % 400 == 7 { 5 << 32 } else { 3 };
            let location = Location { file, line, column: u16::MAX };
            code.add_row(Row {
                start,
                end: start + size,
                scope: if line == 9 { NO_SCOPE } else { scope },
                location,
            });
            start += size + u64::from(line == 20);
        }
        let fields = |row: Row| (row.start, row.end, row.scope, row.location);
        let expected: Vec<_> = code.rows.iter().copied().map(fields).collect();
        let pool = Mutex::<Pool>::default();
        let (packed, pool) = (PackedCode::new(code, &pool), pool.into_inner().unwrap());
        let tables = packed.tables(&pool.tables);
        assert_eq!(Vec::from_iter(packed.runs.iter().flat_map(|run| tables.rows(run)).map(fields)), expected);
        assert_eq!(tables.scope(scope).parent, NO_SCOPE);
    }
}
