//! Finds a module that was indexed separately from its kernel.

use symidx_model::{BuildId, Indexed, Miss, Reason};
use symidx_store::{ByRelease, Indexer};

/// What is known of a module that was loaded.
#[derive(Clone, Copy, Debug)]
pub struct ModuleSearch<'a> {
    indexer: &'a Indexer,
    name: &'a str,
    release: Option<&'a str>,
    build_id: Option<&'a BuildId>,
    bundled: Option<&'a Indexed>,
}

impl<'a> ModuleSearch<'a> {
    /// Seeks the module `name` by its build ID, or failing that by its kernel's release.
    pub fn new(
        indexer: &'a Indexer,
        name: &'a str,
        release: Option<&'a str>,
        build_id: Option<&'a BuildId>,
    ) -> Self {
        Self { indexer, name, release, build_id, bundled: None }
    }

    /// Says what the kernel's bundle has under that name, which stands for any file of the same build.
    pub fn beside(self, bundled: Option<&'a Indexed>) -> Self {
        Self { bundled, ..self }
    }

    fn in_files(&self) -> Vec<Result<Indexed, String>> {
        self.indexer.module_in_files(&self.name.replace('-', "_"), self.release, self.build_id, self.bundled)
    }

    /// Each build that it could be among the indexer's module files.
    pub fn given(&self) -> Vec<Indexed> {
        self.in_files().into_iter().flatten().collect()
    }

    /// Each build in the store that it could be.
    pub fn stored(&self) -> Vec<Indexed> {
        let store = &self.indexer.store;
        let name = self.name.replace('-', "_");
        let stored = match (self.build_id, self.release) {
            (Some(id), _) => Vec::from_iter(store.find(id)),
            (None, Some(release)) => {
                store.find_by_release(ByRelease { release, module: Some(&name) }, |_| true)
            }
            (None, None) => Vec::new(),
        };
        stored.into_iter().map(|stored| stored.indexed).collect()
    }

    /// A server's index of it. If there is none, the miss says how to get one.
    pub fn fetched(&self) -> Result<Indexed, Miss> {
        let name = self.name.replace('-', "_");
        let fetched = match (self.build_id, self.release) {
            (Some(id), _) => self.indexer.by_build_id(id).map(Some),
            (None, Some(release)) => {
                self.indexer.fetch_by_release(ByRelease { release, module: Some(&name) }, &|_| true)
            }
            (None, None) => Ok(None),
        };
        match fetched {
            Ok(Some(indexed)) => Ok(indexed),
            Err(miss) if miss.reason != Reason::MissingSymbols => Err(miss),
            _ => Err(self.absent()),
        }
    }

    /// What to tell a user when it is nowhere.
    pub(super) fn absent(&self) -> Miss {
        let name = self.name;
        let refused: String =
            self.in_files().into_iter().filter_map(Result::err).map(|why| format!("; {why}")).collect();
        Reason::MissingSymbols.because(format_args!(
            "no index for the module {name}{refused}; run `symidx store add {name}.ko`, or give `symidx decode` its folder with --modules"
        ))
    }
}
