//! The entry point.

use crate::cache::{Limit, Modules, Patience, Resolver, RunningKernel};
use crate::config::{Config, Counters};
use crate::open::{Caches, open_file, open_space};
use crate::process::{FileRoute, Mappings, Process, Processes, Provenance};
use crate::space::{AddressMap, ProcessMap, Space};
use crate::target::{OpenOptions, Target};
use crate::walker_data::{Extraction, Part, UnwindRows, place_rows};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use symidx_base::budget::{MemoryBudget, Purpose};
use symidx_kernel::Kernel;
use symidx_model::{
    AddressKind, Addresses, BuildId, Error, FileOffset, Indexed, KindReader, LinkAddress, Marker, Miss,
    Module, Normalized, Place, Reason, Stack, Tallies,
};
use symidx_store::{Indexer, Mode, Store, WalkerData, id_of};

/// Opens targets, and symbolizes the stacks of processes and of the running kernel. Share one between threads.
///
/// A child of `fork` may go on using it. It starts there with empty caches.
///
/// ```no_run
/// use symidx_symbolizer::{Addresses, Config, Symbolizer};
///
/// let symbolizer = Symbolizer::new(Config::default());
/// let stack = symbolizer.symbolize_process(1234, &[0x55d0c0de1234, 0x55d0c0de5678], Addresses::Stack);
/// stack.for_each(|answer, frames| {
///     for frame in frames.unwrap_or_default() {
///         println!("{:#x} {:?} {:?}:{:?}", answer.address, frame.function, frame.file, frame.line);
///     }
/// });
/// ```
#[derive(Debug)]
pub struct Symbolizer {
    caches: Arc<Caches>,
    resolver: Arc<Resolver>,
}

fn adjusted(addresses: &[u64], kinds: Addresses) -> impl Iterator<Item = u64> + Clone {
    let mut reader = KindReader::new(kinds);
    addresses.iter().filter_map(move |&address| Some(reader.read(address).ok()?.adjust(address)))
}

/// The kernel's part of one of perf's call chains, and the rest.
#[inline]
fn split_call_chain(addresses: &[u64], kinds: Addresses) -> Option<(&[u64], &[u64])> {
    (kinds == Addresses::Stack && Marker::of(*addresses.first()?) == Some(Marker::Kernel)).then_some(())?;
    let end = (1..addresses.len()).find(|&position| Marker::of(addresses[position]).is_some());
    Some(addresses.split_at(end.unwrap_or(addresses.len())))
}

fn place_off_box<'a>(module: &'a Arc<Module>, address: &Normalized) -> Place<'a> {
    let Normalized { offset, link_address, kind, origin, .. } = address;
    Place::within(
        module,
        match (origin, link_address.filter(|_| module.indexed().is_some())) {
            (Some(origin), _) => module.address_from(origin, kind.adjust(offset.0)),
            (None, Some(link)) => Ok(LinkAddress(kind.adjust(link.0))),
            (None, None) => module.address_of_file_offset(FileOffset(kind.adjust(offset.0))),
        },
    )
}

impl Symbolizer {
    /// Opens nothing yet.
    pub fn new(config: Config) -> Self {
        let mut bare = Indexer::new(Store::empty());
        bare.mode = Mode::StoreOnly;
        let bare =
            Resolver::new(Modules::new(bare, config.clock.clone(), 1, Patience::Whole), 0, Patience::Whole);
        let caches = Arc::new(Caches {
            bare_kernel: (RunningKernel::new(config.kernel_root.clone()), bare),
            kernel: RunningKernel::new(config.kernel_root),
            processes: Processes::new(config.max_processes, config.recheck_after, config.clock.clone()),
            tallies: Tallies::default(),
        });
        let mut indexer = config.indexer;
        // Its counters are its own, even if its indexer is a copy of another's.
        indexer.activity = Arc::default();
        indexer.memory = config.memory_budget.map(MemoryBudget::new);
        let patience = match (config.background, config.wait) {
            (true, _) => Patience::Names,
            (false, false) => Patience::Quick,
            (false, true) => Patience::Whole,
        };
        let modules = Modules::new(indexer, config.clock, config.max_open_indexes, patience);
        Self { caches, resolver: Arc::new(Resolver::new(modules, config.max_kept_files, patience)) }
    }

