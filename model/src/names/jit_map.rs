//! The text in which a JIT compiler names its code.

use super::table::{NameTable, NamedRange};
use std::collections::BTreeMap;
use symidx_base::text::parse_hex;

/// A JIT's functions by address. Code is recompiled in place, so a function replaces those that it overlaps.
#[derive(Default)]
pub(super) struct Latest(BTreeMap<u64, NamedRange>);

impl Latest {
    pub fn insert(&mut self, new: NamedRange) {
        while let Some((&old, range)) = self.0.range(..new.start.saturating_add(new.extent)).next_back()
            && old.saturating_add(range.extent) > new.start
        {
            self.0.remove(&old);
        }
        self.0.insert(new.start, new);
    }
}

impl From<Latest> for NameTable {
    fn from(latest: Latest) -> Self {
        Self { ranges: latest.0.into_values().collect(), is_sized: true }
    }
}

/// Reads lines of `START SIZE NAME`.
pub fn parse_perf_map(text: &str) -> NameTable {
    let mut latest = Latest::default();
    // A line without its newline is still being written.
    for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let mut fields = line.trim().splitn(3, ' ');
        let mut number = || parse_hex(fields.next()?);
        let (Some(start), Some(extent @ 1..), Some(name)) = (number(), number(), fields.next()) else {
            continue;
        };
        latest.insert(NamedRange::new(name.trim_start(), start, extent, b't'));
    }
    latest.into()
}

#[cfg(test)]
mod tests {
    use super::parse_perf_map;

    #[test]
    fn later_lines_replace_earlier_ones_and_an_unfinished_one_waits() {
        let table = parse_perf_map("10 20 old\n40 8 JS:a b.js:1\nrubbish\n0x18 0x4 new\n50 8 unfini");
        let names: Vec<_> = table.ranges.iter().map(|range| (range.start, &*range.name)).collect();
        assert_eq!(names, [(0x18, "new"), (0x40, "JS:a b.js:1")]);
    }
}
