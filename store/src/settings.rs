//! Where indexes come from, what a program will pay for one, and who hears of the work.

use crate::disk::Store;
use crate::fetch::{Servers, SpareClient};
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use symidx_base::budget::{MemoryBudget, Purpose, Reservation};
use symidx_base::fork::ForkLocal;
use symidx_base::rooted::Root;
use symidx_base::thread::Priority;
use symidx_base::{LogEntry, LogLevel, Progress, WarningKind};
use symidx_model::Indexed;

/// What is done for a file that has no index in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Nothing is built or fetched. The file's addresses are misses.
    StoreOnly,
    /// Its symbols are read, and kept in memory. No debug info is read or fetched, though a ready index is.
    SymbolsOnly,
    /// It is indexed into the store, by this process. If that would exceed the symbolizer's memory budget, a
    /// copy of this process does it.
    #[default]
    InProcess,
    /// It is indexed into the store, by a child process with a cap on its memory.
    InChild,
}

/// The limits on indexing one file. A file that is over them gets its symbols, and
/// [says so](symidx_model::Module::why_no_lines).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Budget {
    /// The most debug info that is read for one file, in bytes once it is decompressed. No limit by default.
    pub max_debug_info: Option<u64>,
    /// A file with more debug info than this is read in part, an address at a time, until that has cost about as much as
    /// its index would, or until the background has made that. The default is [`LARGE_DEBUG_INFO`]. Only calls without a
    /// time limit, in [`Mode::InProcess`], do so.
    pub partial_above: u64,
    /// The most threads that one build uses; by default, one for each CPU.
    pub max_threads: Option<usize>,
    /// The cap on a child's data, in bytes; 1 GiB by default. It cannot exceed this process's hard limit.
    pub child_memory: u64,
    /// The CPU time that a child may use; 10 minutes by default. One that uses none for as long is killed too.
    pub child_time: Duration,
    /// That of a child, and of the threads that build and fetch in the background.
    pub priority: Priority,
    /// The program that a child runs; by default `symidx`, on the `PATH`.
    /// Any program that starts with a call to `serve_as_child` will do.
    pub child_program: PathBuf,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            max_debug_info: None,
            partial_above: LARGE_DEBUG_INFO,
            max_threads: None,
            child_memory: 1 << 30,
            child_time: Duration::from_secs(600),
            priority: Priority::default(),
            child_program: "symidx".into(),
        }
    }
}

/// A file with more debug info than this is large: it takes some tenths of a second, or more.
pub const LARGE_DEBUG_INFO: u64 = 32 << 20;

/// What the copies of one indexer have done.
#[derive(Debug, Default)]
pub struct Activity {
    /// Indexes that were built.
    pub builds: AtomicU64,
    /// Files that could not be indexed.
    pub failed_builds: AtomicU64,
    /// Files that got only their symbols.
    pub over_budget: AtomicU64,
    /// Files that were downloaded.
    pub fetches: AtomicU64,
    /// Downloads that failed.
    pub failed_fetches: AtomicU64,
    /// The size of what was downloaded.
    pub fetched_bytes: AtomicU64,
    /// Large files are built one at a time, so that memory follows the largest and not their sum.
    pub(crate) large_build: ForkLocal<Mutex<()>>,
    pub(crate) spare_client: SpareClient,
}

/// The modules under some folders, by name.
#[derive(Clone, Debug, Default)]
pub struct ModuleFiles(pub(crate) Arc<HashMap<String, Vec<PathBuf>>>);

/// What a user may say of one file that is to be indexed.
#[derive(Clone, Default, derive_more::Debug)]
pub struct FileOptions {
    /// Its separate debug file.
    pub debug_file: Option<PathBuf>,
    /// Its package of split DWARF.
    pub dwp: Option<PathBuf>,
    /// Folders to search for its debug info, before the indexer's.
    pub debug_dirs: Vec<PathBuf>,
    /// The containers that those folders are in.
    pub roots: Vec<Root>,
    /// It is a kernel that a layout will place, which takes its symbols whatever else is wanted.
    pub is_kernel: bool,
    /// Told how indexing it advances, from any thread.
    #[debug(skip)]
    pub on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl FileOptions {
    /// The same, for work that may wait. A container's debug files are held from when they are first found.
    pub fn held(&self) -> Self {
        Self { roots: self.roots.iter().map(Root::held).collect(), ..self.clone() }
    }
}

/// What stack walkers need, and an index holds only on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkerData<'a> {
    /// Unwind rows.
    UnwindRows,
    /// The layouts of these types, or with no names, of any.
    Types(&'a [String]),
}

impl WalkerData<'_> {
    /// Whether `indexed` has it.
    pub fn is_held_by(self, indexed: &Indexed) -> bool {
        let object = indexed.object();
        match self {
            Self::UnwindRows => object.has_unwind_rows(),
            Self::Types(names) => {
                object.has_types()
                    && names.iter().all(|name| !matches!(object.type_layout(name.trim()), Ok(None)))
            }
        }
    }
}

