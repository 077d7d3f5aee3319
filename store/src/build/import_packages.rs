//! Unpacks many packages a few at a time, so that those of one program are at hand together.

use super::import_programs::{ImportError, Report};
use super::side_by_side::side_by_side;
use crate::settings::Indexer;
use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use symidx_base::WarningKind;
use symidx_builder::{Cause, Collection, Error, Options};

/// Past either limit, the packages that are not of the latest programs are indexed and let go.
const MAX_HELD: usize = 64;
const MAX_HELD_SIZE: u64 = 512 << 20;
/// Packages are unpacked side by side, up to this many and this size.
const MAX_TAKEN: usize = 16;
const MAX_TAKEN_SIZE: u64 = 32 << 20;
/// A package's name has one of these if it holds another's debug info.
const DEBUG_MARKS: [&str; 4] = ["-dbgsym", "-debuginfo", "-debug", "-dbg"];

struct Held {
    files: Collection,
    size: u64,
    /// The builds that it has or needs.
    ids: HashSet<Vec<u8>>,
}

fn size_of(package: &Path) -> u64 {
    package.metadata().map_or(0, |file| file.len())
}

fn unpack(package: &Path, options: &Options<'_>) -> Result<Held, Error> {
    let files = Collection::of_package(package, options)?;
    let known = files.files().iter().filter_map(|path| files.known(path));
    let ids = known.flat_map(|it| [&it.id, &it.supplement_id]).filter(|id| !id.is_empty()).cloned().collect();
    // What was read of a kernel as it passed is in memory.
    Ok(Held { size: files.unpacked_size().max(size_of(package)), ids, files })
}

fn lacks_room(result: &Result<Held, Error>) -> bool {
    matches!(result, Err(Error { cause: Cause::Io(error), .. }) if error.kind() == ErrorKind::StorageFull)
}

/// Takes all out of `held` but the last `kept`, and those that share a build with them.
fn release(held: &mut Vec<Held>, kept: usize) -> Collection {
    let mut stays = Vec::from_iter((0..held.len()).map(|position| position + kept >= held.len()));
    let mut pending = Vec::from_iter(held.len().saturating_sub(kept)..held.len());
    while let Some(own) = pending.pop() {
        for other in 0..held.len() {
            if !stays[other] && !held[own].ids.is_disjoint(&held[other].ids) {
                stays[other] = true;
                pending.push(other);
            }
        }
    }
    let mut stays = stays.into_iter();
    let mut released = Collection::default();
    held.extract_if(.., |_| stays.next() == Some(false)).for_each(|package| released.append(package.files));
    released
}

/// Has `add` index the files of `packages`, but for the last, which it returns.
pub fn add_packages(
    indexer: &Indexer,
    mut packages: Vec<PathBuf>,
    options: &Options<'_>,
    report: &mut Report<'_>,
    mut add: impl FnMut(Collection, &mut Report<'_>),
) -> Collection {
    // A program's debug package then comes right after its own, or before it.
    packages.sort_by_cached_key(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        DEBUG_MARKS.iter().fold(name.into_owned(), |name, mark| name.replacen(mark, "", 1))
    });
    let (mut held, mut rest) = (Vec::<Held>::new(), &packages[..]);
    while !rest.is_empty() {
        let mut size = 0;
        let is_small = |package: &&PathBuf| {
            size += size_of(package);
            size <= MAX_TAKEN_SIZE
        };
        let taken;
        (taken, rest) = rest.split_at(rest.iter().take(MAX_TAKEN).take_while(is_small).count().max(1));
        let mut unpacked = Vec::new();
        side_by_side(taken, options, |package| unpack(package, options), |_, result| unpacked.push(result));
        let is_short = unpacked.iter().any(lacks_room);
        // Those after the first that failed are in its way.
        unpacked.truncate(unpacked.iter().position(lacks_room).unwrap_or(taken.len()));
        let mut unpacked = unpacked.into_iter();
        for package in taken {
            let mut result = unpacked.next().unwrap_or_else(|| unpack(package, options));
            for kept in [1, 0] {
                if is_short && lacks_room(&result) && held.len() > kept {
                    add(release(&mut held, kept), report);
                    result = unpack(package, options);
                }
            }
            match result {
                Ok(package) if !package.files.files().is_empty() => held.push(package),
                Ok(_) if packages.len() > MAX_HELD => {}
                Ok(_) => {
                    let why = "no ELF file or index in it; if it only depends on other packages, give those";
                    indexer.warn(WarningKind::LeftOut, format_args!("{}: {why}", package.display()));
                }
                Err(error) => report(package, Err(ImportError::Input(error))),
            }
        }
        // A release picks one kernel among all.
        if options.release.is_none() && !rest.is_empty() {
            for kept in [MAX_TAKEN / 2, 1] {
                if held.len() > MAX_HELD
                    || held.iter().map(|package| package.size).sum::<u64>() > MAX_HELD_SIZE
                {
                    add(release(&mut held, kept), report);
                }
            }
        }
    }
    release(&mut held, 0)
}
