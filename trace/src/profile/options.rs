//! How to read a recording.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use symidx_kernel::Layout;
use symidx_symbolizer::Indexer;

/// How to read a recording.
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where indexes come from.
    pub indexer: Indexer,
    /// Where the kernel was loaded, for what the recording does not say.
    pub layout: Option<Layout>,
    /// Where the running kernel's `proc` and `sys` are; `/` by default.
    pub kernel_root: PathBuf,
    /// Where perf keeps copies of the files that it has recorded; `$PERF_BUILDID_DIR` or `~/.debug` by default.
    pub perf_cache: Option<PathBuf>,
    /// Where the recorded machine's or container's files are, as for perf's `--symfs`.
    pub root: Option<PathBuf>,
    /// Weigh each stack by the time for which its thread then waited.
    pub off_cpu: bool,
    /// Which samples to take.
    pub filter: Filter,
    /// What a stack weighs. By default that is its samples' periods, or their number if all have one period.
    pub weighing: Option<Weighing>,
    /// Told the size of each piece of the recording that is read.
    #[debug(skip)]
    pub on_read: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

/// What a stack weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weighing {
    /// How much of the event its samples stand for.
    Period,
    /// How many samples it has.
    Samples,
}

/// Which samples to take. An empty list takes all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Those of these events, which must count the same thing; by default, the first. A name may lack its modifiers.
    pub events: Vec<String>,
    /// Those of these processes or threads.
    pub pids: Vec<u32>,
    /// Those of threads with these names.
    pub commands: Vec<String>,
    /// Those within this time, in nanoseconds on the recording's clock.
    pub time: Option<RangeInclusive<u64>>,
}

impl Options {
    /// The defaults, with indexes from `indexer`.
    pub fn new(indexer: Indexer) -> Self {
        let named = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let perf_cache = named.or_else(|| Some(std::env::home_dir()?.join(".debug")));
        Self {
            indexer,
            layout: None,
            kernel_root: "/".into(),
            perf_cache,
            root: None,
            off_cpu: false,
            filter: Filter::default(),
            weighing: None,
            on_read: None,
        }
    }

    pub(super) fn report(&self, size: u64) {
        self.on_read.iter().for_each(|tell| tell(size));
    }
}
