//! Keeps the running kernel's layout up to date.

use super::resolver::Resolver;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};
use std::time::{Duration, Instant};
use symidx_base::fork::ForkLocal;
use symidx_kernel::select::{Reach, find_bundle};
use symidx_kernel::{Kernel, Layout, LoadedModule, modules_fingerprint};
use symidx_model::{BuildId, Module};

/// How often `/proc/modules` is compared, and a better bundle looked for.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Reading kallsyms takes tens of milliseconds, so an unknown address prompts it only this often.
const UNKNOWN_INTERVAL: Duration = Duration::from_secs(5);
/// Likewise for what may have changed without a sign: a BPF program's memory, or `kptr_restrict`.
const DOUBT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct RunningKernel {
    pub root: PathBuf,
    state: ForkLocal<RwLock<Option<State>>>,
    /// Held by the one thread that checks or reloads. The others go on with what there is.
    refreshing: ForkLocal<Mutex<()>>,
}

#[derive(Clone, Debug)]
struct State {
    kernel: Arc<Kernel>,
    build_id: Option<BuildId>,
    /// The [`quality`] of the bundle that was at hand.
    quality: Option<bool>,
    modules: Arc<[LoadedModule]>,
    loaded: Instant,
    checked: Instant,
}

/// No index, an index without lines, or one with them, in rising order.
fn quality(image: &Module) -> Option<bool> {
    image.indexed().map(|indexed| indexed.outline().has_lines())
}

/// Whether kallsyms may know more of `addresses` than it did `age` ago.
fn is_outdated(kernel: &Kernel, age: Duration, mut addresses: impl Iterator<Item = u64>) -> bool {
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

impl RunningKernel {
    pub fn new(root: PathBuf) -> Self {
        Self { root, state: ForkLocal::new(), refreshing: ForkLocal::new() }
    }

    /// The kernel, read again if `addresses` suggest that it has changed.
    pub fn get(&self, resolver: &Resolver, addresses: impl Iterator<Item = u64>) -> Arc<Kernel> {
        let state = || self.state.get().read().unwrap_or_else(PoisonError::into_inner);
        let known = state().as_ref().map(|state| (state.kernel.clone(), state.loaded, state.checked));
        let now = resolver.clock().now();
        let mut outdated = None;
        let _refreshing = match known {
            None => self.refreshing.get().lock().unwrap_or_else(PoisonError::into_inner),
            Some((kernel, loaded, checked)) => {
                outdated = is_outdated(&kernel, now - loaded, addresses).then_some(loaded);
                if outdated.is_none() && now - checked < CHECK_INTERVAL {
                    return kernel;
                }
                match self.refreshing.get().try_lock() {
                    Ok(guard) => guard,
                    Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
                    Err(TryLockError::WouldBlock) => return kernel,
                }
            }
        };
        let old = state().clone();
        let new = match old.filter(|old| Some(old.loaded) != outdated && self.is_current(old, resolver)) {
            Some(old) => State { checked: now, ..old },
            None => self.load(resolver),
        };
        let kernel = new.kernel.clone();
        *self.state.get().write().unwrap_or_else(PoisonError::into_inner) = Some(new);
        kernel
    }

    fn is_current(&self, state: &State, resolver: &Resolver) -> bool {
        let improvable = state.build_id.as_ref().filter(|_| state.quality != Some(true));
        improvable.is_none_or(|id| quality(&resolver.by_build_id(id, "")) <= state.quality)
            && *state.modules == modules_fingerprint(&self.root)
    }

    fn load(&self, resolver: &Resolver) -> State {
        let modules = modules_fingerprint(&self.root).into();
        let layout = Layout::from_root(&self.root);
        let mut quality = None;
        let bundle = find_bundle(&layout, resolver.indexer(), Reach::Store, |id| {
            let image = resolver.by_build_id(id, "");
            quality = self::quality(&image);
            let miss = || image.miss().cloned().unwrap_or_else(|| resolver.indexer().store.absent(id));
            // Callers with a time limit share it.
            image.indexed().map(|indexed| indexed.finish().clone()).ok_or_else(miss)
        });
        let kernel = Kernel::of_found(&layout, bundle, resolver.indexer());
        let now = resolver.clock().now();
        State {
            kernel: kernel.into(),
            build_id: layout.build_id,
            quality,
            modules,
            loaded: now,
            checked: now,
        }
    }
}
