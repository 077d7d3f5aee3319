//! Keeps the running kernel's layout up to date.

use crate::catalog::Catalog;
use crate::kernel::{Kernel, Layout, LoadedModule, Names, modules_fingerprint};
use crate::{Indexer, Miss, Reason};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How often `/proc/modules` is compared.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Reading kallsyms takes tens of milliseconds, so unknown addresses prompt it only this often.
const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct RunningKernel {
    root: PathBuf,
    state: Mutex<Option<State>>,
}

#[derive(Debug)]
struct State {
    kernel: Arc<Kernel>,
    modules: Vec<LoadedModule>,
    loaded: Instant,
    checked: Instant,
}

impl RunningKernel {
    pub fn new(root: PathBuf) -> Self {
        Self { root, state: Mutex::new(None) }
    }

    /// `after_miss` says that an address was unknown, as a new BPF program's would be.
    pub fn get(&self, catalog: &Catalog, after_miss: bool) -> Arc<Kernel> {
        let mut guard = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(state) =
            guard.as_mut().filter(|state| !after_miss || state.loaded.elapsed() < RELOAD_INTERVAL)
        {
            if !after_miss && state.checked.elapsed() < CHECK_INTERVAL {
                return state.kernel.clone();
            }
            state.checked = Instant::now();
            // Without a bundle, one may have been fetched or installed since.
            let may_improve =
                state.kernel.image().indexed().is_none() && state.loaded.elapsed() > RELOAD_INTERVAL * 12;
            if !may_improve && state.modules == modules_fingerprint(&self.root) {
                return state.kernel.clone();
            }
        }
        let modules = modules_fingerprint(&self.root);
        let layout = Layout::from_root(&self.root, Names::All);
        let kernel = Arc::new(match (&catalog.background, &layout.build_id) {
            (Some(_), Some(id)) => {
                let image = catalog.by_build_id(id, "");
                let miss = || image.miss().cloned().unwrap_or_else(|| pending(&catalog.indexer));
                Kernel::new(&layout, image.indexed().cloned().ok_or_else(miss), &catalog.indexer)
            }
            _ => Kernel::find(&layout, &catalog.indexer),
        });
        *guard =
            Some(State { kernel: kernel.clone(), modules, loaded: Instant::now(), checked: Instant::now() });
        kernel
    }
}

fn pending(indexer: &Indexer) -> Miss {
    Reason::Pending.because(format_args!("the kernel's bundle is not yet in {}", indexer.store.describe()))
}
