//! Distinct lists of numbers with their weights, in one allocation.

use super::frame::Weight;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::ops::Range;

#[derive(Default)]
pub struct Stacks {
    pub numbers: Vec<u32>,
    /// In the order in which they came: where each is among the numbers.
    pub list: Vec<(Range<usize>, Weight)>,
    /// Each one's hash, so that growing reads no list, and its position.
    table: HashTable<(u64, usize)>,
    hasher: RandomState,
}

impl Stacks {
    #[inline]
    pub fn add(&mut self, key: &[u32], weight: Weight) {
        let hash = self.hasher.hash_one(key);
        let is_same = |it: &(u64, usize)| it.0 == hash && self.numbers[self.list[it.1].0.clone()] == *key;
        match self.table.find(hash, is_same) {
            Some(&(_, position)) => self.list[position].1.add(weight),
            None => {
                self.table.insert_unique(hash, (hash, self.list.len()), |it| it.0);
                self.list.push((self.numbers.len()..self.numbers.len() + key.len(), weight));
                self.numbers.extend_from_slice(key);
            }
        }
    }

    /// Ends the adding, and keeps those whose keys are wanted.
    pub fn finish(&mut self, is_wanted: impl Fn(&[u32]) -> bool) {
        self.table = HashTable::new();
        self.list.retain(|(range, _)| is_wanted(&self.numbers[range.clone()]));
    }
}
