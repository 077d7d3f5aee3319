//! From a target to its address space.

use super::caches::Caches;
use super::target::{OpenOptions, Target};
use crate::cache::Catalog;
use crate::indexer::Indexer;
use crate::kernel::{Kernel, Reach, find_bundle, select};
use crate::model::{BuildId, Error, Indexed, Miss, Module, Reason};
use crate::procfs::{ElfImage, MappedFile};
use crate::space::{FileMap, KernelMap, ProcessMap, Space, Unreadable};
use std::path::Path;
use std::sync::Arc;
use symidx_reader::OpenError;

pub fn open_space(
    caches: &Arc<Caches>,
    catalog: &Arc<Catalog>,
    target: &Target,
    options: &OpenOptions,
) -> Result<Space, Error> {
    let indexer = catalog.indexer();
    let Some(layout) = &options.layout else {
        let (caches, catalog) = (caches.clone(), catalog.clone());
        return Ok(match *target {
            Target::File(ref path) => open_file(&catalog, path, options)?.into(),
            Target::BuildId(ref id) => Space::fixed(FileMap::from(catalog.by_build_id(id, ""))),
            Target::Process(pid) => Space::changing(move || match caches.processes.afresh(pid) {
                Ok(process) => Box::new(ProcessMap::new(catalog.clone(), process)),
                Err(miss) => Box::new(Unreadable(miss)),
            }),
            Target::Kernel => Space::changing(move || {
                Box::new(KernelMap { kernel: caches.kernel.get(&catalog, std::iter::empty()), time: None })
            }),
        });
    };
    let by_build_id = |id: &BuildId| match catalog.limit() {
        Some(_) => index_of(&catalog.by_build_id(id, "")),
        None => indexer.by_build_id(id),
    };
    let kernel = match target {
        Target::File(path) => Kernel::new(layout, open_file(catalog, path, options)?, indexer),
        Target::BuildId(id) => Kernel::of_found(layout, by_build_id(id), indexer),
        Target::Kernel => {
            let layout = select::or_running(Some(layout.clone()), &caches.kernel.root);
            let reach = if catalog.limit().is_some() { Reach::Store } else { Reach::Servers };
            Kernel::of_found(&layout, find_bundle(&layout, indexer, reach, by_build_id), indexer)
        }
        Target::Process(_) => {
            return Err(Error::Unsuitable("a layout describes a kernel, and the target is a process".into()));
        }
    };
    Ok(Space::fixed(KernelMap { kernel: Arc::new(kernel), time: options.time }))
}

/// `None` if the file is something other than an index.
pub fn open_if_index(path: &Path) -> Result<Option<Indexed>, Error> {
    match Indexed::open(path) {
        Ok(index) => Ok(Some(index)),
        // Files under /proc cannot be mapped; any other failure recurs when the file is read.
        Err(OpenError::Format(symidx_reader::Error::NotAnIndex) | OpenError::Io(_)) => Ok(None),
        Err(cause) => Err(Error::UnreadableIndex { path: path.into(), cause }),
    }
}

fn index_of(module: &Module) -> Result<Indexed, Miss> {
    let miss = || module.miss().cloned().unwrap_or_else(|| Reason::MissingSymbols.because("it has no index"));
    module.indexed().cloned().ok_or_else(miss)
}

/// Opens an index, or gets one for an ELF file or a symbol list.
pub fn open_file(catalog: &Catalog, path: &Path, options: &OpenOptions) -> Result<Indexed, Error> {
    if let Some(index) = open_if_index(path)? {
        return Ok(index);
    }
    // Only the catalog can leave work to another thread, and it knows a file by nothing but the file.
    let is_plain = options.debug_file.is_none() && options.dwp.is_none();
    let is_elf =
        |file: &MappedFile| file.open(path).is_ok_and(|file| ElfImage::parse(file.bytes()).is_some());
    match catalog.limit().filter(|_| is_plain).and_then(|_| MappedFile::at(path)).filter(is_elf) {
        Some(file) => Ok(index_of(&catalog.file(&file, path, Vec::new))?),
        None => index_for(catalog.indexer(), path, options),
    }
}

#[cfg(feature = "build")]
fn index_for(indexer: &Indexer, path: &Path, options: &OpenOptions) -> Result<Indexed, Error> {
    let input = crate::indexer::OpenElf::open(path)?;
    if let Some(bytes) = crate::kernel::index_symbol_list(&input)? {
        return Indexed::from_bytes(&bytes)
            .map_err(|cause| Error::UnreadableIndex { path: path.into(), cause });
    }
    indexer.by_file(&input, &options.for_builder()).map_err(|error| match error.cause {
        symidx_builder::Cause::NotElf => {
            Error::Unsuitable(format!("{}: not an ELF file or a symidx index", error.path.display()))
        }
        _ => error.into(),
    })
}

/// Without the builder, only the store can answer.
#[cfg(not(feature = "build"))]
fn index_for(indexer: &Indexer, path: &Path, _: &OpenOptions) -> Result<Indexed, Error> {
    let unsuitable = |why: &dyn std::fmt::Display| Error::Unsuitable(format!("{}: {why}", path.display()));
    let file = std::fs::File::open(path).map_err(|error| unsuitable(&error))?;
    let bytes = crate::procfs::ElfBytes::File(&file, 0);
    if ElfImage::parse(bytes).and_then(|image| image.build_id()).is_none() {
        return Err(unsuitable(&"not a symidx index, or an ELF file with a build ID"));
    }
    Ok(indexer.by_image(bytes, path)?)
}
