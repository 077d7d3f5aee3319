//! The texts of one index that have been written out, so that no name is demangled twice.
//!
//! It is a hash table whose slots are written once. So a reader takes no lock and writes nothing that
//! is shared, and a text can be borrowed for as long as the table lives.

use crate::spelling::Spelling;
use std::cell::RefCell;
use std::fmt;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use symidx_base::memory;
use symidx_reader::Text;

/// What the tables of all open indexes may take together. Past it, a new name is demangled at each use.
const MAX_BYTES: usize = 128 << 20;
/// What a text takes besides its bytes: its count, and the allocator's header.
const TEXT_OVERHEAD: usize = 32;
const FIRST_SLOTS: usize = 64;
const GROWTH: usize = 4;
const MAX_GROWTHS: usize = 7;

static ALL_BYTES: AtomicUsize = AtomicUsize::new(0);
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// Keeps the texts of [`Spelled::with_nul`] in memory after their module is gone, and not its index.
#[derive(Clone, Debug)]
pub struct SpelledMemory {
    pub(super) _cache: Arc<NameCache>,
}

/// Where a text's two parts are in the index, and how it is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Key {
    offsets: u64,
    lengths: u64,
}

impl Key {
    #[inline]
    fn hash(self) -> usize {
        // The spelling is left out, so that a slot can be fetched before it is known.
        foldhash::fast::FixedState::default().hash_one((self.offsets, self.lengths << 8)) as usize
    }
}

#[derive(Clone, Debug)]
struct Entry {
    key: Key,
    with_nul: Arc<str>,
    id: NonZeroU64,
}

/// At most half full, so a search ends at an empty slot.
#[derive(Debug)]
struct Table(Box<[OnceLock<Entry>]>);

impl Table {
    #[inline]
    fn slots_from(&self, key: Key) -> impl Iterator<Item = &OnceLock<Entry>> {
        let start = key.hash();
        let mask = self.0.len() - 1;
        (0..self.0.len()).map(move |step| &self.0[start.wrapping_add(step) & mask])
    }

    #[inline(always)]
    fn get(&self, key: Key) -> Option<&Entry> {
        self.slots_from(key).map_while(OnceLock::get).find(|entry| entry.key == key)
    }

    /// Returns the entry for its key, which may be another thread's.
    fn insert(&self, entry: Entry) -> Option<&Entry> {
        let key = entry.key;
        let mut entry = Some(entry);
        let mut taken =
            self.slots_from(key).map(|slot| slot.get_or_init(|| entry.take().expect("one is stored")));
        taken.find(|entry| entry.key == key)
    }
}

#[derive(Debug)]
pub(crate) struct NameCache {
    /// The addresses of the index's bytes.
    index: Range<usize>,
    /// Those of the whole index, if the first is an outline.
    later_index: OnceLock<Range<usize>>,
    /// A full table is copied into the next, and stays for those who have borrowed from it.
    tables: [OnceLock<Table>; MAX_GROWTHS + 1],
    current: AtomicUsize,
    filled: crossbeam_utils::CachePadded<Filled>,
}

#[derive(Debug, Default)]
struct Filled {
    entries: AtomicUsize,
    bytes: AtomicUsize,
}

impl NameCache {
    pub fn new(index: &[u8]) -> Self {
        let index = index.as_ptr().addr()..index.as_ptr_range().end.addr();
        let (later_index, tables, filled) = Default::default();
        Self { index, later_index, tables, current: 0.into(), filled }
    }

    pub fn add_index(&self, index: &[u8]) {
        let _ = self.later_index.set(index.as_ptr().addr()..index.as_ptr_range().end.addr());
    }

    #[inline(always)]
    pub fn spell(&self, text: Text<'_>, spelling: Spelling) -> Spelled<'_> {
        let key = self.key(text, spelling);
        match key.and_then(|key| self.table()?.get(key)) {
            Some(entry) => Spelled::cached(&entry.with_nul, entry.id),
            None => self.spell_anew(text, spelling, key),
        }
    }

    /// `None` if the table is small enough to need none.
    #[inline(always)]
    pub fn prefetcher(&self) -> Option<Prefetcher<'_>> {
        Some(Prefetcher {
            name_cache: self,
            table: self.table().filter(|table| table.0.len() > 64 * FIRST_SLOTS)?,
        })
    }

    #[inline]
    fn table(&self) -> Option<&Table> {
        self.tables.get(self.current.load(Ordering::Acquire))?.get()
    }

