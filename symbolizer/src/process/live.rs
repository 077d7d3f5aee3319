//! What is remembered of processes between calls, and how it is kept true.
//!
//! A `dlopen`, an `exec` and a reused PID all show as a mapping that has come,
//! has gone or has another file. So a call checks the mappings that hold its
//! addresses, and reads `maps` again only if one of them is in doubt.

use super::changes::{confirm_mappings, has_same_link, stat_fingerprint};
use super::mappings::{BackingKind, MappedFile, Mapping, Mappings};
use super::procfs::Maps;
use super::route::FileRoute;
use super::state::Process;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use symidx_base::{Clock, Lru};
use symidx_model::Miss;

/// After this many new processes, those that have exited are forgotten.
const SWEEP_INTERVAL: usize = 32;
/// Beyond this many questions about single addresses, reading `maps` costs less.
const MAX_QUERIES: usize = 64;
/// How long an unchanged [`stat_fingerprint`] vouches for a reading, in nanoseconds. It can miss a change.
const FINGERPRINT_LIFETIME: u64 = 1_000_000_000;

/// Whether its file has been sought, and is out of reach.
fn is_unreachable(file: &MappedFile) -> bool {
    matches!(file.route.get(), Some(None)) && file.known_regions().is_empty()
}

fn is_current(file: &MappedFile) -> bool {
    match file.known_regions() {
        [] => file.known_route().is_some_and(FileRoute::is_current),
        regions => regions.iter().all(|region| is_current(&region.file)),
    }
}

/// `None` if all that `addresses` fall in is as it was. Otherwise, the IDs of the files that are in doubt.
fn check(
    process: &Process,
    addresses: impl Iterator<Item = u64>,
    now: u64,
    trusted_from: u64,
) -> Option<Vec<u64>> {
    let mappings = &process.maps.mappings;
    let mut doubted = Vec::new();
    let mut fileless = Vec::new();
    let mut is_empty = true;
    for address in addresses {
        is_empty = false;
        let Some(mut mapping) = mappings.at(address) else {
            fileless.push(address);
            continue;
        };
        let has_file = mapping.file.kind == BackingKind::File && !is_unreachable(&mapping.file);
        if !has_file && !mapping.file.known_regions().iter().any(|it| it.range.contains(&address)) {
            if mapping.file.seen_at.load(Relaxed) < trusted_from {
                fileless.push(mapping.range.start);
            }
            let Some(before) = mappings.file_before_zeroed(mapping) else { continue };
            mapping = before;
        }
        let file = &mapping.file;
        if file.seen_at.load(Relaxed) >= trusted_from || doubted.contains(&file.id()) {
            continue;
        }
        if is_current(file) {
            file.seen_at.fetch_max(now, Relaxed);
        } else {
            doubted.push(file.id());
        }
    }
    fileless.sort_unstable();
    fileless.dedup();
    // Without addresses, the caller is asking whether the process can be read.
    (is_empty || !doubted.is_empty() || !confirm(process, &fileless, now)).then_some(doubted)
}

/// Whether each of `addresses`, which have no file to check, is in the mapping that it was in, or still in none.
fn confirm(process: &Process, addresses: &[u64], now: u64) -> bool {
    if addresses.is_empty() || addresses.len() > MAX_QUERIES {
        return addresses.is_empty();
    }
    let maps = &process.maps;
    let mappings = addresses.iter().map(|&address| maps.mappings.at(address));
    let answer = (!process.lacks_queries.load(Relaxed)).then(|| confirm_mappings(maps, addresses)).flatten();
    let is_confirmed = answer.unwrap_or_else(|| {
        process.lacks_queries.store(true, Relaxed);
        process.fingerprint.is_some()
            && now.saturating_sub(process.read_at) < FINGERPRINT_LIFETIME
            && mappings.clone().all(|mapping| mapping.is_some_and(|it| has_same_link(maps, it)))
            && process.fingerprint == stat_fingerprint(maps.thread)
    });
    if is_confirmed {
        mappings.flatten().for_each(|mapping| _ = mapping.file.seen_at.fetch_max(now, Relaxed));
    }
    is_confirmed
}

