//! The memory that the tables of some indexes share, and which of them gives way when it is full.
//!
//! A table is evicted whole, since texts are borrowed from it. One that is idle goes at once. If all are in use, a new
//! name is demangled at each use, until that has cost more than filling a table again.

use super::table::Table;
use arc_swap::ArcSwap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use symidx_base::budget::{MemoryBudget, Purpose, Reservation};
use symidx_base::fork::ForkLocal;
use symidx_base::sync::lock;

/// That of the names of all the indexes that no symbolizer's budget covers. They get half.
const COMMON_BUDGET: u64 = 256 << 20;
/// Time is told by how much text has been spelled anew. Filling the room once takes this many ticks.
const TICKS_TO_FILL: u64 = 16;
const MAX_FULL_TICKS: u64 = 2 * TICKS_TO_FILL;
const PAGE: usize = 4096;

/// One index's table.
#[derive(Debug, Default)]
pub struct Tenant {
    pub table: ArcSwap<Table>,
    is_used: AtomicBool,
    size: crossbeam_utils::CachePadded<AtomicU64>,
}

impl Tenant {
    #[inline(always)]
    pub fn note_use(&self) {
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }
}

/// The memory for the demangled names of some indexes.
#[derive(Debug)]
pub struct NameRoom {
    budget: Arc<MemoryBudget>,
    spelled_bytes: AtomicU64,
    evictions: AtomicU64,
    /// Set when nothing can be evicted before the next tick.
    is_full: AtomicBool,
    state: ForkLocal<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    /// Each with the ticks for which it has been idle.
    tenants: Vec<(Weak<Tenant>, u64)>,
    full_ticks: u64,
}

impl NameRoom {
    /// It takes its memory from `budget`.
    pub fn new(budget: Arc<MemoryBudget>) -> Arc<Self> {
        let (spelled_bytes, evictions, is_full, state) = Default::default();
        Arc::new(Self { budget, spelled_bytes, evictions, is_full, state })
    }

    /// The one that an index has unless it is given another.
    pub fn common() -> &'static Arc<Self> {
        static COMMON: OnceLock<Arc<NameRoom>> = OnceLock::new();
        COMMON.get_or_init(|| Self::new(MemoryBudget::new(COMMON_BUDGET)))
    }

    /// How much is taken now.
    pub fn size(&self) -> u64 {
        self.budget.taken(Purpose::Names)
    }

    /// How often an index has had to forget its names.
    pub fn evictions(&self) -> u64 {
        self.evictions.load(Relaxed)
    }

    fn tick_size(&self) -> u64 {
        (self.budget.limit(Purpose::Names) / TICKS_TO_FILL).max(1)
    }

    pub(super) fn note_spelled(&self, bytes: usize) {
        let before = self.spelled_bytes.fetch_add(bytes as u64, Relaxed);
        if before / self.tick_size() == (before + bytes as u64) / self.tick_size() {
            return;
        }
        let mut state = lock(self.state.get());
        state.full_ticks += u64::from(self.is_full.swap(false, Relaxed));
        for (tenant, idle_ticks) in &mut state.tenants {
            let is_used = tenant.upgrade().is_some_and(|tenant| tenant.is_used.swap(false, Relaxed));
            *idle_ticks = if is_used { 0 } else { *idle_ticks + 1 };
        }
    }

    /// Room for `least` bytes of `tenant`'s, or if that is less, for about `wanted`.
    pub(super) fn pay(
        &self,
        tenant: &Arc<Tenant>,
        least: usize,
        wanted: usize,
    ) -> Option<(usize, Reservation)> {
        let size = least.max(wanted.min(self.tick_size() as usize)).next_multiple_of(PAGE);
        let reservation = loop {
            match self.budget.reserve(Purpose::Names, size as u64) {
                Some(reservation) => break reservation,
                None => self.evict_one()?,
            }
        };
        let mut state = lock(self.state.get());
        tenant.size.fetch_add(size as u64, Relaxed);
        if !state.tenants.iter().any(|(known, _)| known.as_ptr() == Arc::as_ptr(tenant)) {
            state.tenants.retain(|(known, _)| known.strong_count() > 0);
            state.tenants.push((Arc::downgrade(tenant), 0));
        }
        Some((size, reservation))
    }

    fn evict_one(&self) -> Option<()> {
        (!self.is_full.load(Relaxed)).then_some(())?;
        let mut state = lock(self.state.get());
        let may_evict_busy = state.full_ticks >= MAX_FULL_TICKS;
        let ranked = state.tenants.iter().enumerate().filter_map(|(position, (tenant, idle_ticks))| {
            let tenant = tenant.upgrade()?;
            let idle_ticks = if tenant.is_used.load(Relaxed) { 0 } else { *idle_ticks };
            (idle_ticks > 0 || may_evict_busy)
                .then(|| ((idle_ticks, tenant.size.load(Relaxed)), position, tenant))
        });
        let Some(((idle_ticks, _), position, tenant)) = ranked.max_by_key(|(rank, ..)| *rank) else {
            self.is_full.store(true, Relaxed);
            return None;
        };
        state.tenants.swap_remove(position);
        if idle_ticks == 0 {
            state.full_ticks = 0;
        }
        tenant.size.store(0, Relaxed);
        tenant.table.store(Arc::default());
        self.evictions.fetch_add(1, Relaxed);
        Some(())
    }
}
