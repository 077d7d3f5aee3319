//! Threads for work that callers must not wait for. A thread starts when there is work, and ends when there is none.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex};
use symidx_base::fork::ForkLocal;
use symidx_base::sync::lock;
use symidx_base::thread::Thread;
use symidx_model::{BuildId, Indexed, Miss, Module, NameSource, Reason, Shortfall};
use symidx_store::{Indexer, LARGE_DEBUG_INFO, Mode};

/// In each queue. A waiting job may hold a file open.
const MAX_WAITING: usize = 64;

/// Jobs in one queue never hold up those in another.
#[derive(Clone, Copy, Debug)]
pub enum Queue {
    /// Reads symbols. It takes no lock, and asks no server.
    Names,
    SmallBuilds,
    LargeBuilds,
    /// Asks servers, and builds what they send.
    Fetches,
    /// Reads kallsyms and BPF programs.
    Kernel,
}

impl Queue {
    /// Its threads' name, and the most that it has.
    fn threads(self) -> (&'static CStr, usize) {
        match self {
            Self::Names => (c"symidx-names", 2),
            Self::SmallBuilds => (c"symidx-indexer", 2),
            Self::LargeBuilds => (c"symidx-indexer", 1),
            Self::Fetches => (c"symidx-fetcher", 8),
            Self::Kernel => (c"symidx-kernel", 2),
        }
    }
}

/// Why a job was not taken, with what it was to work on.
pub enum Refusal<T> {
    Full(T),
    NoThread(T),
}

#[derive(Default)]
struct QueueState {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
}

#[derive(Debug, Default)]
pub struct Workers(ForkLocal<[Arc<Mutex<QueueState>>; 5]>);

impl Workers {
    pub fn submit<T: Send + 'static>(
        &self,
        queue_kind: Queue,
        subject: T,
        job: fn(T),
    ) -> Result<(), Refusal<T>> {
        let shared = &self.0.get()[queue_kind as usize];
        let (name, most) = queue_kind.threads();
        let mut queue = lock(shared);
        if queue.waiting.len() >= MAX_WAITING {
            return Err(Refusal::Full(subject));
        }
        if queue.threads < most {
            let shared = shared.clone();
            queue.threads += usize::from(Thread::start(name, move || work(&shared)).is_ok());
        }
        if queue.threads == 0 {
            return Err(Refusal::NoThread(subject));
        }
        queue.waiting.push_back(Box::new(move || job(subject)));
        Ok(())
    }
}

fn work(shared: &Mutex<QueueState>) {
    loop {
        let mut queue = lock(shared);
        let Some(job) = queue.waiting.pop_front() else { return queue.threads -= 1 };
        drop(queue);
        let _ = catch_unwind(AssertUnwindSafe(job));
    }
}

type Make = dyn Fn(&Indexer) -> Result<Indexed, Miss> + Send;

/// How to get the index of a module that is not open.
pub struct Job {
    /// Empty to take the index's.
    name: String,
    build_id: Option<BuildId>,
    /// What the store has for it now, if that was asked.
    pub stored: Option<Indexed>,
    /// It may be run twice: for names, and then in earnest.
    make: Box<Make>,
}

impl Job {
    pub fn new(
        path: &Path,
        build_id: Option<BuildId>,
        stored: Option<Indexed>,
        make: impl Fn(&Indexer) -> Result<Indexed, Miss> + Send + 'static,
    ) -> Self {
        Self { name: path.to_string_lossy().into(), build_id, stored, make: Box::new(make) }
    }

    pub fn run(&self, indexer: &Indexer) -> Result<Indexed, Miss> {
        // An agent indexes whatever its machine runs, and no such file may take it down.
        catch_unwind(AssertUnwindSafe(|| (self.make)(indexer)))
            .unwrap_or_else(|_| Err(Reason::MissingSymbols.because("indexing it hit a bug in symidx")))
    }

    pub fn module(&self, result: Result<Indexed, Miss>) -> Arc<Module> {
        let indexed = result.as_ref().ok();
        let build_id = self.build_id.clone().or_else(|| indexed?.build_id());
        let name = indexed.filter(|_| self.name.is_empty()).map_or_else(|| self.name.clone(), Indexed::name);
        Arc::new(Module::new(name, build_id, result.map_or_else(NameSource::Missing, NameSource::Index)))
    }

    /// A module of what is at hand, which says that more may come.
    pub fn interim_module(&self, at_hand: Option<Indexed>) -> Arc<Module> {
        let marked = |indexed: Indexed| {
            if indexed.has_all_lines() { indexed } else { indexed.with_shortfall(Shortfall::pending()) }
        };
        self.module(at_hand.map(marked).ok_or_else(|| Reason::Pending.because("its index is being made")))
    }
}

/// Where a job goes on, given what a search for its `names` showed.
pub fn queue_for(names: Option<&Indexed>, indexer: &Indexer) -> Queue {
    let shortfall = names.and_then(Indexed::shortfall).filter(|_| indexer.mode != Mode::SymbolsOnly);
    let is_all_here = names.is_some_and(Indexed::is_complete) || shortfall.is_some_and(|it| it.is_local);
    if !is_all_here && indexer.may_fetch() {
        Queue::Fetches
    } else if shortfall.is_some_and(|it| it.debug_size > LARGE_DEBUG_INFO) {
        Queue::LargeBuilds
    } else {
        Queue::SmallBuilds
    }
}
