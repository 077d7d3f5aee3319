//! Asking an open target.

use crate::boundary::{
    Failure, SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, attempt, deliver, deliver_or_explain, release,
    symidx_status,
};
use crate::input::{kinds, slice, symidx_kind, utf8};
use crate::output::symidx_stack;
use crate::query::{read_queries, symidx_query};
use crate::results::{Collector, symidx_results};
use crate::writer::{Names, Writer};
use std::ffi::c_char;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use symidx_symbolizer::{Error, Search, Space};

/// Also find where matching functions were inlined.
pub const SYMIDX_FIND_INLINED: u32 = 1;

/// The modules of a file, a process or a kernel, at their addresses. Any number of threads may use one at once.
/// It stays valid after its symbolizer is freed. Since release 1.1.
pub struct symidx_space {
    inner: RwLock<Space>,
    names: Names,
}

impl symidx_space {
    pub(crate) fn new(space: Space, names: Names) -> Self {
        Self { inner: RwLock::new(space), names }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Space> {
        self.inner.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Frees a space. Its stacks and results stay valid. Since release 1.1.
///
/// # Safety
/// `space` is NULL, or is in use by no other call and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_free(space: *mut symidx_space) {
    // SAFETY: it came from `Box::into_raw`, and the caller gives it up.
    unsafe { release(space) }
}

/// Looks at a process or the running kernel again. Until then, a space shows it as it was. Since release 1.1.
///
/// # Safety
/// `space` is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_refresh(space: *const symidx_space) -> symidx_status {
    // SAFETY: the caller vouches for it.
    attempt(unsafe { space.as_ref() }, |space| {
        space.inner.write().unwrap_or_else(PoisonError::into_inner).refresh()
    })
}

/// Gives one answer for each of a space's addresses. Free the stack with `symidx_stack_free`. Since release 1.1.
///
/// # Safety
/// `addresses` has `count` elements. It may be NULL if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_symbolize(
    space: *const symidx_space,
    addresses: *const u64,
    count: usize,
    kind: symidx_kind,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        deliver(out, || {
            let space = space.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?;
            Ok(Writer::new(space.names)
                .stack(&space.read().lookup_batch(slice(addresses, count)?, kinds(kind)?)))
        })
    }
}

/// Runs `work` with the space, and hands the results that it collects to the caller.
///
/// # Safety
/// The pointers are null or valid.
unsafe fn collect(
    space: *const symidx_space,
    out: *mut *mut symidx_results,
    error: *mut *mut c_char,
    work: impl FnOnce(&Space, &mut Collector) -> Result<(), Failure>,
) -> symidx_status {
    // SAFETY: as this function requires.
    unsafe {
        deliver_or_explain(out, error, || {
            let space = space.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?;
            let mut collector = Collector::new(space.names);
            work(&space.read(), &mut collector)?;
            Ok(collector.finish())
        })
    }
}

/// Gives one result for each query, as `symidx lookup` does. Free them with `symidx_results_free`.
/// A miss is a reason in its answer. A damaged index is a failure. Since release 1.1.
///
/// # Safety
/// `queries` has `count` elements, all of the first one's `size`. It may be NULL if `count` is 0. `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_lookup(
    space: *const symidx_space,
    queries: *const symidx_query,
    count: usize,
    out: *mut *mut symidx_results,
    error: *mut *mut c_char,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        collect(space, out, error, |space, collector| {
            let looked_up = space.lookup_each(&read_queries(queries, count)?, |_, found, frames| {
                collector.add_found(found, frames);
                Ok::<_, Error>(())
            });
            looked_up.map_err(Failure::because)
        })
    }
}

/// Gives every symbol, source line or inlined call that matches, as `symidx find` does. `pattern` is a name, a glob
/// or FILE:LINE. Free the results with `symidx_results_free`. It fails if the space has no symbols at all.
/// Since release 1.1.
///
/// # Safety
/// The pointers are valid. `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_find(
    space: *const symidx_space,
    pattern: *const c_char,
    flags: u32,
    out: *mut *mut symidx_results,
    error: *mut *mut c_char,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        collect(space, out, error, |space, collector| {
            if flags & !SYMIDX_FIND_INLINED != 0 {
                return Err(SYMIDX_UNSUPPORTED.into());
            }
            let mut search = Search::from(utf8(pattern)?.ok_or(SYMIDX_INVALID_ARGUMENT)?);
            search.inlined = flags & SYMIDX_FIND_INLINED != 0;
            space.require_symbols().map_err(Failure::because)?;
            let mut matches = space.find(search);
            matches
                .try_for_each(|matched| matched.map(|it| collector.add_match(&it)))
                .map_err(Failure::because)
        })
    }
}

/// Lists a space's modules, with the kernel or the program first. Each answer has `module` and `build_id`, and a
/// `reason` if the module has no names. Free the results with `symidx_results_free`. Since release 1.1.
///
/// # Safety
/// The pointers are valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_modules(
    space: *const symidx_space,
    out: *mut *mut symidx_results,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        collect(space, out, std::ptr::null_mut(), |space, collector| {
            space.modules().iter().for_each(|module| collector.add_module(module));
            Ok(())
        })
    }
}
