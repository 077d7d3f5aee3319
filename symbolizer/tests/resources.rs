//! What a long run of short-lived processes leaves behind.

#![allow(unsafe_code, reason = "it counts allocations")]

mod subject;

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use subject::{Subject, config, eventually, program};
use symidx_symbolizer::Symbolizer;
use symidx_test_support::Sandbox;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HEAP: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Debug)]
struct Usage {
    heap: usize,
    open_files: usize,
    mapped_indexes: usize,
}

fn usage() -> Usage {
    Usage {
        heap: HEAP.load(Relaxed),
        open_files: fs::read_dir("/proc/self/fd").unwrap().count(),
        mapped_indexes: fs::read_to_string("/proc/self/maps").unwrap().matches("v1.symidx").count(),
    }
}

#[test]
fn a_thousand_processes_leave_memory_and_open_files_flat() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "");
    // The worst case: every process has a program file of its own.
    sandbox.sh("tee {1000..1499} <alpha >/dev/null; tee {1500..1999} <alpha >/dev/null; chmod +x 1*");
    for background in [false, true] {
        let mut config = config(&sandbox);
        config.background = background;
        config.max_open_indexes = 64;
        let (symbolizer, idle) = (Symbolizer::new(config), usage());
        let run = |names: std::ops::Range<u32>| {
            for name in names {
                let mut subject = Subject::spawn(Command::new(sandbox.path(name.to_string())));
                let site = subject.site("probe");
                subject.expect(&symbolizer, site, "alpha");
            }
            // The background thread may still have files to look at.
            eventually(|| usage().open_files == idle.open_files && usage().mapped_indexes <= 64);
            usage()
        };
        let (early, late) = (run(1000..1200), run(1200..2000));
        println!("background {background}: after 200, {early:?}; after 1,000, {late:?}");
        // One process's mappings take several KB, so keeping even 1 in 50 would show.
        assert!(late.heap < early.heap + 64 * 1024, "{early:?}, then {late:?}");
    }
}