    /// The same symbolizer, but that each call waits at most this long for indexes to be built or fetched, and
    /// for kallsyms to be read.
    ///
    /// The work goes on in the background. Until it is done, an address gets its name if that is known by then,
    /// with [`Module::why_no_lines`], and otherwise [`Reason::Pending`].
    ///
    /// ```no_run
    /// # use symidx_symbolizer::{Addresses, Config, Symbolizer};
    /// let symbolizer = Symbolizer::new(Config::default()).with_timeout(std::time::Duration::from_millis(20));
    /// ```
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { caches: self.caches.clone(), resolver: self.resolver.limited(Limit::Timeout(timeout)).into() }
    }

    /// As [`with_timeout`](Self::with_timeout), with one moment at which all of its calls stop waiting.
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        Self {
            caches: self.caches.clone(),
            resolver: self.resolver.limited(Limit::Deadline(deadline)).into(),
        }
    }

    /// The same symbolizer, but that its calls [wait](Config::wait) for whole answers, unless they have a time limit or
    /// are to work in the background.
    pub fn waiting(&self) -> Self {
        Self { caches: self.caches.clone(), resolver: self.resolver.patient().into() }
    }

    /// Runs `place`, within the time limit if there is one.
    #[inline]
    fn batch(&self, place: impl Fn(&Resolver) -> Stack) -> Stack {
        let stack = match self.resolver.limit().and_then(Limit::end) {
            None => place(&self.resolver),
            // The first pass starts on every module, so that the one that comes first cannot take all the time.
            Some(end) => match place(&self.resolver.limited(Limit::Timeout(Duration::ZERO))) {
                stack if stack.is_pending() && Instant::now() < end => {
                    place(&self.resolver.limited(Limit::Deadline(end)))
                }
                stack => stack,
            },
        };
        stack.counted_in(&self.caches.tallies)
    }

    /// Opens any target as an address space, for [`lookup`](Space::lookup) and [`find`](Space::find).
    ///
    /// An ELF file is indexed into the store, unless that has been done. A large one is
    /// [read in part](symidx_store::Budget::partial_above) at first. Lines that are [on their way](Config::wait) show as
    /// soon as they have come, and a search waits for them. A process that cannot be read
    /// and a build that nobody has open all the same, and their answers give the reason.
    pub fn open(&self, target: &Target, options: &OpenOptions) -> Result<Space, Error> {
        Ok(open_space(&self.caches, &self.resolver, target, options)?.counted_in(&self.caches.tallies))
    }

    /// Opens a process of a recording, given its table of mappings. It reads no file yet.
    ///
    /// A file here is used only if what its mapping says shows it to be that build. If the process is still running on
    /// this machine, its files and its JIT map are sought as it sees them.
    pub fn open_recorded(&self, provenance: &Arc<Provenance>, pid: Option<u32>, mappings: Mappings) -> Space {
        Space::fixed(ProcessMap::new(
            self.resolver.clone(),
            Process::recorded(provenance.clone(), pid, mappings).into(),
        ))
    }

    /// As [`open`](Self::open) does for a file, but gives its index, for use with the reader's calls.
    pub fn open_index(&self, path: &Path, options: &OpenOptions) -> Result<Indexed, Error> {
        self.open_in_part(path, options).inspect(|indexed| _ = indexed.finish())
    }

    /// The same, but that a large file may be [read in part](Indexed::object_at) at first.
    pub fn open_in_part(&self, path: &Path, options: &OpenOptions) -> Result<Indexed, Error> {
        open_file(&self.resolver.patient(), path, options)
    }

    /// The unwind rows of all of a target's code, at the target's addresses.
    ///
    /// They come from an index that holds them, or else from the target's ELF files.
    pub fn unwind_rows(
        &self,
        target: &Target,
        options: &OpenOptions,
        part: &Part,
    ) -> Result<UnwindRows, Error> {
        place_rows(&self.extraction(target, options, part, WalkerData::UnwindRows).run()?)
    }

    /// An index that holds the layouts of the named types of a target, or with no names, all that were indexed.
    pub fn types(
        &self,
        target: &Target,
        options: &OpenOptions,
        part: &Part,
        names: &[String],
    ) -> Result<Indexed, Error> {
        Ok(self.extraction(target, options, part, WalkerData::Types(names)).run()?.swap_remove(0).indexed)
    }

    fn extraction<'a>(
        &'a self,
        target: &'a Target,
        options: &'a OpenOptions,
        part: &'a Part,
        wanted: WalkerData<'a>,
    ) -> Extraction<'a> {
        Extraction {
            caches: &self.caches,
            resolver: self.resolver.patient().into(),
            target,
            options,
            part,
            wanted,
        }
    }

    /// One answer for each of a process's addresses. A failure is a reason in the answers that it affects.
    ///
    /// A stack may be a whole call chain of perf's. What follows `PERF_CONTEXT_KERNEL` is then sought in the kernel.
    pub fn symbolize_process(&self, pid: u32, addresses: &[u64], kinds: Addresses) -> Stack {
        if let Some((kernel, user)) = split_call_chain(addresses, kinds) {
            return self.symbolize_sample(pid, kernel, user);
        }
        self.batch(|resolver| self.place_in_process(resolver, pid, addresses, kinds))
    }

    /// One answer for each of the running kernel's addresses.
    pub fn symbolize_kernel(&self, addresses: &[u64], kinds: Addresses) -> Stack {
        self.place_in_kernel(&self.resolver, addresses, kinds).counted_in(&self.caches.tallies)
    }

    /// A sample's two stacks, each leaf first, as one with the kernel's answers first.
    pub fn symbolize_sample(&self, pid: u32, kernel: &[u64], user: &[u64]) -> Stack {
        self.batch(|resolver| {
            // The process goes first, since it may exit while kallsyms is read.
            let user =
                (!user.is_empty()).then(|| self.place_in_process(resolver, pid, user, Addresses::Stack));
            let kernel =
                (!kernel.is_empty()).then(|| self.place_in_kernel(resolver, kernel, Addresses::Stack));
            Stack::merge_kernel_first(kernel.unwrap_or_default(), user.unwrap_or_default())
        })
    }

    fn place_in_process(&self, resolver: &Resolver, pid: u32, addresses: &[u64], kinds: Addresses) -> Stack {
        match self.process_for(resolver, pid, addresses, kinds) {
            Ok(process) => Stack::of(addresses, kinds, |address| process.locate(address)),
            Err(miss) => {
                Stack::of(addresses, kinds, |_| Place::nowhere(miss.reason)).with_unavailable(Some(&miss))
            }
        }
    }

    fn place_in_kernel(&self, resolver: &Resolver, addresses: &[u64], kinds: Addresses) -> Stack {
        self.caches.kernel.symbolize(resolver, addresses, kinds, adjusted(addresses, kinds))
    }

    /// The running kernel. Ask [`Kernel::unavailable`] once to learn whether its addresses can be named.
    ///
    /// It waits until kallsyms has been read, whatever the time limit.
    pub fn kernel(&self) -> Arc<Kernel> {
        self.caches.kernel.get(&self.resolver)
    }

    fn process_for<'a>(
        &self,
        resolver: &'a Resolver,
        pid: u32,
        addresses: &[u64],
        kinds: Addresses,
    ) -> Result<ProcessMap<&'a Resolver>, Miss> {
        let process = self.caches.processes.current_for(pid, adjusted(addresses, kinds))?;
        Ok(ProcessMap::new(resolver, process))
    }

    /// Turns a process's addresses into build IDs, file offsets and link-time addresses, without building or fetching any index.
    ///
    /// A stack may be a whole call chain of perf's.
    pub fn normalize(
        &self,
        pid: u32,
        addresses: &[u64],
        kinds: Addresses,
    ) -> Vec<Result<Normalized, Reason>> {
        if let Some((kernel, user)) = split_call_chain(addresses, kinds) {
            return [self.normalize_kernel(kernel, kinds), self.normalize(pid, user, kinds)].concat();
        }
        match self.process_for(&self.resolver, pid, addresses, kinds) {
            Ok(process) => process.normalize(addresses, kinds),
            Err(miss) => vec![Err(miss.reason); addresses.len()],
        }
    }

    /// Turns the running kernel's addresses into build IDs and offsets from an [origin](Normalized::origin), which do
    /// not reveal where it is loaded. It needs no index. A BPF program's addresses get [`Reason::NoBuildId`].
    pub fn normalize_kernel(&self, addresses: &[u64], kinds: Addresses) -> Vec<Result<Normalized, Reason>> {
        let (kernel, bare) = &self.caches.bare_kernel;
        let limited = self.resolver.limit().map(|limit| bare.limited(limit));
        kernel.normalize(limited.as_ref().unwrap_or(bare), addresses, kinds, adjusted(addresses, kinds))
    }

    /// Symbolizes what [`normalize`](Self::normalize) or [`normalize_kernel`](Self::normalize_kernel) gave, later or on another machine. An answer's address is its offset.
    ///
    /// In a process, it goes by the link-time address if there is one, so an index that was made of a debug file alone will do.
    /// Going by the file offset takes an index that was made with the executable.
    ///
    /// ```no_run
    /// # use symidx_symbolizer::{Addresses, Config, Symbolizer};
    /// # let [host, server] = [(); 2].map(|()| Symbolizer::new(Config::default()));
    /// let normalized = host.normalize(1234, &[0x55d0c0de1234, 0x55d0c0de5678], Addresses::Stack);
    /// let stack = server.symbolize_normalized(&normalized);
    /// ```
    pub fn symbolize_normalized(&self, addresses: &[Result<Normalized, Reason>]) -> Stack {
        self.batch(|resolver| {
            let mut stack = Stack::default();
            let mut modules = HashMap::new();
            for address in addresses {
                match address {
                    Ok(address @ Normalized { build_id, offset, kind, .. }) => {
                        let module =
                            modules.entry(build_id).or_insert_with(|| resolver.by_build_id(build_id, ""));
                        stack.push(offset.0, *kind, place_off_box(module, address));
                    }
                    Err(reason) => stack.push(0, AddressKind::Instruction, Place::nowhere(*reason)),
                }
            }
            stack
        })
    }

    /// The build ID of the ELF file at `path`, or the content ID of one without. It indexes nothing.
    pub fn build_id_of(&self, path: &Path) -> Option<BuildId> {
        id_of(&FileRoute::at(path)?.open(path).ok()?)
    }

    /// Returns once the indexes that have been asked for so far are made.
    pub fn wait_for_background(&self) {
        self.resolver.modules.wait_for_all();
    }

    /// Drops what is remembered of a process, as an agent may when it exits. Answers are right without this.
    pub fn forget_process(&self, pid: u32) {
        self.caches.processes.forget(pid);
    }

    /// What it has done so far, and what it holds.
    pub fn counters(&self) -> Counters {
        let Caches { tallies, processes, .. } = &*self.caches;
        let Resolver { modules, seen_files, .. } = &*self.resolver;
        let activity = &modules.indexer.activity;
        Counters {
            hits: tallies.hits(),
            misses: Reason::ALL.iter().map(|&reason| (reason, tallies.misses(reason))).collect(),
            builds: activity.builds.load(Relaxed),
            failed_builds: activity.failed_builds.load(Relaxed),
            over_budget: activity.over_budget.load(Relaxed),
            fetches: activity.fetches.load(Relaxed),
            failed_fetches: activity.failed_fetches.load(Relaxed),
            fetched_bytes: activity.fetched_bytes.load(Relaxed),
            maps_reads: processes.reads(),
            mapped_bytes: modules.mapped_bytes(),
            open_modules: modules.open_count() as u64,
            pending_modules: modules.pending_count() as u64,
            processes: processes.len() as u64,
            kept_files: seen_files.kept_count() as u64,
            name_bytes: modules.names.size(),
            name_evictions: modules.names.evictions(),
            building_bytes: modules.indexer.memory.as_ref().map_or(0, |it| it.taken(Purpose::Building)),
        }
    }
}
