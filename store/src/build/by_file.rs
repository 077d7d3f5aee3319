//! Gets the index of a file that is at hand, building it once, however many processes ask.

use super::budget::build;
use super::freshness::{LocalFile, Matches};
use super::input::InputFile;
use crate::disk::{ADVICE, Check, Lock, Slot, Stored, fit, is_named_as};
use crate::settings::{Indexer, Mode};
use std::io;
use symidx_base::WarningKind;
use symidx_builder::{Cause, Error, Options};
use symidx_model::{BuildId, Indexed};

/// Opens the file to be read in part, if that is the quicker way.
type InPart<'a> = dyn Fn(&BuildId, &Options<'_>) -> Option<Indexed> + 'a;

/// The index of an ELF file. It is built into the store unless a current one is there.
///
/// If the store cannot be written, the index lives in memory, with a warning.
pub fn index_of_file(
    indexer: &Indexer,
    input: &InputFile,
    options: &Options<'_>,
    in_part: &InPart<'_>,
) -> Result<Indexed, Error> {
    let mut options = options.clone();
    options.debug_dirs.extend(indexer.debug_dirs.iter().cloned());
    let file = LocalFile::new(input, &options)?;
    let Some(id) = BuildId::new(&file.identity.id) else {
        return if indexer.mode == Mode::StoreOnly {
            Err(not_in_store(indexer, input))
        } else {
            build(indexer, input, &options)
        };
    };
    let check = if options.first_use { Check::AndSeal } else { Check::Everything };

    let mut matches = file.compare(indexer.store.candidates(&id, check))?;
    let indexed = match current(indexer, &file, &matches)? {
        Some(indexed) => Ok(indexed),
        None if indexer.mode == Mode::StoreOnly => Err(not_in_store(indexer, input)),
        None => {
            let lock = indexer.lock(&id);
            matches = file.compare(indexer.store.candidates(&id, check))?;
            // Another process may have built it while this one waited.
            current(indexer, &file, &matches)?
                .map_or_else(|| make(indexer, &file, &id, &matches, lock, in_part), Ok)
        }
    };
    indexer.warn_of_damage(&matches.candidates, matches.own.is_some(), indexed.as_ref().ok());
    Ok(fit::with_segments_of(&indexed?, &file.image))
}

fn not_in_store(indexer: &Indexer, input: &InputFile) -> Error {
    let why =
        format!("it has no index in {}, and the mode is store only; {ADVICE}", indexer.store.describe());
    Cause::Io(io::Error::new(io::ErrorKind::NotFound, why)).at(input.path())
}

/// The file's stored index, unless more may be known by now.
fn current(indexer: &Indexer, file: &LocalFile<'_>, matches: &Matches) -> Result<Option<Indexed>, Error> {
    let Some(own @ Stored { indexed, .. }) = &matches.own else { return Ok(None) };
    let may_build = indexer.mode != Mode::StoreOnly
        && !(indexer.mode == Mode::SymbolsOnly && indexed.object().has_lines());
    if (may_build && file.could_improve(own, file.options)?)
        || (!indexed.is_complete() && indexer.may_fetch())
    {
        return Ok(None);
    }
    warn_of_gaps(indexer, file, indexed)?;
    Ok(Some(indexed.clone()))
}

