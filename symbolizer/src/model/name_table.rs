//! Names that come as text at run time: kallsyms and JIT maps.

use super::address::LinkAddress;
use super::symbol::Symbol;
use std::sync::Arc;

/// One name and the addresses it answers for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NamedRange {
    /// The name.
    pub name: Box<str>,
    /// Its address.
    pub start: u64,
    /// How many bytes it answers for.
    pub extent: u64,
    /// Its type, as `nm` prints it.
    pub kind: u8,
    /// By offset. Only a BPF program has any.
    lines: Box<[SourceLine]>,
}

/// Where the code from one offset in a symbol up to the next came from. A line or column of 0 is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourceLine {
    pub offset: u32,
    pub file: Arc<str>,
    pub line: u32,
    pub column: u32,
}

impl NamedRange {
    pub fn new(name: impl Into<Box<str>>, start: u64, extent: u64, kind: u8) -> Self {
        Self { name: name.into(), start, extent, kind, lines: Box::default() }
    }

    #[cfg(feature = "snapshot")]
    pub fn lines(&self) -> &[SourceLine] {
        &self.lines
    }

    /// Of several lines at one offset the last counts, since the others have no code.
    pub fn set_lines(&mut self, mut lines: Vec<SourceLine>) {
        lines.sort_by_key(|line| line.offset);
        self.lines = lines.into();
    }

    pub fn line_at(&self, offset: u64) -> Option<&SourceLine> {
        self.lines[..self.lines.partition_point(|line| u64::from(line.offset) <= offset)].last()
    }
}

/// Whether `nm` gives code this type.
pub(crate) fn is_code(kind: u8) -> bool {
    b"TtWw".contains(&kind)
}

/// Ranges by start. Only aliases overlap, and the preferred one comes last.
#[derive(Debug, Default)]
pub(crate) struct NameTable {
    pub ranges: Vec<NamedRange>,
    /// Whether extents are true sizes.
    pub is_sized: bool,
}

impl NameTable {
    pub fn find(&self, address: u64) -> Option<&NamedRange> {
        let before = &self.ranges[..self.ranges.partition_point(|range| range.start <= address)];
        before.last().filter(|range| address - range.start < range.extent)
    }

    pub fn symbol<'a>(&self, range: &'a NamedRange) -> Symbol<'a> {
        Symbol {
            name: (*range.name).into(),
            start: LinkAddress(range.start),
            size: self.is_sized.then_some(range.extent),
            extent: range.extent,
            is_code: is_code(range.kind),
        }
    }
}
