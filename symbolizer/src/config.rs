//! A symbolizer's settings, and its counters.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use symidx_base::{Clock, SystemClock};
use symidx_model::Reason;
use symidx_store::Indexer;

/// How a [`Symbolizer`](crate::Symbolizer) works.
///
/// ```
/// use symidx_symbolizer::{Config, Indexer, Store, Symbolizer};
///
/// let mut config = Config::new(Indexer::new(Store::new(["/var/cache/agent", "/usr/lib/symidx"])));
/// config.memory_budget = Some(64 << 20);
/// let symbolizer = Symbolizer::new(config);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where indexes come from.
    pub indexer: Indexer,
    /// How many indexes stay mapped; 256 by default.
    /// A [`Stack`](crate::Stack) keeps its own until it is dropped.
    pub max_open_indexes: usize,
    /// How many processes' mappings and JIT maps are remembered; 256 by default.
    pub max_processes: usize,
    /// How long a mapping that was just seen in a process is taken to be there still; 50 µs by
    /// default, so that a burst of stacks shares its system calls. With zero, every call checks.
    pub recheck_after: Duration,
    /// Wait for whole answers, as a script wants. By default no call waits for a large build or a download. Its
    /// addresses then get their names, and their lines where those are cheap, and the rest follows in the background.
    pub wait: bool,
    /// The bytes that building and the caches of names may take; 128 MiB by default. A build that does not fit is
    /// made by a child. With `None`, every build fits, and all such symbolizers share 128 MiB of names.
    pub memory_budget: Option<u64>,
    /// Never build or fetch on the calling thread. Until a module's index is
    /// ready, its addresses get what the store has, or their names. A call waits for those, and never for lines.
    pub background: bool,
    /// Where the kernel's `proc` and `sys` are; `/` by default.
    pub kernel_root: PathBuf,
    /// Decides when what is remembered is checked again; the system's by default.
    pub clock: Arc<dyn Clock>,
    /// How many files that lack an index [`normalize`](crate::Symbolizer::normalize) keeps open, so that they can
    /// be indexed after their process has exited and they are deleted; none by default.
    pub max_kept_files: usize,
}

impl Config {
    /// The defaults, with indexes from `indexer`.
    pub fn new(indexer: Indexer) -> Self {
        Self {
            indexer,
            max_open_indexes: 256,
            max_processes: 256,
            recheck_after: Duration::from_micros(50),
            wait: false,
            memory_budget: Some(128 << 20),
            background: false,
            kernel_root: "/".into(),
            clock: Arc::new(SystemClock),
            max_kept_files: 0,
        }
    }

    /// As the command has it: calls [`wait`](Self::wait), and there is no memory budget.
    pub fn for_scripts(indexer: Indexer) -> Self {
        Self { wait: true, memory_budget: None, ..Self::new(indexer) }
    }
}

impl Default for Config {
    /// Uses [`Indexer::from_env`].
    fn default() -> Self {
        Self::new(Indexer::from_env())
    }
}

/// What [`Symbolizer::counters`](crate::Symbolizer::counters) gives. The counts of events only ever rise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Answers that had a name. An answer counts when it is first read.
    pub hits: u64,
    /// Answers that had none, for every reason that there is.
    pub misses: Vec<(Reason, u64)>,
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
    /// Files that are [kept open](crate::Config::max_kept_files) now.
    pub kept_files: u64,
    /// The size of the caches of names, now.
    pub name_bytes: u64,
    /// Times that an index's names were forgotten, to make room.
    pub name_evictions: u64,
    /// How much of the memory budget is set aside for builds and partial reads, now.
    pub building_bytes: u64,
}