/// Fetches or builds an index, and keeps it unless the file's stored one is better.
fn make(
    indexer: &Indexer,
    file: &LocalFile<'_>,
    id: &BuildId,
    matches: &Matches,
    lock: Option<Lock>,
    in_part: &InPart<'_>,
) -> Result<Indexed, Error> {
    let old = matches.own.as_ref().map(|own| own.indexed.clone());
    // What somebody added may have other paths, or be a bundle.
    let is_added = |old: &Indexed| old.object().has_lines() && !old.file().index().is_made_on_first_use();
    let is_extra = file.options.calls && old.as_ref().is_some_and(is_added);
    let slot = if is_extra { Slot::Beside } else { slot_for(file, matches) };
    let mut other_programs: Vec<_> = matches.others.iter().map(|other| other.indexed.clone()).collect();
    other_programs.retain(|other| !fit::has_code_of(other, &file.image));
    refuse_foreign_debug_file(file, &other_programs)?;

    let session = indexer.session(lock.as_ref());
    let local = file.options.find_debug_file;
    let find = |wanted: &[u8]| {
        // The file's own debug file is asked for below, if at all.
        let fetch =
            || session.as_ref().filter(|_| wanted != id.as_bytes())?.debug_file(&BuildId::new(wanted)?);
        local.and_then(|find| find(wanted)).or_else(fetch)
    };
    let mut options = file.options.clone();
    if let Some(session) = &session {
        options.find_debug_file = Some(&find);
        if (indexer.mode == Mode::SymbolsOnly || file.available()?.dwarf_file.is_none())
            && matches.own.as_ref().is_none_or(|own| indexer.may_refetch(own))
        {
            if old.as_ref().is_some_and(|old| old.object().is_damaged()) {
                session.pass_over_cache();
            }
            match session.index(id).filter(|ready| ready.object().has_lines()) {
                Some(ready) if fit::fitted(&ready, &file.image).is_some() => {
                    return Ok(indexer.keep_download(lock.as_ref(), slot, old, ready));
                }
                misfit => other_programs.extend(misfit),
            }
            // A server knows only the ID, so it would send the other program's.
            if other_programs.is_empty() {
                options.debug_file = options.debug_file.or_else(|| session.debug_file(id));
            }
            session.failure().inspect(|miss| indexer.warn(WarningKind::Server, miss));
        }
    }
    if let Some(own) = &matches.own
        && options.debug_file.is_none()
        && !file.could_improve(own, &options)?
    {
        warn_of_gaps(indexer, file, &own.indexed)?;
        return Ok(own.indexed.clone());
    }

    let shared =
        other_programs.first().map(|other| format!("another program, {}, has its build ID", other.name()));
    // What was downloaded is gone with the lock.
    let is_plain = shared.is_none() && options.debug_file == file.options.debug_file;
    if is_plain
        && !options.calls
        && old.as_ref().is_none_or(|old| !old.object().has_lines())
        && let Some(opened) = in_part(id, file.options)
    {
        return Ok(opened);
    }
    match (build(indexer, file.input, &options), old, shared) {
        (Ok(new), old, shared) => {
            if let Some(shared) = shared.filter(|_| old.is_none() && slot == Slot::Beside) {
                let path = file.input.path().display();
                indexer
                    .warn(WarningKind::Mismatch, format_args!("{path}: {shared}, so it gets its own index"));
            }
            Ok(indexer.keep(lock.as_ref(), slot, old.filter(|_| !is_extra), new))
        }
        (Err(error), Some(old), _) if options.first_use && options.debug_file.is_none() => {
            indexer.warn(WarningKind::Incomplete, error);
            Ok(old)
        }
        (Err(Error { cause: cause @ Cause::NoSymbols(_), .. }), None, Some(shared)) => {
            Err(Cause::Mismatch(format!("{shared}, and this one has {cause}")).at(file.input.path()))
        }
        (Err(error), ..) => Err(error),
    }
}

/// A lookup takes the build ID over only from what a lookup made of the same file, before it was rebuilt.
fn slot_for(file: &LocalFile<'_>, matches: &Matches) -> Slot {
    let holders: Vec<_> = matches.others.iter().filter(|other| !other.is_rival()).collect();
    let is_earlier_build = |holder: &&Stored| {
        holder.indexed.file().index().is_made_on_first_use()
            && is_named_as(&holder.indexed, file.input.path())
    };
    if holders.is_empty() {
        Slot::Main
    } else if !file.options.first_use || holders.iter().all(is_earlier_build) {
        Slot::Displacing
    } else {
        Slot::Beside
    }
}

/// Fails if the debug file that the ID leads to is the one that another program was indexed with.
fn refuse_foreign_debug_file(file: &LocalFile<'_>, other_programs: &[Indexed]) -> Result<(), Error> {
    if other_programs.is_empty() {
        return Ok(());
    }
    let available = file.available()?;
    let by_id = file.options.build_id_paths(&file.identity.id);
    let found =
        available.dwarf_file.as_ref().filter(|it| by_id.contains(it) && file.options.debug_file.is_none());
    let owner = other_programs.iter().find(|other| other.object().debug_digest() == available.digest);
    match found.zip(owner).filter(|_| !file.identity.has_dwarf) {
        Some((found, owner)) => Err(Cause::Mismatch(format!(
            "another program, {}, has its build ID and the debug file {}; pass --debug-file",
            owner.name(),
            found.display()
        ))
        .at(file.input.path())),
        None => Ok(()),
    }
}

/// Says in one warning what building `indexed` would have said.
fn warn_of_gaps(indexer: &Indexer, file: &LocalFile<'_>, indexed: &Indexed) -> Result<(), Error> {
    let object = indexed.object();
    let path = file.input.path().display();
    if object.is_incomplete() {
        let message =
            format!("{path}: part of its debug info is missing or damaged; `symidx build` says which");
        indexer.warn(WarningKind::Incomplete, message);
    } else if !object.has_lines() && file.available()?.dwarf_file.is_none() {
        let message = format!("{path}: no debug info, so names only; {}", file.available()?.advice);
        indexer.warn(WarningKind::NoDebugInfo, message);
    }
    Ok(())
}
