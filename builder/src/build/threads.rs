//! Gives rayon threads to work on.

use crate::options::Options;
use rayon::ThreadPoolBuilder;
use std::error::Error;
use std::ffi::CStr;
use std::sync::OnceLock;
use symidx_base::memory::data_limit;
use symidx_base::thread::{Thread, run_elsewhere};

const NAME: &CStr = c"symidx-builder";

/// Runs `work` on a pool of its own with this many `threads`, or for `None` on the current pool.
pub fn run<T: Send>(threads: Option<usize>, work: impl FnOnce() -> T + Send) -> T {
    match threads {
        None => {
            start_threads(0);
            work()
        }
        // While it waits, a thread of another pool runs that pool's jobs. One of those may need what this one holds.
        Some(count) if rayon::current_thread_index().is_some() => {
            run_elsewhere(NAME, || on_own_pool(count, work))
        }
        Some(count) => on_own_pool(count, work),
    }
}

/// How many threads a build with these options has.
pub fn threads_for(options: &Options<'_>) -> usize {
    match options.threads {
        None => run(None, rayon::current_num_threads),
        Some(0) => default_threads(),
        Some(count) => count,
    }
}

fn on_own_pool<T: Send>(count: usize, work: impl FnOnce() -> T + Send) -> T {
    let mut started = Vec::new();
    let pool = [if count == 0 { default_threads() } else { count }, 1].into_iter().find_map(|count| {
        // A pool that could not start all of its threads has told the others to end.
        started.drain(..).for_each(Thread::join);
        let start =
            |worker: rayon::ThreadBuilder| Thread::start(NAME, || worker.run()).map(|it| started.push(it));
        ThreadPoolBuilder::new().num_threads(count).spawn_handler(start).build().ok()
    });
    let Some(pool) = pool else {
        become_a_pool();
        return work();
    };
    let result = pool.install(work);
    drop(pool);
    started.into_iter().for_each(Thread::join);
    result
}

/// Starts rayon's global pool with `count` threads, or for 0 one for each CPU, unless it is running.
///
/// Left to itself, rayon panics if it cannot start them, as under a full pids cgroup.
pub fn start_threads(count: usize) {
    static HAS_GLOBAL_POOL: OnceLock<bool> = OnceLock::new();
    if rayon::current_thread_index().is_some() {
        return;
    }
    let has_global_pool = HAS_GLOBAL_POOL.get_or_init(|| {
        // 0 leaves the choice to rayon, which also reads `RAYON_NUM_THREADS`.
        let count = if count == 0 && default_threads() < cpus() { default_threads() } else { count };
        // The error for a pool that the program has started itself is the one without a source.
        let failure = ThreadPoolBuilder::new().num_threads(count).build_global().err();
        failure.is_none_or(|error| error.source().is_none())
    });
    if !has_global_pool {
        become_a_pool();
    }
}

/// Makes the calling thread a pool of one, unless it is in a pool. It stays so.
fn become_a_pool() {
    // rayon cannot take a thread out of a pool again, so the pool must outlive it.
    std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
}

fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// One for each CPU, or fewer under a limit on the process's data. Each has a stack and a heap of its own.
pub fn default_threads() -> usize {
    const SHARE: usize = 128 << 20;
    data_limit().map_or(usize::MAX, |limit| limit / SHARE).clamp(1, cpus())
}
