//! Gets an index: from the store, else by building or fetching it.

use crate::{BuildId, Indexed, Miss, Reason, Store};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// Receives warnings, a line each.
pub type WarningSink = Arc<dyn Fn(&str) + Send + Sync>;

/// Where indexes come from.
#[derive(Clone)]
#[non_exhaustive]
pub struct Indexer {
    /// Where they are kept.
    pub store: Store,
    /// Folders to search for debug info, before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
    /// Told what an index lacks, and why. By default nobody is.
    pub on_warning: Option<WarningSink>,
    /// Servers to ask for what is not on this machine.
    #[cfg(feature = "fetch")]
    pub servers: crate::Servers,
}

impl Indexer {
    /// Uses `store`, and no network.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            debug_dirs: Vec::new(),
            on_warning: None,
            #[cfg(feature = "fetch")]
            servers: crate::Servers::default(),
        }
    }

    /// Uses `SYMIDX_STORE`, and with the `fetch` feature, `SYMIDX_URLS` and `DEBUGINFOD_URLS`.
    pub fn from_env() -> Self {
        Self {
            #[cfg(feature = "fetch")]
            servers: crate::Servers::from_env(),
            ..Self::new(Store::from_env())
        }
    }

    /// The index of a build whose file is not at hand.
    pub fn by_build_id(&self, id: &BuildId) -> Result<Indexed, Miss> {
        let stored = self.store.find(id).map(|stored| stored.indexed);
        #[cfg(feature = "build")]
        if !stored.as_ref().is_some_and(is_complete) {
            return self.improve_by_build_id(id, stored);
        }
        stored.ok_or_else(|| self.absent(id))
    }

    pub(crate) fn absent(&self, id: &BuildId) -> Miss {
        Reason::MissingSymbols.because(format_args!(
            "no index for build ID {id} in {}; run `symidx store add` on its file or debug package, \
             or set SYMIDX_URLS or DEBUGINFOD_URLS",
            self.store.describe()
        ))
    }

    #[cfg(feature = "build")]
    pub(crate) fn warn(&self, warning: impl fmt::Display) {
        if let Some(sink) = &self.on_warning {
            sink(&warning.to_string());
        }
    }
}

/// Whether nothing could be gained by building it again.
pub(crate) fn is_complete(indexed: &Indexed) -> bool {
    let object = indexed.object();
    object.has_lines()
        && !object.is_incomplete()
        && (object.is_relocatable() || object.segments().next().is_some())
}

impl fmt::Debug for Indexer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Indexer")
            .field("store", &self.store)
            .field("debug_dirs", &self.debug_dirs)
            .finish_non_exhaustive()
    }
}
