//! A process's addresses, placed in its modules. The process may be live or recorded.

use super::map::AddressMap;
use crate::cache::{Contents, Resolver};
use crate::process::{BackingKind, Mapping, Mappings, Process};
use foldhash::HashMap;
use std::fmt::Debug;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use symidx_model::{
    AddressKind, Addresses, Callee, KindReader, LinkAddress, Module, NameSource, Normalized, Place, Reason,
    Segment,
};

/// The name of the module that stands for compiled code which nobody has named.
const UNNAMED_JIT: &str = "[jit]";

/// Modules by number, which can be borrowed while more are added. Each level of the tree takes three bits.
#[derive(Debug, Default)]
struct OpenModules([OnceLock<Box<Node>>; 8]);

#[derive(Debug)]
struct Node {
    number: u64,
    module: Arc<Module>,
    below: OpenModules,
}

impl OpenModules {
    #[inline]
    fn get_or_open(&self, number: u64, open: impl Fn() -> Arc<Module>) -> &Arc<Module> {
        let mut level = self;
        let mut bits = number;
        loop {
            let node = level.0[bits as usize % 8]
                .get_or_init(|| Box::new(Node { number, module: open(), below: Self::default() }));
            if node.number == number {
                return &node.module;
            }
            level = &node.below;
            bits /= 8;
        }
    }

    fn get(&self, number: u64, bits: u64) -> Option<&Arc<Module>> {
        let node = self.0[bits as usize % 8].get()?;
        if node.number == number { Some(&node.module) } else { node.below.get(number, bits / 8) }
    }
}

/// A process as it was at one moment. Modules are indexed as they are needed.
#[derive(Debug)]
pub struct ProcessMap<R> {
    /// Borrowed where a count would be one more thing for threads to contend on.
    resolver: R,
    process: Arc<Process>,
    /// For each of [`Contents`], by the ID of the mapped file.
    open: [OpenModules; 2],
    jit: OnceLock<Option<Arc<Module>>>,
    unnamed_jit: OnceLock<Option<Arc<Module>>>,
    all: OnceLock<Vec<Arc<Module>>>,
}

/// A core has each file's own segments, which the index of a debug file lacks.
#[inline]
fn link_address(module: &Module, mapping: &Mapping, address: u64) -> Result<LinkAddress, Reason> {
    let offset = mapping.elf_offset(address);
    match mapping.file.first_page.get().filter(|_| module.indexed().is_some()) {
        Some(page) => page
            .segments
            .iter()
            .find_map(|it| it.address_of(offset.0))
            .map(LinkAddress)
            .ok_or(Reason::InvalidFileOffset),
        None => module.address_of_file_offset(offset),
    }
}

impl<R: Deref<Target = Resolver>> ProcessMap<R> {
    pub fn new(resolver: R, process: Arc<Process>) -> Self {
        Self {
            resolver,
            process,
            open: Default::default(),
            jit: OnceLock::new(),
            unnamed_jit: OnceLock::new(),
            all: OnceLock::new(),
        }
    }

    #[inline]
    fn module(&self, mapping: &Mapping, contents: Contents) -> Option<&Arc<Module>> {
        let open = || self.resolver.by_mapping(&self.process, mapping, contents);
        (mapping.file.kind != BackingKind::Anonymous)
            .then(|| self.open[contents as usize].get_or_open(mapping.file.latest().id(), open))
    }

