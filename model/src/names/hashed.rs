//! From a stored name to its symbols, for a caller with many. A search of the index's order takes some 17 steps, each a cache miss.

use crate::pattern::LTO_SUFFIX;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use symidx_reader::{Error, Object, Symbol};

/// For a kernel's image, this many searches cost about as much as the table.
const SEARCHES_BEFORE: u32 = 2048;

#[derive(Debug, Default)]
pub(crate) struct HashedNames {
    searches: AtomicU32,
    /// Each symbol's position, with the hash of its name less any LTO suffix. `None` if the index is damaged.
    table: OnceLock<Option<HashTable<(u32, u32)>>>,
}

fn hash(name: &[u8]) -> u32 {
    foldhash::fast::FixedState::default().hash_one(name) as u32
}

/// The table uses both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl HashedNames {
    /// Every symbol called `name`, with or without an LTO suffix, and perhaps others. `None` until there is a table.
    #[inline]
    pub fn candidates<'a>(
        &self,
        object: Object<'a>,
        name: &str,
    ) -> Option<impl Iterator<Item = Result<Symbol<'a>, Error>>> {
        if self.table.get().is_none() && self.searches.fetch_add(1, Ordering::Relaxed) < SEARCHES_BEFORE {
            return None;
        }
        // No thread waits for another's table, which after a `fork` would never come.
        if self.table.get().is_none() && self.searches.swap(0, Ordering::Relaxed) > SEARCHES_BEFORE {
            let _ = self.table.set(make_table(object));
        }
        let wanted = hash(name.as_bytes());
        let entries =
            self.table.get()?.as_ref()?.iter_hash(widen(wanted)).filter(move |entry| entry.0 == wanted);
        Some(entries.filter_map(move |&(_, position)| object.nth_symbol(position)))
    }
}

fn make_table(object: Object<'_>) -> Option<HashTable<(u32, u32)>> {
    let suffix = memchr::memmem::Finder::new(LTO_SUFFIX);
    let (mut entries, mut name) = (Vec::new(), Vec::new());
    for (symbol, position) in (0..).map_while(|position| object.nth_symbol(position)).zip(0..) {
        name.clear();
        symbol.ok()?.name.append_to(&mut name);
        entries.push((hash(&name[..suffix.find(&name).unwrap_or(name.len())]), position));
    }
    // Each insertion passes all of one name. Real ones are shared by a few thousand symbols at most.
    let mut table = HashTable::with_capacity(entries.len());
    let mut counts = [0u16; 1 << 12];
    for entry in entries {
        let count = &mut counts[entry.0 as usize % (1 << 12)];
        *count = count.checked_add(1)?;
        table.insert_unique(widen(entry.0), entry, |entry| widen(entry.0));
    }
    Some(table)
}
