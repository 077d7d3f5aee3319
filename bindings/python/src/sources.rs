//! Where indexes and debug info come from.

use crate::arguments::{FilePath, Many, refuse};
use crate::call::Warnings;
use crate::errors::Failure;
use pyo3::PyResult;
use std::path::{PathBuf, absolute};
use std::sync::Arc;
use symidx_base::Cause;
use symidx_symbolizer::source::SourceFolders;
use symidx_symbolizer::{Config, Indexer, LogLevel, OpenOptions, Store, Symbolizer, WarningKind};

pub struct Sources {
    pub indexer: Indexer,
    pub options: OpenOptions,
    pub memory_budget: Option<u64>,
    /// What the indexer has to say.
    pub warnings: Warnings,
}

impl Sources {
    /// It reads the environment, so call it with the GIL, which keeps `os.environ` from changing that meanwhile.
    pub fn new(
        debug_file: Option<FilePath>,
        debug_dirs: Option<Many<FilePath>>,
        store: Option<Many<FilePath>>,
    ) -> Self {
        // A process's files are indexed as they are met, perhaps after `os.chdir`.
        let anchored = |path: PathBuf| absolute(&path).unwrap_or(path);
        let (mut indexer, mut options, warnings) =
            (Indexer::from_env(), OpenOptions::default(), Warnings::default());
        let wants_no_store = store.as_ref().is_some_and(|folders| folders.0.is_empty());
        if let Some(folders) = store {
            indexer.store = Store::new(folders.paths().map(anchored));
        }
        indexer.debug_dirs = debug_dirs.into_iter().flat_map(Many::paths).map(anchored).collect();
        let listener = warnings.clone();
        indexer.on_log = Some(Arc::new(move |entry| {
            // Whoever asks for no store need not hear that no index is kept.
            if entry.level == LogLevel::Warning
                && !(wants_no_store && entry.kind == WarningKind::Store.as_str())
            {
                listener.add(entry.kind, entry.message);
            }
        }));
        options.debug_file = debug_file.map(|path| path.0);
        Self { indexer, options, memory_budget: None, warnings }
    }

    pub fn symbolizer(&self) -> Symbolizer {
        let mut config = Config::for_scripts(self.indexer.clone());
        config.memory_budget = self.memory_budget;
        Symbolizer::new(config)
    }
}

pub fn source_folders(source: Option<Many<FilePath>>, context: u32) -> PyResult<Option<SourceFolders>> {
    let folders: Vec<_> = source.into_iter().flat_map(Many::paths).collect();
    refuse(context > 0 && folders.is_empty(), "context needs source")?;
    refuse(context > SourceFolders::MAX_CONTEXT, "context is at most 100")?;
    let open =
        || SourceFolders::new(&folders, context).map_err(|why| Failure::Other(format!("source: {why}")));
    Ok((!folders.is_empty()).then(open).transpose()?)
}

pub fn root_folder(root: Option<FilePath>) -> Result<Option<PathBuf>, Failure> {
    let resolve =
        |root: FilePath| symidx_base::rooted::folder(&root.0).map_err(|error| Cause::Io(error).at(&root.0));
    Ok(root.map(resolve).transpose()?)
}