/// Receives warnings, and a line for each build and download.
pub type LogSink = Arc<dyn Fn(&LogEntry<'_>) + Send + Sync>;

/// Where indexes come from.
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub struct Indexer {
    /// Where they are kept.
    pub store: Store,
    /// Folders to search for debug info, before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
    /// Kernel modules to use before those of a bundle or the store.
    pub module_files: ModuleFiles,
    /// Servers to ask for what is not on this machine.
    pub servers: Servers,
    /// What is done for a file that the store lacks. `add` indexes it in any mode.
    pub mode: Mode,
    /// The limits on that.
    pub budget: Budget,
    /// Read calls too, even if that takes indexing a file again. It needs [`Mode::InProcess`].
    pub wants_calls: bool,
    /// Told of warnings, builds and downloads, from any thread. It must not call the symbolizer.
    #[debug(skip)]
    pub on_log: Option<LogSink>,
    /// What it and its copies have done.
    pub activity: Arc<Activity>,
    /// A symbolizer sets it. Without one, no build is too large for this process.
    pub memory: Option<Arc<MemoryBudget>>,
    muted: &'static [WarningKind],
    pub(crate) haste: Option<Arc<Haste>>,
}

/// The state of one call of [`Indexer::at_once`].
#[derive(Debug)]
pub(crate) struct Haste {
    /// Whether there are servers, which it does not ask.
    pub spares_servers: bool,
    has_put_off: AtomicBool,
}

impl Haste {
    /// Says that some work is left for a second run.
    pub fn put_off(&self) {
        self.has_put_off.store(true, Relaxed);
    }
}

impl Indexer {
    /// Uses `store`, and no network.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            debug_dirs: Vec::new(),
            module_files: ModuleFiles::default(),
            servers: Servers::default(),
            mode: Mode::default(),
            budget: Budget::default(),
            wants_calls: false,
            on_log: None,
            activity: Arc::default(),
            memory: None,
            muted: &[],
            haste: None,
        }
    }

    /// Uses `SYMIDX_STORE`, and with the `fetch` feature, `SYMIDX_URLS` and `DEBUGINFOD_URLS`.
    pub fn from_env() -> Self {
        Self { servers: Servers::from_env(), ..Self::new(Store::from_env()) }
    }

    /// Whether a server with ready indexes may be asked.
    pub fn has_index_servers(&self) -> bool {
        self.mode != Mode::StoreOnly && !self.servers.index_urls.is_empty()
    }

    /// Whether getting an index may wait for a server.
    pub fn may_fetch(&self) -> bool {
        self.has_index_servers()
            || matches!(self.mode, Mode::InProcess | Mode::InChild) && self.servers.is_configured()
    }

    /// One that gives what can be had at once. It waits for no lock or server, and nobody hears of it.
    pub fn for_names(&self) -> Self {
        let (debug_dirs, budget, memory) =
            (self.debug_dirs.clone(), self.budget.clone(), self.memory.clone());
        Self { debug_dirs, budget, memory, mode: Mode::SymbolsOnly, ..Self::new(self.store.clone()) }
    }

    /// Runs `get` with an indexer that waits for no large build, lock or server. Also says whether this one could give more.
    pub fn at_once<E>(&self, get: impl FnOnce(&Self) -> Result<Indexed, E>) -> (Result<Indexed, E>, bool) {
        let spares_servers = self.may_fetch();
        let haste = Arc::new(Haste { spares_servers, has_put_off: false.into() });
        let base = if spares_servers { self.without_repeats() } else { self.clone() };
        let result = get(&Self { servers: Servers::default(), haste: Some(haste.clone()), ..base });
        let is_unfinished = spares_servers && !result.as_ref().is_ok_and(Indexed::is_complete);
        (result, is_unfinished || haste.has_put_off.load(Relaxed))
    }

    /// Takes `bytes` of the memory budget, if there is one. `None` if they do not fit.
    pub(crate) fn reserve(&self, bytes: u64) -> Option<Option<Reservation>> {
        self.memory.as_ref().map_or(Some(None), |memory| memory.reserve(Purpose::Building, bytes).map(Some))
    }

    /// The same indexer, for a caller that needs much of each file, or must not be held up later.
    pub fn for_whole_files(&self) -> Self {
        Self { budget: Budget { partial_above: u64::MAX, ..self.budget.clone() }, ..self.clone() }
    }

    /// The same indexer, for a second try at a file whose gaps the user has heard of.
    pub fn without_repeats(&self) -> Self {
        use WarningKind::{DamagedIndex, Incomplete, NoDebugInfo, OverBudget};
        Self { muted: &[NoDebugInfo, Incomplete, DamagedIndex, OverBudget], ..self.clone() }
    }

    /// Passes a warning on to [`on_log`](Self::on_log).
    pub fn warn(&self, kind: WarningKind, message: impl fmt::Display) {
        if !self.muted.contains(&kind) {
            self.log(LogLevel::Warning, kind.as_str(), message);
        }
    }

    pub(crate) fn log(&self, level: LogLevel, kind: &'static str, message: impl fmt::Display) {
        if let Some(sink) = &self.on_log {
            sink(&LogEntry { level, kind, message: &message.to_string() });
        }
    }
}
