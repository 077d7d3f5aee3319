//! A symbolizer's options.

use crate::boundary::{SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, symidx_status};
use crate::input::{given, read_sized, text, utf8};
use crate::log::{Hook, symidx_log_function};
use crate::writer::Names;
use std::ffi::{OsStr, c_char, c_void};
use std::path::PathBuf;
use std::time::Duration;
use symidx_symbolizer::{Config, Indexer, Mode, Priority, Spelling, Store};

/// Never build or fetch on the calling thread. A call waits for a file's names, and never for its
/// lines. If a timeout ends that wait, its addresses get what the store has, or the reason "pending".
pub const SYMIDX_BACKGROUND: u64 = 1;
/// Keep names mangled.
pub const SYMIDX_NO_DEMANGLE: u64 = 2;
/// Also give `mangled_symbol` and `mangled_function`. Since release 1.1.
pub const SYMIDX_WITH_MANGLED: u64 = 4;
/// Ask none of the servers that the environment names. Since release 1.1.
pub const SYMIDX_NO_ENVIRONMENT_SERVERS: u64 = 8;
/// Wait for whole answers, as a script wants. By default no call waits for a large build or a download. Its addresses
/// then get their names, and their lines where those are cheap, and the rest follows in the background. Since release 2.0.
pub const SYMIDX_WAIT: u64 = 16;

/// What is done for a file that has no index in the store. Since release 1.1.
pub type symidx_mode = u32;

/// It is indexed into the store, by this process. If that would exceed `memory_budget`, a copy of this process does it.
pub const SYMIDX_MODE_IN_PROCESS: symidx_mode = 0;
/// Nothing is built or fetched. The file's addresses are misses.
pub const SYMIDX_MODE_STORE_ONLY: symidx_mode = 1;
/// Its symbols are read, and kept in memory. No debug info is read or fetched, though a ready index is.
pub const SYMIDX_MODE_SYMBOLS_ONLY: symidx_mode = 2;
/// It is indexed into the store, by a child process with a cap on its memory.
pub const SYMIDX_MODE_IN_CHILD: symidx_mode = 3;

/// That of a child, and of the threads that build and fetch in the background. Since release 2.0.
pub type symidx_priority = u32;

/// Nice 5, which gets a quarter of a core that another thread keeps busy.
pub const SYMIDX_PRIORITY_LOW: symidx_priority = 0;
/// That of the thread that asked.
pub const SYMIDX_PRIORITY_NORMAL: symidx_priority = 1;
/// Nice 19, which gets a seventieth of it.
pub const SYMIDX_PRIORITY_LOWEST: symidx_priority = 2;

