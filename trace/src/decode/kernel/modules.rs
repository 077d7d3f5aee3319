//! The builds of a module that a log may mean, besides the bundle's.

use elsa::FrozenMap;
use std::cell::OnceCell;
use std::sync::Arc;
use symidx_kernel::ModuleSearch;
use symidx_symbolizer::{BuildId, Miss, Module};

/// A log could name any number of modules.
const MAX_SOUGHT: usize = 4096;

/// What each search has given, by the module's name and build ID.
#[derive(Default)]
pub struct Searches(FrozenMap<(String, Option<BuildId>), Box<ModuleBuilds>>);

pub struct ModuleBuilds {
    /// From the folders that the user gave.
    pub given: Vec<Arc<Module>>,
    pub stored: Vec<Arc<Module>>,
    fetched: OnceCell<Result<Arc<Module>, Miss>>,
}

impl Searches {
    pub fn of(
        &self,
        name: &str,
        build_id: Option<&BuildId>,
        search: ModuleSearch<'_>,
    ) -> Option<&ModuleBuilds> {
        let key = (name.to_owned(), build_id.cloned());
        let find = || ModuleBuilds {
            given: search.given().into_iter().map(|indexed| Arc::new(indexed.into())).collect(),
            stored: search.stored().into_iter().map(|indexed| Arc::new(indexed.into())).collect(),
            fetched: OnceCell::new(),
        };
        self.0.get(&key).or_else(|| (self.0.len() < MAX_SOUGHT).then(|| self.0.insert(key, find().into())))
    }
}

impl ModuleBuilds {
    /// Asks the servers, once.
    pub fn fetched(&self, search: ModuleSearch<'_>) -> Result<&Arc<Module>, &Miss> {
        self.fetched.get_or_init(|| search.fetched().map(|indexed| Arc::new(indexed.into()))).as_ref()
    }
}
