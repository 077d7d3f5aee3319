//! Where each row starts within its window, in Elias-Fano coding.
//!
//! The window is cut into 32 buckets of 16 bytes. The upper part has a 1 for
//! each row and a 0 closing each bucket; the lower part has each row's offset
//! within its bucket. That is under six bits a row, searched in constant time.

use super::header::HEADER_BITS;
use crate::bits;
use core::hint::select_unpredictable;

const LOW_BITS: u32 = 4;
const BUCKETS: u32 = 1 << (super::WINDOW_BITS - LOW_BITS);
/// Whole bytes that one load returns.
const WORD_BITS: u32 = 56;
const BYTE_ONES: u64 = 0x0101_0101_0101_0101;

/// The bits that the starts of `rows` rows take.
#[inline(always)]
pub const fn size(rows: u32) -> u32 {
    BUCKETS + rows * (1 + LOW_BITS)
}

#[inline(always)]
fn low_part(block: &[u8], rows: u32, row: u32) -> u32 {
    bits::read(block, (HEADER_BITS + BUCKETS + rows + row * LOW_BITS).into(), LOW_BITS) as u32
}

/// Byte `n` of the result counts the set bits in bytes `0..=n` of `word`.
#[inline(always)]
fn running_counts(word: u64) -> u64 {
    let pairs = word - (word >> 1 & 0x5555_5555_5555_5555);
    let nibbles = (pairs & 0x3333_3333_3333_3333) + (pairs >> 2 & 0x3333_3333_3333_3333);
    ((nibbles + (nibbles >> 4)) & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(BYTE_ONES)
}

/// How many bytes of `counts` are at most `limit`. All are below 128.
#[inline(always)]
fn bytes_at_most(counts: u64, limit: u64) -> u32 {
    let at_most = (((limit * BYTE_ONES) | (BYTE_ONES << 7)) - counts) >> 7 & BYTE_ONES;
    (at_most.wrapping_mul(BYTE_ONES) >> 56) as u32
}

/// The position of the set bit of `word` that has `rank` set bits below it.
#[inline(always)]
fn select(word: u64, counts: u64, rank: u64) -> u32 {
    let shift = (bytes_at_most(counts, rank) * 8) & 63;
    let rank_in_byte = rank - ((counts << 8) >> shift & 0xff);
    // Spread the byte's bits over eight bytes, and repeat the trick.
    let spread = ((word >> shift & 0xff) * BYTE_ONES) & 0x8040_2010_0804_0201;
    let spread = (spread + 0x7f * BYTE_ONES) >> 7 & BYTE_ONES;
    shift + bytes_at_most(spread.wrapping_mul(BYTE_ONES), rank_in_byte)
}

/// The last row that starts at or before `offset`.
#[inline(always)]
pub fn find(block: &[u8], rows: u32, offset: u32) -> Option<u32> {
    let bucket = (offset >> LOW_BITS) % BUCKETS;
    let zeros_at = |position: u32| bits::low(!bits::load(block, (HEADER_BITS + position).into()), WORD_BITS);
    // Most blocks take two words, so which one holds the bucket is a coin toss: no branch may depend on it.
    let in_first_word = zeros_at(0).count_ones();
    let is_past = bucket >= in_first_word;
    let mut rank = u64::from(bucket - select_unpredictable(is_past, in_first_word, 0));
    let mut position = select_unpredictable(is_past, WORD_BITS, 0);
    loop {
        let zeros = zeros_at(position);
        let counts = running_counts(zeros);
        if counts >> 56 > rank {
            position += select(zeros, counts, rank);
            break;
        }
        rank -= counts >> 56;
        position += WORD_BITS;
        if position > BUCKETS + rows {
            return None;
        }
    }
    // `position` closes the bucket. Step back over its rows that start too late.
    let last = position.checked_sub(bucket + 1).filter(|&row| row < rows)?;
    let low = offset % (1 << LOW_BITS);
    let before = bits::load(block, (HEADER_BITS + position - 17).into());
    let in_bucket = (before << (64 - 17)).leading_ones();
    let mut late = late_among_eight(block, rows, last, low).min(in_bucket);
    while late >= 8 && late < in_bucket && low_part(block, rows, last.checked_sub(late)?) > low {
        late += 1;
    }
    last.checked_sub(late)
}

/// How many rows in a row, of the eight from `last` backward, have a lower part above `low`.
#[inline(always)]
fn late_among_eight(block: &[u8], rows: u32, last: u32, low: u32) -> u32 {
    let nibbles =
        bits::read(block, (HEADER_BITS + BUCKETS + rows + last * LOW_BITS - 7 * LOW_BITS).into(), 32);
    let halves = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    let quarters = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
    let bytes = (quarters | quarters << 4) & 0x0f0f_0f0f_0f0f_0f0f;
    let in_time = (((u64::from(low) | 0x80) * BYTE_ONES) - bytes) & (BYTE_ONES << 7);
    in_time.leading_zeros() / 8
}

/// Every row's start, in order.
pub fn iter(block: &[u8], rows: u32) -> impl Iterator<Item = u32> {
    (0..BUCKETS + rows)
        .filter(move |position| bits::read(block, (HEADER_BITS + position).into(), 1) == 1)
        .zip(0..rows)
        .map(move |(position, row)| (position - row) << LOW_BITS | low_part(block, rows, row))
}

#[cfg(feature = "write")]
pub fn write(starts: impl Iterator<Item = u32> + Clone, writer: &mut bits::Writer<'_>) {
    let mut closed = 0;
    for start in starts.clone() {
        let skipped = (start >> LOW_BITS) - closed;
        writer.push(1 << skipped, skipped + 1);
        closed += skipped;
    }
    writer.push(0, BUCKETS - closed);
    for start in starts {
        writer.push(bits::low(start.into(), LOW_BITS), LOW_BITS);
    }
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::*;
    use alloc::vec::Vec;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn search_agrees_with_a_scan(starts in (1..2000usize).prop_flat_map(|n| prop::collection::vec(0..512u32, 0..n))) {
            let mut starts = starts;
            starts.sort_unstable();
            starts.dedup();
            let mut block = alloc::vec![0xff; HEADER_BITS as usize / 8];
            let mut writer = bits::Writer::new(&mut block);
            write(starts.iter().copied(), &mut writer);
            writer.finish();

            let rows = starts.len() as u32;
            prop_assert_eq!(&iter(&block, rows).collect::<Vec<_>>(), &starts);
            for offset in 0..512 {
                let expected = starts.iter().rposition(|&start| start <= offset);
                prop_assert_eq!(find(&block, rows, offset), expected.map(|row| row as u32));
            }
        }
    }
}
