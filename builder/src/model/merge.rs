//! Joins the code of many units into one.

use super::code::{Code, Function, Location, NO_SCOPE, Row, Scope};
use super::layers::{self, Layer};
use super::names::{Name, Names};
use super::packed::{PackedCode, Pool, Run, Tables};
use super::symbols::Symbols;
use foldhash::{HashMap, HashMapExt};
use std::cmp::Reverse;
use std::ops::Range;
use symidx_base::memory::large_vector;
use symidx_format::symbols::PADDING_PREFIX;

/// Where units claim the same code, as they do for C++ inline functions, the first that
/// knows both its function and its line wins. Next come the first that knows its function, and
/// the first with a line. So a unit whose entries or lines stray cannot take another's code.
///
/// Rows without a function get one from the symbols. Every row of the result has a scope.
pub fn merge(units: Vec<PackedCode>, pool: Pool, symbols: &Symbols) -> Code {
    let Pool { mut names, tables } = pool;
    let mut merger = Merger::new(&mut names);
    merger.functions.reserve(merger.pool.len());
    merge_rows(&Vec::from_iter(&units), &tables, symbols, &(0..u64::MAX), &mut merger);
    // The names are copied last, so that the units' memory is free by then.
    drop((units, tables));
    let Merger { code, used, .. } = merger;
    Code { names: names.select(&used), ..code }
}

/// The same for the code in `window`, which leaves the units as they are.
pub fn merge_window<'a>(
    units: impl Iterator<Item = &'a PackedCode>,
    pool: &mut Pool,
    symbols: &Symbols,
    window: &Range<u64>,
) -> Code {
    let mut merger = Merger::new(&mut pool.names);
    let units = Vec::from_iter(units.filter(|unit| !unit.runs_in(window).is_empty()));
    merge_rows(&units, &pool.tables, symbols, window, &mut merger);
    let Merger { mut code, used, .. } = merger;
    used.into_iter().for_each(|name| _ = code.names.intern(pool.names.get(name)));
    code
}

fn merge_rows(
    units: &[&PackedCode],
    tables: &[u8],
    symbols: &Symbols,
    window: &Range<u64>,
    merger: &mut Merger<'_>,
) {
    let runs = units.iter().zip(0u32..).flat_map(|(unit, index)| {
        unit.runs_in(window).map(move |number| {
            let Run { addresses, claim, .. } = &unit.runs[number];
            let within = addresses.start.max(window.start)..addresses.end.min(window.end);
            Layer::new(within, (*claim, Reverse(index), number as u32))
        })
    });
    let named = symbols.list.iter().zip(0u32..).map(|(symbol, index)| Layer::new(symbol.range(), index));
    let (runs, named) = rayon::join(|| layers::flatten(runs.collect()), || layers::flatten(named.collect()));

    let mut contributors: Vec<Contributor> =
        units.iter().map(|unit| Contributor::new(unit, tables)).collect();
    let run_of =
        |(_, Reverse(unit), number): (_, Reverse<u32>, u32)| &units[unit as usize].runs[number as usize];
    // A run that shows in pieces is counted for each, and no row is shorter than a byte.
    let rows = runs.iter().map(|run| (run_of(run.value).rows.len() as u64).min(run.end - run.start) as usize);
    merger.code.rows = large_vector(rows.sum());
    // A unit's scopes are about as much used as its rows. Growing the list would copy it, in small pages.
    let scopes = runs.iter().map(|run| {
        let own = &contributors[run.value.1.0 as usize];
        let all_rows = own.unit.runs.last().map_or(1, |last| u64::from(last.rows.end));
        (run_of(run.value).rows.len() as u64 * own.scopes.len() as u64)
            .div_ceil(all_rows)
            .min(own.scopes.len() as u64)
            .min(run.end - run.start) as usize
    });
    merger.code.scopes = large_vector(scopes.sum());
    let mut named = &named[..];
    let mut symbol_scopes = HashMap::new();
    for run in runs {
        let (_, Reverse(unit), number) = run.value;
        let Contributor { unit, tables, functions, scopes } = &mut contributors[unit as usize];
        let from = &mut Numbers { unit, tables, functions, scopes };
        let rows = tables.rows(&unit.runs[number as usize]);
        for row in rows.skip_while(|row| row.end <= run.start).take_while(|row| row.start < run.end) {
            let range = row.start.max(run.start)..row.end.min(run.end);
            let location = merger.location(from, row.location);
            if row.scope != NO_SCOPE {
                let scope = merger.scope(from, row.scope);
                merger.code.add_row(Row { start: range.start, end: range.end, scope, location });
            } else if location != Location::default() {
                layers::split(range, &mut named, |range, symbol| {
                    let name = symbol.map_or(&[][..], |at| symbols.names.get(symbols.list[at as usize].name));
                    // gcc leaves a row after a function's last call, which runs on through the padding.
                    if name.starts_with(PADDING_PREFIX) || (name.is_empty() && !from.scopes.is_empty()) {
                        return;
                    }
                    let scope = *symbol_scopes.entry(symbol).or_insert_with(|| {
                        let function = merger.symbol_function(name);
                        merger.code.add_scope(function, NO_SCOPE, Location::default())
                    });
                    merger.code.add_row(Row { start: range.start, end: range.end, scope, location });
                });
            }
        }
    }
}

