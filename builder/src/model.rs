//! What an index says, apart from both where it came from and how it is stored.

use crate::layers::Layer;
use crate::names::{Name, Names};
use std::ops::Range;
use symidx_format::types::TypeKind;
use symidx_format::unwind::Rule;

/// One ELF file.
#[derive(Debug, Default)]
pub struct Object {
    pub name: Vec<u8>,
    pub kernel_release: Vec<u8>,
    pub build_id: Vec<u8>,
    pub debug_digest: u64,
    pub machine: u16,
    /// Bits from `symidx_format::records::object_flags`.
    pub flags: u32,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub symbols: Symbols,
    pub code: Code,
}

/// What a stack walker needs of an [`Object`]. Either part is empty unless it was asked for.
#[derive(Debug, Default)]
pub struct WalkerData {
    pub unwind: Unwind,
    /// By the name that each was asked for by.
    pub types: Vec<(String, Layout)>,
}

#[derive(Debug, Default)]
pub struct Unwind {
    pub rules: Vec<Rule>,
    /// Sorted, disjoint and not empty, each with its rule's position.
    pub rows: Vec<Layer<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub kind: TypeKind,
    pub size: u64,
    /// In declaration order, each followed by those nested in it.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its path from the outermost type.
    pub name: String,
    pub type_name: String,
    pub bit_offset: u64,
    /// The bytes that it lies in, if its type is defined.
    pub size: Option<u64>,
    /// 0 unless it is a bit field.
    pub bit_size: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub address: u64,
    pub memory_size: u64,
    pub file_offset: u64,
    pub file_size: u64,
    pub flags: u32,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: Vec<u8>,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    pub flags: u64,
}

/// Symbols by address. Among aliases the preferred name comes last.
#[derive(Debug, Default)]
pub struct Symbols {
    pub names: Names,
    pub list: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub name: Name,
    pub address: u64,
    /// How many bytes it answers for; at least 1.
    pub extent: u64,
    pub is_sized: bool,
    pub is_code: bool,
    pub binding: Binding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

impl Symbol {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.extent)
    }
}

impl Symbols {
    /// The names that start at `address`, the preferred one first.
    pub fn names_at(&self, address: u64) -> impl Iterator<Item = &[u8]> + Clone {
        let before = &self.list[..self.list.partition_point(|symbol| symbol.address <= address)];
        before
            .iter()
            .rev()
            .take_while(move |symbol| symbol.address == address)
            .map(|symbol| self.names.get(symbol.name))
    }
}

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
            _ => self.rows.push(row),
        }
    }
}
