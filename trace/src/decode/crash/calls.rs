//! What the code shows of who may have called whom, on x86-64 and arm64.

use crate::decode::kernel::{EM_AARCH64, EM_X86_64};
use std::ops::Range;
use symidx_model::ElfImage;

/// A larger function is not searched for jumps.
const MAX_SIZE: u64 = 64 << 10;

/// How far the instruction `word` branches, by the signed field of `bits` bits that starts at bit `start`.
fn distance(word: u32, start: u32, bits: u32) -> i64 {
    i64::from((word << (32 - start - bits)).cast_signed() >> (32 - bits)) * 4
}

/// What the call that ends at `address` goes to, if it says so itself.
pub fn callee(image: &ElfImage<'_>, machine: u16, address: u64) -> Option<u64> {
    let before = image.loaded_at(address.checked_sub(5)?, 5)?;
    let word = u32::from_le_bytes(*before.last_chunk()?);
    match machine {
        EM_X86_64 if before[0] == 0xe8 => address.checked_add_signed(word.cast_signed().into()),
        EM_AARCH64 if word >> 26 == 0x25 => address.checked_add_signed(distance(word, 0, 26) - 4),
        _ => None,
    }
}

/// Whether a function may jump to other code, as by a tail call. On x86-64, any byte is taken to start an instruction.
pub fn may_jump_away(
    image: &ElfImage<'_>,
    machine: u16,
    function: Range<u64>,
    is_target: impl Fn(u64, bool) -> bool,
) -> bool {
    let size = function.end - function.start;
    let Some(code) = image.loaded_at(function.start, size.min(MAX_SIZE)).filter(|_| size <= MAX_SIZE) else {
        return true;
    };
    let leaves = |at: usize, distance: i64, is_far| {
        let target = (function.start + at as u64).wrapping_add_signed(distance);
        !function.contains(&target) && is_target(target, is_far)
    };
    if machine == EM_AARCH64 {
        return code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).enumerate().any(
            |(at, word)| match word >> 24 {
                0x14..=0x17 => leaves(4 * at, distance(word, 0, 26), true),
                0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => leaves(4 * at, distance(word, 5, 19), true),
                0x36 | 0x37 | 0xb6 | 0xb7 => leaves(4 * at, distance(word, 5, 14), true),
                _ => word & 0xfeff_f000 == 0xd61f_0000,
            },
        );
    }
    (0..code.len()).any(|at| match code[at..] {
        [0xe9, a, b, c, d, ..] => leaves(at + 5, i32::from_le_bytes([a, b, c, d]).into(), true),
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => leaves(at + 6, i32::from_le_bytes([a, b, c, d]).into(), true),
        [0xeb | 0x70..=0x7f, distance, ..] => leaves(at + 2, distance.cast_signed().into(), false),
        [0xff, operand, ..] => operand >> 3 & 7 == 4,
        _ => false,
    })
}
