//! Gets the index of a build whose file is not at hand: by its build ID, or by a kernel's release.

use super::budget::build;
use super::in_part;
use super::input::{InputFile, open_build};
use super::keep::build_miss;
use crate::disk::{ByRelease, Candidates, Slot, is_outdated};
use crate::settings::Indexer;
use std::path::PathBuf;
use symidx_base::WarningKind;
use symidx_builder::Options;
use symidx_model::{BuildId, Indexed, Miss, Reason};

/// Seeks a better index than `old` by build ID alone: in the debug folders, then on the servers.
pub fn improve_by_build_id(
    indexer: &Indexer,
    id: &BuildId,
    old: Option<Indexed>,
    candidates: &Candidates,
) -> Result<Indexed, Miss> {
    let had_sound = old.is_some();
    improve(indexer, id, old).inspect(|indexed| indexer.warn_of_damage(candidates, had_sound, Some(indexed)))
}

fn improve(indexer: &Indexer, id: &BuildId, old: Option<Indexed>) -> Result<Indexed, Miss> {
    let mut options = Options::default();
    options.first_use = true;
    options.debug_dirs = indexer.debug_dirs.to_vec();
    let has_lines = |old: &Option<Indexed>| old.as_ref().is_some_and(|old| old.object().has_lines());
    // A debug file that gave no lines once would give none again.
    let wants_debug_file = |old: &Option<Indexed>| {
        old.as_ref()
            .is_none_or(|old| is_outdated(old) || !(old.object().has_lines() || old.object().is_damaged()))
    };
    let paths = options.build_id_paths(id.as_bytes());
    let mut debug_file =
        paths.iter().find(|path| wants_debug_file(&old) && open_build(path, id, &options).is_some()).cloned();
    if debug_file.is_none() && (!indexer.may_fetch() || old.as_ref().is_some_and(Indexed::is_complete)) {
        let tried = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        return old.ok_or_else(|| {
            Reason::MissingSymbols
                .because(format_args!("{}; also looked for {tried}", indexer.store.absent(id)))
        });
    }
    let lock = indexer.lock(id);
    let mut old = indexer.store.find(id).map(|stored| stored.indexed).or(old);
    if let Some(done) = old.as_ref().filter(|old| old.is_complete() && !is_outdated(old)) {
        return Ok(done.clone());
    }
    debug_file = debug_file.filter(|_| wants_debug_file(&old));
    let (mut executable, mut failure): (Option<PathBuf>, Option<Miss>) = (None, None);

    let session = indexer.session(lock.as_ref());
    let find = |id: &[u8]| session.as_ref()?.debug_file(&BuildId::new(id)?);
    if let Some(session) = &session {
        options.find_debug_file = Some(&find);
        if let Some(ready) = (!has_lines(&old)).then(|| session.index(id)).flatten() {
            let kept = indexer.keep_download(lock.as_ref(), Slot::Main, old, ready);
            if kept.is_complete() {
                return Ok(kept);
            }
            old = Some(kept);
        }
        let stored = indexer.store.find(id);
        if stored.is_some_and(|it| it.indexed.object().is_incomplete() && indexer.may_refetch(&it)) {
            session.pass_over_cache();
            debug_file = debug_file.or_else(|| session.debug_file(id));
        } else if !has_lines(&old) && wants_debug_file(&old) {
            debug_file = debug_file.or_else(|| session.debug_file(id));
        }
        let has_segments = old.as_ref().is_some_and(|old| old.object().segments().next().is_some());
        if !has_segments && (debug_file.is_some() || old.is_some() || session.failure().is_none()) {
            executable = session.executable(id);
        }
        // Without an index, the failure is the answer rather than a warning.
        let has_any = old.is_some() || debug_file.is_some() || executable.is_some();
        session.failure().filter(|_| has_any).inspect(|miss| indexer.warn(WarningKind::Server, miss));
        failure = Some(session.failure().unwrap_or_else(|| session.not_found(id)));
    }

    let Some(main) = executable.or_else(|| debug_file.take()) else {
        return old.ok_or_else(|| failure.unwrap_or_else(|| indexer.store.absent(id)));
    };
    options.debug_file = debug_file;
    let input = InputFile::open(&main);
    // What was downloaded is gone with the lock.
    if let Some(input) = input.as_ref().ok().filter(|_| old.is_none() && paths.contains(&main)) {
        let (mut local, wanted) = (options.clone(), id.clone());
        local.find_debug_file = None;
        if let Some(opened) =
            in_part::open(indexer, id, input, &local, move |indexer| indexer.by_build_id(&wanted))
        {
            return Ok(opened);
        }
    }
    match input.and_then(|input| build(indexer, &input, &options)) {
        Ok(new) => Ok(indexer.keep(lock.as_ref(), Slot::Main, old, new)),
        Err(error) => old.ok_or_else(|| {
            failure.filter(|miss| miss.reason != Reason::MissingSymbols).unwrap_or_else(|| build_miss(&error))
        }),
    }
}

/// The first index that a server has for `wanted` and that `fits`. It is kept in the store.
pub fn fetch_by_release(
    indexer: &Indexer,
    wanted: ByRelease<'_>,
    fits: &dyn Fn(&Indexed) -> bool,
) -> Result<Option<Indexed>, Miss> {
    // No build's lock can be taken for its scratch folder, since the build is what is sought.
    let scratch = tempfile::tempdir()
        .map_err(|error| Reason::FetchError.because(format_args!("no temporary folder: {error}")))?;
    let Some(asking) = indexer.session_in(scratch.path()) else { return Ok(None) };
    let mut failure = None;
    for id in asking.builds_of(wanted) {
        let lock = indexer.lock(&id);
        // The store may have it under another pointer, or another process may just have fetched it.
        let old = indexer.store.find(&id).map(|stored| stored.indexed);
        if let Some(old) = old.as_ref().filter(|old| wanted.is(old)) {
            if fits(old) {
                return Ok(Some(old.clone()));
            }
            continue;
        }
        let own = indexer.session(lock.as_ref());
        let session = own.as_ref().unwrap_or(&asking);
        match session.index(&id).filter(|ready| wanted.is(ready)) {
            Some(ready) => {
                let kept = indexer.keep_download(lock.as_ref(), Slot::Main, old, ready);
                if fits(&kept) {
                    return Ok(Some(kept));
                }
            }
            None => failure = failure.or_else(|| own.as_ref()?.failure()),
        }
    }
    asking.failure().or(failure).map_or(Ok(None), Err)
}