/// How a symbolizer works. Zero or NULL gives a field's default. The strings are copied.
///
/// The fields after `flags` are there since release 1.1.
#[repr(C)]
pub struct symidx_options {
    /// `sizeof(symidx_options)`.
    pub size: usize,
    /// Store folders, colon-separated; the first is written. By default, as `SYMIDX_STORE` says.
    pub store: *const c_char,
    /// Folders to search for debug info before /usr/lib/debug, colon-separated.
    pub debug_dirs: *const c_char,
    /// Where the kernel's proc and sys are; "/" by default.
    pub kernel_root: *const c_char,
    /// How many indexes stay mapped; 256 by default.
    pub max_open_indexes: usize,
    /// How many processes' mappings are remembered; 256 by default.
    pub max_processes: usize,
    /// `SYMIDX_BACKGROUND` and the like, or'ed together.
    pub flags: u64,
    /// What is done for a file that the store lacks.
    pub mode: symidx_mode,
    /// The most threads that one build uses; by default, one for each CPU.
    pub max_threads: u32,
    /// A file with more bytes of debug info, decompressed, gets only its names. No limit by default.
    pub max_debug_info: u64,
    /// The cap on a child's data, in bytes; 1 GiB by default.
    pub child_memory: u64,
    /// The CPU time that a child may use; 10 minutes by default. One that uses none for as long is killed too.
    pub child_time_ms: u64,
    /// The program that a child runs; by default "symidx", on the PATH. See `symidx_serve_as_child`.
    pub child_program: *const c_char,
    /// How many files that lack an index `symidx_normalize` keeps open, so that they can be indexed
    /// after they are deleted; none by default.
    pub max_kept_files: usize,
    /// Servers of ready indexes, space-separated; by default, `SYMIDX_URLS`. A URL may hold a user
    /// name and a password. With this or the next, neither variable is read.
    pub index_urls: *const c_char,
    /// debuginfod servers, likewise; by default, `DEBUGINFOD_URLS`.
    pub debuginfod_urls: *const c_char,
    /// Lines of "Name: value" to send to debuginfod servers; by default, `DEBUGINFOD_HEADERS_FILE`'s.
    pub headers: *const c_char,
    /// Give up on a server that sends under 100 KiB in this time; by default, `DEBUGINFOD_TIMEOUT`.
    pub stall_timeout_ms: u64,
    /// Give up on a download that takes longer; by default, `DEBUGINFOD_MAXTIME`.
    pub max_download_time_ms: u64,
    /// Give up on a download with more bytes; by default, `DEBUGINFOD_MAXSIZE`.
    pub max_download_size: u64,
    /// Told of warnings, builds and downloads, until the symbolizer is freed.
    pub log: symidx_log_function,
    /// Its first argument.
    pub log_context: *mut c_void,
    /// That of work in the background. Since release 2.0.
    pub priority: symidx_priority,
    /// Must be 0.
    pub reserved: u32,
    /// The bytes that building and the caches of names may take; 128 MiB by default. Since release 2.0.
    pub memory_budget: u64,
}

const KNOWN_FLAGS: u64 = SYMIDX_BACKGROUND
    | SYMIDX_NO_DEMANGLE
    | SYMIDX_WITH_MANGLED
    | SYMIDX_NO_ENVIRONMENT_SERVERS
    | SYMIDX_WAIT;

pub(crate) struct Settings {
    pub config: Config,
    pub names: Names,
    pub hook: Option<Hook>,
}

/// # Safety
/// `options` is null, or as `symidx_options` describes.
pub(crate) unsafe fn read_options(options: *const symidx_options) -> Result<Settings, symidx_status> {
    let only_size = size_of::<usize>();
    let options = if options.is_null() { (&raw const only_size).cast() } else { options };
    // SAFETY: as this function requires; the struct holds only integers and pointers that may be null.
    let options = unsafe { read_sized(options, only_size) }?;
    if options.flags & !KNOWN_FLAGS != 0 || options.reserved != 0 {
        return Err(SYMIDX_UNSUPPORTED);
    }
    let has = |flag| options.flags & flag != 0;
    // SAFETY: each string is null or a C string, and the caller vouches for the function.
    let (indexer, kernel_root, log) = unsafe {
        (read_indexer(&options)?, text(options.kernel_root), Hook::new(options.log, options.log_context))
    };
    let (mut config, hook);
    config = Config::new(indexer);
    (hook, config.indexer.on_log) = log.unzip();
    config.kernel_root = kernel_root.map_or(config.kernel_root, PathBuf::from);
    config.max_open_indexes = given(options.max_open_indexes).unwrap_or(config.max_open_indexes);
    config.max_processes = given(options.max_processes).unwrap_or(config.max_processes);
    config.max_kept_files = options.max_kept_files;
    config.memory_budget = given(options.memory_budget).or(config.memory_budget);
    config.wait = has(SYMIDX_WAIT);
    config.background = has(SYMIDX_BACKGROUND);
    let spelling = if has(SYMIDX_NO_DEMANGLE) { Spelling::Mangled } else { Spelling::Demangled };
    Ok(Settings { config, names: Names { spelling, with_mangled: has(SYMIDX_WITH_MANGLED) }, hook })
}

