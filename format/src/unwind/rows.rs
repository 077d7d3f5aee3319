//! Which rule holds where: pages of runs, each a length and a rule's number.

use core::ops::Range;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The most runs in a page, which bounds a lookup's scan.
const PAGE_RUNS: usize = 32;

/// Consecutive runs. The next page's offset, or the end of the runs section, ends them.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Page {
    /// Where the first run starts.
    pub address: U64,
    /// Where its bytes start in the runs section.
    pub offset: U32,
}

/// Addresses that share a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The addresses; never empty.
    pub range: Range<u64>,
    /// The rule's position among its object's; `None` in a gap.
    pub rule: Option<u32>,
}

/// The runs of one page. An item is `None` where the bytes are corrupt, and is then the last.
#[derive(Clone, Debug, Default)]
pub struct Runs<'a> {
    bytes: &'a [u8],
    address: u64,
    count: usize,
}

impl<'a> Runs<'a> {
    /// The runs of `pages[position]`, given the whole of both sections.
    #[inline]
    pub fn of_page(pages: &[Page], position: usize, runs: &'a [u8]) -> Option<Self> {
        let (page, later) = pages.get(position..)?.split_first()?;
        let end = later.first().map_or(runs.len(), |next| next.offset.get() as usize);
        Some(Self {
            bytes: runs.get(page.offset.get() as usize..end)?,
            address: page.address.get(),
            count: 0,
        })
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.bytes.split_first()?;
            self.bytes = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    fn run(&mut self) -> Option<Run> {
        let (start, length, rule) = (self.address, self.number()?, u32::try_from(self.number()?).ok()?);
        self.address = start.checked_add(length)?;
        self.count += 1;
        (length != 0 && self.count <= PAGE_RUNS)
            .then(|| Run { range: start..self.address, rule: rule.checked_sub(1) })
    }
}

impl Iterator for Runs<'_> {
    type Item = Option<Run>;

    #[inline(always)]
    fn next(&mut self) -> Option<Option<Run>> {
        if self.bytes.is_empty() {
            return None;
        }
        let run = self.run();
        if run.is_none() {
            self.bytes = &[];
        }
        Some(run)
    }
}

/// Appends one object's rows, which are sorted, disjoint and not empty.
#[cfg(feature = "write")]
pub fn write_rows(
    rows: impl IntoIterator<Item = (Range<u64>, u32)>,
    pages: &mut alloc::vec::Vec<Page>,
    runs: &mut alloc::vec::Vec<u8>,
) {
    let (mut count, mut end) = (PAGE_RUNS, 0);
    for (range, rule) in rows {
        let has_gap = range.start != end;
        // A gap between pages costs nothing.
        if count + usize::from(has_gap) >= PAGE_RUNS {
            pages.push(Page { address: range.start.into(), offset: (runs.len() as u32).into() });
            count = 0;
            end = range.start;
        }
        for (length, number) in [(range.start - end, 0), (range.end - range.start, u64::from(rule) + 1)] {
            if length == 0 {
                continue;
            }
            count += 1;
            for mut value in [length, number] {
                while value >= 0x80 {
                    runs.push(value as u8 | 0x80);
                    value >>= 7;
                }
                runs.push(value as u8);
            }
        }
        end = range.end;
    }
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::*;
    use alloc::vec::Vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn rows_read_back(steps in prop::collection::vec((0..3u64, 1..300u64, 0..48u32, 0..300u32), 0..120)) {
            let mut end = 0;
            let rows: Vec<_> = (steps.into_iter())
                .map(|(gap, length, shift, rule)| {
                    let start = end + (gap << shift);
                    end = start + (length << (shift / 2));
                    (start..end, rule)
                })
                .collect();
            let (mut pages, mut runs) = (Vec::new(), Vec::new());
            write_rows(rows.clone(), &mut pages, &mut runs);
            let read = (0..pages.len()).flat_map(|page| Runs::of_page(&pages, page, &runs).unwrap());
            let read = read.map(Option::unwrap).filter_map(|run| Some((run.range, run.rule?)));
            prop_assert_eq!(read.collect::<Vec<_>>(), rows);
        }
    }
}
