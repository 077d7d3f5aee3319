//! Builds as much of one file's index as the mode and the budget allow.

use super::child::{self, BuildRequest, Depth};
use super::input::InputFile;
use crate::settings::{Indexer, LARGE_DEBUG_INFO, Mode};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use symidx_base::memory::give_back;
use symidx_base::sync::lock;
use symidx_base::thread::Priority;
use symidx_base::{LogLevel, WarningKind};
use symidx_builder::{Built, Cause, DebugInfo, Error, Options, default_threads};
use symidx_model::{Indexed, Miss, Reason, Shortfall};

/// Less debug info than this is not worth another thread.
const SIZE_PER_THREAD: u64 = 256 << 10;

/// The answers of a search for debug files, by build ID.
type FoundFiles = BTreeMap<Vec<u8>, Option<PathBuf>>;

pub fn build(indexer: &Indexer, elf: &InputFile, options: &Options<'_>) -> Result<Indexed, Error> {
    let started = Instant::now();
    let result = match options.first_use {
        true => build_on_first_use(indexer, elf, options),
        false => in_process(indexer, elf, symidx_builder::build(elf, options)),
    };
    match &result {
        Ok(indexed) if indexed.shortfall().is_some() => {}
        Ok(_) => {
            indexer.activity.builds.fetch_add(1, Relaxed);
            let path = elf.path().display();
            indexer.log(
                LogLevel::Info,
                "built",
                format_args!("{path}: indexed in {:.1?}", started.elapsed()),
            );
        }
        Err(_) => _ = indexer.activity.failed_builds.fetch_add(1, Relaxed),
    }
    result
}

fn build_on_first_use(indexer: &Indexer, elf: &InputFile, options: &Options<'_>) -> Result<Indexed, Error> {
    // The first search makes every download, so that none is made twice or holds up another build.
    let found = Mutex::new(FoundFiles::new());
    let find =
        |id: &[u8]| lock(&found).entry(id.to_vec()).or_insert_with(|| options.find_debug_file?(id)).clone();
    let mut options = options.clone();
    options.find_debug_file = Some(&find);
    let debug = DebugInfo::of(elf, &options)?;
    let most = indexer.budget.max_threads.unwrap_or_else(default_threads);
    options.threads = Some(most.min((debug.size / SIZE_PER_THREAD) as usize).max(1));
    let task = Task { indexer, elf, debug, found: lock(&found).clone() };
    if task.debug.size == 0 {
        return task.within_memory(&options, Depth::All).unwrap_or_else(|why| Err(task.failure(why)));
    }
    let is_large = task.debug.size > LARGE_DEBUG_INFO.min(indexer.budget.partial_above);
    let (miss, depth) = match (task.refusal(), indexer.haste.as_ref().filter(|_| is_large)) {
        (None, Some(haste)) => {
            haste.put_off();
            let is_table_small = task.debug.go_table_size <= LARGE_DEBUG_INFO;
            (Shortfall::pending().miss, if is_table_small { Depth::WithoutDwarf } else { Depth::Symbols })
        }
        (refusal, _) => match refusal.map_or_else(|| task.with_lines(&options), Err) {
            Ok(result) => return result,
            Err(why) => (task.over_budget(&why), Depth::Symbols),
        },
    };
    // One thread keeps the memory low.
    options.threads = Some(1);
    let symbols = task.within_memory(&options, depth).unwrap_or_else(|why| Err(task.failure(why)));
    let is_local = task.debug.has_dwarf && !task.debug.lacks_supplement;
    Ok(symbols?.with_shortfall(Shortfall { miss, debug_size: task.debug.size, is_local }))
}

/// The outer error says why it cannot be afforded.
type Attempt = Result<Result<Indexed, Error>, String>;

/// One file whose debug info has been found.
struct Task<'a> {
    indexer: &'a Indexer,
    elf: &'a InputFile,
    debug: DebugInfo,
    found: FoundFiles,
}

impl Task<'_> {
    /// Why the settings allow it no lines, if they do not.
    fn refusal(&self) -> Option<String> {
        if self.indexer.mode == Mode::SymbolsOnly {
            return Some("the mode is symbols only".into());
        }
        let most = self.indexer.budget.max_debug_info.filter(|&most| self.debug.size > most)?;
        Some(format!("it has {} bytes of debug info, and the budget is {most}", self.debug.size))
    }

    fn over_budget(&self, why: &str) -> Miss {
        let miss = Reason::OverBudget
            .because(format_args!("{}: names only, because {why}", self.elf.path().display()));
        if self.indexer.mode != Mode::SymbolsOnly {
            self.indexer.activity.over_budget.fetch_add(1, Relaxed);
            self.indexer.warn(WarningKind::OverBudget, &miss);
        }
        miss
    }

    fn failure(&self, why: String) -> Error {
        Cause::Io(io::Error::other(why)).at(self.elf.path())
    }

    fn with_lines(&self, options: &Options<'_>) -> Attempt {
        let _turn =
            (self.debug.size > LARGE_DEBUG_INFO).then(|| lock(self.indexer.activity.large_build.get()));
        if self.indexer.mode == Mode::InChild {
            return self.in_child(options, Depth::All, Some(&self.indexer.budget.child_program));
        }
        match self.within_memory(options, Depth::All)? {
            Err(Error { cause: Cause::Io(error), .. }) if error.kind() == io::ErrorKind::OutOfMemory => {
                Err(format!("it ran {error}"))
            }
            result => Ok(result),
        }
    }

    /// Builds in this process if the memory budget has room, and else in a copy of it.
    fn within_memory(&self, options: &Options<'_>, depth: Depth) -> Attempt {
        let memory = if depth == Depth::All { self.debug.memory } else { self.debug.symbols_memory };
        let Some(_reservation) = self.indexer.reserve(memory) else {
            return self.in_child(options, depth, None);
        };
        Ok(in_process(self.indexer, self.elf, depth.build(self.elf, options)))
    }

    fn in_child(&self, options: &Options<'_>, depth: Depth, program: Option<&Path>) -> Attempt {
        let Indexer { budget, store, .. } = self.indexer;
        // Left to itself, the child takes as many threads as its own cap affords.
        let most = (self.debug.size / SIZE_PER_THREAD) as usize;
        let mut request = BuildRequest::new(self.elf, options, self.found.clone(), budget, most);
        request.depth = depth;
        // A copy has the priority of this thread, which is the caller's if the caller waits for it.
        request.priority = if program.is_some() { request.priority } else { Priority::Normal };
        let (indexed, warnings) = child::run(self.elf, &request, program, budget.child_time, store)?;
        warnings.iter().for_each(|warning| self.indexer.warn(warning.kind, warning));
        Ok(Ok(indexed))
    }
}

fn in_process(indexer: &Indexer, elf: &InputFile, built: Result<Built, Error>) -> Result<Indexed, Error> {
    let indexed = built.and_then(|built| indexer.adopt(&built, elf.path()));
    // That goes through all of the program's heap, which a small file is not worth.
    if indexed.as_ref().map_or(true, |indexed| indexed.file().bytes().len() >= 256 << 10) {
        give_back();
    }
    indexed
}
