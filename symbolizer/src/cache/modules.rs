//! The modules that are open, and those that are being made. However many threads ask for one, it is made once.

use super::wait::{Patience, PendingModule, Wait};
use super::workers::{Job, Queue, Refusal, Workers, queue_for};
use crate::process::BackingKind;
use foldhash::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};
use symidx_base::fork::ForkLocal;
use symidx_base::sync::{SHARDS, lock, thread_shard};
use symidx_base::{Clock, FileKey, Lru};
use symidx_model::{BuildId, Indexed, Inode, Miss, Module, NameRoom, NameSource, Reason};
use symidx_store::{Indexer, Mode};

/// What a module is remembered by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// The number is where the image starts, which for a member of a zip file is not 0.
    File(FileKey, u64, PathBuf),
    /// A file that is only in memory.
    Loaded(Option<Inode>, BuildId, PathBuf),
    Build(BuildId, PathBuf),
    Vdso(BackingKind),
    UnwindRows(Box<Key>),
    /// For callers with a time limit, while others read the file in part.
    Whole(Box<Key>),
}

#[derive(Debug)]
pub struct Modules {
    pub indexer: Arc<Indexer>,
    pub clock: Arc<dyn Clock>,
    pub names: Arc<NameRoom>,
    /// Only what is finished. A placeholder lives in its pending module, and so can never replace the real thing.
    open: Lru<Key, Entry>,
    pending: ForkLocal<Mutex<HashMap<Key, Arc<PendingModule>>>>,
    workers: Workers,
    /// Whether callers are [`Patience::Quick`] by default. A patient one must then not make the others wait with it.
    is_quick: bool,
}

impl Modules {
    pub fn new(indexer: Indexer, clock: Arc<dyn Clock>, max_open: usize, patience: Patience) -> Self {
        let open = Lru::new(max_open);
        let pending = ForkLocal::new();
        let workers = Workers::default();
        let names = indexer.memory.clone().map_or_else(|| NameRoom::common().clone(), NameRoom::new);
        Self {
            indexer: Arc::new(indexer),
            clock,
            names,
            open,
            pending,
            workers,
            is_quick: patience == Patience::Quick,
        }
    }

    /// `prepare` is told whether to say what the store has. Its miss concerns one process, so it is not remembered.
    #[inline]
    pub fn get(
        self: &Arc<Self>,
        key: Key,
        wait: Wait,
        prepare: impl FnOnce(bool) -> Result<Job, Miss>,
    ) -> Result<Arc<Module>, Miss> {
        match self.current(&key) {
            Some(module) if !suits(&module, wait) => {
                let key = Key::Whole(key.into());
                self.current(&key).map_or_else(|| self.get_anew(key, wait, prepare), Ok)
            }
            Some(module) => Ok(module),
            None => self.get_anew(key, wait, prepare),
        }
    }

    fn current(&self, key: &Key) -> Option<Arc<Module>> {
        self.open
            .with(key, |entry| (!entry.is_due(|| self.clock.now())).then(|| entry.module_for_this_thread()))?
    }

    #[cold]
    fn get_anew(
        self: &Arc<Self>,
        key: Key,
        wait: Wait,
        prepare: impl FnOnce(bool) -> Result<Job, Miss>,
    ) -> Result<Arc<Module>, Miss> {
        let previous = self.open.get(&key);
        // It may have been finished a moment ago, and still be among the pending.
        if let Some(made) =
            previous.as_ref().filter(|it| !it.is_due(|| self.clock.now()) && suits(&it.module, wait))
        {
            return Ok(made.module.clone());
        }
        // While one thread seeks better, the others go on with what there is.
        let follow = |pending_module: Arc<PendingModule>| match previous {
            Some(_) => pending_module.placeholder.clone(),
            None => Some(pending_module.wait(wait))
                .filter(|it| suits(it, wait))
                .unwrap_or_else(|| pending_module.placeholder.clone()),
        };
        let underway = lock(self.pending.get()).get(&key).cloned();
        if let Some(pending_module) = underway {
            return Ok(follow(pending_module));
        }
        let now = self.clock.now();
        let backed_off = previous.as_ref().filter(|previous| previous.is_backing_off(now));
        let does_all = wait.is_endless() && (!self.is_quick || matches!(key, Key::UnwindRows(_)));
        let is_quick = self.is_quick && wait.limit.is_none() && previous.is_none();
        let job = match prepare(backed_off.is_some() || !does_all && !is_quick) {
            Ok(job) => job,
            Err(miss) => return previous.map(|previous| previous.module).ok_or(miss),
        };
        let has_stored_lines = job.stored.as_ref().is_some_and(|stored| stored.outline().has_lines());
        if let Some(backed_off) = backed_off.filter(|_| !has_stored_lines) {
            self.open.insert(key, backed_off.clone().put_off(now));
            return Ok(backed_off.module.clone());
        }

        let placeholder = match &previous {
            Some(previous)
                if !has_stored_lines && (previous.module.indexed().is_some() || job.stored.is_none()) =>
            {
                previous.module.clone()
            }
            _ => job.interim_module(job.stored.clone()),
        };
        placeholder.keep_names_in(&self.names);
        let is_enough = previous.is_some() || job.stored.as_ref().is_some_and(Indexed::is_complete);
        let pending_module = Arc::new(PendingModule::new(placeholder, is_enough));
        let mut pending = lock(self.pending.get());
        // Another thread may have begun, or even finished, while this one prepared.
        if let Some(pending_module) = pending.get(&key).cloned() {
            drop(pending);
            return Ok(follow(pending_module));
        } else if let Some(module) = self.current(&key) {
            return Ok(if suits(&module, wait) { module } else { pending_module.placeholder.clone() });
        }
        pending.insert(key.clone(), pending_module.clone());
        drop(pending);

        let completion = Completion {
            modules: Arc::downgrade(self),
            key,
            pending_module: pending_module.clone(),
            outcome: None,
        };
        let task = Task { job, previous, is_whole: !does_all, completion };
        if does_all {
            task.finish();
        } else if is_quick {
            task.begin_at_once();
        } else if let Err(Refusal::NoThread(task)) = self.workers.submit(Queue::Names, task, Task::begin) {
            task.finish();
        }
        Ok(pending_module.wait(wait))
    }

