//! Counts answers, without a cache line that all threads write.

use crate::miss::Reason;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use symidx_base::sync::{SHARDS, thread_shard};

/// The answers that some threads have had.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Tally {
    hits: AtomicU64,
    misses: [AtomicU64; Reason::ALL.len()],
}

impl Tally {
    /// A guard that counts a run of answers. It adds their hits when it is dropped.
    pub fn count(&self) -> Count<'_> {
        Count { tally: self, hits: 0 }
    }
}

/// Counts a run of answers.
pub struct Count<'a> {
    tally: &'a Tally,
    hits: u64,
}

impl Count<'_> {
    #[inline]
    pub fn add(&mut self, reason: Option<Reason>) {
        match reason {
            None => self.hits += 1,
            Some(reason) => _ = self.tally.misses[reason as usize].fetch_add(1, Relaxed),
        }
    }
}

impl Drop for Count<'_> {
    fn drop(&mut self) {
        self.tally.hits.fetch_add(self.hits, Relaxed);
    }
}

/// All of a symbolizer's.
#[derive(Clone, Debug, Default)]
pub struct Tallies([Arc<Tally>; SHARDS]);

impl Tallies {
    /// The one that this thread counts in.
    pub fn of_this_thread(&self) -> &Arc<Tally> {
        &self.0[thread_shard()]
    }

    /// The answers that had a name.
    pub fn hits(&self) -> u64 {
        self.0.iter().map(|tally| tally.hits.load(Relaxed)).sum()
    }

    /// Those that had this reason.
    pub fn misses(&self, reason: Reason) -> u64 {
        self.0.iter().map(|tally| tally.misses[reason as usize].load(Relaxed)).sum()
    }
}

/// Counts each of a batch's answers once. They are looked up only as they are read, and may be read again.
#[derive(Clone, Debug)]
pub(crate) struct BatchTally(Arc<Tally>, Read);

#[derive(Debug)]
struct Read(AtomicUsize);

impl Clone for Read {
    /// The original does the counting.
    fn clone(&self) -> Self {
        Self(usize::MAX.into())
    }
}

impl BatchTally {
    pub fn new(tallies: &Tallies) -> Self {
        Self(tallies.of_this_thread().clone(), Read(0.into()))
    }

    /// For a reader of the answers before `end`: the first that has not been counted, and what to count with.
    pub fn claim(&self, end: usize) -> (usize, Count<'_>) {
        (self.1.0.fetch_max(end, Relaxed), self.0.count())
    }
}