/// # Safety
/// Each string is null or a C string.
unsafe fn read_indexer(options: &symidx_options) -> Result<Indexer, symidx_status> {
    let mut indexer = Indexer::from_env();
    // SAFETY: as this function requires.
    let [store, debug_dirs, program] =
        [options.store, options.debug_dirs, options.child_program].map(|it| unsafe { text(it) });
    let folders = |list: &OsStr| -> Vec<PathBuf> {
        std::env::split_paths(list).filter(|folder| !folder.as_os_str().is_empty()).collect()
    };
    indexer.store = store.map_or(indexer.store, |store| Store::new(folders(store)));
    indexer.debug_dirs = debug_dirs.map(folders).unwrap_or_default();
    indexer.mode = match options.mode {
        SYMIDX_MODE_IN_PROCESS => Mode::InProcess,
        SYMIDX_MODE_STORE_ONLY => Mode::StoreOnly,
        SYMIDX_MODE_SYMBOLS_ONLY if cfg!(feature = "build") => Mode::SymbolsOnly,
        SYMIDX_MODE_IN_CHILD if cfg!(feature = "build") => Mode::InChild,
        SYMIDX_MODE_SYMBOLS_ONLY | SYMIDX_MODE_IN_CHILD => return Err(SYMIDX_UNSUPPORTED),
        _ => return Err(SYMIDX_INVALID_ARGUMENT),
    };
    let budget = &mut indexer.budget;
    budget.max_debug_info = given(options.max_debug_info);
    budget.max_threads = given(options.max_threads as usize);
    budget.child_memory = given(options.child_memory).unwrap_or(budget.child_memory);
    budget.child_time = given(options.child_time_ms).map_or(budget.child_time, Duration::from_millis);
    budget.priority = match options.priority {
        SYMIDX_PRIORITY_LOW => Priority::Low,
        SYMIDX_PRIORITY_NORMAL => Priority::Normal,
        SYMIDX_PRIORITY_LOWEST => Priority::Lowest,
        _ => return Err(SYMIDX_INVALID_ARGUMENT),
    };
    program.into_iter().for_each(|program| budget.child_program = program.into());
    // SAFETY: as this function requires.
    unsafe { read_servers(options, &mut indexer) }?;
    Ok(indexer)
}

/// # Safety
/// Each string is null or a C string.
#[cfg(feature = "fetch")]
unsafe fn read_servers(options: &symidx_options, indexer: &mut Indexer) -> Result<(), symidx_status> {
    // SAFETY: as this function requires.
    let (indexes, debuginfod, headers) =
        unsafe { (utf8(options.index_urls)?, utf8(options.debuginfod_urls)?, utf8(options.headers)?) };
    let servers = &mut indexer.servers;
    if indexes.or(debuginfod).is_some() || options.flags & SYMIDX_NO_ENVIRONMENT_SERVERS != 0 {
        servers.set_urls(indexes.unwrap_or_default(), debuginfod.unwrap_or_default());
    }
    headers.into_iter().for_each(|lines| servers.set_headers(lines));
    // No clock counts as far as the largest number.
    let time = |milliseconds: u64| given(milliseconds.min(1 << 40)).map(Duration::from_millis);
    servers.stall_timeout = time(options.stall_timeout_ms).or(servers.stall_timeout);
    servers.max_time = time(options.max_download_time_ms).or(servers.max_time);
    servers.max_size = given(options.max_download_size).unwrap_or(servers.max_size);
    Ok(())
}

/// # Safety
/// Each string is null or a C string.
#[cfg(not(feature = "fetch"))]
unsafe fn read_servers(options: &symidx_options, _: &mut Indexer) -> Result<(), symidx_status> {
    // SAFETY: as this function requires.
    let named = unsafe { utf8(options.index_urls)?.or(utf8(options.debuginfod_urls)?) };
    named.map_or(Ok(()), |_| Err(SYMIDX_UNSUPPORTED))
}
