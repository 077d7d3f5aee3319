//! Making a symbolizer, and looking after it.

use crate::boundary::{SYMIDX_INVALID_ARGUMENT, attempt, deliver, release, symidx_status};
use crate::log::Hook;
use crate::options::{Settings, read_options, symidx_options};
use crate::writer::Names;
use ::symidx_symbolizer::{Store, Symbolizer};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A symbolizer. Any number of threads may use one at once. A child of `fork` may go on using it.
pub struct symidx_symbolizer {
    pub(crate) inner: Symbolizer,
    pub(crate) names: Names,
    /// The kernel's root, and the store.
    pub(crate) sources: Arc<(PathBuf, Store)>,
    _hook: Option<Hook>,
}

/// Makes a symbolizer. Free it with `symidx_symbolizer_free`.
///
/// # Safety
/// `options` is NULL for the defaults, or has as many bytes as its `size` says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolizer_new(
    options: *const symidx_options,
    out: *mut *mut symidx_symbolizer,
) -> symidx_status {
    let make = || {
        // SAFETY: the caller vouches for `options`.
        let Settings { config, names, hook } = unsafe { read_options(options) }?;
        let sources = Arc::new((config.kernel_root.clone(), config.indexer.store.clone()));
        Ok(Box::into_raw(Box::new(symidx_symbolizer {
            inner: Symbolizer::new(config),
            names,
            sources,
            _hook: hook,
        })))
    };
    // SAFETY: the caller vouches for `out`.
    unsafe { deliver(out, make) }
}

/// Frees a symbolizer. Its stacks stay valid. An index that is being made in the background is
/// finished, without a wait. Once this returns for the first handle, `log` is not called again.
///
/// # Safety
/// `symbolizer` is NULL, or is in use by no other call and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolizer_free(symbolizer: *mut symidx_symbolizer) {
    // SAFETY: it came from `Box::into_raw`, and the caller gives it up.
    unsafe { release(symbolizer) }
}

/// Gives another handle to the same symbolizer, whose calls each wait at most this long for indexes to be built or
/// fetched. The work goes on in the background. Until it is done, an address gets its name if that is known by
/// then, and otherwise the reason "pending". Free it with `symidx_symbolizer_free`. Since release 1.1.
///
/// A handle is cheap enough to make for one call.
///
/// # Safety
/// Both pointers are valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolizer_with_timeout(
    symbolizer: *const symidx_symbolizer,
    microseconds: u64,
    out: *mut *mut symidx_symbolizer,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        deliver(out, || {
            let first = symbolizer.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?;
            let (inner, sources) =
                (first.inner.with_timeout(Duration::from_micros(microseconds)), first.sources.clone());
            Ok(Box::into_raw(Box::new(symidx_symbolizer { inner, names: first.names, sources, _hook: None })))
        })
    }
}

/// Drops what is remembered of a process, as an agent may when it exits. Answers are right without this.
/// Since release 1.1.
///
/// # Safety
/// `symbolizer` is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_forget_process(
    symbolizer: *const symidx_symbolizer,
    pid: u32,
) -> symidx_status {
    // SAFETY: the caller vouches for it.
    attempt(unsafe { symbolizer.as_ref() }, |symbolizer| symbolizer.inner.forget_process(pid))
}

/// Returns once the indexes that have been asked for so far are made. Since release 1.1.
///
/// # Safety
/// `symbolizer` is valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_wait_for_background(symbolizer: *const symidx_symbolizer) -> symidx_status {
    // SAFETY: the caller vouches for it.
    attempt(unsafe { symbolizer.as_ref() }, |symbolizer| symbolizer.inner.wait_for_background())
}

/// If a symbolizer started this process as its child, builds the index and exits. Otherwise it does nothing.
/// With this as the first call in `main`, an agent can name itself as `child_program`. Since release 1.1.
#[unsafe(no_mangle)]
pub extern "C" fn symidx_serve_as_child() {
    #[cfg(feature = "build")]
    ::symidx_symbolizer::serve_as_child();
}
