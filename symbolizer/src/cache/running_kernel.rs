//! Keeps the running kernel's layout up to date.

use super::resolver::Resolver;
use super::wait::{Limit, wait_while};
use super::workers::{Queue, Refusal, Workers};
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use symidx_base::fork::ForkLocal;
use symidx_base::sync::lock;
use symidx_kernel::select::{Reach, find_bundle};
use symidx_kernel::{Kernel, Layout, LoadedModule, modules_fingerprint};
use symidx_model::{
    Addresses, BuildId, FileOffset, Indexed, Module, Normalized, Place, Reason, Request, Stack,
};

/// How often `/proc/modules` is compared, and a better bundle looked for.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Reading kallsyms takes tens of milliseconds, so an unknown address prompts it only this often.
const UNKNOWN_INTERVAL: Duration = Duration::from_secs(5);
/// Likewise for what may have changed without a sign: a BPF program's memory, or `kptr_restrict`.
const DOUBT_INTERVAL: Duration = Duration::from_secs(30);
/// Freeing a kernel's names takes milliseconds. A worker holds the old ones this long, so that no caller is the last to.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct RunningKernel {
    pub root: PathBuf,
    state: ForkLocal<RwLock<Option<State>>>,
    /// Set while one thread checks or reloads.
    is_refreshing: ForkLocal<(Mutex<bool>, Condvar)>,
    workers: Workers,
}

#[derive(Clone, Debug)]
struct State {
    reading: Arc<Reading>,
    /// `None` if its bundle was on its way.
    checked: Option<Instant>,
    /// Whether a module has come or gone since. Another may then be at its addresses.
    is_stale: bool,
}

#[derive(Debug)]
struct Reading {
    kernel: Arc<Kernel>,
    build_id: Option<BuildId>,
    /// The [`quality`] of the bundle that was at hand.
    quality: Option<bool>,
    /// As `/proc/modules` had them, and with their sections.
    modules: Vec<LoadedModule>,
    placed: Vec<LoadedModule>,
    time: Instant,
}

/// No index, an index without lines, or one with them, in rising order.
fn quality(image: &Module) -> Option<bool> {
    image.indexed().map(Indexed::has_all_lines)
}

impl Reading {
    /// Whether kallsyms may know more of `addresses` by now.
    fn is_outdated(&self, now: Instant, mut addresses: impl Iterator<Item = u64>) -> bool {
        let (kernel, age) = (&self.kernel, now - self.time);
        if kernel.unavailable().is_some() {
            return age >= DOUBT_INTERVAL;
        }
        age >= UNKNOWN_INTERVAL
            && addresses.any(|address| match kernel.locate(address, None).module {
                None => true,
                Some(module) => {
                    let is_transient = module.build_id().is_none() && !Arc::ptr_eq(module, kernel.image());
                    is_transient && age >= DOUBT_INTERVAL
                }
            })
    }

    /// What an address of `module` is counted from, and where that is. The loader moves each section of a module apart.
    fn origin_of<'a>(&'a self, module: &Arc<Module>, request: Request<'_>) -> Option<(Cow<'a, str>, u64)> {
        if Arc::ptr_eq(module, self.kernel.image()) {
            return Some(("_stext".into(), self.kernel.stext()?));
        }
        let address = request.kind.adjust(request.address);
        let loaded = self.placed.iter().find(|loaded| loaded.build_id.as_ref() == module.build_id())?;
        let section =
            loaded.sections.iter().filter(|(_, start)| **start <= address).max_by_key(|(_, start)| **start);
        // Only root may read the sections' addresses.
        section.map(|(name, start)| (name.into(), *start)).or_else(|| {
            let symbol = module.symbol(request.place.address.ok()?).ok()??;
            Some((symbol.name.to_string().into(), symbol.start.0))
        })
    }

    fn has_better_bundle(&self, resolver: &Resolver) -> bool {
        let improvable = self.build_id.as_ref().filter(|_| self.quality != Some(true));
        improvable.is_some_and(|id| quality(&resolver.by_build_id(id, "")) > self.quality)
    }
}

