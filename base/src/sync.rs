//! Locks that a holder's panic does not spoil, and one whose readers do not write to one cache line.
//!
//! crossbeam's sharded lock numbers threads under a global mutex, which a child of `fork` may inherit locked.

#![allow(unsafe_code)]

use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

/// How many groups threads are put in.
pub const SHARDS: usize = 8;

/// A number below [`SHARDS`], which few other threads have.
#[inline]
pub fn thread_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
    SHARD.with(|shard| *shard)
}

/// A reader locks its own shard, and a writer all of them.
#[derive(Default)]
pub struct ShardedLock<T> {
    shards: [CachePadded<RwLock<()>>; SHARDS],
    value: UnsafeCell<T>,
}

// SAFETY: as for `RwLock`, whose rules the shards together keep.
unsafe impl<T: Send + Sync> Sync for ShardedLock<T> {}
impl<T> std::panic::RefUnwindSafe for ShardedLock<T> {}

impl<T> ShardedLock<T> {
    /// Other threads may read meanwhile.
    #[inline]
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        let _shard = self.shards[thread_shard()].read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: no writer can have this shard.
        read(unsafe { &*self.value.get() })
    }

    /// No other thread has it meanwhile.
    pub fn write<R>(&self, write: impl FnOnce(&mut T) -> R) -> R {
        let _all = self.shards.each_ref().map(|shard| shard.write().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: nobody else has any shard.
        write(unsafe { &mut *self.value.get() })
    }
}

/// Locks `mutex` even if a holder has panicked. All that is shared here is whole between any two steps.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
