//! The frames of the addresses that came lately. Nearly all come again, and this spares finding their mappings.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use symidx_symbolizer::AddressKind;

const SLOT_BITS: u32 = 15;

/// Stands for what a program or the kernel has at its addresses. Each change gets a new one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Era(u64);

impl Default for Era {
    fn default() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Relaxed) + 1)
    }
}

/// Each slot has an address, its era and kind, and the recording's number for its frame.
pub struct RecentFrames(Box<[(u64, u64, u32)]>);

impl Default for RecentFrames {
    fn default() -> Self {
        Self(vec![(0, 0, 0); 1 << SLOT_BITS].into())
    }
}

impl RecentFrames {
    #[inline]
    pub fn get_or(&mut self, era: Era, address: u64, kind: AddressKind, number: impl FnOnce() -> u32) -> u32 {
        let tag = era.0 << 1 | u64::from(kind == AddressKind::Return);
        let hash = (address ^ tag << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.0[(hash >> (64 - SLOT_BITS)) as usize];
        if (slot.0, slot.1) != (address, tag) {
            *slot = (address, tag, number());
        }
        slot.2
    }
}
