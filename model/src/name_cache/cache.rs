//! From a text of an index to its spelling, by where the text is.

use super::room::{NameRoom, Tenant};
use super::spelled::{HeldNames, Spelled};
use super::table::{KeptName, Key, Table};
use crate::spelling::Spelling;
use arc_swap::Guard;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use symidx_reader::Text;

#[derive(Debug)]
pub(crate) struct NameCache {
    /// The addresses of the index's bytes.
    index: Range<usize>,
    /// Those of the whole index, if the first is an outline.
    later_index: OnceLock<Range<usize>>,
    tenant: Arc<Tenant>,
    room: OnceLock<Arc<NameRoom>>,
}

impl NameCache {
    pub fn new(index: &[u8]) -> Self {
        let index = index.as_ptr().addr()..index.as_ptr_range().end.addr();
        let (later_index, tenant, room) = Default::default();
        Self { index, later_index, tenant, room }
    }

    pub fn add_index(&self, index: &[u8]) {
        let _ = self.later_index.set(index.as_ptr().addr()..index.as_ptr_range().end.addr());
    }

    /// The first room stays.
    pub fn move_into(&self, room: &Arc<NameRoom>) {
        self.room.get_or_init(|| room.clone());
    }

    #[inline(always)]
    fn table(&self) -> Guard<Arc<Table>> {
        self.tenant.note_use();
        self.tenant.table.load()
    }

    pub fn hold(&self) -> HeldNames {
        HeldNames(Guard::into_inner(self.table()))
    }

    #[inline(always)]
    pub fn spell(&self, text: Text<'_>, spelling: Spelling) -> Spelled<'_> {
        Spelled::of(self.table(), |table| self.spell_in(table, text, spelling))
    }

    #[inline(always)]
    pub fn spell_into<'a>(
        &self,
        held: &'a HeldNames,
        text: Text<'_>,
        spelling: Spelling,
    ) -> Result<KeptName<'a>, String> {
        self.spell_in(&held.0, text, spelling)
    }

    #[inline(always)]
    fn spell_in<'a>(
        &self,
        table: &'a Table,
        text: Text<'_>,
        spelling: Spelling,
    ) -> Result<KeptName<'a>, String> {
        let key = self.key(text, spelling);
        match key.and_then(|key| table.get(key)) {
            Some(name) => Ok(name),
            None => self.spell_anew(table, text, spelling, key),
        }
    }

    /// `None` if the table is small enough to need none.
    #[inline(always)]
    pub fn prefetcher(&self) -> Option<Prefetcher<'_>> {
        Some(Prefetcher {
            name_cache: self,
            table: Some(self.tenant.table.load()).filter(|table| table.is_large())?,
        })
    }

    /// `None` for a text that is not all in this index, as a `__pfx_` name is not.
    #[inline(always)]
    fn key(&self, text: Text<'_>, spelling: Spelling) -> Option<Key> {
        let (pool, pieces) = text.location()?;
        let mut start = pool.wrapping_sub(self.index.start);
        if start >= self.index.len() {
            let later = self.later_index.get().filter(|later| later.contains(&pool))?;
            start = self.index.len() + (pool - later.start);
        }
        let [head, tail] = pieces.map(|[offset, _]| start as u64 + offset as u64);
        let [head_length, tail_length] = pieces.map(|[_, length]| length as u64);
        ((head | tail) >> 32 | (head_length | tail_length) >> 24 == 0).then_some(Key {
            offsets: head << 32 | tail,
            lengths: (spelling as u64) << 56 | head_length << 24 | tail_length,
        })
    }

    #[cold]
    fn spell_anew<'a>(
        &self,
        table: &'a Table,
        text: Text<'_>,
        spelling: Spelling,
        key: Option<Key>,
    ) -> Result<KeptName<'a>, String> {
        thread_local!(static SCRATCH: RefCell<(Vec<u8>, String)> = RefCell::default());

        let remember = |(stored, spelled): &mut (Vec<u8>, String)| {
            stored.clear();
            spelled.clear();
            text.append_to(stored);
            // What is not UTF-8 stays out, since C is given such bytes as they are.
            let stored = str::from_utf8(stored).ok()?;
            let spelled = if spelling.append_changed(stored, spelled) { spelled } else { stored };
            let room = self.room.get().unwrap_or_else(|| NameRoom::common());
            room.note_spelled(spelled.len());
            self.tenant.note_use();
            let kept = table.insert(key?, spelled, &|least, wanted| room.pay(&self.tenant, least, wanted));
            Some(kept.ok_or_else(|| spelled.into()))
        };
        let spelled =
            key.and_then(|_| SCRATCH.try_with(|scratch| remember(&mut scratch.borrow_mut())).ok()?);
        spelled.unwrap_or_else(|| Err(spelling.spell(text)))
    }
}

