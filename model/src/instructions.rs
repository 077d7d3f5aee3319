//! What the code shows of who may have called whom, on x86-64 and arm64.

use crate::elf::ElfImage;
use object::elf::{EM_386, EM_AARCH64, EM_X86_64, Machine};
use std::ops::Range;

/// A larger function is not searched for jumps.
const MAX_SIZE: u64 = 64 << 10;

/// How far the instruction `word` branches, by the signed field of `bits` bits that starts at bit `start`.
fn distance(word: u32, start: u32, bits: u32) -> i64 {
    i64::from((word << (32 - start - bits)).cast_signed() >> (32 - bits)) * 4
}

impl ElfImage<'_> {
    /// Whether a call may end at `address`. `None` if the machine's calls are unknown, or the code cannot be read.
    pub fn follows_call(&self, address: u64) -> Option<bool> {
        let before = self.loaded_at(address.checked_sub(8)?, 8)?;
        // The length of `call *OPERAND`, by its ModRM and SIB bytes.
        let indirect = |code: &[u8]| match *code {
            [0xff, operand, ref rest @ ..] if operand >> 3 & 7 == 2 => {
                let has_sib = operand >> 6 != 3 && operand & 7 == 4;
                let base = if has_sib { *rest.first()? } else { operand } & 7;
                Some(
                    2 + usize::from(has_sib)
                        + [if base == 5 { 4 } else { 0 }, 1, 4, 0][usize::from(operand >> 6)],
                )
            }
            _ => None,
        };
        let word = u32::from_le_bytes(*before.last_chunk()?);
        match Machine(self.machine) {
            EM_X86_64 | EM_386 => {
                Some(before[3] == 0xe8 || (2..=7).any(|size| indirect(&before[8 - size..]) == Some(size)))
            }
            // `bl`, and `blr` with or without authentication.
            EM_AARCH64 => {
                Some(address.is_multiple_of(4) && (word >> 26 == 0x25 || word & 0xfeff_f000 == 0xd63f_0000))
            }
            _ => None,
        }
    }

    /// What the call that ends at `address` goes to, if it says so itself.
    pub fn callee(&self, address: u64) -> Option<u64> {
        let before = self.loaded_at(address.checked_sub(5)?, 5)?;
        let word = u32::from_le_bytes(*before.last_chunk()?);
        match Machine(self.machine) {
            EM_X86_64 if before[0] == 0xe8 => address.checked_add_signed(word.cast_signed().into()),
            EM_AARCH64 if word >> 26 == 0x25 => address.checked_add_signed(distance(word, 0, 26) - 4),
            _ => None,
        }
    }

    /// Whether a function may jump to other code, as by a tail call. On x86-64, any byte is taken to start an instruction.
    pub fn may_jump_away(&self, function: Range<u64>, is_target: impl Fn(u64, bool) -> bool) -> bool {
        let size = function.end - function.start;
        let Some(code) = self.loaded_at(function.start, size.min(MAX_SIZE)).filter(|_| size <= MAX_SIZE)
        else {
            return true;
        };
        let leaves = |at: usize, distance: i64, is_far| {
            let target = (function.start + at as u64).wrapping_add_signed(distance);
            !function.contains(&target) && is_target(target, is_far)
        };
        if Machine(self.machine) == EM_AARCH64 {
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
            [0x0f, 0x80..=0x8f, a, b, c, d, ..] => {
                leaves(at + 6, i32::from_le_bytes([a, b, c, d]).into(), true)
            }
            [0xeb | 0x70..=0x7f, distance, ..] => leaves(at + 2, distance.cast_signed().into(), false),
            [0xff, operand, ..] => operand >> 3 & 7 == 4,
            _ => false,
        })
    }
}