    /// `None` for a text that is not all in this index, as a `__pfx_` name is not.
    #[inline(always)]
    fn key(&self, text: Text<'_>, spelling: Spelling) -> Option<Key> {
        let mut offsets = 0;
        let mut lengths = 0;
        for part in text.parts().filter(|part| !part.is_empty()) {
            let mut offset = part.as_ptr().addr().wrapping_sub(self.index.start);
            if offset >= self.index.len() {
                let later = self.later_index.get().filter(|later| later.contains(&part.as_ptr().addr()))?;
                offset = self.index.len() + (part.as_ptr().addr() - later.start);
            }
            if lengths >> 24 != 0 {
                return None;
            }
            offsets = offsets << 32 | u64::from(u32::try_from(offset).ok()?);
            lengths = lengths << 24 | Some(part.len() as u64).filter(|length| length >> 24 == 0)?;
        }
        Some(Key { offsets, lengths: lengths | (spelling as u64) << 56 })
    }

    #[cold]
    fn spell_anew(&self, text: Text<'_>, spelling: Spelling, key: Option<Key>) -> Spelled<'_> {
        thread_local!(static SCRATCH: RefCell<(Vec<u8>, String)> = RefCell::default());

        let remember = |(stored, spelled): &mut (Vec<u8>, String)| {
            stored.clear();
            spelled.clear();
            text.append_to(stored);
            // What is not UTF-8 stays out, since C is given such bytes as they are.
            let stored = str::from_utf8(stored).ok()?;
            if !spelling.append_changed(stored, spelled) {
                spelled.push_str(stored);
            }
            spelled.push('\0');
            Some(match key.and_then(|key| self.insert(key, spelled)) {
                Some(entry) => Spelled::cached(&entry.with_nul, entry.id),
                None => Spelled::owned(spelled[..spelled.len() - 1].into()),
            })
        };
        let spelled = SCRATCH.try_with(|scratch| remember(&mut scratch.borrow_mut()));
        spelled.ok().flatten().unwrap_or_else(|| Spelled::owned(spelling.spell(text)))
    }

    fn insert(&self, key: Key, with_nul: &str) -> Option<&Entry> {
        let table = self.table_with_room()?;
        self.pay(with_nul.len() + TEXT_OVERHEAD)?;
        self.filled.entries.fetch_add(1, Ordering::Relaxed);
        let id = NonZeroU64::new(LAST_ID.fetch_add(1, Ordering::Relaxed) + 1)?;
        table.insert(Entry { key, with_nul: with_nul.into(), id })
    }

    /// What another thread adds to a table while it is copied is spelled once more.
    fn table_with_room(&self) -> Option<&Table> {
        let current = self.current.load(Ordering::Acquire);
        let old = self.tables[current].get();
        if old.is_some_and(|old| 2 * self.filled.entries.load(Ordering::Relaxed) < old.0.len()) {
            return old;
        }
        let next = current + usize::from(old.is_some());
        let place = self.tables.get(next)?;
        let slots = FIRST_SLOTS * GROWTH.pow(next as u32);
        self.pay(slots * size_of::<OnceLock<Entry>>())?;
        let mut empty = Vec::with_capacity(slots);
        memory::prefer_huge_pages(&mut empty);
        empty.resize_with(slots, OnceLock::new);
        let table = Table(empty.into());
        for entry in old.iter().flat_map(|old| &old.0).filter_map(OnceLock::get) {
            table.insert(entry.clone());
        }
        if place.set(table).is_err() {
            self.refund(slots * size_of::<OnceLock<Entry>>());
        }
        self.current.fetch_max(next, Ordering::Release);
        place.get()
    }

    fn pay(&self, bytes: usize) -> Option<()> {
        let within_limit = |all: usize| Some(all + bytes).filter(|&all| all <= MAX_BYTES);
        ALL_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_limit).ok()?;
        self.filled.bytes.fetch_add(bytes, Ordering::Relaxed);
        Some(())
    }

    fn refund(&self, bytes: usize) {
        self.filled.bytes.fetch_sub(bytes, Ordering::Relaxed);
        ALL_BYTES.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// Starts loading what a later [`NameCache::spell`] will read: first a text's slot, and then its spelling.
pub(crate) struct Prefetcher<'a> {
    name_cache: &'a NameCache,
    table: &'a Table,
}

impl Prefetcher<'_> {
    #[inline(always)]
    fn slot(&self, text: Text<'_>) -> Option<&OnceLock<Entry>> {
        self.table.slots_from(self.name_cache.key(text, Spelling::Mangled)?).next()
    }

