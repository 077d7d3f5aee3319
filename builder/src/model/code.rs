//! Functions, inlined calls and lines.

use super::names::{Name, Names};
use symidx_base::memory::reserve_sparingly;

/// Which source each byte of code came from.
#[derive(Debug, Default)]
pub struct Code {
    /// Function names and paths.
    pub names: Names,
    pub functions: Vec<Function>,
    /// A scope's parent comes before it.
    pub scopes: Vec<Scope>,
    /// Sorted, disjoint and not empty.
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: Name,
    /// 0 if unknown.
    pub start_line: u32,
}

/// The parent of an outer scope, and the scope of a row that has only a line so far.
pub const NO_SCOPE: u32 = u32::MAX;

/// A function's own code, or one inlined call of it.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub function: u32,
    pub parent: u32,
    /// Where the parent calls it.
    pub call: Location,
}

/// A place in the source. What is unknown is empty or 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub file: Name,
    pub line: u32,
    pub column: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub start: u64,
    pub end: u64,
    pub scope: u32,
    pub location: Location,
}

impl Code {
    pub fn add_function(&mut self, name: &[u8], start_line: u32) -> u32 {
        self.functions.push(Function { name: self.names.intern(name), start_line });
        self.functions.len() as u32 - 1
    }

    pub fn add_scope(&mut self, function: u32, parent: u32, call: Location) -> u32 {
        reserve_sparingly(&mut self.scopes, 1);
        self.scopes.push(Scope { function, parent, call });
        self.scopes.len() as u32 - 1
    }

    /// Appends `row`, joining it to the last if they say the same.
    #[inline]
    pub fn add_row(&mut self, row: Row) {
        match self.rows.last_mut() {
            Some(last)
                if last.end == row.start && last.scope == row.scope && last.location == row.location =>
            {
                last.end = row.end;
            }
            _ => {
                reserve_sparingly(&mut self.rows, 1);
                self.rows.push(row);
            }
        }
    }
}