/// Keeps the files that `old` had reached, so that a change to one mapping costs the others nothing.
/// `doubted` is `None` if all are in doubt.
fn inherit(new: &mut Process, old: &Process, doubted: Option<&[u64]>) {
    let inherit = |new: &Mapping| {
        let old = old.maps.mappings.at(new.range.start).filter(|old| old.is_same_as(new))?;
        let has_file = old.file.known_route().is_some();
        let is_kept = match doubted {
            Some(doubted) => {
                (has_file || old.file.regions.get().is_some()) && !doubted.contains(&old.file.id())
            }
            // Regions cost more to find than to check.
            None => !old.file.known_regions().is_empty() && is_current(&old.file),
        };
        if is_kept && has_file {
            return Some(old.clone());
        }
        // A file that is out of reach is sought again, which is no cause to search for regions again.
        let regions =
            old.file.regions.get().filter(|it| is_kept || doubted.is_some() && !has_file && it.is_empty())?;
        let _ = new.file.regions.set(regions.clone());
        if is_kept {
            new.file.seen_at.store(old.file.seen_at.load(Relaxed), Relaxed);
        }
        None
    };
    let mappings: Vec<_> =
        new.maps.mappings.from(0).map(|new| inherit(new).unwrap_or_else(|| new.clone())).collect();
    new.maps.mappings = Mappings::from_sorted(&mappings);
    new.jit = old.jit.clone();
}

/// The processes that were asked about lately.
#[derive(Debug)]
pub(crate) struct Processes {
    known: Lru<u32, Arc<Process>>,
    arrivals: AtomicUsize,
    reads: AtomicU64,
    clock: Arc<dyn Clock>,
    /// Times are nanoseconds since this.
    epoch: Instant,
    recheck_after: u64,
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Processes {
    pub fn new(capacity: usize, recheck_after: Duration, clock: Arc<dyn Clock>) -> Self {
        let recheck_after = nanoseconds(recheck_after);
        Self {
            known: Lru::new(capacity),
            arrivals: 0.into(),
            reads: 0.into(),
            epoch: clock.now(),
            clock,
            recheck_after,
        }
    }

    fn now(&self) -> u64 {
        nanoseconds(self.clock.now() - self.epoch)
    }

    pub fn forget(&self, pid: u32) {
        self.known.remove(&pid);
    }

    pub fn len(&self) -> usize {
        self.known.count()
    }

    /// How many times `maps` has been read.
    pub fn reads(&self) -> u64 {
        self.reads.load(Relaxed)
    }

    /// The process, up to date where `addresses` fall.
    pub fn current_for(&self, pid: u32, addresses: impl Iterator<Item = u64>) -> Result<Arc<Process>, Miss> {
        let Some(old) = self.known.get(&pid) else { return self.read(pid, None, None) };
        let now = self.now();
        match check(&old, addresses, now, now.saturating_sub(self.recheck_after)) {
            None => Ok(old),
            Some(doubted) => self.read(pid, Some(&old), Some(&doubted)),
        }
    }

    /// The process, up to date everywhere.
    pub fn afresh(&self, pid: u32) -> Result<Arc<Process>, Miss> {
        self.read(pid, self.known.get(&pid).as_deref(), None)
    }

    /// `doubted` is `None` if all of `old`'s files are in doubt.
    fn read(&self, pid: u32, old: Option<&Process>, doubted: Option<&[u64]>) -> Result<Arc<Process>, Miss> {
        let now = self.now();
        let without_queries = old.filter(|old| old.lacks_queries.load(Relaxed));
        let fingerprint = without_queries.and_then(|old| stat_fingerprint(old.maps.thread));
        self.reads.fetch_add(1, Relaxed);
        let mut process = Process::new(Maps::read(pid).inspect_err(|_| self.known.remove(&pid))?);
        process.maps.mappings.from(0).for_each(|mapping| mapping.file.seen_at.store(now, Relaxed));
        process.read_at = now;
        process.lacks_queries = without_queries.is_some().into();
        process.fingerprint = fingerprint;
        if let Some(old) = old {
            inherit(&mut process, old, doubted);
        }
        if old.is_none() && (self.arrivals.fetch_add(1, Relaxed) + 1).is_multiple_of(SWEEP_INTERVAL) {
            let has_exited = |pid: &u32| std::fs::metadata(format!("/proc/{pid}")).is_err();
            self.known
                .collect(|pid, _| *pid)
                .into_iter()
                .filter(has_exited)
                .for_each(|pid| self.known.remove(&pid));
        }
        let process = Arc::new(process);
        self.known.insert(pid, process.clone());
        Ok(process)
    }
}
