//! Calls, as `spec/calls.md` describes them.

use crate::records::Span;
use crate::table::Table;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Sites are grouped in pages of code, whose size has this many bits.
pub const PAGE_BITS: u32 = 12;

/// What the object at the same position in the objects section has. The spans count the bytes of the calls section.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Object {
    /// What its addresses count from.
    pub base: U64,
    /// The regions of its twins' code.
    pub twin_regions: Span,
    /// [`Pages`].
    pub pages: Span,
    /// [`Sites`].
    pub sites: Span,
    /// [`Nodes`].
    pub nodes: Span,
    /// [`TailCalls`].
    pub tail_calls: Span,
    /// [`Parts`].
    pub parts: Span,
    /// [`Imports`].
    pub imports: Span,
    /// [`Twins`].
    pub twins: Span,
    /// [`MarkedFiles`].
    pub marked_files: Span,
    /// [`MarkedFunctions`].
    pub marked_functions: Span,
    /// The files' marks, one stream after another.
    pub marks: Span,
}

/// For each page, and after the last, its first site.
pub type Pages<'a> = Table<'a, 1>;
/// A call's offset in its page, and its target.
pub type Sites<'a> = Table<'a, 2>;
/// A function's address, where its tail calls end, and 1 if it may make others that are unknown.
pub type Nodes<'a> = Table<'a, 3>;
/// A tail call's address, and its target.
pub type TailCalls<'a> = Table<'a, 2>;
/// Where a further part of a function starts, and that function's node.
pub type Parts<'a> = Table<'a, 2>;
/// The text of a name.
pub type Imports<'a> = Table<'a, 3>;
/// A twin's node, the text of its name, and where its code starts, plus one.
pub type Twins<'a> = Table<'a, 5>;
/// A row of the files table, where its marked functions end, and where its stream ends.
pub type MarkedFiles<'a> = Table<'a, 3>;
/// A row of the functions table.
pub type MarkedFunctions<'a> = Table<'a, 1>;

/// What a call leads to, as a row of another table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A function of another file.
    Import(u32),
    /// A function of this one.
    Node(u32),
    /// One of several functions that have the same code.
    Twin(u32),
}

impl Target {
    /// Its column.
    pub fn number(self) -> u32 {
        match self {
            Self::Import(row) => 3 * row,
            Self::Node(row) => 3 * row + 1,
            Self::Twin(row) => 3 * row + 2,
        }
    }

    /// From its column.
    pub fn of(number: u32) -> Self {
        [Self::Import, Self::Node, Self::Twin][number as usize % 3](number / 3)
    }
}

/// What starts at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// An inlined call of one of the file's marked functions, by its position among those.
    Entry(u32),
    /// A copy of one of the file's lines.
    Line(u32),
}

fn varints(mut bytes: &[u8]) -> impl Iterator<Item = u64> {
    core::iter::from_fn(move || {
        let number = bytes.split_off(..=bytes.iter().take(10).position(|&byte| byte < 0x80)?)?;
        Some(number.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
    })
}

/// The marks in a file's stream, once that is inflated. Each has its address, less the base.
pub fn read_marks(stream: &[u8]) -> impl Iterator<Item = (u64, Mark)> {
    let (size, rest) =
        stream.split_first_chunk().map_or((0, &[][..]), |(size, rest)| (u32::from_le_bytes(*size), rest));
    let (codes, steps) = rest.split_at_checked(size as usize).unwrap_or_default();
    let (mut steps, mut address, mut line) = (varints(steps), 0u64, 0u32);
    varints(codes).map_while(move |code| {
        if code & 1 != 0 {
            address = address.wrapping_add(steps.next()?);
        }
        let value = (code >> 2) as u32;
        if code & 2 != 0 {
            return Some((address, Mark::Entry(value)));
        }
        line = line.wrapping_add(value >> 1 ^ (value & 1).wrapping_neg());
        Some((address, Mark::Line(line)))
    })
}

/// The stream of these marks, which are in order, before it is deflated.
#[cfg(feature = "write")]
pub fn write_marks(marks: impl Iterator<Item = (u64, Mark)>) -> [alloc::vec::Vec<u8>; 2] {
    fn push(out: &mut alloc::vec::Vec<u8>, mut value: u64) {
        while value >= 0x80 {
            out.push(value as u8 | 0x80);
            value >>= 7;
        }
        out.push(value as u8);
    }
    let (mut codes, mut steps) = (alloc::vec![0; 4], alloc::vec::Vec::new());
    let (mut last_address, mut last_line) = (0, 0u32);
    for (address, mark) in marks {
        let step = address - core::mem::replace(&mut last_address, address);
        let code = match mark {
            Mark::Entry(function) => u64::from(function) << 1 | 1,
            Mark::Line(line) => {
                let change = line.wrapping_sub(core::mem::replace(&mut last_line, line)) as i32;
                u64::from((change << 1 ^ change >> 31) as u32) << 1
            }
        };
        push(&mut codes, code << 1 | u64::from(step != 0));
        if step != 0 {
            push(&mut steps, step);
        }
    }
    let size = codes.len() as u32 - 4;
    codes[..4].copy_from_slice(&size.to_le_bytes());
    [codes, steps]
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::*;
    use alloc::vec::Vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn marks_read_back(given in prop::collection::vec((prop_oneof![0..4u64, any::<u64>()], any::<bool>(), any::<u32>()), 0..40)) {
            let mut marks = Vec::from_iter(given.into_iter().map(|(at, is_line, n)| (at, if is_line { Mark::Line(n) } else { Mark::Entry(n) })));
            marks.sort_unstable();
            prop_assert_eq!(Vec::from_iter(read_marks(&write_marks(marks.iter().copied()).concat())), marks);
        }
    }
}