/// The lists below hold each number plus one. They then start as zeros, which cost nothing until they are touched.
const UNMERGED: u32 = 0;

/// A unit, and the merged numbers of what has been taken from it.
struct Contributor<'a> {
    unit: &'a PackedCode,
    tables: Tables<'a>,
    functions: Vec<u32>,
    scopes: Vec<u32>,
}

impl<'a> Contributor<'a> {
    fn new(unit: &'a PackedCode, tables: &'a [u8]) -> Self {
        let tables = unit.tables(tables);
        let (functions, scopes) =
            (vec![UNMERGED; unit.functions.len()], vec![UNMERGED; tables.scope_count()]);
        Self { unit, tables, functions, scopes }
    }
}

/// A [`Contributor`] whose rows are being read.
struct Numbers<'a> {
    unit: &'a PackedCode,
    tables: &'a Tables<'a>,
    functions: &'a mut [u32],
    scopes: &'a mut [u32],
}

struct Merger<'a> {
    /// Its names are only numbered so far.
    code: Code,
    pool: &'a mut Names,
    /// The merged number of each of the pool's names, and the reverse.
    renamed: Vec<Name>,
    used: Vec<Name>,
    functions: HashMap<Function, u32>,
}

impl<'a> Merger<'a> {
    fn new(pool: &'a mut Names) -> Self {
        let renamed = vec![Name::EMPTY; pool.len()];
        Self { code: Code::default(), pool, renamed, used: Vec::new(), functions: HashMap::new() }
    }

    #[inline]
    fn name(&mut self, from: &Numbers<'_>, name: Name) -> Name {
        self.pooled_name(from.unit.pooled[name.index()])
    }

    #[inline]
    fn pooled_name(&mut self, name: Name) -> Name {
        let renamed = &mut self.renamed[name.index()];
        if *renamed == Name::EMPTY && name != Name::EMPTY {
            self.used.push(name);
            *renamed = Name::at(self.used.len() as u32);
        }
        *renamed
    }

    fn symbol_function(&mut self, name: &[u8]) -> u32 {
        let name = self.pool.intern(name);
        self.renamed.resize(self.pool.len(), Name::EMPTY);
        let function = Function { name: self.pooled_name(name), start_line: 0 };
        self.code.functions.push(function);
        self.code.functions.len() as u32 - 1
    }

    #[inline]
    fn location(&mut self, from: &Numbers<'_>, location: Location) -> Location {
        Location { file: self.name(from, location.file), ..location }
    }

    #[inline]
    fn scope(&mut self, from: &mut Numbers<'_>, index: u32) -> u32 {
        match from.scopes[index as usize] {
            UNMERGED => self.add_scope(from, index),
            merged => merged - 1,
        }
    }

    /// Recurses at most `MAX_DEPTH` deep.
    fn add_scope(&mut self, from: &mut Numbers<'_>, index: u32) -> u32 {
        let Scope { function, parent, call } = from.tables.scope(index);
        let parent = if parent == NO_SCOPE { NO_SCOPE } else { self.scope(from, parent) };
        let (function, call) = (self.function(from, function), self.location(from, call));
        from.scopes[index as usize] = self.code.add_scope(function, parent, call) + 1;
        from.scopes[index as usize] - 1
    }

    #[inline]
    fn function(&mut self, from: &mut Numbers<'_>, index: u32) -> u32 {
        if from.functions[index as usize] == UNMERGED {
            let function = from.unit.functions[index as usize];
            let function = Function { name: self.name(from, function.name), ..function };
            from.functions[index as usize] = *self.functions.entry(function).or_insert_with(|| {
                self.code.functions.push(function);
                self.code.functions.len() as u32
            });
        }
        from.functions[index as usize] - 1
    }
}
