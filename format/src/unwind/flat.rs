//! The flat table for a BPF array map: a header, then rows of one size.
//!
//! It serves a walker that knows only the program counter, the stack and frame
//! pointers and the link register. A rule that needs more is unsupported here.

use super::{Architecture, Cfa, Rule, Saved};
use alloc::vec::Vec;
use core::ops::Range;
use zerocopy::little_endian::{I32, U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The most rows in a table, so that 24 steps of binary search always suffice.
pub const MAX_ROWS: usize = 1 << 24;

/// What comes before the rows.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U16,
    machine: U16,
    row_size: U32,
    row_count: U32,
    search_steps: U32,
}

/// The table for `rows`, which are sorted and disjoint.
///
/// `None` if it would pass [`MAX_ROWS`], or if ELF `e_machine` is not one that can be unwound.
pub fn write(rows: impl IntoIterator<Item = (Range<u64>, Rule)>, machine: u16) -> Option<Vec<u8>> {
    let architecture = Architecture::of_machine(machine)?;
    // The first row starts at 0 and the last is a gap, so every address has a row.
    let (mut table, mut end) = (Vec::new(), 0);
    for (range, rule) in rows {
        table.extend((range.start != end).then(|| Row::gap(end)));
        end = range.end;
        table.extend(Row::all(range, rule, architecture).take(MAX_ROWS));
        if table.len() >= MAX_ROWS {
            return None;
        }
    }
    table.push(Row::gap(end));
    let header = Header {
        magic: *b"SYMIDXUW",
        version: 1.into(),
        machine: machine.into(),
        row_size: (size_of::<Row>() as u32).into(),
        row_count: (table.len() as u32).into(),
        search_steps: table.len().next_power_of_two().ilog2().into(),
    };
    Some([header.as_bytes(), table.as_bytes()].concat())
}

/// A rule that holds until the next row starts.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Row {
    start: U64,
    cfa_offset: I32,
    ra_offset: I32,
    fp_offset: I32,
    cfa_kind: u8,
    ra_kind: u8,
    fp_kind: u8,
    /// The low three bits are flags, and the rest is added to a CFA that was read from memory.
    flags: u8,
}

const CFA_UNSUPPORTED: u8 = 1;
const CFA_OUTERMOST: u8 = 2;
const CFA_SP: u8 = 3;
const CFA_FP: u8 = 4;
const CFA_AT_SP: u8 = 5;
const CFA_AT_FP: u8 = 6;

const SAVED_UNKNOWN: u8 = 0;
const SAVED_IN_REGISTER: u8 = 1;
const SAVED_AT_CFA: u8 = 2;
const SAVED_AT_SP: u8 = 3;
const SAVED_AT_FP: u8 = 4;

impl Row {
    /// Ends the row before it, and has no rule itself.
    fn gap(start: u64) -> Self {
        Self { start: start.into(), ..Self::new_zeroed() }
    }

    /// The rows for `rule` over `range`: one, or two for each PLT stub, which spares walkers that case.
    fn all(range: Range<u64>, rule: Rule, architecture: Architecture) -> impl Iterator<Item = Self> {
        let mut start = range.start;
        core::iter::from_fn(move || {
            if start >= range.end {
                return None;
            }
            let (cfa, length) = match rule.cfa {
                Cfa::Plt { offset, threshold } => {
                    let (register, within) = (architecture.stack_pointer(), start as u8 % 16);
                    let (offset, end) = match within < threshold {
                        true => (Some(offset), threshold.min(16)),
                        false => (offset.checked_add(8), 16),
                    };
                    let cfa = offset.map_or(Cfa::Unsupported, |offset| Cfa::Register { register, offset });
                    (cfa, u64::from(end - within))
                }
                cfa => (cfa, u64::MAX),
            };
            let kind = if rule.is_outermost() { CFA_OUTERMOST } else { CFA_UNSUPPORTED };
            let row = Self::exact(start, Rule { cfa, ..rule }, architecture)
                .unwrap_or(Self { cfa_kind: kind, ..Self::gap(start) });
            start = start.saturating_add(length);
            Some(row)
        })
    }

    fn exact(start: u64, rule: Rule, architecture: Architecture) -> Option<Self> {
        let by_base = |register: u8, if_sp: u8, if_fp: u8| {
            let is_fp = register == architecture.frame_pointer();
            (register == architecture.stack_pointer()).then_some(if_sp).or(is_fp.then_some(if_fp))
        };
        let (cfa_kind, cfa_offset, addend) = match rule.cfa {
            Cfa::Register { register, offset } => (by_base(register, CFA_SP, CFA_FP)?, offset, 0),
            Cfa::AtRegister { register, offset, addend } if addend % 8 == 0 => {
                (by_base(register, CFA_AT_SP, CFA_AT_FP)?, offset, u8::try_from(addend).ok()?)
            }
            _ => return None,
        };
        // A walker takes the CFA for the caller's stack pointer.
        match rule.stack_pointer {
            Saved::Unspecified | Saved::CfaPlus(0) => {}
            Saved::AtRegister { register, offset }
                if rule.cfa == (Cfa::AtRegister { register, offset, addend: 0 }) => {}
            _ => return None,
        }
        let place = |saved, is_tracked: bool| match saved {
            Saved::Unspecified | Saved::Same if is_tracked => Some((SAVED_IN_REGISTER, 0)),
            Saved::AtCfa(offset) => Some((SAVED_AT_CFA, offset)),
            Saved::AtRegister { register, offset } => {
                Some((by_base(register, SAVED_AT_SP, SAVED_AT_FP)?, offset))
            }
            _ => None,
        };
        let (ra_kind, ra_offset) =
            place(rule.return_address, architecture.link_register() == Some(rule.return_register))?;
        let (fp_kind, fp_offset) = place(rule.frame_pointer, true).unwrap_or((SAVED_UNKNOWN, 0));
        Some(Self {
            start: start.into(),
            cfa_offset: cfa_offset.into(),
            ra_offset: ra_offset.into(),
            fp_offset: fp_offset.into(),
            cfa_kind,
            ra_kind,
            fp_kind,
            flags: u8::from(rule.is_signal_frame) | u8::from(rule.is_return_address_signed) << 1 | addend,
        })
    }
}
