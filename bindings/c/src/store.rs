//! Cleaning the store.

use crate::boundary::{
    Failure, SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, deliver_or_explain, release, symidx_status,
};
use crate::input::{given, read_sized};
use crate::symbolizer::symidx_symbolizer;
use ::symidx_symbolizer::GcPolicy;
use std::ffi::c_char;
use std::time::Duration;

/// Remove nothing, and only say what would go.
pub const SYMIDX_GC_DRY_RUN: u64 = 1;

/// What else is to be removed from a store. Zero sets no limit. Since release 2.0.
#[repr(C)]
pub struct symidx_gc_policy {
    /// `sizeof(symidx_gc_policy)`.
    pub size: usize,
    /// `SYMIDX_GC_DRY_RUN`, or 0.
    pub flags: u64,
    /// Indexes that have not been used for this long.
    pub max_age_seconds: u64,
    /// Indexes until the rest fit in this many bytes: first those that lookups made, and the least recently used first.
    pub max_size: u64,
}

/// What was removed from a store. Since release 2.0.
#[repr(C)]
pub struct symidx_collected {
    /// The size of this struct in the library.
    pub size: usize,
    /// How many indexes.
    pub removed: u64,
    /// Their bytes.
    pub removed_bytes: u64,
    /// The bytes of those that remain.
    pub kept_bytes: u64,
}

/// Does to the store's first folder what `symidx store gc` does. It reads every index there, so call it seldom.
/// Indexes that are open go on working. Free the result with `symidx_collected_free`. Since release 2.0.
///
/// # Safety
/// `policy` is NULL, or has as many bytes as its `size` says. `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_store_gc(
    symbolizer: *const symidx_symbolizer,
    policy: *const symidx_gc_policy,
    out: *mut *mut symidx_collected,
    error: *mut *mut c_char,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers; a policy holds only integers.
    unsafe {
        deliver_or_explain(out, error, || {
            let (_, store) = &*symbolizer.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?.sources;
            let mut wanted = GcPolicy::default();
            if !policy.is_null() {
                let policy = read_sized(policy, size_of::<usize>())?;
                if policy.flags & !SYMIDX_GC_DRY_RUN != 0 {
                    return Err(SYMIDX_UNSUPPORTED.into());
                }
                wanted.dry_run = policy.flags & SYMIDX_GC_DRY_RUN != 0;
                wanted.max_age = given(policy.max_age_seconds).map(Duration::from_secs);
                wanted.max_size = given(policy.max_size);
            }
            let collected = store.gc(wanted).map_err(Failure::because)?;
            Ok(Box::into_raw(Box::new(symidx_collected {
                size: size_of::<symidx_collected>(),
                removed: collected.removed.len() as u64,
                removed_bytes: collected.removed.iter().map(|entry| entry.size).sum(),
                kept_bytes: collected.kept_size,
            })))
        })
    }
}

/// Frees what `symidx_store_gc` gave. Since release 2.0.
///
/// # Safety
/// `collected` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_collected_free(collected: *mut symidx_collected) {
    // SAFETY: it came from `Box::into_raw`, and the caller gives it up.
    unsafe { release(collected) }
}
