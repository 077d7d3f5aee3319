//! Builds as much of one file's index as the mode and the budget allow.

use super::child::{self, BuildRequest};
use super::input::InputFile;
use crate::settings::{Indexer, LARGE_DEBUG_INFO, Mode};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use symidx_base::memory::give_back;
use symidx_base::sync::lock;
use symidx_base::{LogLevel, WarningKind};
use symidx_builder::{Built, Cause, DebugInfo, Error, Options, build_symbols, default_threads};
use symidx_model::{Indexed, Reason, Shortfall};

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
    if debug.size == 0 {
        return in_process(indexer, elf, symidx_builder::build(elf, &options));
    }

    let found = lock(&found).clone();
    let why = match with_lines(indexer, elf, &options, &debug, found) {
        Ok(result) => return result,
        Err(why) => why,
    };
    let miss =
        Reason::OverBudget.because(format_args!("{}: names only, because {why}", elf.path().display()));
    // One thread keeps the memory low.
    options.threads = Some(1);
    let symbols = in_process(indexer, elf, build_symbols(elf, &options));
    if indexer.mode != Mode::SymbolsOnly {
        indexer.activity.over_budget.fetch_add(1, Relaxed);
        indexer.warn(WarningKind::OverBudget, &miss);
    }
    let is_local = debug.has_dwarf && !debug.lacks_supplement;
    Ok(symbols?.with_shortfall(Shortfall { miss, debug_size: debug.size, is_local }))
}

/// The outer error says why the lines cannot be afforded.
fn with_lines(
    indexer: &Indexer,
    elf: &InputFile,
    options: &Options<'_>,
    debug: &DebugInfo,
    found: FoundFiles,
) -> Result<Result<Indexed, Error>, String> {
    if indexer.mode == Mode::SymbolsOnly {
        return Err("the mode is symbols only".into());
    }
    if let Some(most) = indexer.budget.max_debug_info.filter(|&most| debug.size > most) {
        return Err(format!("it has {} bytes of debug info, and the budget is {most}", debug.size));
    }
    let _turn = (debug.size > LARGE_DEBUG_INFO).then(|| lock(indexer.activity.large_build.get()));
    if indexer.mode == Mode::InChild {
        // Left to itself, the child takes as many threads as its own cap affords.
        let most = (debug.size / SIZE_PER_THREAD) as usize;
        let request = BuildRequest::new(elf, options, found, &indexer.budget, most);
        let (indexed, warnings) = child::run(elf, &request, &indexer.budget, &indexer.store)?;
        warnings.iter().for_each(|warning| indexer.warn(warning.kind, warning));
        return Ok(Ok(indexed));
    }
    match in_process(indexer, elf, symidx_builder::build(elf, options)) {
        Err(Error { cause: Cause::Io(error), .. }) if error.kind() == io::ErrorKind::OutOfMemory => {
            Err(format!("it ran {error}"))
        }
        result => Ok(result),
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
