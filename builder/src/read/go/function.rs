//! One function's lines and inlined calls.

use super::table::{PcValues, Pclntab, string_at};
use super::version::Version;
use crate::model::layers::{self, Layer};
use crate::model::names::Name;
use crate::model::{Code, Location, NO_SCOPE, Row};
use crate::options::Options;
use foldhash::{HashMap, HashMapExt};
use symidx_format::limits::MAX_DEPTH;

/// Positions among a function's per-PC tables and its data pointers.
const INLINE_INDEX_TABLE: u64 = 2;
const INLINE_TREE_DATA: u64 = 3;

/// An entry of a function's tree of inlined calls.
struct InlinedCall<'a> {
    name: &'a [u8],
    /// The address of an instruction that has the call's position. Go calls it `parentPc`.
    mark: u64,
    start_line: u32,
}

pub struct FunctionReader<'f, 'a> {
    pub table: &'f Pclntab<'a>,
    pub options: &'f Options<'f>,
    /// The function's record, after its entry address.
    pub record: &'a [u8],
    pub range: std::ops::Range<u64>,
    pub code: &'f mut Code,
    /// By offset among the file names.
    pub paths: &'f mut HashMap<u64, Name>,
}

impl<'a> FunctionReader<'_, 'a> {
    fn field(&self, index: u64) -> Option<u64> {
        self.table.field(self.record, index * 4, 4)
    }

    pub fn add(&mut self) -> Option<()> {
        let table = self.table;
        let name = table.function_name(self.field(0)?)?;
        let start_line = if table.version >= Version::Go120 { self.field(8)? } else { 0 };
        let function = self.code.add_function(name, start_line as u32);
        let outer = self.code.add_scope(function, NO_SCOPE, Location::default());
        if self.options.symbols_only {
            let std::ops::Range { start, end } = self.range;
            self.code.add_row(Row { start, end, scope: outer, location: Location::default() });
            return Some(());
        }

        let locations = self.locations()?;
        let (indexes, tree) = self.inline_tables()?;
        let mut scopes = HashMap::new();
        let mut rest = &indexes[..];
        for located in &locations {
            let mut pieces = Vec::new();
            layers::split(located.start..located.end, &mut rest, |range, index| {
                pieces.push((range, index.unwrap_or(-1)))
            });
            for (range, index) in pieces {
                let (scope, location) = match tree {
                    _ if index < 0 => (outer, located.value),
                    Some(tree) => (
                        self.inlined_scope(index, tree, &indexes, &locations, &mut scopes, outer)?,
                        located.value,
                    ),
                    // The line is the callee's, whose name is out of reach: it must not pass as the caller's.
                    None => (outer, Location::default()),
                };
                self.code.add_row(Row { start: range.start, end: range.end, scope, location });
            }
        }
        Some(())
    }

    fn pc_values(&self, offset: u64) -> Option<PcValues> {
        self.table.pc_values(offset, &self.range)
    }

    fn locations(&mut self) -> Option<Vec<Layer<Location>>> {
        let (files, lines) = (self.pc_values(self.field(4)?)?, self.pc_values(self.field(5)?)?);
        let mut pieces = Vec::new();
        let mut rest = &files[..];
        for line in lines {
            layers::split(line.start..line.end, &mut rest, |range, file| {
                pieces.push((range, file, line.value))
            });
        }
        let unit = self.field(7)?;
        let located = pieces.into_iter().map(|(range, file, line)| {
            let file = file.and_then(|file| self.path(unit + u64::try_from(file).ok()?)).unwrap_or_default();
            Layer::new(range, Location { file, line: line.try_into().unwrap_or(0), column: 0 })
        });
        Some(located.collect())
    }

    fn path(&mut self, number: u64) -> Option<Name> {
        let offset = self.table.field(self.table.unit_files, number * 4, 4)?;
        if let Some(&path) = self.paths.get(&offset) {
            return Some(path);
        }
        let mut path = string_at(self.table.file_names, offset)?.to_vec();
        self.options.map_path(&mut path);
        Some(*self.paths.entry(offset).or_insert(self.code.names.intern(&path)))
    }

    /// Each address's index in the tree of inlined calls, and the tree if it can be reached.
    fn inline_tables(&self) -> Option<(PcValues, Option<&'a [u8]>)> {
        let table = self.table;
        let first_table = table.fixed_field_count();
        let (table_count, data_count) = (self.field(6)?, table.field(self.record, first_table * 4 - 1, 1)?);
        if table_count <= INLINE_INDEX_TABLE || data_count <= INLINE_TREE_DATA {
            return Some((Vec::new(), None));
        }
        let data = (first_table + table_count) * 4;
        let tree = if table.version >= Version::Go118 {
            table.field(self.record, data + INLINE_TREE_DATA * 4, 4)?
        } else {
            table.field(
                self.record,
                data.next_multiple_of(table.word) + INLINE_TREE_DATA * table.word,
                table.word,
            )?
        };
        let tree = table.data_base.and_then(|base| table.file.bytes_at(base.checked_add(tree)?));
        Some((self.pc_values(self.field(first_table + INLINE_INDEX_TABLE)?)?, tree))
    }

    fn inlined_call(&self, tree: &[u8], index: i32) -> Option<InlinedCall<'a>> {
        let field = |size: u64, offset: u64| self.table.field(tree, index as u64 * size + offset, 4);
        let (name, mark, start_line) = match self.table.version {
            Version::Go120 => (field(16, 4)?, field(16, 8)?, field(16, 12)?),
            _ => (field(20, 12)?, field(20, 16)?, 0),
        };
        Some(InlinedCall {
            name: self.table.function_name(name)?,
            mark: self.range.start.checked_add(mark)?,
            start_line: start_line as u32,
        })
    }

    fn inlined_scope(
        &mut self,
        index: i32,
        tree: &[u8],
        indexes: &[Layer<i32>],
        locations: &[Layer<Location>],
        scopes: &mut HashMap<i32, (u32, usize)>,
        outer: u32,
    ) -> Option<u32> {
        // Collect the calls that have no scope yet, innermost first.
        let mut calls = Vec::new();
        let mut next = index;
        while next >= 0 && !scopes.contains_key(&next) && calls.len() < MAX_DEPTH {
            let inlined = self.inlined_call(tree, next)?;
            // The compiler marks each call with an instruction that has the call's position.
            let (mut caller, mut call) =
                (layers::find(indexes, inlined.mark).map_or(-1, |layer| layer.value), Location::default());
            // When it drops a mark, it leaves the function's first address. If inlined code starts there, the
            // marks lead in a circle. Callers are numbered before callees, and no mark is in its own call's code.
            if caller >= next || (caller >= 0 && self.inlined_call(tree, caller)?.mark == inlined.mark) {
                caller = -1;
            } else if let Some(located) = layers::find(locations, inlined.mark) {
                call = located.value;
            }
            calls.push((next, inlined.name, inlined.start_line, call));
            next = caller;
        }
        let (mut scope, mut frames) = scopes.get(&next).copied().unwrap_or((outer, 1));
        for (index, name, start_line, call) in calls.into_iter().rev() {
            let function = self.code.add_function(name, start_line);
            scope = self.code.add_scope(function, scope, call);
            frames += 1;
            scopes.insert(index, (scope, frames));
        }
        (frames <= MAX_DEPTH).then_some(scope)
    }
}
