use crate::catalog::Catalog;
use crate::kernel::Kernel;
use crate::lru::Lru;
use crate::process::Process;
use crate::running_kernel::RunningKernel;
use crate::{
    Addresses, BuildId, FileOffset, Indexer, Miss, Module, Normalized, Place, ProcessSpace, Reason, Space,
    Stack,
};
use std::path::PathBuf;
use std::sync::Arc;

/// Processes whose mappings are remembered.
const MAX_PROCESSES: usize = 128;

/// How a [`Symbolizer`] works.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where indexes come from.
    pub indexer: Indexer,
    /// How many indexes stay mapped; 256 by default. A [`Stack`] keeps its own until it is dropped.
    pub max_open_indexes: usize,
    /// Never build or fetch on the calling thread. Until a module's index is
    /// ready, its addresses get what the store has, or [`Reason::Pending`].
    pub background: bool,
    /// Where the kernel's `proc` and `sys` are; `/` by default.
    pub kernel_root: PathBuf,
}

impl Config {
    /// The defaults, with indexes from `indexer`.
    pub fn new(indexer: Indexer) -> Self {
        Self { indexer, max_open_indexes: 256, background: false, kernel_root: "/".into() }
    }
}

impl Default for Config {
    /// Uses [`Indexer::from_env`].
    fn default() -> Self {
        Self::new(Indexer::from_env())
    }
}

/// Symbolizes the addresses of processes and of the running kernel. Share one between threads.
///
/// ```no_run
/// use symidx_symbolizer::{Addresses, Config, Symbolizer};
///
/// let symbolizer = Symbolizer::new(Config::default());
/// let stack = symbolizer.symbolize_process(1234, &[0x55d0c0de1234, 0x55d0c0de5678], Addresses::Stack);
/// for answer in stack.iter() {
///     for frame in answer.frames().flatten() {
///         println!("{:#x} {:?} {:?}:{:?}", answer.address, frame.function, frame.file, frame.line);
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Symbolizer {
    catalog: Catalog,
    processes: Lru<u32, Arc<Process>>,
    kernel: RunningKernel,
}

fn symbolize(space: &impl Space, addresses: &[u64], kinds: Addresses) -> Stack {
    fill(addresses, kinds, |address| space.locate(address))
}

fn fill<'a>(addresses: &[u64], kinds: Addresses, locate: impl Fn(u64) -> Place<'a>) -> Stack {
    let mut stack = Stack::with_capacity(addresses.len());
    for (position, &address) in addresses.iter().enumerate() {
        let kind = kinds.kind(position);
        stack.push(address, kind, locate(kind.adjust(address)));
    }
    stack
}

impl Symbolizer {
    /// Opens nothing yet.
    pub fn new(config: Config) -> Self {
        Self {
            kernel: RunningKernel::new(config.kernel_root.clone()),
            processes: Lru::new(MAX_PROCESSES),
            catalog: Catalog::new(config),
        }
    }

    /// One answer for each of a process's addresses. A failure is a reason in the answers that it affects.
    pub fn symbolize_process(&self, pid: u32, addresses: &[u64], kinds: Addresses) -> Stack {
        let adjusted =
            addresses.iter().enumerate().map(|(position, &address)| kinds.kind(position).adjust(address));
        match self.process_for(pid, adjusted) {
            Ok(process) => symbolize(&process, addresses, kinds),
            Err(miss) => fill(addresses, kinds, |_| Place::nowhere(miss.reason)),
        }
    }

    /// One answer for each of the running kernel's addresses.
    pub fn symbolize_kernel(&self, addresses: &[u64], kinds: Addresses) -> Stack {
        let mut kernel = self.kernel();
        if kernel.unavailable().is_none()
            && addresses.iter().any(|&address| kernel.locate(address).module.is_none())
        {
            kernel = self.kernel.get(&self.catalog, true);
        }
        symbolize(&*kernel, addresses, kinds)
    }

    /// The running kernel. Ask [`Kernel::unavailable`] once to learn whether its addresses can be named.
    pub fn kernel(&self) -> Arc<Kernel> {
        self.kernel.get(&self.catalog, false)
    }

    /// A process's mappings as they are now, for queries by name.
    pub fn process(&self, pid: u32) -> Result<ProcessSpace<'_>, Miss> {
        let process = Arc::new(Process::read(pid).inspect_err(|_| self.processes.remove(&pid))?);
        self.processes.insert(pid, process.clone());
        Ok(ProcessSpace::new(&self.catalog, process))
    }

    fn process_for(&self, pid: u32, addresses: impl Iterator<Item = u64>) -> Result<ProcessSpace<'_>, Miss> {
        match self.processes.get(&pid).filter(|process| process.is_current_for(addresses)) {
            Some(process) => Ok(ProcessSpace::new(&self.catalog, process)),
            None => self.process(pid),
        }
    }

    /// Turns a process's addresses into build IDs and file offsets, without reading any index.
    pub fn normalize(&self, pid: u32, addresses: &[u64]) -> Vec<Result<Normalized, Reason>> {
        let process = self.process_for(pid, addresses.iter().copied());
        addresses
            .iter()
            .map(|&address| process.as_ref().map_err(|miss| miss.reason)?.normalize(address))
            .collect()
    }

    /// Symbolizes what [`normalize`](Self::normalize) gave, on any machine. An answer's address is its offset.
    pub fn symbolize_offsets<'a>(
        &self,
        offsets: impl IntoIterator<Item = (&'a BuildId, FileOffset)>,
        kinds: Addresses,
    ) -> Stack {
        let mut stack = Stack::default();
        let mut last: Option<(&BuildId, Arc<Module>)> = None;
        for (position, (id, offset)) in offsets.into_iter().enumerate() {
            last.take_if(|(last, _)| *last != id);
            let (_, module) = last.get_or_insert_with(|| (id, self.module(id)));
            let kind = kinds.kind(position);
            stack.push(
                offset.0,
                kind,
                Place::within(module, module.address_of_file_offset(FileOffset(kind.adjust(offset.0)))),
            );
        }
        stack
    }

    /// The module with this build ID.
    pub fn module(&self, id: &BuildId) -> Arc<Module> {
        self.catalog.by_build_id(id, "")
    }

    /// How many modules are open, at most [`Config::max_open_indexes`].
    pub fn open_modules(&self) -> usize {
        self.catalog.len()
    }
}