    /// Where `address` falls in the file of `mapping`, or in one that lies within it.
    #[inline]
    fn in_file(&self, mapping: &Mapping, address: u64, contents: Contents) -> Place<'_> {
        let place = |mapping: &Mapping| match self.module(mapping, contents) {
            Some(module) => Place::within(module, link_address(module, mapping, address)),
            None => Place::nowhere(Reason::MissingComponent),
        };
        // A copy of code in a memfd may begin with the ELF header, and yet is no whole file.
        if mapping.file.is_deleted
            && let Some(place) =
                self.region_at(mapping, address).map(place).filter(|place| place.address.is_ok())
        {
            return place;
        }
        let direct = place(mapping);
        if direct.address.is_ok() { direct } else { self.region_at(mapping, address).map_or(direct, place) }
    }

    fn region_at<'a>(&self, mapping: &'a Mapping, address: u64) -> Option<&'a Mapping> {
        self.process.regions(mapping).iter().find(|region| region.range.contains(&address))
    }

    fn jit(&self) -> Option<&Arc<Module>> {
        self.jit.get_or_init(|| self.process.jit(self.resolver.clock())).as_ref()
    }

    /// Some runtimes keep their code in a memfd, so any mapping without an index may be a JIT's.
    fn in_jit(&self, mapping: &Mapping, address: u64) -> Option<Place<'_>> {
        if let Some(jit) = self.jit().filter(|jit| matches!(jit.symbol(LinkAddress(address)), Ok(Some(_)))) {
            return Some(Place::within(jit, Ok(LinkAddress(address))));
        }
        if !mapping.is_executable || mapping.file.kind != BackingKind::Anonymous {
            return None;
        }
        let unnamed = || {
            Some(Arc::new(Module::new(UNNAMED_JIT, None, NameSource::Missing(self.process.jit_advice()?))))
        };
        Some(Place::within(self.unnamed_jit.get_or_init(unnamed).as_ref()?, Err(Reason::MissingComponent)))
    }

    /// The start of `.bss` shares a page with the file; the rest is an anonymous mapping right after it.
    fn in_zeroed_data(&self, mut mapping: &Mapping, address: u64) -> Option<Place<'_>> {
        if mapping.file.kind != BackingKind::File {
            return self.in_zeroed_data(self.process.maps.mappings.file_before_zeroed(mapping)?, address);
        }
        if self.module(mapping, Contents::Names)?.indexed().is_none() {
            mapping = self.process.regions(mapping).iter().rfind(|region| region.range.start <= address)?;
        }
        let module = self.module(mapping, Contents::Names)?;
        let last = module.indexed()?.segments().pop()?;
        let within = (mapping.elf_offset(address).0.checked_sub(last.file_offset))
            .filter(|within| (last.file_size..last.memory_size).contains(within))?;
        Some(Place::within(module, Ok(LinkAddress(last.address.wrapping_add(within)))))
    }

    pub fn normalize(&self, addresses: &[u64], kinds: Addresses) -> Vec<Result<Normalized, Reason>> {
        let mut identities = HashMap::default();
        let mut reader = KindReader::new(kinds);
        let normalize = |&address: &u64| {
            let kind = reader.read(address)?;
            // A call may be the last instruction of its mapping.
            let mapping = self.process.maps.mappings.at(kind.adjust(address)).ok_or(Reason::Unmapped)?;
            let mut normalize_in = |mapping: &Mapping| {
                let identify =
                    || (self.resolver.identity(&self.process, mapping), Arc::from(&*mapping.file.path));
                let (identity, path) = identities.entry(mapping.file.id()).or_insert_with(identify);
                let identity = identity.as_ref().map_err(|reason| *reason)?;
                let offset = mapping.elf_offset(address);
                if !identity.starts_trampoline(offset) {
                    return identity.normalize(offset, kind, Arc::clone(path));
                }
                reader.follow(Callee::Trampoline);
                identity.normalize(offset, AddressKind::Instruction, Arc::clone(path))
            };
            let direct = normalize_in(mapping);
            if !mapping.file.is_deleted && direct.as_ref().is_ok_and(|direct| direct.link_address.is_some()) {
                return direct;
            }
            self.region_at(mapping, kind.adjust(address)).map_or(direct, normalize_in)
        };
        addresses.iter().map(normalize).collect()
    }

    fn code(&self) -> impl Iterator<Item = &Mapping> {
        self.process.maps.mappings.from(0).filter(|mapping| mapping.is_executable)
    }
}

impl<R: Deref<Target = Resolver> + Debug + Send + Sync> AddressMap for ProcessMap<R> {
    fn locate(&self, address: u64) -> Place<'_> {
        let Some(mapping) = self.process.maps.mappings.at(address) else {
            return Place::nowhere(Reason::Unmapped);
        };
        let place = self.in_file(mapping, address, Contents::Names);
        // A recording has only code, and says itself which of that has no file.
        let is_recorded_file =
            self.process.provenance.is_some() && mapping.file.kind != BackingKind::Anonymous;
        if place.address.is_ok() || is_recorded_file {
            return place;
        }
        self.in_zeroed_data(mapping, address).or_else(|| self.in_jit(mapping, address)).unwrap_or(place)
    }

    fn locate_for_unwinding(&self, address: u64) -> Place<'_> {
        let mapping = self.process.maps.mappings.at(address);
        mapping.map_or(Place::nowhere(Reason::Unmapped), |mapping| {
            self.in_file(mapping, address, Contents::UnwindRows)
        })
    }

    fn mappings(&self) -> Option<&Mappings> {
        Some(&self.process.maps.mappings)
    }

    fn modules(&self) -> &[Arc<Module>] {
        self.all.get_or_init(|| {
            let files = self.code().flat_map(|mapping| {
                let has_index =
                    || self.module(mapping, Contents::Names).is_some_and(|it| it.indexed().is_some());
                let regions =
                    if !mapping.file.is_deleted && has_index() { &[] } else { self.process.regions(mapping) };
                regions.iter().chain(regions.is_empty().then_some(mapping))
            });
            let modules = files.filter_map(|mapping| self.module(mapping, Contents::Names));
            let mut modules: Vec<_> = modules.chain(self.jit()).cloned().collect();
            modules.dedup_by(|a, b| Arc::ptr_eq(a, b));
            // A static PIE, or any program under `ulimit -s unlimited`, lies above its libraries.
            let program = self.process.maps.program();
            modules.sort_by_key(|module| module.name() != program.to_string_lossy());
            modules
        })
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        let Some(indexed) = module.indexed() else { return module.miss().is_none().then_some(address.0) };
        // The whole file moves as one, so its code gives the distance.
        let code = indexed.segments().into_iter().find(Segment::is_code)?;
        let mapping =
            self.code().flat_map(|it| it.file.known_regions().iter().chain([it])).find(|mapping| {
                let id = mapping.file.latest().id();
                self.open[Contents::Names as usize]
                    .get(id, id)
                    .is_some_and(|found| Arc::ptr_eq(found, module))
            })?;
        Some(
            address
                .0
                .wrapping_sub(code.address)
                .wrapping_add(code.file_offset)
                .wrapping_sub(mapping.elf_offset(0).0),
        )
    }
}
