//! Stands in for `build/` without that feature. Only the store can answer then.

use crate::disk::{ByRelease, Candidates};
use crate::settings::{FileOptions, Indexer, WalkerData};
use std::path::{Path, PathBuf};
use symidx_model::{BuildId, ElfFile, Error, Indexed, Miss};

pub fn content_id(_: &ElfFile) -> Option<BuildId> {
    None
}

pub fn improve_by_build_id(
    indexer: &Indexer,
    id: &BuildId,
    old: Option<Indexed>,
    _: &Candidates,
) -> Result<Indexed, Miss> {
    old.ok_or_else(|| indexer.store.absent(id))
}

pub fn index_image(_: &Indexer, _: &ElfFile, _: &Path, _: &FileOptions) -> Option<Result<Indexed, Miss>> {
    None
}

pub fn index_path(_: &Indexer, _: &Path, _: &FileOptions) -> Option<Result<Indexed, Error>> {
    None
}

pub fn walker_data(
    _: &Indexer,
    _: &ElfFile,
    _: &Path,
    _: WalkerData<'_>,
    _: &FileOptions,
) -> Option<Result<Indexed, Error>> {
    None
}

pub fn debug_file_of(_: &Indexer, _: &BuildId, _: &FileOptions) -> Option<PathBuf> {
    None
}

pub fn fetch_by_release(
    _: &Indexer,
    _: ByRelease<'_>,
    _: &dyn Fn(&Indexed) -> bool,
) -> Result<Option<Indexed>, Miss> {
    Ok(None)
}

pub fn module_in_files(
    _: &Indexer,
    _: &str,
    _: Option<&str>,
    _: Option<&BuildId>,
    _: Option<&Indexed>,
) -> Vec<Result<Indexed, String>> {
    Vec::new()
}

/// An archive of source, which only the builder can read.
#[derive(Debug)]
pub enum SourceArchive {}

#[allow(missing_docs, reason = "there is no such value")]
impl SourceArchive {
    pub fn read(path: &Path, _: u64) -> Result<Self, symidx_base::Error> {
        Err(symidx_base::Cause::Refused("not a folder, and this build reads no archives").at(path))
    }

    pub fn tops(&self) -> &[PathBuf] {
        match *self {}
    }

    pub fn is_file(&self, _: &Path) -> bool {
        match *self {}
    }

    pub fn is_dir(&self, _: &Path) -> bool {
        match *self {}
    }

    pub fn contents(&self, _: &Path) -> std::io::Result<Vec<u8>> {
        match *self {}
    }
}
