//! Tables whose columns are each as narrow as their largest value allows.

use crate::bits;

/// Columns of the heads table: offset and length.
pub type Heads<'a> = Table<'a, 2>;
/// Columns of the files table: the path's offset and length. Paths are few and hot, so they have no head.
pub type Files<'a> = Table<'a, 2>;
/// Columns of the functions table: the name's head, offset and length; the home
/// file; the base line; and 1 if the base line is the function's start line.
pub type Functions<'a> = Table<'a, 6>;
/// The one column of the name order: a symbol's number.
pub type NameOrder<'a> = Table<'a, 1>;

/// Columns that are read with one load.
const GROUP: usize = 3;

/// A packed table of `N` columns, each at most 32 bits wide.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a, const N: usize> {
    bytes: &'a [u8],
    len: u32,
    row_bits: u32,
    /// Whether each group of columns fits in one load, as in all but enormous tables.
    is_narrow: bool,
    starts: [u8; N],
    widths: [u8; N],
    masks: [u32; N],
}

impl<'a, const N: usize> Table<'a, N> {
    /// Reads the header and checks that the rows it claims are there.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut table = Self {
            bytes,
            len: 0,
            row_bits: 0,
            is_narrow: true,
            starts: [0; N],
            widths: [0; N],
            masks: [0; N],
        };
        if bytes.is_empty() {
            return Some(table);
        }
        let (len, rest) = bytes.split_first_chunk()?;
        let (widths, rows) = rest.split_first_chunk::<N>()?;
        for (column, &width) in widths.iter().enumerate() {
            if width > 32 {
                return None;
            }
            table.starts[column] = u8::try_from(table.row_bits).ok()?;
            table.masks[column] = bits::low(u64::MAX, width.into()) as u32;
            table.row_bits += u32::from(width);
        }
        table.bytes = rows;
        table.widths = *widths;
        table.is_narrow =
            widths.chunks(GROUP).all(|group| u32::from(group.iter().sum::<u8>()) <= bits::LOAD_BITS);
        table.len = u32::from_le_bytes(*len);
        // Rows without bits would let a tiny file claim a scan of billions.
        let needed = u64::from(table.len) * u64::from(table.row_bits.max(1));
        (needed.div_ceil(8) <= rows.len() as u64).then_some(table)
    }

    /// The number of rows.
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The row at `index`.
    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<[u32; N]> {
        if index >= self.len {
            return None;
        }
        let position = u64::from(index) * u64::from(self.row_bits);
        if !self.is_narrow {
            return Some(self.get_wide(position));
        }
        let (mut row, mut word) = ([0; N], 0);
        for (column, value) in row.iter_mut().enumerate() {
            if column % GROUP == 0 {
                word = bits::load(
                    self.bytes,
                    position + if column == 0 { 0 } else { self.starts[column].into() },
                );
            }
            *value = word as u32 & self.masks[column];
            word = word.wrapping_shr(self.widths[column].into());
        }
        Some(row)
    }

    #[cold]
    #[inline(never)]
    fn get_wide(&self, position: u64) -> [u32; N] {
        core::array::from_fn(|column| {
            bits::load(self.bytes, position + u64::from(self.starts[column])) as u32 & self.masks[column]
        })
    }

    /// The first of `rows` that is not `before`, if they are in that order.
    pub fn partition_point(&self, rows: core::ops::Range<u32>, before: impl Fn([u32; N]) -> bool) -> u32 {
        let (mut low, mut high) = (rows.start, rows.end);
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle).is_some_and(&before) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Where a row would start, for prefetching.
    #[inline(always)]
    pub fn row_address(&self, index: u32) -> *const u8 {
        self.bytes.as_ptr().wrapping_add((u64::from(index) * u64::from(self.row_bits) / 8) as usize)
    }
}

/// Packs `rows`.
#[cfg(feature = "write")]
pub fn write<const N: usize>(rows: &[[u32; N]]) -> alloc::vec::Vec<u8> {
    write_from(rows.iter().copied())
}

/// As [`write`], for rows that are made as they are needed. It goes through them twice.
#[cfg(feature = "write")]
pub fn write_from<const N: usize>(
    rows: impl ExactSizeIterator<Item = [u32; N]> + Clone,
) -> alloc::vec::Vec<u8> {
    let used =
        rows.clone().fold([0; N], |used, row| core::array::from_fn(|column| used[column] | row[column]));
    let mut widths = used.map(|used| bits::width(used.into()) as u8);
    widths[0] = widths[0].max(1);
    let row_bits: u32 = widths.iter().map(|&width| u32::from(width)).sum();
    let mut bytes = alloc::vec::Vec::with_capacity(4 + N + (rows.len() * row_bits as usize).div_ceil(8));
    bytes.extend_from_slice(&(rows.len() as u32).to_le_bytes());
    bytes.extend_from_slice(&widths);
    let mut writer = bits::Writer::new(&mut bytes);
    for row in rows {
        let fields = row.into_iter().zip(widths);
        if row_bits <= u64::BITS {
            let joined = fields.rfold(0, |joined, (value, width)| joined << width | u64::from(value));
            writer.push(joined, row_bits);
        } else {
            fields.for_each(|(value, width)| writer.push(value.into(), width.into()));
        }
    }
    writer.finish();
    bytes
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::*;
    use alloc::vec::Vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn rows_read_back(rows in prop::collection::vec(any::<[u32; 3]>(), 0..20), shifts in any::<[u8; 3]>()) {
            let rows: Vec<[u32; 3]> = rows
                .iter()
                .map(|row| core::array::from_fn(|i| row[i].checked_shr(u32::from(shifts[i]) % 33).unwrap_or(0)))
                .collect();
            let bytes = write(&rows);
            let table = Table::<3>::parse(&bytes).unwrap();
            prop_assert_eq!((0..).map_while(|index| table.get(index)).collect::<Vec<_>>(), rows);
        }
    }
}
