//! Where each row starts within its window.
//!
//! A start takes one byte, its offset within a half of the window, and the
//! header counts each half's rows. On x86-64 a vector comparison then finds a row in
//! constant time, with no branch to mispredict.

/// The bytes of code in half a window.
pub const HALF: u32 = super::WINDOW_SIZE as u32 / 2;

/// Starts that are compared at once. Few halves have more.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
const LANES: usize = 64;

/// The last row that starts at or before `offset`. `starts` may run on past the last row's.
#[inline(always)]
pub fn find(starts: &[u8], [low_rows, high_rows]: [u32; 2], offset: u32) -> Option<u32> {
    let (skipped, rows) =
        core::hint::select_unpredictable(offset < HALF, (0, low_rows), (low_rows, high_rows));
    let half = starts.get(skipped as usize..)?;
    let reached = count_in_lanes(half, rows, offset as u8)
        .or_else(|| Some(count_by_halving(half.get(..rows as usize)?, offset as u8)))?;
    (skipped + reached).checked_sub(1)
}

/// How many of the first `rows` starts are at most `limit`, if [`LANES`] of them can tell.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[inline(always)]
#[allow(unsafe_code)]
fn count_in_lanes(starts: &[u8], rows: u32, limit: u8) -> Option<u32> {
    use core::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_set1_epi8,
    };

    let mut reached = 0u64;
    for (chunk, shift) in starts.first_chunk::<LANES>()?.as_chunks::<16>().0.iter().zip([0, 16, 32, 48]) {
        // SAFETY: the target has SSE2, and the load takes the chunk's 16 bytes at any alignment.
        let mask = unsafe {
            let lanes = _mm_loadu_si128(chunk.as_ptr().cast());
            _mm_movemask_epi8(_mm_cmpeq_epi8(lanes, _mm_min_epu8(lanes, _mm_set1_epi8(limit as i8))))
        };
        reached |= u64::from(mask as u32) << shift;
    }
    let count = reached.trailing_ones();
    (count < LANES as u32).then_some(count.min(rows))
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
fn count_in_lanes(_: &[u8], _: u32, _: u8) -> Option<u32> {
    None
}

#[cfg_attr(target_arch = "x86_64", inline(never))]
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
