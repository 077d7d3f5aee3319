//! Makes the indexes that the store lacks, of files on this machine or of what servers send.

mod budget;
mod by_build_id;
mod by_file;
mod child;
mod embed;
mod freshness;
mod import;
mod import_packages;
mod import_programs;
mod in_part;
mod input;
mod keep;
mod module_files;
mod side_by_side;
mod standalone;

pub(crate) use by_build_id::{fetch_by_release, improve_by_build_id};
pub use child::serve_as_child;
pub use embed::embed;
pub use import_programs::ImportError;
pub use standalone::{build_file, build_kernel};
pub use symidx_builder::SourceArchive;

use crate::settings::{FileOptions, Indexer, Mode, WalkerData};
use by_file::index_of_file;
use input::{InputFile, open_build};
use keep::build_miss;
use standalone::index_symbol_list;
use std::path::{Path, PathBuf};
use symidx_builder::{Cause, Identity, Options};
use symidx_model::{BuildId, ElfFile, Error, Indexed, Miss};

/// For an index that a lookup needs.
fn on_first_use(given: &FileOptions) -> Options<'_> {
    let mut options = Options::default();
    options.debug_file.clone_from(&given.debug_file);
    options.dwp.clone_from(&given.dwp);
    options.debug_dirs.clone_from(&given.debug_dirs);
    options.roots.clone_from(&given.roots);
    options.progress = given.on_progress.as_deref().map(|report| report as _);
    options.threads = Some(0);
    options.first_use = true;
    options
}

fn for_lookup(
    indexer: &Indexer,
    input: &InputFile,
    given: &FileOptions,
) -> Result<Indexed, symidx_builder::Error> {
    let mut options = on_first_use(given);
    options.calls = indexer.wants_calls && indexer.mode == Mode::InProcess;
    index_of_file(indexer, input, &options, &|id, options| {
        let (own_input, given) = (input.clone(), given.clone());
        in_part::open(indexer, id, input, options, move |indexer| for_lookup(indexer, &own_input, &given))
    })
}

pub fn content_id(elf: &ElfFile) -> Option<BuildId> {
    BuildId::new(&Identity::of(&*InputFile::of(elf, Path::new(""))?.ok()?).ok()?.id)
}

/// `None` if the image cannot be indexed, being only in memory.
pub fn index_image(
    indexer: &Indexer,
    elf: &ElfFile,
    path: &Path,
    options: &FileOptions,
) -> Option<Result<Indexed, Miss>> {
    let built = InputFile::of(elf, path)?.and_then(|input| for_lookup(indexer, &input, options));
    Some(built.map_err(|error| build_miss(&error)))
}

/// Never `None`.
pub fn index_path(indexer: &Indexer, path: &Path, options: &FileOptions) -> Option<Result<Indexed, Error>> {
    let built = InputFile::open(path).and_then(|input| match index_symbol_list(&input)? {
        Some(built) => indexer.adopt(&built, path),
        None => for_lookup(indexer, &input, options),
    });
    Some(built.map_err(|error| match error.cause {
        Cause::NotElf => {
            Error::Unsuitable(format!("{}: not an ELF file or a symidx index", error.path.display()))
        }
        _ => error.into(),
    }))
}

/// Reads only what is wanted, which is too quick to be worth a place in the store.
/// `None` if the image cannot be indexed.
pub fn walker_data(
    indexer: &Indexer,
    elf: &ElfFile,
    path: &Path,
    wanted: WalkerData<'_>,
    given: &FileOptions,
) -> Option<Result<Indexed, Error>> {
    let mut options = on_first_use(given);
    options.first_use = false;
    options.debug_dirs.extend(indexer.debug_dirs.iter().cloned());
    match wanted {
        WalkerData::UnwindRows => options.unwind = true,
        WalkerData::Types(names) => options.types = names.into(),
    }
    let built = InputFile::of(elf, path).filter(|_| indexer.mode != Mode::StoreOnly)?.and_then(|input| {
        match given.is_kernel {
            true => symidx_builder::build(&input, &options),
            false => symidx_builder::build_walker_data(&input, &options),
        }
    });
    Some(built.and_then(|built| indexer.adopt(&built, path)).map_err(Error::from))
}

pub fn debug_file_of(indexer: &Indexer, id: &BuildId, given: &FileOptions) -> Option<PathBuf> {
    let mut options = on_first_use(given);
    options.debug_dirs.extend(indexer.debug_dirs.iter().cloned());
    let mut paths = given.debug_file.clone().into_iter().chain(options.build_id_paths(id.as_bytes()));
    paths.find(|path| open_build(path, id, &options).is_some())
}

pub fn module_in_files(
    indexer: &Indexer,
    name: &str,
    release: Option<&str>,
    id: Option<&BuildId>,
    known: Option<&Indexed>,
) -> Vec<Result<Indexed, String>> {
    let index = |(id, input): (Option<BuildId>, InputFile)| match known.filter(|known| known.build_id() == id)
    {
        Some(known) => Ok(known.clone()),
        None => for_lookup(indexer, &input, &FileOptions::default()).map_err(|error| error.to_string()),
    };
    indexer.module_files.open(name, release, id).into_iter().map(|file| index(file?)).collect()
}
