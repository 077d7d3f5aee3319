//! A hash table of texts whose slots are written once. So a reader takes no lock and writes nothing that is
//! shared, and a text can be borrowed for as long as the table lives.
//!
//! Its memory comes straight from the system, which so gets all of it back.

#![allow(unsafe_code)]

use memmap2::{Advice, MmapMut};
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use symidx_base::budget::Reservation;
use symidx_base::memory;
use symidx_base::sync::lock;

const FIRST_SLOTS: usize = 256;
const GROWTH: usize = 4;
const FIRST_CHUNK: usize = 16 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// A slot has an entry's address, and below it this much of its hash, which spares most looks at a wrong entry.
const TAG_BITS: u32 = u16::BITS;

static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// Where a text's two parts are in the index, and how it is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub offsets: u64,
    pub lengths: u64,
}

impl Key {
    #[inline]
    fn hash(self) -> u64 {
        // The spelling is left out, so that an entry can be fetched before it is known.
        foldhash::fast::FixedState::default().hash_one((self.offsets, self.lengths << 8))
    }
}

/// Its text follows it, and then a NUL.
#[repr(C)]
struct Entry {
    key: Key,
    id: NonZeroU64,
    length: usize,
}

/// A text that a table has.
#[derive(Clone, Copy, Debug)]
pub struct KeptName<'a> {
    /// It has a NUL after it, for the use of C.
    pub text: &'a str,
    /// A number that no other text has in this process.
    pub id: NonZeroU64,
}

/// Gives memory of at least the first size, and at most the second, with its size.
pub type Pay<'a> = &'a dyn Fn(usize, usize) -> Option<(usize, Reservation)>;

#[derive(Debug, Default)]
pub struct Table {
    /// Their count, and then the slots, at most half of which are taken. Outgrown ones stay, for those who are reading them.
    slots: AtomicPtr<AtomicU64>,
    arena: crossbeam_utils::CachePadded<Mutex<Arena>>,
}

#[derive(Debug, Default)]
struct Arena {
    chunks: Vec<(MmapMut, Reservation)>,
    /// The addresses of the last chunk that are free.
    free: std::ops::Range<usize>,
    size: usize,
    entry_count: usize,
}

impl Arena {
    /// The address of `size` zeros, aligned for an entry.
    fn take(&mut self, size: usize, pay: Pay<'_>) -> Option<usize> {
        let size = size.next_multiple_of(size_of::<u64>());
        if size > self.free.len() {
            let (chunk_size, reservation) =
                pay(size, (self.size / 4).next_power_of_two().clamp(FIRST_CHUNK, HUGE_PAGE))?;
            let mut chunk = MmapMut::map_anon(chunk_size).ok()?;
            #[cfg(target_os = "linux")]
            let _ = (chunk_size >= HUGE_PAGE).then(|| chunk.advise(Advice::HugePage));
            let start = chunk.as_mut_ptr().expose_provenance();
            (((start + chunk_size) as u64).leading_zeros() >= TAG_BITS).then_some(())?;
            self.chunks.push((chunk, reservation));
            self.size += chunk_size;
            if chunk_size - size < self.free.len() {
                return Some(start);
            }
            self.free = start..start + chunk_size;
        }
        self.free.start += size;
        Some(self.free.start - size)
    }
}

#[inline(always)]
fn entry_in(slot: u64) -> *const Entry {
    ptr::with_exposed_provenance((slot >> TAG_BITS) as usize)
}

#[inline(always)]
fn tag_of(hash: u64) -> u64 {
    hash >> (u64::BITS - TAG_BITS)
}

/// The slots in which `hash` is sought, in turn.
#[inline(always)]
fn probe(slots: &[AtomicU64], hash: u64) -> impl Iterator<Item = &AtomicU64> {
    (0..slots.len()).map(move |step| &slots[(hash as usize).wrapping_add(step) & (slots.len() - 1)])
}

