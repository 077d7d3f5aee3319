//! What a symbolizer has done, and what it holds.

use crate::boundary::{SYMIDX_INVALID_ARGUMENT, deliver, release, symidx_status};
use crate::symbolizer::symidx_symbolizer;
use std::ffi::{CString, c_char};

/// A symbolizer's counters, at one moment. The counts of events only ever rise. Since release 1.1.
#[repr(C)]
pub struct symidx_counters {
    /// The size of this struct in the library.
    pub size: usize,
    /// Answers that had a name.
    pub hits: u64,
    /// Every reason that there is. Owned by the counters.
    pub reasons: *const *const c_char,
    /// For each of those, the answers that had it. Owned by the counters.
    pub misses: *const u64,
    /// How many reasons there are.
    pub reason_count: usize,
    /// Indexes that were built.
    pub builds: u64,
    /// Files that could not be indexed.
    pub failed_builds: u64,
    /// Times that a file got only its symbols, because it was over the budget or its child failed.
    pub over_budget: u64,
    /// Files that were downloaded.
    pub fetches: u64,
    /// Downloads that failed, other than with "not found".
    pub failed_fetches: u64,
    /// The size of what was downloaded.
    pub fetched_bytes: u64,
    /// Times that a process's whole list of mappings was read.
    pub maps_reads: u64,
    /// The size of the open modules' indexes, now.
    pub mapped_bytes: u64,
    /// Modules that are open now.
    pub open_modules: u64,
    /// Modules that are being made now, or wait to be.
    pub pending_modules: u64,
    /// Processes that are remembered now.
    pub processes: u64,
    /// Files that are kept open now, by `max_kept_files`.
    pub kept_files: u64,
    /// The size of the caches of names, now. Since release 2.0.
    pub name_bytes: u64,
    /// Times that an index's names were forgotten, to make room. Since release 2.0.
    pub name_evictions: u64,
    /// How much of the memory budget is set aside for builds and partial reads, now. Since release 2.0.
    pub building_bytes: u64,
}

#[repr(C)]
struct OwnedCounters {
    counters: symidx_counters,
    _parts: (Vec<CString>, Vec<*const c_char>, Vec<u64>),
}

/// Reads a symbolizer's counters. Free them with `symidx_counters_free`. Since release 1.1.
///
/// # Safety
/// Both pointers are valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_get_counters(
    symbolizer: *const symidx_symbolizer,
    out: *mut *mut symidx_counters,
) -> symidx_status {
    let read = || {
        // SAFETY: the caller vouches for it.
        let all = unsafe { symbolizer.as_ref() }.ok_or(SYMIDX_INVALID_ARGUMENT)?.inner.counters();
        let named = all
            .misses
            .iter()
            .map(|(reason, count)| (CString::new(reason.as_str()).unwrap_or_default(), *count));
        let (names, misses): (Vec<_>, Vec<u64>) = named.unzip();
        let reasons: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let counters = symidx_counters {
            size: size_of::<symidx_counters>(),
            hits: all.hits,
            reasons: reasons.as_ptr(),
            misses: misses.as_ptr(),
            reason_count: reasons.len(),
            builds: all.builds,
            failed_builds: all.failed_builds,
            over_budget: all.over_budget,
            fetches: all.fetches,
            failed_fetches: all.failed_fetches,
            fetched_bytes: all.fetched_bytes,
            maps_reads: all.maps_reads,
            mapped_bytes: all.mapped_bytes,
            open_modules: all.open_modules,
            pending_modules: all.pending_modules,
            processes: all.processes,
            kept_files: all.kept_files,
            name_bytes: all.name_bytes,
            name_evictions: all.name_evictions,
            building_bytes: all.building_bytes,
        };
        Ok(Box::into_raw(Box::new(OwnedCounters { counters, _parts: (names, reasons, misses) })).cast())
    };
    // SAFETY: the caller vouches for `out`.
    unsafe { deliver(out, read) }
}

/// Frees counters. Since release 1.1.
///
/// # Safety
/// `counters` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_counters_free(counters: *mut symidx_counters) {
    // SAFETY: it is the first field of a box, which the caller gives up.
    unsafe { release(counters.cast::<OwnedCounters>()) }
}
