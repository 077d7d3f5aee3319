//! The program's log function.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use symidx_symbolizer::{LogEntry, LogLevel, LogSink};

/// Work that was done, such as a build or a download.
pub const SYMIDX_LOG_INFO: u32 = 0;
/// Something that makes answers fewer or poorer. Later releases may add levels.
pub const SYMIDX_LOG_WARNING: u32 = 1;

/// Gets one printable line for a log. `kind` is a word for programs, such as "built".
///
/// A warning's kind is one of these, and later releases may add more:
/// - no_debug_info, over_budget: a file has names and no lines.
/// - incomplete, unknown_lines, partial_unwind_rows, partial_types: an index lacks part of what its input has.
/// - left_out, ignored_file: an input, or a file that might have held its debug info, was passed over.
/// - missing_index, damaged_index: there is no index, or none that can be read.
/// - mismatch: an index or a layout is of another build or boot.
/// - unknown_kernel, unknown_slide: the input does not say which kernel it is from, or where that was loaded.
/// - store, server: the store could not be written or is being waited for; a server failed or was not asked.
/// - other: something else is wrong.
///
/// It is called from any thread, and from several at once. It must not call the library. The strings last
/// only for the call.
pub type symidx_log_function = Option<
    unsafe extern "C" fn(context: *mut c_void, level: u32, kind: *const c_char, message: *const c_char),
>;

/// Background threads outlive a symbolizer, and its log function's context may not. Dropping this ends the calls.
pub(crate) struct Hook(Arc<Calls>);

struct Calls {
    is_over: AtomicBool,
    /// The ID of a process, above the number of calls that are under way in it. A parent's never end in its child.
    underway: AtomicU64,
}

impl Calls {
    fn count_in_this_process(underway: u64) -> u32 {
        if underway >> 32 == u64::from(std::process::id()) { underway as u32 } else { 0 }
    }

    fn add(&self, change: i32) {
        let changed = |old| u64::from(Self::count_in_this_process(old).saturating_add_signed(change));
        let _ = self
            .underway
            .fetch_update(SeqCst, SeqCst, |old| Some(u64::from(std::process::id()) << 32 | changed(old)));
    }
}

impl Hook {
    /// # Safety
    /// `function` may be called with `context`, from any thread, until the hook is dropped.
    pub unsafe fn new(function: symidx_log_function, context: *mut c_void) -> Option<(Self, LogSink)> {
        let (function, context) = (function?, context.expose_provenance());
        let calls = Arc::new(Calls { is_over: false.into(), underway: 0.into() });
        let hook = Self(calls.clone());
        let sink = move |entry: &LogEntry<'_>| {
            let level = if entry.level == LogLevel::Info { SYMIDX_LOG_INFO } else { SYMIDX_LOG_WARNING };
            let [kind, message] =
                [entry.kind.into(), entry.to_string()].map(|it| CString::new(it).unwrap_or_default());
            calls.add(1);
            if !calls.is_over.load(SeqCst) {
                let context = std::ptr::with_exposed_provenance_mut(context);
                // SAFETY: the hook is still there, and dropping it waits for this call.
                unsafe { function(context, level, kind.as_ptr(), message.as_ptr()) };
            }
            calls.add(-1);
        };
        Some((hook, Arc::new(sink)))
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
        while Calls::count_in_this_process(self.0.underway.load(SeqCst)) > 0 {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    }
}
