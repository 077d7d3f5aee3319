//! Pairs programs with their debug files, and puts an index of each into a store.

use super::budget::build;
use super::by_file::index_of_file;
use super::embed::surviving_index;
use super::input::InputFile;
use super::side_by_side::side_by_side;
use crate::disk::{Check, StoreError, as_added, open_checked};
use crate::settings::{Indexer, LARGE_DEBUG_INFO};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use symidx_base::WarningKind;
use symidx_base::output::starts_with;
use symidx_base::sync::lock;
use symidx_builder::{Available, Cause, Collection, Error, Identity, Options, code_samples, module_in_path};
use symidx_format::container::MAGIC;
use symidx_model::{BuildId, Indexed};

/// The files of one program.
#[derive(Default)]
struct Build {
    executable: Option<PathBuf>,
    with_dwarf: Option<PathBuf>,
    other: Option<PathBuf>,
    /// The address at which its code ends.
    code_end: Option<u64>,
    /// Whether the user named one of them, rather than their folder.
    is_named: bool,
}

impl Build {
    /// Whether a file with the same ID and code addresses also has the same code and debug info.
    fn admits(&self, files: &Collection, path: &Path, identity: &Identity) -> bool {
        let samples = |path: &Path| code_samples(&files.open(path).ok()?).ok();
        let digest = |path: &Path| {
            Some(Available::for_input(&files.open(path).ok()?, &Options::default()).ok()?.digest)
        };
        let is_unstripped = |path: &&PathBuf| Some(*path) != self.other.as_ref();
        identity.is_debug_only
            || (self.executable.as_ref().is_none_or(|known| samples(known) == samples(path))
                && (self.with_dwarf.as_ref().filter(is_unstripped))
                    .is_none_or(|known| !identity.has_dwarf || digest(known) == digest(path)))
    }

    fn add(&mut self, path: PathBuf, identity: &Identity) {
        if identity.has_dwarf && (self.with_dwarf.is_none() || !identity.is_debug_only) {
            self.with_dwarf = Some(path.clone());
        }
        if identity.is_debug_only { &mut self.other } else { &mut self.executable }.get_or_insert(path);
    }
}

/// Gives each program its own index. Each path comes with whether the user named it.
pub fn add_programs(
    indexer: &Indexer,
    files: &Collection,
    paths: Vec<(PathBuf, bool)>,
    options: &Options<'_>,
    report: &mut Report<'_>,
) {
    // Files without a build ID may share a content ID, and still differ in their debug info.
    let mut builds = BTreeMap::<_, Vec<Build>>::new();
    let mut supplements = BTreeMap::new();
    for (path, is_named) in paths {
        if has_magic(files, &path, &MAGIC) {
            report(&path, add_index(indexer, files, &path));
            continue;
        }
        let identity = match files.identity(&path) {
            Ok(identity) => identity,
            // A tree holds much else, some of it compressed.
            Err(error)
                if !is_named
                    && !matches!(error.cause, Cause::Io(_))
                    && !has_magic(files, &path, b"\x7fELF") =>
            {
                continue;
            }
            Err(error) => {
                report(&path, Err(ImportError::Input(error)));
                continue;
            }
        };
        if identity.code.is_empty() && identity.has_dwarf {
            supplements.insert(identity.id, path);
        } else if is_named || !(identity.id.is_empty() || identity.is_relocatable && identity.is_content_id) {
            // A module's addresses depend on its section table, which stripping changes.
            let code = identity.code.iter().map(|code| code.end).max().filter(|_| !identity.is_relocatable);
            let key = (identity.id.clone(), identity.is_content_id.then(|| path.clone()));
            let programs = builds.entry(key).or_default();
            let is_alike =
                |build: &Build| code.zip(build.code_end).is_none_or(|(ours, theirs)| ours == theirs);
            let known =
                programs.iter().position(|build| is_alike(build) && build.admits(files, &path, &identity));
            let position = known.unwrap_or_else(|| {
                programs.push(Build { code_end: code, ..Build::default() });
                programs.len() - 1
            });
            programs[position].is_named |= is_named;
            programs[position].add(path, &identity);
        }
    }

    let find = |id: &[u8]| supplements.get(id).cloned().or_else(|| options.find_debug_file?(id));
    let large_build = Mutex::new(());
    let add = |Build { executable, with_dwarf, other, is_named, .. }: &Build| {
        let main = executable.as_ref().or(with_dwarf.as_ref()).or(other.as_ref())?.clone();
        let mut options = options.clone();
        options.find_debug_file = Some(&find);
        options.debug_file = options.debug_file.or(with_dwarf.clone().filter(|debug| *debug != main));
        let size = files.size_to_read(with_dwarf.as_ref().unwrap_or(&main));
        // A large one uses every core, and memory then follows the largest. Its debug info may be compressed.
        let turn = (size > LARGE_DEBUG_INFO / 4).then(|| lock(&large_build));
        options.progress = options.progress.filter(|_| turn.is_some() || builds.len() == 1);
        Some((add_file(indexer, files, &main, &options), main, *is_named))
    };
    // Programs that share an ID keep their order.
    let add_each = |programs: &&Vec<Build>| Vec::from_iter(programs.iter().filter_map(add));
    side_by_side(&Vec::from_iter(builds.values()), options, add_each, |_, results| {
        for (added, main, is_named) in results {
            match added {
                Err(ImportError::Input(error)) if !is_named && matches!(error.cause, Cause::NoSymbols(_)) => {
                    indexer.warn(WarningKind::LeftOut, error)
                }
                added => report(&main, added),
            }
        }
    });
}

