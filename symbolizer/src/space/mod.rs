//! Asking: `lookup` and `find`, in a file, a process or a kernel alike.

use crate::process::Mappings;
use foldhash::HashMap;
use lookup::Lookup;
use names::Directory;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use symidx_kernel::Kernel;
use symidx_model::{Addresses, Error, Indexed, LinkAddress, Miss, Module, Place, Stack, Tallies};
use symidx_reader::Frame;
use symidx_reader::unwind::Rule;

mod find;
mod found;
mod lookup;
mod map;
mod names;
mod probes;
mod process;
mod query;
mod settling;
mod unwind;

pub use find::PlacedSymbol;
pub use found::{Found, Match, MatchKind};
pub(crate) use map::{AddressMap, FileMap, KernelMap, Unreadable};
pub(crate) use probes::is_whole_copy;
pub(crate) use process::ProcessMap;
pub use query::{Origin, Query, Search};
pub(crate) use settling::Settling;

type Reread = dyn Fn() -> Box<dyn AddressMap> + Send + Sync;

/// An address space: the modules of a file, a process or a kernel, at their addresses.
///
/// [`Symbolizer::open`](crate::Symbolizer::open) gives one for any target, and `From` makes one of an index
/// or a kernel that is at hand. A process or the running kernel is seen as it was at that moment,
/// until [`refresh`](Self::refresh).
///
/// ```
/// use symidx_symbolizer::Space;
/// # use symidx_symbolizer::{Indexer, Store, kernel::{Kernel, Layout}};
/// # let mut layout = Layout::default();
/// # layout.read_text("ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\n")?;
/// # let kernel = Kernel::find(&layout, &Indexer::new(Store::empty()));
///
/// let space = Space::from(kernel);
/// assert_eq!(space.lookup("vfs_read+0x10")?.address, Some(0xffff_ffff_8100_0110));
/// assert_eq!(space.lookup(0xffff_ffff_8100_0110)?.answer.symbol.unwrap().name, "vfs_read");
/// assert_eq!(space.find("vfs_*").count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Space {
    map: Box<dyn AddressMap>,
    reread: Option<Box<Reread>>,
    directory: OnceLock<Directory>,
    /// The unwind rules that were found, by address. A thread that finds them in use does without.
    rules: Mutex<HashMap<u64, Rule>>,
    /// Those of the symbolizer that opened it.
    tallies: Option<Tallies>,
}

impl Space {
    pub(crate) fn fixed(map: impl AddressMap + 'static) -> Self {
        Self::new(Box::new(map), None)
    }

    pub(crate) fn changing(read: impl Fn() -> Box<dyn AddressMap> + Send + Sync + 'static) -> Self {
        Self::new(read(), Some(Box::new(read)))
    }

    fn new(map: Box<dyn AddressMap>, reread: Option<Box<Reread>>) -> Self {
        Self { map, reread, directory: OnceLock::new(), rules: Mutex::default(), tallies: None }
    }

    pub(crate) fn counted_in(self, tallies: &Tallies) -> Self {
        Self { tallies: Some(tallies.clone()), ..self }
    }

    pub(crate) fn map(&self) -> &dyn AddressMap {
        &*self.map
    }

    /// Looks at a process or the running kernel again. In any space, searches then see the indexes that have come since.
    pub fn refresh(&mut self) {
        if let Some(reread) = &self.reread {
            self.map = reread();
            self.directory = OnceLock::new();
            self.rules = Mutex::default();
        }
    }

