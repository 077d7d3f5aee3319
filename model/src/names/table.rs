//! Symbols, and the table that holds those which come as text at run time.

use crate::address::LinkAddress;
use std::sync::Arc;
use symidx_reader::Text;

/// A function, variable or label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, mangled.
    pub name: Text<'a>,
    /// Where it starts.
    pub start: LinkAddress,
    /// Its size, if its source gives one.
    pub size: Option<u64>,
    /// How many bytes it answers for.
    pub extent: u64,
    /// Whether it names code rather than data.
    pub is_code: bool,
    /// Whether its code is that of [several functions](crate::Answer::folded).
    pub is_folded: bool,
}

impl<'a> From<symidx_reader::Symbol<'a>> for Symbol<'a> {
    #[inline]
    fn from(symbol: symidx_reader::Symbol<'a>) -> Self {
        let symidx_reader::Symbol { name, start, size, extent, is_code, is_folded, .. } = symbol;
        Self {
            name,
            start: LinkAddress(start),
            size: (size != 0).then_some(size),
            extent,
            is_code,
            is_folded,
        }
    }
}

/// One name and the addresses it answers for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedRange {
    /// The name.
    pub name: Box<str>,
    /// Its address.
    pub start: u64,
    /// How many bytes it answers for.
    pub extent: u64,
    /// Its type, as `nm` prints it.
    pub kind: u8,
    /// By offset. Only a BPF program and a jitdump's function have any.
    lines: Arc<[SourceLine]>,
}

/// Where the code from one offset in a symbol up to the next came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// From the symbol's start.
    pub offset: u32,
    /// The source file.
    pub file: Arc<str>,
    /// The line, or 0.
    pub line: u32,
    /// The column, or 0.
    pub column: u32,
}

impl NamedRange {
    /// A range without lines.
    pub fn new(name: impl Into<Box<str>>, start: u64, extent: u64, kind: u8) -> Self {
        Self { name: name.into(), start, extent, kind, lines: Arc::default() }
    }

    /// Its lines, by offset.
    pub fn lines(&self) -> &[SourceLine] {
        &self.lines
    }

    /// Of several lines at one offset the last counts, since the others have no code.
    pub fn set_lines(&mut self, mut lines: Vec<SourceLine>) {
        lines.sort_by_key(|line| line.offset);
        self.lines = lines.into();
    }

    /// The line of the code at `offset` in it.
    pub fn line_at(&self, offset: u64) -> Option<&SourceLine> {
        self.lines[..self.lines.partition_point(|line| u64::from(line.offset) <= offset)].last()
    }
}

/// Whether `nm` gives code this type.
pub fn is_code(kind: u8) -> bool {
    b"TtWw".contains(&kind)
}

/// Ranges by start. Only aliases overlap, and the preferred one comes last.
#[derive(Debug, Default)]
pub struct NameTable {
    /// Its names.
    pub ranges: Vec<NamedRange>,
    /// Whether extents are true sizes.
    pub is_sized: bool,
}

impl NameTable {
    pub(crate) fn find(&self, address: u64) -> Option<&NamedRange> {
        let before = &self.ranges[..self.ranges.partition_point(|range| range.start <= address)];
        before.last().filter(|range| address - range.start < range.extent)
    }

    pub(crate) fn symbol<'a>(&self, range: &'a NamedRange) -> Symbol<'a> {
        Symbol {
            name: (*range.name).into(),
            start: LinkAddress(range.start),
            size: self.is_sized.then_some(range.extent),
            extent: range.extent,
            is_code: is_code(range.kind),
            is_folded: false,
        }
    }
}
