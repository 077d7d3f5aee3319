//! A small map that forgets what was used longest ago.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Debug)]
pub(crate) struct Lru<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

#[derive(Debug)]
struct State<K, V> {
    clock: u64,
    entries: HashMap<K, (u64, V)>,
}

impl<K: Clone + Eq + Hash, V: Clone> Lru<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity: capacity.max(1), state: Mutex::new(State { clock: 0, entries: HashMap::new() }) }
    }

    fn state(&self) -> MutexGuard<'_, State<K, V>> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.clock += 1;
        state
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let State { clock, entries } = &mut *self.state();
        let (used, value) = entries.get_mut(key)?;
        *used = *clock;
        Some(value.clone())
    }

    /// Inserting follows a trip to the file system, beside which a scan for the oldest is cheap.
    pub fn insert(&self, key: K, value: V) {
        let State { clock, entries } = &mut *self.state();
        entries.insert(key, (*clock, value));
        if entries.len() > self.capacity
            && let Some(oldest) = entries.iter().min_by_key(|(_, (used, _))| used).map(|(key, _)| key.clone())
        {
            entries.remove(&oldest);
        }
    }

    pub fn remove(&self, key: &K) {
        self.state().entries.remove(key);
    }

    pub fn len(&self) -> usize {
        self.state().entries.len()
    }
}