/// One thread's right to check and reload.
struct Turn(Arc<RunningKernel>);

impl Drop for Turn {
    fn drop(&mut self) {
        let (is_refreshing, ended) = self.0.is_refreshing.get();
        *lock(is_refreshing) = false;
        ended.notify_all();
    }
}

impl RunningKernel {
    pub fn new(root: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            root,
            state: ForkLocal::new(),
            is_refreshing: ForkLocal::new(),
            workers: Workers::default(),
        })
    }

    /// The kernel as a whole. It waits for kallsyms, whatever the time limit.
    pub fn get(self: &Arc<Self>, resolver: &Resolver) -> Arc<Kernel> {
        loop {
            if let Some(state) = self.refreshed(resolver, None, std::iter::empty()).filter(|it| !it.is_stale)
            {
                return state.reading.kernel.clone();
            }
        }
    }

    /// `adjusted` are the addresses as they are looked up. What kallsyms has yet to settle at the time limit is pending.
    pub fn symbolize(
        self: &Arc<Self>,
        resolver: &Resolver,
        addresses: &[u64],
        kinds: Addresses,
        adjusted: impl Iterator<Item = u64> + Clone,
    ) -> Stack {
        self.place(resolver, addresses, kinds, adjusted).0
    }

    /// The same addresses, as any machine that has the kernel's indexes can symbolize them. `resolver` must find no index.
    pub fn normalize(
        self: &Arc<Self>,
        resolver: &Resolver,
        addresses: &[u64],
        kinds: Addresses,
        adjusted: impl Iterator<Item = u64> + Clone,
    ) -> Vec<Result<Normalized, Reason>> {
        let (stack, reading) = self.place(resolver, addresses, kinds, adjusted);
        let normalize = |request: Request<'_>| {
            let module = request
                .place
                .module
                .ok_or_else(|| request.place.address.err().unwrap_or(Reason::Unmapped))?;
            let build_id = module.build_id().ok_or(Reason::NoBuildId)?;
            let (origin, start) = reading
                .as_ref()
                .and_then(|it| it.origin_of(module, request))
                .ok_or(Reason::UnknownAddress)?;
            let offset = FileOffset(request.address.wrapping_sub(start));
            let normalized =
                Normalized::new(build_id.clone(), offset, None, request.kind).with_origin(&origin);
            Ok(Normalized { path: Path::new(module.name()).into(), ..normalized })
        };
        stack.requests().map(normalize).collect()
    }

    fn place(
        self: &Arc<Self>,
        resolver: &Resolver,
        addresses: &[u64],
        kinds: Addresses,
        adjusted: impl Iterator<Item = u64> + Clone,
    ) -> (Stack, Option<Arc<Reading>>) {
        let end = resolver.limit().filter(|_| !addresses.is_empty()).and_then(Limit::end);
        let Some(State { reading, is_stale, .. }) = self.refreshed(resolver, end, adjusted.clone()) else {
            return (Stack::of(addresses, kinds, |_| Place::nowhere(Reason::Pending)), None);
        };
        let kernel = &reading.kernel;
        let is_awaited = is_stale || end.is_some() && reading.is_outdated(resolver.clock().now(), adjusted);
        if !is_awaited || kernel.unavailable().is_some() {
            return (kernel.symbolize(addresses, kinds), Some(reading));
        }
        let stack = Stack::of(addresses, kinds, |address| {
            let place = kernel.locate(address, None);
            let holds = place.module.is_some_and(|module| !is_stale || Arc::ptr_eq(module, kernel.image()));
            if holds { place } else { Place::nowhere(Reason::Pending) }
        });
        (stack, Some(reading))
    }

    fn state(&self) -> Option<State> {
        self.state.get().read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, state: State) -> Option<State> {
        self.state.get().write().unwrap_or_else(PoisonError::into_inner).replace(state)
    }

    /// What is known by `end`. The kernel is read again if `addresses` suggest that it has changed.
    fn refreshed(
        self: &Arc<Self>,
        resolver: &Resolver,
        end: Option<Instant>,
        addresses: impl Iterator<Item = u64> + Clone,
    ) -> Option<State> {
        let now = resolver.clock().now();
        let is_outdated = |state: &State| state.reading.is_outdated(now, addresses.clone());
        let mut known = self.state();
        // A second round waits for the bundle that the first found to be on its way.
        for _ in 0..2 {
            let is_recent = |it: &State| it.checked.is_some_and(|time| now - time < CHECK_INTERVAL);
            if known.as_ref().is_some_and(|it| is_recent(it) && !it.is_stale && !is_outdated(it)) {
                break;
            }
            let (is_refreshing, ended) = self.is_refreshing.get();
            let is_taken = std::mem::replace(&mut *lock(is_refreshing), true);
            if !is_taken {
                Turn(self.clone()).refresh(resolver, end, now, is_outdated);
            } else if known.as_ref().is_some_and(|it| !it.is_stale && (end.is_none() || !is_outdated(it))) {
                break;
            }
            drop(wait_while(ended, lock(is_refreshing), end, |is_refreshing| *is_refreshing));
            known = self.state();
        }
        known
    }
}

