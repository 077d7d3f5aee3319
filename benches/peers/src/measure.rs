//! Time and memory.

use anyhow::{Context, Result, ensure};
use std::alloc::{GlobalAlloc, Layout, System};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub peak_megabytes: f64,
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median time and peak RSS of `runs` runs.
pub fn command(command: &Command, runs: usize) -> Result<Cost> {
    let report = tempfile::NamedTempFile::new()?;
    let (mut times, mut peaks) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        // A child of this process would inherit its peak, so GNU time starts it.
        let mut timed = Command::new("/usr/bin/time");
        timed.args(["-f", "%M", "-o"]).arg(report.path()).arg(command.get_program()).args(command.get_args());
        let start = Instant::now();
        let status = timed.stdout(Stdio::null()).stderr(Stdio::null()).status().context("/usr/bin/time")?;
        times.push(start.elapsed().as_secs_f64());
        ensure!(status.success(), "{command:?} failed");
        peaks.push(std::fs::read_to_string(report.path())?.trim().parse::<f64>()? * 1024.0 / 1e6);
    }
    Ok(Cost { seconds: median(times), peak_megabytes: median(peaks) })
}

/// The system allocator, which counts only inside [`heap_growth`], so as not to slow a timed peer.
pub struct CountingAllocator;

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static GROWTH: AtomicIsize = AtomicIsize::new(0);

fn count(bytes: isize) {
    if IS_COUNTING.load(Relaxed) {
        GROWTH.fetch_add(bytes, Relaxed);
    }
}

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The bytes of heap that what `make` returns keeps.
pub fn heap_growth<T>(make: impl FnOnce() -> T) -> f64 {
    GROWTH.store(0, Relaxed);
    IS_COUNTING.store(true, Relaxed);
    let _kept = make();
    IS_COUNTING.store(false, Relaxed);
    GROWTH.load(Relaxed) as f64
}
