//! Gets the index of what a process has mapped, with the builder or without it.

use crate::{BuildId, Indexed, Indexer, Miss, Reason};
use std::fs::File;
use std::path::PathBuf;

#[cfg(feature = "build")]
pub(crate) use building::{content_id, index_file, index_image};
#[cfg(not(feature = "build"))]
pub(crate) use reading::{content_id, index_file, index_image};

#[cfg(feature = "build")]
mod building {
    use super::*;
    use crate::indexing::miss_of;
    use crate::process::{VDSO, build_id_of};
    use symidx_builder::internal::Identity;
    use symidx_builder::{Input, Options};

    pub fn index_file(
        indexer: &Indexer,
        file: &File,
        path: PathBuf,
        _: Option<BuildId>,
        debug_dirs: Vec<PathBuf>,
    ) -> Result<Indexed, Miss> {
        // A mapped data file is not to be decompressed in search of an ELF.
        if build_id_of(file, 0).is_err() {
            return Err(Reason::MissingComponent.because(format_args!("{}: not an ELF file", path.display())));
        }
        let mut options = Options::default();
        options.debug_dirs = debug_dirs;
        Input::from_file(file, path)
            .and_then(|input| indexer.by_file(&input, &options))
            .map_err(|error| miss_of(&error))
    }

    pub fn index_image(indexer: &Indexer, image: Vec<u8>, _: Option<BuildId>) -> Result<Indexed, Miss> {
        Input::from_bytes(image, VDSO)
            .and_then(|input| indexer.by_file(&input, &Options::default()))
            .map_err(|error| miss_of(&error))
    }

    pub fn content_id(file: &File) -> Option<BuildId> {
        BuildId::new(&Identity::of(&Input::from_file(file, "").ok()?).ok()?.id)
    }
}

/// Without the builder, only the store can answer.
#[cfg(not(feature = "build"))]
mod reading {
    use super::*;

    pub fn index_file(
        indexer: &Indexer,
        _: &File,
        _: PathBuf,
        id: Option<BuildId>,
        _: Vec<PathBuf>,
    ) -> Result<Indexed, Miss> {
        index_image(indexer, Vec::new(), id)
    }

    pub fn index_image(indexer: &Indexer, _: Vec<u8>, id: Option<BuildId>) -> Result<Indexed, Miss> {
        let id = id.ok_or_else(|| Reason::NoBuildId.because("it has no build ID to find an index by"))?;
        indexer.by_build_id(&id)
    }

    pub fn content_id(_: &File) -> Option<BuildId> {
        None
    }
}
