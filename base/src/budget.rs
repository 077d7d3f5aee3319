//! The memory that a symbolizer may take, and what has taken it.

use crate::fork::ForkLocal;
use crate::sync::lock;
use std::sync::{Arc, Mutex};

/// What memory is taken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Demangled names. They get at most half, so that there is always room to build.
    Names,
    /// A build, or a partial read.
    Building,
}

/// The bytes that are taken, by purpose.
type Ledger = Arc<Mutex<[u64; 2]>>;

/// A quarter of it is left for what nobody counts: mappings, kallsyms, threads' stacks and answers.
#[derive(Debug)]
pub struct MemoryBudget {
    size: u64,
    ledger: ForkLocal<Ledger>,
}

/// Part of a budget, which is returned when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    ledger: Ledger,
    purpose: Purpose,
    bytes: u64,
}

impl MemoryBudget {
    /// A budget of `size` bytes.
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { size, ledger: ForkLocal::new() })
    }

    /// The most that may be taken for `purpose`.
    pub fn limit(&self, purpose: Purpose) -> u64 {
        self.size / 4 * if purpose == Purpose::Names { 2 } else { 3 }
    }

    /// How much is taken for it now.
    pub fn taken(&self, purpose: Purpose) -> u64 {
        lock(self.ledger.get())[purpose as usize]
    }

    /// `None` if there is no room.
    pub fn reserve(self: &Arc<Self>, purpose: Purpose, bytes: u64) -> Option<Reservation> {
        let ledger = self.ledger.get();
        let mut taken = lock(ledger);
        let has_room = taken[purpose as usize].saturating_add(bytes) <= self.limit(purpose)
            && (taken[0] + taken[1]).saturating_add(bytes) <= self.limit(Purpose::Building);
        has_room.then(|| {
            taken[purpose as usize] += bytes;
            Reservation { budget: self.clone(), ledger: ledger.clone(), purpose, bytes }
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // A child of `fork` has a ledger of its own, and may have inherited this one locked.
        if Arc::ptr_eq(&self.ledger, self.budget.ledger.get()) {
            lock(&self.ledger)[self.purpose as usize] -= self.bytes;
        }
    }
}