    /// What is at an address or a name. A miss is an answer with a reason; only a damaged index is an error.
    pub fn lookup<'q>(&self, query: impl Into<Query<'q>>) -> Result<Found<'_>, Error> {
        let found = self.lookups().look_up(&query.into())?;
        self.tallies.iter().for_each(|tallies| tallies.of_this_thread().count().add(found.answer.reason));
        Ok(found)
    }

    /// Calls `visit` with each query's position, its [`lookup`](Self::lookup) and its frames, in order.
    ///
    /// It is faster than a call for each. It stops at the first error, whether of `visit` or of a damaged index.
    pub fn lookup_each<'a, E: From<Error>>(
        &'a self,
        queries: &[Query<'_>],
        mut visit: impl FnMut(usize, &Found<'a>, &[Frame<'a>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut count = self.tallies.as_ref().map(|tallies| tallies.of_this_thread().count());
        self.lookups().look_up_each(queries, |position, found, frames| {
            count.iter_mut().for_each(|count| count.add(found.answer.reason));
            visit(position, found, frames)
        })
    }

    /// Gives each query the kind that its place in a [stack](Addresses::Stack) says.
    /// [`lookup_each`](Self::lookup_each) then picks twins and finds tail calls.
    pub fn read_as_stack(&self, queries: &mut [Query<'_>]) {
        self.lookups().read_as_stack(queries);
    }

    fn lookups(&self) -> Lookup<'_> {
        Lookup { map: &*self.map, directory: &self.directory }
    }

    /// One answer for each address.
    pub fn lookup_batch(&self, addresses: &[u64], kinds: Addresses) -> Stack {
        let stack = Stack::of(addresses, kinds, |address| self.map.locate(address))
            .with_unavailable(self.unavailable());
        self.tallies.iter().fold(stack, Stack::counted_in)
    }

    /// Every symbol, source line or inlined call that matches, module by module.
    pub fn find<'a>(
        &'a self,
        search: impl Into<Search<'a>>,
    ) -> impl Iterator<Item = Result<Match<'a>, Error>> {
        let search = search.into();
        self.modules().iter().flat_map(move |module| {
            let (matches, error) = match find::find_in(&*self.map, module, search) {
                Ok(matches) => (matches, None),
                Err(cause) => (Vec::new(), Some(Err(module.damaged(cause)))),
            };
            matches.into_iter().map(Ok).chain(error)
        })
    }

    /// Where an address of one of its modules is here, if that is known.
    pub fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        self.map.address_of(module, address)
    }

    /// Where `address` falls, without looking it up.
    pub fn locate(&self, address: u64) -> Place<'_> {
        self.map.locate(address)
    }

    /// Every module, with the kernel or the program first. In a process, this indexes all that it runs.
    pub fn modules(&self) -> &[Arc<Module>] {
        self.map.modules()
    }

    /// The table of mappings, if it is a process that could be read.
    pub fn mappings(&self) -> Option<&Mappings> {
        self.map.mappings()
    }

    /// Every symbol that has an address here, by address. Among aliases the preferred name comes first.
    pub fn symbols(&self) -> Result<Vec<PlacedSymbol<'_>>, Error> {
        find::list_symbols(&*self.map)
    }

    /// Why addresses cannot be symbolized here, if they cannot: the process is gone, say, or the slide is unknown.
    pub fn unavailable(&self) -> Option<&Miss> {
        self.map.unavailable()
    }

    /// Whether its addresses show where KASLR put a kernel, so that a file of them should be private.
    pub fn reveals_slide(&self) -> bool {
        match self.map.kernel() {
            Some(kernel) => {
                kernel.stext() != Some(0) && kernel.image().miss().is_none() && kernel.unavailable().is_none()
            }
            None => self.map.is_file() && self.modules()[0].indexed().is_some_and(Indexed::may_reveal_slide),
        }
    }

    /// Fails if no module has any symbols, so that a search could only come back empty.
    pub fn require_symbols(&self) -> Result<(), Miss> {
        if self.modules().iter().any(|module| module.miss().is_none()) {
            return Ok(());
        }
        self.unavailable().or_else(|| self.modules().first()?.miss()).cloned().map_or(Ok(()), Err)
    }
}

impl From<Indexed> for Space {
    /// An index at its link-time addresses.
    fn from(indexed: Indexed) -> Self {
        Self::fixed(FileMap::from(Arc::new(Module::from(indexed))))
    }
}

impl From<Kernel> for Space {
    /// A kernel at its run-time addresses, with the modules that were loaded last.
    fn from(kernel: Kernel) -> Self {
        Self::fixed(KernelMap { kernel: Arc::new(kernel), time: None })
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Space").finish_non_exhaustive()
    }
}