    pub fn forget(&self, key: &Key) {
        self.open.remove(key);
    }

    pub fn forget_unless_complete(&self, key: &Key) {
        if self.open.with(key, |entry| entry.retry_at.is_some()) == Some(true) {
            self.forget(key);
        }
    }

    pub fn wait_for_all(&self) {
        let underway: Vec<_> = lock(self.pending.get()).values().cloned().collect();
        underway.iter().for_each(|pending_module| {
            drop(pending_module.wait(Wait { patience: Patience::Whole, limit: None }))
        });
    }

    /// Whether what `interim` stands in for is still being made.
    pub fn is_underway(&self, interim: &Module) -> bool {
        let is_for = |it: &Module| {
            it.build_id().map_or(it.name() == interim.name(), |id| Some(id) == interim.build_id())
        };
        lock(self.pending.get()).values().any(|pending_module| is_for(&pending_module.placeholder))
    }

    pub fn open_count(&self) -> usize {
        self.open.count()
    }

    pub fn pending_count(&self) -> usize {
        lock(self.pending.get()).len()
    }

    pub fn mapped_bytes(&self) -> u64 {
        let place = |indexed: &Indexed| {
            (indexed.outline_file().bytes().as_ptr().addr(), indexed.outline_file().bytes().len())
        };
        let mut places = self.open.collect(|_, entry| entry.module.indexed().map(place));
        places.sort_unstable();
        places.dedup();
        places.into_iter().flatten().map(|(_, size)| size as u64).sum()
    }
}

/// A file that is read in part may hold any lookup up.
#[inline]
fn suits(module: &Module, wait: Wait) -> bool {
    wait.is_endless()
        || wait.patience == Patience::Quick
        || !module.indexed().is_some_and(Indexed::is_in_part)
}

/// The duty to end a pending module, which is done when this is dropped, however that comes about.
struct Completion {
    /// Once the symbolizer is gone, nobody waits for the module.
    modules: Weak<Modules>,
    key: Key,
    pending_module: Arc<PendingModule>,
    outcome: Option<Entry>,
}

impl Drop for Completion {
    fn drop(&mut self) {
        let module = self.outcome.as_ref().map(|entry| entry.module.clone());
        if let Some(modules) = self.modules.upgrade() {
            module.iter().for_each(|module| module.keep_names_in(&modules.names));
            // In this order, a caller always finds one or the other.
            self.outcome.take().into_iter().for_each(|entry| modules.open.insert(self.key.clone(), entry));
            lock(modules.pending.get()).remove(&self.key);
        }
        self.pending_module.end(module);
    }
}

/// The making of one module. The completion is dropped last, so the job's file is closed by the time anyone hears.
struct Task {
    job: Job,
    previous: Option<Entry>,
    is_whole: bool,
    completion: Completion,
}

impl Task {
    /// Gets the names, which shows what kind of work the rest is.
    fn begin(mut self) {
        let Some(modules) = self.completion.modules.upgrade() else { return };
        let indexer = &modules.indexer;
        if matches!(indexer.mode, Mode::StoreOnly | Mode::SymbolsOnly) && !indexer.may_fetch() {
            return self.finish();
        }
        let complete = self.job.stored.take().filter(Indexed::is_complete);
        let names = complete.or_else(|| self.job.run(&indexer.for_names()).ok());
        self.go_on(&modules, names);
    }