fn has_magic(files: &Collection, path: &Path, magic: &[u8]) -> bool {
    starts_with(path, magic)
        || files.is_unpacked(path) && files.open(path).is_ok_and(|it| it.bytes().starts_with(magic))
}

fn add_index(indexer: &Indexer, files: &Collection, path: &Path) -> Result<Indexed, ImportError> {
    let unpacked = || {
        let malformed = |why: &dyn Display| Cause::Malformed(why.to_string()).at(path);
        let index = Indexed::from_bytes(files.open(path)?.bytes()).map_err(|error| malformed(&error))?;
        index.file().verify().map_err(|error| malformed(&error))?;
        Ok(index)
    };
    let index = if files.is_unpacked(path) { unpacked() } else { open_checked(path) };
    let index = as_added(index.map_err(ImportError::Input)?);
    if index.build_id().is_none() {
        let cause = Cause::Malformed("an index without a build ID cannot be filed".into());
        return Err(ImportError::Input(cause.at(path)));
    }
    indexer.insert(index).map_err(ImportError::Store)
}

fn add_file(
    indexer: &Indexer,
    files: &Collection,
    path: &Path,
    options: &Options<'_>,
) -> Result<Indexed, ImportError> {
    let opened =
        if files.is_unpacked(path) { files.open(path).map(InputFile::from) } else { InputFile::open(path) };
    let input = opened.map_err(ImportError::Input)?;
    if let Some(own) = surviving_index(&input, None, options).map_err(ImportError::Input)? {
        return indexer
            .insert(indexer.adopt(&own, path).map_err(ImportError::Input)?)
            .map_err(ImportError::Store);
    }
    // What is stored may have been built with other flags.
    let is_plain = options.path_maps.is_empty()
        && options.release.is_none()
        && !(options.no_columns || options.slim || options.unwind || options.calls);
    let current = is_plain
        .then(|| index_of_file(indexer, &input, options, &|_, _| None))
        .transpose()
        .map_err(ImportError::Input)?;
    let is_module =
        files.identity(path).is_ok_and(|it| it.module_release.is_some()) || module_in_path(path).is_some();
    let is_lone_module = |index: &Indexed| is_module && index.file().index().objects().len() == 1;
    let is_full = |current: &Indexed| {
        let object = current.object();
        let lacks_release = is_lone_module(current) && !matches!(object.module_release(), Ok(Some(_)));
        (object.has_columns() || !object.has_lines()) && !object.is_slim() && !lacks_release
    };
    let indexed = match current.filter(is_full) {
        Some(current) => current,
        None => build(indexer, &input, options).map_err(ImportError::Input)?,
    };
    let indexed = as_added(indexed);
    let Some(id) = BuildId::new(indexed.object().build_id().unwrap_or_default()) else {
        return Err(ImportError::Input(
            Cause::Malformed("a debug file without a build ID cannot be filed; add its executable".into())
                .at(path),
        ));
    };
    // A lookup can do without the store, but here being kept is the point.
    let candidates = indexer.store.candidates(&id, Check::Everything);
    let is_kept = candidates.main().is_some_and(|main| main.indexed.file().bytes() == indexed.file().bytes());
    // Filing a module again mends the pointer from its name.
    if is_kept && candidates.damaged.is_empty() && !is_lone_module(&indexed) {
        return indexer.store.pin(&indexed).map(|()| indexed).map_err(ImportError::Store);
    }
    indexer.insert(indexed).map_err(ImportError::Store)
}

/// Why a file could not be added to a store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// The file is at fault.
    #[error(transparent)]
    Input(Error),
    /// The store is.
    #[error(transparent)]
    Store(StoreError),
}

/// Hears of each index that was added, and of each file that could not be.
pub type Report<'a> = dyn FnMut(&Path, Result<Indexed, ImportError>) + 'a;
