//! A process's addresses, placed in its modules.

use super::cache::Process;
use super::{Backing, VDSO};
use crate::catalog::Catalog;
use crate::{AddressKind, Addresses, BuildId, FileOffset, LinkAddress, Module, Place, Reason, Space};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// An address as any machine can symbolize it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Normalized {
    /// The build of the file that is mapped there.
    pub build_id: BuildId,
    /// The position in that file.
    pub offset: FileOffset,
    /// What the address points at. The offset is not adjusted for it.
    pub kind: AddressKind,
    /// The file's path in the process.
    pub path: Arc<Path>,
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
            Backing::File(path) => self.located[position].get_or_init(|| match self.process.file(position) {
                Some(file) => self.catalog.file(file, path, || maps.debug_dirs(path)),
                None => self.catalog.unreachable_file(maps.build_id_in_memory(position), path),
            }),
        })
    }

    fn jit(&self) -> Option<&Arc<Module>> {
        self.jit.get_or_init(|| self.process.jit()).as_ref()
    }

    /// The start of `.bss` shares a page with the file; the rest is an anonymous mapping right after it.
    fn in_zeroed_data(&self, position: usize, address: u64) -> Option<Place<'_>> {
        let mappings = &self.process.maps.mappings;
        let file = match mappings[position].backing {
            Backing::File(_) => position,
            _ => self.process.maps.file_before_zeroed(position)?,
        };
        let module = self.module(file)?;
        let offset = mappings[file].file_offset(address).0;
        let last = module.indexed()?.object().segments().last()?;
        let within = offset
            .checked_sub(last.file_offset)
            .filter(|within| (last.file_size..last.memory_size).contains(within))?;
        Some(Place::within(module, Ok(LinkAddress(last.address.wrapping_add(within)))))
    }

    pub(crate) fn normalize(&self, addresses: &[u64], kinds: Addresses) -> Vec<Result<Normalized, Reason>> {
        let maps = &self.process.maps;
        let mut identities = HashMap::new();
        let normalize = |(depth, &address): (usize, &u64)| {
            let kind = kinds.kind(depth);
            // A call may be the last instruction of its mapping.
            let position = maps.position(kind.adjust(address)).ok_or(Reason::Unmapped)?;
            let (build_id, path) =
                identities.entry(position).or_insert_with(|| self.identify(position)).clone()?;
            Ok(Normalized { build_id, offset: maps.mappings[position].file_offset(address), kind, path })
        };
        addresses.iter().enumerate().map(normalize).collect()
    }

    /// Each executable mapping of a file or the vDSO, with its name and what is at its start.
    pub fn code(&self) -> impl Iterator<Item = (Range<u64>, &Path, Result<Normalized, Reason>)> {
        self.process.maps.mappings.iter().filter(|mapping| mapping.is_executable).filter_map(|mapping| {
            let name = match &mapping.backing {
                Backing::File(path) => path,
                Backing::Vdso => Path::new(VDSO),
                Backing::Anonymous => return None,
            };
            let start = self.normalize(&[mapping.range.start], Addresses::Stack).pop()?;
            Some((mapping.range.clone(), name, start))
        })
    }

    /// The build `id` that is mapped at `address`, even if it has been replaced or is in another mount namespace.
    #[cfg(feature = "build")]
    pub fn open(&self, address: u64, id: &BuildId) -> Option<symidx_builder::Input> {
        use crate::file_checks::{is_build, open_build};
        use symidx_builder::Input;

        let maps = &self.process.maps;
        let position = maps.position(address)?;
        let is_wanted = |input: &Input| is_build(input, id);
        match &maps.mappings[position].backing {
            Backing::File(path) => {
                let mapped = || Input::from_file(&self.process.file(position)?.open(path).ok()?, path).ok();
                // By its own name, a file's debug info is sought where the process has it.
                let by_name = || open_build(path, id).or_else(|| open_build(&maps.in_root(path), id));
                by_name().or_else(|| mapped().filter(is_wanted))
            }
            Backing::Vdso => {
                Input::from_bytes(maps.vdso(&maps.mappings[position]).ok()?.0, VDSO).ok().filter(is_wanted)
            }
            Backing::Anonymous => None,
        }
    }

    fn identify(&self, position: usize) -> Result<(BuildId, Arc<Path>), Reason> {
        let maps = &self.process.maps;
        let mapping = &maps.mappings[position];
        match (&mapping.backing, self.process.file(position)) {
            (Backing::File(path), Some(file)) => Ok((self.catalog.build_id(file, path)?, (**path).into())),
            (Backing::File(path), None) => {
                Ok((maps.build_id_in_memory(position).map_err(|miss| miss.reason)?, (**path).into()))
            }
            (Backing::Vdso, _) => {
                let (_, id) = maps.vdso(mapping).map_err(|miss| miss.reason)?;
                Ok((id.ok_or(Reason::NoBuildId)?, Path::new(VDSO).into()))
            }
            (Backing::Anonymous, _) => Err(Reason::MissingComponent),
        }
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
            // A static PIE, or any program under `ulimit -s unlimited`, lies above its libraries.
            let program = fs::read_link(self.process.maps.folder.join("exe")).unwrap_or_default();
            modules.sort_by_key(|module| module.name() != program.to_string_lossy());
            modules
        })
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        let Some(indexed) = module.indexed() else { return module.miss().is_none().then_some(address.0) };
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