    /// Does on this thread all that takes no large build and no download.
    fn begin_at_once(mut self) {
        let Some(modules) = self.completion.modules.upgrade() else { return };
        match modules.indexer.at_once(|indexer| self.job.run(indexer)) {
            (so_far, true) => self.go_on(&modules, so_far.ok()),
            (made, false) => {
                self.completion.outcome = Some(Entry::new(self.job.module(made), None, modules.clock.now()))
            }
        }
    }

    /// Gives callers what there is `so_far`, and leaves the rest to the background.
    fn go_on(self, modules: &Modules, so_far: Option<Indexed>) {
        let queue_kind = queue_for(so_far.as_ref(), &modules.indexer);
        let interim = self.job.interim_module(so_far.as_ref().map(Indexed::without_interim_reads));
        interim.keep_names_in(&modules.names);
        let in_part = so_far.filter(Indexed::is_in_part).map(|it| self.job.interim_module(Some(it)));
        let names = Some(interim.clone()).filter(|module| module.indexed().is_some());
        self.completion.pending_module.give_names(names, in_part);
        match modules.workers.submit(queue_kind, self, Self::finish_in_background) {
            Ok(()) => {}
            Err(Refusal::NoThread(task)) => task.finish(),
            Err(Refusal::Full(mut task)) => {
                task.completion.outcome = Some(Entry::new(interim, None, modules.clock.now()));
            }
        }
    }

    fn finish_in_background(self) {
        self.completion.modules.upgrade().into_iter().for_each(|it| it.indexer.budget.priority.adopt());
        self.finish();
    }

    fn finish(mut self) {
        let Some(modules) = self.completion.modules.upgrade() else { return };
        let indexer =
            if self.is_whole { modules.indexer.for_whole_files().into() } else { modules.indexer.clone() };
        let clock = modules.clock.clone();
        drop(modules);
        let previous = self.previous.as_ref().and_then(|previous| previous.module.indexed());
        let is_last_word = |it: &&Indexed| it.shortfall().is_none_or(|it| it.miss.reason != Reason::Pending);
        let previous = previous.filter(is_last_word);
        let quiet = previous.map(|_| indexer.without_repeats());
        let made = self.job.run(quiet.as_ref().unwrap_or(&indexer));
        let module = self.job.module(made.or_else(|miss| previous.cloned().ok_or(miss)));
        self.completion.outcome = Some(Entry::new(module, self.previous.as_ref(), clock.now()));
    }
}

/// How long a miss, or an index without lines, stands before a better one is sought.
pub const RETRY_AFTER: Duration = Duration::from_secs(60);
/// The same for a module whose making found no room in a queue.
const RETRY_SOON: Duration = Duration::from_secs(1);

/// A module that has been made, and when to seek a better one.
#[derive(Clone, Debug)]
struct Entry {
    pub module: Arc<Module>,
    /// Of an indexed module, one for each group of threads, which would otherwise contend on its count.
    copies: [OnceLock<Arc<Module>>; SHARDS],
    retry_at: Option<Instant>,
    /// How many times in a row it has been over budget.
    overruns: u32,
    made_at: Instant,
}

impl Entry {
    pub fn new(module: Arc<Module>, previous: Option<&Self>, now: Instant) -> Self {
        let reason = module.miss().or(module.why_no_lines()).map(|miss| miss.reason);
        let pause = if reason == Some(Reason::Pending) { RETRY_SOON } else { RETRY_AFTER };
        let retry_at = (!module.indexed().is_some_and(|indexed| indexed.is_complete())).then(|| now + pause);
        let overruns = match reason {
            Some(Reason::OverBudget) => previous.map_or(0, |previous| previous.overruns) + 1,
            _ => 0,
        };
        Self { module, copies: Default::default(), retry_at, overruns, made_at: now }
    }

    /// `now` is asked only if it matters.
    pub fn is_due(&self, now: impl FnOnce() -> Instant) -> bool {
        self.retry_at.is_some_and(|time| now() >= time)
    }

    /// Whether it is too soon to build again what was over budget. Each overrun makes the rest four times as long.
    pub fn is_backing_off(&self, now: Instant) -> bool {
        self.overruns > 0 && now < self.made_at + RETRY_AFTER * 4u32.pow(self.overruns.min(6) - 1)
    }

    pub fn put_off(self, now: Instant) -> Self {
        Self { retry_at: Some(now + RETRY_AFTER), ..self }
    }

    pub fn module_for_this_thread(&self) -> Arc<Module> {
        let Some(indexed) = self.module.indexed() else { return self.module.clone() };
        let name = self.module.name();
        let build_id = self.module.build_id();
        let copy = || Module::new(name, build_id.cloned(), NameSource::Index(indexed.clone())).into();
        self.copies[thread_shard()].get_or_init(copy).clone()
    }
}