/// Starts loading what a later [`NameCache::spell`] will read: first a text's slot, and then its spelling.
pub(crate) struct Prefetcher<'a> {
    name_cache: &'a NameCache,
    table: Guard<Arc<Table>>,
}

impl Prefetcher<'_> {
    #[inline(always)]
    pub fn load_slot(&self, text: Text<'_>) {
        self.name_cache.key(text, Spelling::Mangled).inspect(|&key| self.table.prefetch_slot(key));
    }

    #[inline(always)]
    pub fn load_spelling(&self, text: Text<'_>) {
        self.name_cache.key(text, Spelling::Mangled).inspect(|&key| self.table.prefetch_entry(key));
    }
}

#[cfg(all(test, feature = "demangle"))]
mod tests {
    use super::{NameCache, NameRoom};
    use crate::spelling::Spelling::{Demangled, Mangled};
    use std::collections::HashMap;
    use std::sync::Arc;
    use symidx_base::budget::MemoryBudget;

    const ROOM: u64 = 1 << 20;

    fn cache_in(room: &Arc<NameRoom>, index: &str) -> NameCache {
        let name_cache = NameCache::new(index.as_bytes());
        name_cache.move_into(room);
        name_cache
    }

    /// How many of these texts of 1,000 bytes have an ID.
    fn count_kept(name_cache: &NameCache, index: &str, starts: std::ops::Range<usize>) -> usize {
        let is_kept = |&start: &usize| {
            let spelled = name_cache.spell(index[start..][..1000].into(), Mangled);
            assert_eq!(*spelled, index[start..][..1000]);
            spelled.id().is_some()
        };
        starts.filter(is_kept).count()
    }

    fn names() -> String {
        (1000..9000).map(|number| format!("_Z5f{number}i")).collect()
    }

    #[test]
    fn texts_are_kept_apart_across_threads_growth_and_evictions() {
        let index = names();
        for budget in [64 * ROOM, ROOM / 32] {
            let room = NameRoom::new(MemoryBudget::new(budget));
            let name_cache = cache_in(&room, &index);
            let spell_all = || {
                let names = index.as_bytes().chunks(9).zip(1000..);
                let spelled = names.flat_map(|(name, number)| {
                    [(Demangled, format!("f{number}(int)")), (Mangled, format!("_Z5f{number}i"))].map(
                        |(how, expected)| {
                            let spelled = name_cache.spell(name.into(), how);
                            assert_eq!(*spelled, expected);
                            (spelled.id(), expected)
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
            for (id, text) in own.iter().chain(&other).filter(|(id, _)| id.is_some()) {
                assert_eq!(*by_id.entry(id).or_insert(text), text);
            }
            assert_eq!((own == other, room.evictions() == 0), (budget > ROOM, budget > ROOM));
            let foreign = name_cache.spell("_Z1gv".into(), Demangled);
            assert_eq!((&*foreign, foreign.id()), ("g()", None));
        }
    }

    #[test]
    fn an_idle_index_gives_way_and_a_busy_one_does_not() {
        let (index, room) = (names(), NameRoom::new(MemoryBudget::new(2 * ROOM)));
        let [busy, idle, new] = [(); 3].map(|()| cache_in(&room, &index));
        let first_id = |name_cache: &NameCache| name_cache.spell(index[..1000].into(), Mangled).id();
        assert_eq!([count_kept(&busy, &index, 0..200), count_kept(&idle, &index, 0..500)], [200, 500]);
        let (before, held) = (first_id(&busy), idle.spell(index[..1000].into(), Mangled));
        let ask =
            |start| assert_eq!((count_kept(&new, &index, start..start + 1), first_id(&busy)), (1, before));
        (0..100).for_each(ask);
        assert_eq!((room.evictions(), &*held), (0, &index[..1000]));
        drop(held);
        (100..600).for_each(ask);
        assert!(room.evictions() == 1 && room.size() <= ROOM);
        drop((busy, idle, new));
        assert_eq!(room.size(), 0);
    }

    #[test]
    fn a_full_table_serves_until_starting_again_is_cheaper() {
        let (index, room) = (names(), NameRoom::new(MemoryBudget::new(2 * ROOM)));
        let name_cache = cache_in(&room, &index);
        let held = name_cache.hold();
        let text = name_cache.spell_into(&held, index[..9].into(), Demangled).unwrap().text;
        let kept = [(); 2].map(|()| count_kept(&name_cache, &index, 0..1200));
        assert!((800..1000).contains(&kept[0]) && kept[1] == kept[0] && room.evictions() == 0, "{kept:?}");
        count_kept(&name_cache, &index, 2000..5000);
        assert_eq!((room.evictions(), text), (1, "f1000(int)"));
        drop(held);
        assert_eq!(count_kept(&name_cache, &index, 2000..2500), 500);
    }
}
