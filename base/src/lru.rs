//! A small map that forgets what was used longest ago. A child of `fork` finds it empty.

use crate::fork::ForkLocal;
use crate::sync::ShardedLock;
use foldhash::HashMap;
use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Its lock is sharded and its clock moves only on an insertion, so that readers seldom write to what they share.
#[derive(Debug)]
pub struct Lru<K, V> {
    capacity: usize,
    state: ForkLocal<ShardedLock<State<K, V>>>,
}

struct State<K, V> {
    clock: u64,
    entries: HashMap<K, (AtomicU64, V)>,
}

impl<K, V> Default for State<K, V> {
    fn default() -> Self {
        Self { clock: 0, entries: HashMap::default() }
    }
}

impl<K: Clone + Eq + Hash, V> Lru<K, V> {
    /// It holds at least one entry.
    pub fn new(capacity: usize) -> Self {
        Self { capacity: capacity.max(1), state: ForkLocal::new() }
    }

    /// A copy of the value, which counts as used.
    pub fn get(&self, key: &K) -> Option<V>
    where
        V: Clone,
    {
        self.with(key, V::clone)
    }

    /// `read` runs under the lock.
    pub fn with<T>(&self, key: &K, read: impl FnOnce(&V) -> T) -> Option<T> {
        self.state.get().read(|state| {
            let (used, value) = state.entries.get(key)?;
            if used.load(Relaxed) != state.clock {
                used.store(state.clock, Relaxed);
            }
            Some(read(value))
        })
    }

    /// Inserting follows a trip to the file system, beside which a scan for the oldest is cheap.
    pub fn insert(&self, key: K, value: V) {
        // Dropping a value may unmap an index, which readers need not wait for.
        let _displaced = self.state.get().write(|State { clock, entries }| {
            let replaced = entries.insert(key, (AtomicU64::new(*clock + 1), value));
            *clock += 2;
            if entries.len() <= self.capacity {
                return replaced;
            }
            let oldest = entries.iter().min_by_key(|(_, (used, _))| used.load(Relaxed))?.0.clone();
            entries.remove(&oldest)
        });
    }

    /// Forgets `key`.
    pub fn remove(&self, key: &K) {
        self.state.get().write(|state| state.entries.remove(key));
    }

    /// `read` runs under the lock.
    pub fn collect<T>(&self, read: impl Fn(&K, &V) -> T) -> Vec<T> {
        self.state
            .get()
            .read(|state| state.entries.iter().map(|(key, (_, value))| read(key, value)).collect())
    }

    /// How many entries it has.
    pub fn count(&self) -> usize {
        self.state.get().read(|state| state.entries.len())
    }
}
