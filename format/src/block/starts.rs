//! Where each row starts within its window.
//!
//! A start takes one byte, its offset within a half of the window, and the
//! header counts each half's rows. A vector comparison then finds a row in
//! constant time, with no branch to mispredict.

/// The bytes of code in half a window.
pub const HALF: u32 = super::WINDOW_SIZE as u32 / 2;

/// Starts that are compared at once. Few halves have more.
const LANES: usize = 64;

/// The last row that starts at or before `offset`. `starts` may run on past the last row's.
#[inline(always)]
pub fn find(starts: &[u8], [low_rows, high_rows]: [u32; 2], offset: u32) -> Option<u32> {
    let (skipped, rows) =
        core::hint::select_unpredictable(offset < HALF, (0, low_rows), (low_rows, high_rows));
    let half = starts.get(skipped as usize..)?;
    let reached = match half.first_chunk() {
        Some(lanes) if rows as usize <= LANES => count_in_lanes(lanes, rows as u8, offset as u8),
        _ => count_by_halving(half.get(..rows as usize)?, offset as u8),
    };
    (skipped + reached).checked_sub(1)
}

/// How many of the first `rows` lanes are at most `limit`. It compiles to SSE2 or NEON.
#[inline(always)]
fn count_in_lanes(lanes: &[u8; LANES], rows: u8, limit: u8) -> u32 {
    let mut counts = [0u8; 16];
    for (chunk, first) in lanes.as_chunks::<16>().0.iter().zip([0i8, 16, 32, 48]) {
        for lane in 0..16 {
            counts[lane] += u8::from((chunk[lane] <= limit) & (first + (lane as i8) < rows as i8));
        }
    }
    counts.iter().fold(0u8, |sum, &count| sum.wrapping_add(count)).into()
}

#[inline(never)]
fn count_by_halving(starts: &[u8], limit: u8) -> u32 {
    starts.partition_point(|&start| start <= limit) as u32
}

/// Every row's start, in order.
pub fn iter(starts: &[u8], [low_rows, high_rows]: [u32; 2]) -> impl Iterator<Item = u32> {
    (starts.iter().zip(0..low_rows + high_rows))
        .map(move |(&start, row)| u32::from(start) + if row < low_rows { 0 } else { HALF })
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;
    use proptest::prelude::*;
    use std::vec::Vec;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Dense halves, and a block with nothing after it, take the scalar search.
        #[test]
        fn both_searches_agree_with_a_scan(
            starts in prop_oneof![0..130usize, 0..2000usize].prop_flat_map(|n| prop::collection::vec(0..512u32, n)),
            following in prop::collection::vec(any::<u8>(), LANES),
        ) {
            let mut starts = starts;
            starts.sort_unstable();
            starts.dedup();
            let low_rows = starts.partition_point(|&start| start < HALF) as u32;
            let rows = [low_rows, starts.len() as u32 - low_rows];
            let bytes: Vec<u8> = starts.iter().map(|&start| start as u8).chain(following).collect();

            prop_assert_eq!(&iter(&bytes, rows).collect::<Vec<_>>(), &starts);
            for offset in 0..512 {
                let expected = starts.iter().rposition(|&start| start <= offset).map(|row| row as u32);
                prop_assert_eq!(find(&bytes, rows, offset), expected);
                prop_assert_eq!(find(&bytes[..starts.len()], rows, offset), expected);
            }
        }
    }
}