fn place(slots: &[AtomicU64], hash: u64, slot: u64) {
    probe(slots, hash).find(|it| it.load(Relaxed) == 0).inspect(|free| free.store(slot, Release));
}

impl Table {
    #[inline(always)]
    fn slots(&self) -> &[AtomicU64] {
        // SAFETY: it is null, or leads to a count and that many slots in a chunk, which lasts as long as the table.
        NonNull::new(self.slots.load(Acquire)).map_or(&[], |count| unsafe {
            std::slice::from_raw_parts(count.add(1).as_ptr(), count.as_ref().load(Relaxed) as usize)
        })
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<KeptName<'_>> {
        let (slots, hash) = (self.slots(), key.hash());
        let mut position = hash as usize;
        loop {
            let slot = slots.get(position & slots.len().wrapping_sub(1))?.load(Acquire);
            let entry = entry_in(NonZeroU64::new(slot)?.get());
            // SAFETY: a slot is filled after its entry and its text, which was a `str`, and neither is written again.
            unsafe {
                if slot as u16 == tag_of(hash) as u16 && (*entry).key == key {
                    let bytes = std::slice::from_raw_parts(entry.add(1).cast(), (*entry).length);
                    return Some(KeptName { text: str::from_utf8_unchecked(bytes), id: (*entry).id });
                }
            }
            position = position.wrapping_add(1);
        }
    }

    /// `None` if there is no room. Another thread may have been first.
    pub fn insert(&self, key: Key, text: &str, pay: Pay<'_>) -> Option<KeptName<'_>> {
        let mut arena = lock(&self.arena);
        if let Some(known) = self.get(key) {
            return Some(known);
        }
        if 2 * arena.entry_count >= self.slots().len() {
            self.grow(&mut arena, pay)?;
        }
        let address = arena.take(size_of::<Entry>() + text.len() + 1, pay)?;
        let id = NonZeroU64::new(LAST_ID.fetch_add(1, Relaxed) + 1)?;
        let entry = ptr::with_exposed_provenance_mut::<Entry>(address);
        // SAFETY: the arena gave room for both, which nothing else has.
        unsafe {
            entry.write(Entry { key, id, length: text.len() });
            entry.add(1).cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        place(self.slots(), key.hash(), (address as u64) << TAG_BITS | tag_of(key.hash()));
        arena.entry_count += 1;
        self.get(key)
    }

    fn grow(&self, arena: &mut Arena, pay: Pay<'_>) -> Option<()> {
        let old = self.slots();
        let count = FIRST_SLOTS.max(GROWTH * old.len());
        let new =
            ptr::with_exposed_provenance_mut::<AtomicU64>(arena.take((count + 1) * size_of::<u64>(), pay)?);
        // SAFETY: the arena gave zeros for the count and the slots. A slot that is taken leads to an entry.
        unsafe {
            (*new).store(count as u64, Relaxed);
            let slots = std::slice::from_raw_parts(new.add(1), count);
            for slot in old.iter().map(|slot| slot.load(Relaxed)).filter(|&slot| slot != 0) {
                place(slots, (*entry_in(slot)).key.hash(), slot);
            }
        }
        self.slots.store(new, Release);
        Some(())
    }

    /// Whether it is too large for the processor's nearer caches.
    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.slots().len() > 64 * FIRST_SLOTS
    }

    #[inline(always)]
    pub fn prefetch_slot(&self, key: Key) {
        probe(self.slots(), key.hash()).take(1).for_each(memory::prefetch);
    }

    /// With the start of its text. It takes one of two slots, since the processor cannot predict a search.
    #[inline(always)]
    pub fn prefetch_entry(&self, key: Key) {
        let mut slots = probe(self.slots(), key.hash()).map(|slot| slot.load(Relaxed));
        if let Some((first, second)) = slots.next().zip(slots.next()) {
            let slot =
                std::hint::select_unpredictable(first as u16 == tag_of(key.hash()) as u16, first, second);
            memory::prefetch_at(entry_in(slot).cast::<[u8; size_of::<Entry>() + 1]>());
        }
    }
}
