//! Names that come as text at run time: kallsyms and JIT maps.

use std::collections::BTreeMap;

/// One name and the addresses it answers for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedRange {
    /// The name.
    pub name: Box<str>,
    /// Its address.
    pub start: u64,
    /// How many bytes it answers for.
    pub extent: u64,
    /// Its type, as `nm` prints it.
    pub kind: u8,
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

    /// Reads `perf-PID.map`: lines of `START SIZE NAME`. Code is recompiled in
    /// place, so a line replaces those it overlaps.
    pub fn from_perf_map(text: &str) -> Self {
        let mut ranges: BTreeMap<u64, NamedRange> = BTreeMap::new();
        // A line without its newline is still being written.
        for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let mut fields = line.trim().splitn(3, ' ');
            let mut number = || crate::query::parse_hex(fields.next()?);
            let (Some(start), Some(extent @ 1..), Some(name)) = (number(), number(), fields.next()) else {
                continue;
            };
            while let Some((&old, range)) = ranges.range(..start.saturating_add(extent)).next_back()
                && old.saturating_add(range.extent) > start
            {
                ranges.remove(&old);
            }
            ranges.insert(start, NamedRange { name: name.trim_start().into(), start, extent, kind: b't' });
        }
        Self { ranges: ranges.into_values().collect(), is_sized: true }
    }
}