impl Turn {
    fn refresh(
        self,
        resolver: &Resolver,
        end: Option<Instant>,
        now: Instant,
        is_outdated: impl Fn(&State) -> bool,
    ) {
        if let Some(old) = self.0.state() {
            let resolver = end.map_or_else(|| resolver.clone(), |end| resolver.limited(Limit::Deadline(end)));
            let is_stale = old.reading.modules != modules_fingerprint(&self.0.root);
            let is_current = !is_stale && !is_outdated(&old) && !old.reading.has_better_bundle(&resolver);
            self.0.set(State { checked: Some(now), is_stale, ..old });
            if is_current {
                return;
            }
        }
        if resolver.limit().is_none() {
            return drop(self.load(resolver));
        }
        let load: fn((Self, Resolver)) = |(turn, resolver)| {
            let old = turn.load(&resolver);
            drop(resolver);
            old.into_iter().for_each(|_old| std::thread::sleep(LINGER));
        };
        let (kernel, resolver) = (self.0.clone(), resolver.limited(Limit::Timeout(Duration::ZERO)));
        if let Err(Refusal::Full((turn, resolver)) | Refusal::NoThread((turn, resolver))) =
            kernel.workers.submit(Queue::Kernel, (self, resolver), load)
        {
            turn.load(&resolver);
        }
    }

    /// Returns what it has replaced.
    fn load(self, resolver: &Resolver) -> Option<State> {
        let modules = modules_fingerprint(&self.0.root);
        let layout = Layout::from_root(&self.0.root);
        let (mut quality, mut is_awaited) = (None, false);
        let bundle = find_bundle(&layout, resolver.indexer(), Reach::Store, |id| {
            let image = resolver.by_build_id(id, "");
            quality = self::quality(&image);
            is_awaited = resolver.limit().is_some() && image.is_pending();
            let miss = || image.miss().cloned().unwrap_or_else(|| resolver.indexer().store.absent(id));
            // Callers with a time limit share it.
            image.indexed().map(|indexed| indexed.finish().without_interim_reads()).ok_or_else(miss)
        });
        let kernel = Arc::new(Kernel::of_found(&layout, bundle, resolver.indexer()));
        resolver.adopt(kernel.modules());
        let time = resolver.clock().now();
        let reading = Arc::new(Reading {
            kernel,
            build_id: layout.build_id,
            quality,
            modules,
            placed: layout.modules,
            time,
        });
        self.0.set(State { reading, checked: (!is_awaited).then_some(time), is_stale: false })
    }
}
