//! A process's addresses, placed in its modules.

use super::{Backing, MappedFile, Maps};
use crate::catalog::Catalog;
use crate::{BuildId, FileOffset, LinkAddress, Miss, Module, Place, Reason, Space};
use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// What is remembered of a process between calls. It holds no index and no open file.
#[derive(Debug)]
pub(crate) struct Process {
    maps: Maps,
    /// By mapping.
    files: Vec<OnceLock<Option<MappedFile>>>,
}

impl Process {
    pub fn read(pid: u32) -> Result<Self, Miss> {
        let maps = Maps::read(pid)?;
        Ok(Self { files: maps.mappings.iter().map(|_| OnceLock::new()).collect(), maps })
    }

    /// Whether the mappings that hold `addresses` are still as they were read.
    ///
    /// A `dlopen`, an `exec` and a reused PID all show as an address in no known
    /// mapping, or as a mapping that has gone or has another file.
    pub fn is_current_for(&self, addresses: impl Iterator<Item = u64>) -> bool {
        let mut checked = Vec::new();
        addresses.map(|address| self.maps.position(address)).all(|position| {
            let Some(position) = position else { return false };
            checked.contains(&position) || {
                checked.push(position);
                self.files[position].get().and_then(Option::as_ref).is_some_and(MappedFile::is_current)
            }
        })
    }

    fn file(&self, position: usize) -> Option<&MappedFile> {
        self.files[position].get_or_init(|| self.maps.reach(&self.maps.mappings[position])).as_ref()
    }
}

/// An address as any machine can symbolize it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Normalized {
    /// The build of the file that is mapped there.
    pub build_id: BuildId,
    /// The position in that file.
    pub offset: FileOffset,
    /// The file's path in the process.
    pub path: PathBuf,
}

/// A process as it was at one moment. Modules are indexed as they are needed.
#[derive(Debug)]
pub struct ProcessSpace<'a> {
    catalog: &'a Catalog,
    process: Arc<Process>,
    /// By mapping.
    located: Vec<OnceCell<Arc<Module>>>,
    jit: OnceCell<Option<Arc<Module>>>,
    all: OnceCell<Vec<Arc<Module>>>,
}

impl<'a> ProcessSpace<'a> {
    pub(crate) fn new(catalog: &'a Catalog, process: Arc<Process>) -> Self {
        let located = vec![OnceCell::new(); process.maps.mappings.len()];
        Self { catalog, process, located, jit: OnceCell::new(), all: OnceCell::new() }
    }

    fn module(&self, position: usize) -> Option<&Arc<Module>> {
        let maps = &self.process.maps;
        let mapping = &maps.mappings[position];
        Some(match &mapping.backing {
            Backing::Anonymous => return None,
            Backing::Vdso => self.located[position].get_or_init(|| self.catalog.vdso(maps, mapping)),
            Backing::File { path, .. } => {
                self.located[position].get_or_init(|| match self.process.file(position) {
                    Some(file) => self.catalog.mapped_file(maps, file, path),
                    None => self.catalog.unreachable_file(maps.build_id_in_memory(position), path),
                })
            }
        })
    }

    fn jit(&self) -> Option<&Arc<Module>> {
        self.jit.get_or_init(|| self.catalog.jit_map(&self.process.maps)).as_ref()
    }

    /// The start of `.bss` shares a page with the file; the rest is an anonymous mapping right after it.
    fn in_zeroed_data(&self, position: usize, address: u64) -> Option<Place<'_>> {
        let mappings = &self.process.maps.mappings;
        let file = match mappings[position].backing {
            Backing::Anonymous if !mappings[position].is_executable => position
                .checked_sub(1)
                .filter(|&before| mappings[before].range.end == mappings[position].range.start)?,
            Backing::File { .. } => position,
            _ => return None,
        };
        let module = self.module(file)?;
        let offset = mappings[file].file_offset(address).0;
        let last = module.indexed()?.object().segments().last()?;
        let within = offset
            .checked_sub(last.file_offset)
            .filter(|within| (last.file_size..last.memory_size).contains(within))?;
        Some(Place::within(module, Ok(LinkAddress(last.address.wrapping_add(within)))))
    }

    pub(crate) fn normalize(&self, address: u64) -> Result<Normalized, Reason> {
        let maps = &self.process.maps;
        let position = maps.position(address).ok_or(Reason::Unmapped)?;
        let mapping = &maps.mappings[position];
        let (path, build_id) = match (&mapping.backing, self.process.file(position)) {
            (Backing::File { path, .. }, Some(file)) => (path.clone(), self.catalog.build_id(file)?),
            (Backing::File { path, .. }, None) => {
                (path.clone(), maps.build_id_in_memory(position).map_err(|miss| miss.reason)?)
            }
            (Backing::Vdso, _) => {
                ("[vdso]".into(), maps.build_id_in_memory(position).map_err(|miss| miss.reason)?)
            }
            (Backing::Anonymous, _) => return Err(Reason::MissingComponent),
        };
        Ok(Normalized { build_id, offset: mapping.file_offset(address), path })
    }
}

impl Space for ProcessSpace<'_> {
    fn locate(&self, address: u64) -> Place<'_> {
        let maps = &self.process.maps;
        let Some(position) = maps.position(address) else { return Place::nowhere(Reason::Unmapped) };
        let place = match self.module(position) {
            Some(module) => Place::within(
                module,
                module.address_of_file_offset(maps.mappings[position].file_offset(address)),
            ),
            None => Place::nowhere(Reason::MissingComponent),
        };
        if place.address.is_ok() {
            return place;
        }
        // Some runtimes keep their code in a memfd, so any mapping without an index may be a JIT's.
        let jit = || self.jit().filter(|jit| matches!(jit.symbol(LinkAddress(address)), Ok(Some(_))));
        let in_jit = || jit().map(|jit| Place::within(jit, Ok(LinkAddress(address))));
        self.in_zeroed_data(position, address).or_else(in_jit).unwrap_or(place)
    }

    fn modules(&self) -> &[Arc<Module>] {
        self.all.get_or_init(|| {
            let code =
                self.process.maps.mappings.iter().enumerate().filter(|(_, mapping)| mapping.is_executable);
            let mut modules: Vec<_> =
                code.filter_map(|(position, _)| self.module(position)).chain(self.jit()).cloned().collect();
            modules.dedup_by(|a, b| Arc::ptr_eq(a, b));
            modules
        })
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        let Some(indexed) = module.indexed() else { return Some(address.0) };
        // The whole file moves as one, so its code gives the distance.
        let code = indexed.object().segments().find(|segment| segment.flags & PF_X != 0)?;
        let mappings = self.process.maps.mappings.iter().zip(&self.located);
        let mut own = mappings.filter(|(mapping, found)| {
            mapping.is_executable && found.get().is_some_and(|found| Arc::ptr_eq(found, module))
        });
        let (mapping, _) = own.next()?;
        let code_start = mapping.range.start.wrapping_add(code.file_offset.wrapping_sub(mapping.offset));
        Some(address.0.wrapping_sub(code.address).wrapping_add(code_start))
    }
}

const PF_X: u32 = 1;