    #[inline(always)]
    pub fn load_slot(&self, text: Text<'_>) {
        self.slot(text).into_iter().for_each(memory::prefetch);
    }

    #[inline(always)]
    pub fn load_spelling(&self, text: Text<'_>) {
        let entry = self.slot(text).and_then(OnceLock::get);
        entry.and_then(|entry| entry.with_nul.as_bytes().first()).into_iter().for_each(memory::prefetch);
    }
}

impl Drop for NameCache {
    fn drop(&mut self) {
        self.refund(self.filled.bytes.load(Ordering::Relaxed));
    }
}

/// What [`Module::spell`](crate::Module::spell) gives. It dereferences to a `str`.
#[derive(Clone, Debug)]
pub struct Spelled<'a>(Kept<'a>);

#[derive(Clone, Debug)]
enum Kept<'a> {
    /// The text ends with a NUL.
    Cached(&'a str, NonZeroU64),
    Owned(String),
}

impl<'a> Spelled<'a> {
    /// `with_nul` must end with a NUL.
    #[inline]
    pub(super) fn cached(with_nul: &'a str, id: NonZeroU64) -> Self {
        debug_assert!(with_nul.ends_with('\0'));
        Self(Kept::Cached(with_nul, id))
    }

    pub(crate) fn owned(text: String) -> Self {
        Self(Kept::Owned(text))
    }

    /// If the module remembers this text, a number that no other text has in this process.
    ///
    /// A table of strings can use it as its key, and never hash the text. Equal texts may have different numbers.
    #[inline]
    pub fn id(&self) -> Option<NonZeroU64> {
        if let Kept::Cached(_, id) = self.0 { Some(id) } else { None }
    }

    /// If the module remembers this text, its own copy, which has a NUL after it for the use of C.
    #[inline]
    pub fn with_nul(&self) -> Option<&'a str> {
        if let Kept::Cached(with_nul, _) = self.0 { Some(with_nul) } else { None }
    }
}

impl Deref for Spelled<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.0 {
            // SAFETY: the text ends with a NUL, which is a whole character. Checking that would be a cache miss.
            #[allow(unsafe_code)]
            Kept::Cached(with_nul, _) => unsafe { with_nul.get_unchecked(..with_nul.len() - 1) },
            Kept::Owned(text) => text,
        }
    }
}

impl fmt::Display for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

#[cfg(all(test, feature = "demangle"))]
mod tests {
    use super::{MAX_BYTES, NameCache};
    use crate::spelling::Spelling::{Demangled, Mangled};
    use std::collections::HashMap;

    /// One test, since the limit is shared by the whole process.
    #[test]
    fn texts_are_kept_apart_across_threads_and_growth_and_up_to_the_limit() {
        let index: String = (1000..9000).map(|number| format!("_Z5f{number}i")).collect();
        let name_cache = NameCache::new(index.as_bytes());
        let spell_all = || {
            let names = index.as_bytes().chunks(9).zip(1000..);
            let spelled = names.flat_map(|(name, number)| {
                [(Demangled, format!("f{number}(int)")), (Mangled, format!("_Z5f{number}i"))].map(
                    |(how, expected)| {
                        let spelled = name_cache.spell(name.into(), how);
                        assert_eq!(*spelled, expected);
                        (spelled.id().unwrap(), expected)
                    },
                )
            });
            spelled.collect::<Vec<_>>()
        };
        let (own, other) = std::thread::scope(|scope| {
            let other = scope.spawn(spell_all);
            (spell_all(), other.join().unwrap())
        });
        let mut by_id = HashMap::new();
        own.iter().chain(&other).for_each(|(id, text)| assert_eq!(*by_id.entry(id).or_insert(text), text));
        assert_eq!(spell_all(), spell_all());
        let foreign = name_cache.spell("_Z1gv".into(), Demangled);
        assert_eq!((&*foreign, foreign.id()), ("g()", None));

        let long = "x".repeat(2 << 20);
        let count_kept = || {
            let name_cache = NameCache::new(long.as_bytes());
            let spelled = (0..200).map(|start| name_cache.spell(long[start..][..1 << 20].into(), Mangled));
            spelled.inspect(|text| assert_eq!(text.len(), 1 << 20)).filter(|text| text.id().is_some()).count()
        };
        // The second round has what the first gave back.
        for _ in 0..2 {
            assert!(((MAX_BYTES >> 21)..MAX_BYTES >> 20).contains(&count_kept()));
        }
    }
}
