//! Gets an index: from the store, else by building or fetching it.

mod activity;
#[cfg(feature = "build")]
mod building;
#[cfg(feature = "build")]
mod child;
#[cfg(feature = "build")]
mod from_build_id;
#[cfg(feature = "build")]
mod from_file;
#[cfg(feature = "fetch")]
mod from_release;
#[cfg(feature = "build")]
mod import;
#[cfg(feature = "build")]
mod import_apart;
#[cfg(feature = "build")]
mod import_kernels;
#[cfg(feature = "build")]
mod import_report;
mod mode;
#[cfg(feature = "build")]
mod module_files;
#[cfg(all(feature = "build", not(feature = "fetch")))]
mod no_fetch;
#[cfg(feature = "build")]
mod open_elf;
#[cfg(feature = "build")]
mod sources;
#[cfg(feature = "build")]
mod verdict;

pub(crate) use activity::LARGE_DEBUG_INFO;
#[cfg(feature = "build")]
pub use child::serve_as_child;
#[cfg(feature = "build")]
pub use import_report::ImportError;
pub use mode::{Budget, Mode};
#[cfg(feature = "build")]
pub use module_files::ModuleFiles;
#[cfg(feature = "build")]
pub(crate) use open_elf::OpenElf;
#[cfg(feature = "build")]
pub(crate) use sources::build_miss;

#[cfg(feature = "fetch")]
use crate::fetch::Servers;
use crate::model::{BuildId, Indexed, LogEntry, LogLevel, Miss, Reason, Warning, WarningKind};
use crate::procfs::{ElfBytes, ElfImage};
#[cfg(feature = "build")]
use crate::store::is_outdated;
use crate::store::{ByRelease, Check, Store, fit};
use activity::Activity;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
#[cfg(feature = "build")]
use symidx_builder::{Input, Options};

/// Receives warnings, a line each.
pub type WarningSink = Arc<dyn Fn(&str) + Send + Sync>;

/// Receives warnings with their kinds.
pub type TypedWarningSink = Arc<dyn Fn(&Warning) + Send + Sync>;

/// Receives warnings, and a line for each build and download.
pub type LogSink = Arc<dyn Fn(&LogEntry<'_>) + Send + Sync>;

/// Where indexes come from.
#[derive(Clone)]
#[non_exhaustive]
pub struct Indexer {
    /// Where they are kept.
    pub store: Store,
    /// Folders to search for debug info, before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
    /// Kernel modules to use before those of a bundle or the store.
    #[cfg(feature = "build")]
    pub module_files: ModuleFiles,
    /// Told what an index lacks, and why. By default nobody is.
    pub on_warning: Option<WarningSink>,
    /// Told the same, with each warning's kind.
    pub on_typed_warning: Option<TypedWarningSink>,
    /// Servers to ask for what is not on this machine.
    #[cfg(feature = "fetch")]
    pub servers: Servers,
    /// What is done for a file that the store lacks. [`add`](Self::add) indexes it in any mode.
    pub mode: Mode,
    /// The limits on that.
    pub budget: Budget,
    /// Told of warnings, builds and downloads, from any thread. It must not call the symbolizer.
    pub on_log: Option<LogSink>,
    pub(crate) activity: Arc<Activity>,
    unspoken: &'static [WarningKind],
}

impl Indexer {
    /// Uses `store`, and no network.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            debug_dirs: Vec::new(),
            #[cfg(feature = "build")]
            module_files: ModuleFiles::default(),
            on_warning: None,
            on_typed_warning: None,
            #[cfg(feature = "fetch")]
            servers: Servers::default(),
            mode: Mode::default(),
            budget: Budget::default(),
            on_log: None,
            activity: Arc::default(),
            unspoken: &[],
        }
    }

    /// Uses `SYMIDX_STORE`, and with the `fetch` feature, `SYMIDX_URLS` and `DEBUGINFOD_URLS`.
    pub fn from_env() -> Self {
        Self {
            #[cfg(feature = "fetch")]
            servers: Servers::from_env(),
            ..Self::new(Store::from_env())
        }
    }

    /// The index of a build whose file is not at hand.
    pub fn by_build_id(&self, id: &BuildId) -> Result<Indexed, Miss> {
        self.by_name(id, Path::new(""))
    }

    /// The same, for a file that was at `path`, which tells apart programs that share the ID.
    pub(crate) fn by_name(&self, id: &BuildId, path: &Path) -> Result<Indexed, Miss> {
        let holdings = self.store.holdings(id, Check::AndSeal);
        let stored = holdings.for_name(path)?;
        let old = stored.map(|stored| stored.indexed.clone());
        #[cfg(feature = "build")]
        if self.mode != Mode::StoreOnly
            && stored
                .is_none_or(|it| !it.is_rival() && (!it.indexed.is_complete() || is_outdated(&it.indexed)))
        {
            return self.with_sources(|sources| {
                let indexed = from_build_id::improve_by_build_id(sources, id, old);
                let indexed = indexed.map_err(|miss| holdings.explain(miss))?;
                sources.warn_of_damage(&holdings, stored.is_some(), Some(&indexed));
                Ok(indexed)
            });
        }
        old.ok_or_else(|| holdings.explain(self.store.absent(id)))
    }

    /// The index of a file that can be read and cannot be indexed: there is no builder, or it is only in memory.
    pub(crate) fn by_image(&self, bytes: ElfBytes<'_>, path: &Path) -> Result<Indexed, Miss> {
        let miss = |reason: Reason, why: &str| reason.because(format_args!("{}: {why}", path.display()));
        let image =
            ElfImage::parse(bytes).ok_or_else(|| miss(Reason::MissingComponent, "not an ELF file"))?;
        let id = image
            .build_id()
            .ok_or_else(|| miss(Reason::NoBuildId, "it has no build ID to find an index by"))?;
        let stored = self.store.holdings(&id, Check::AndSeal).for_image(&image, path);
        if let Some(stored) = stored.as_ref().filter(|stored| stored.is_complete()) {
            return Ok(stored.clone());
        }
        let why = "the index with its build ID is of another program; run `symidx store add` on this one";
        let sought = self.by_name(&id, path).and_then(|indexed| {
            fit::fitted(&indexed, &image).ok_or_else(|| miss(Reason::BuildIdMismatch, why))
        });
        sought.or_else(|miss| stored.ok_or(miss))
    }

    /// Asks the servers for a kernel or a module by its release, and keeps the first that `fits`.
    pub(crate) fn fetch_by_release(
        &self,
        _wanted: ByRelease<'_>,
        _fits: &dyn Fn(&Indexed) -> bool,
    ) -> Result<Option<Indexed>, Miss> {
        #[cfg(feature = "fetch")]
        if self.has_index_servers() {
            return self.with_sources(|sources| from_release::fetch(sources, _wanted, _fits));
        }
        Ok(None)
    }

    /// The builds of a module among [`module_files`](Self::module_files), and why the other files of that name will not do.
    pub(crate) fn module_in_files(
        &self,
        _name: &str,
        _release: Option<&str>,
        _id: Option<&BuildId>,
        _known: Option<&Indexed>,
    ) -> Vec<Result<Indexed, String>> {
        #[cfg(feature = "build")]
        {
            let index = |(id, input): (Option<BuildId>, OpenElf)| match _known
                .filter(|known| known.build_id() == id)
            {
                Some(known) => Ok(known.clone()),
                None => self.by_file(&input, &Options::default()).map_err(|error| error.to_string()),
            };
            self.module_files.open(_name, _release, _id).into_iter().map(|file| index(file?)).collect()
        }
        #[cfg(not(feature = "build"))]
        Vec::new()
    }

    /// Whether a server with ready indexes may be asked.
    pub(crate) fn has_index_servers(&self) -> bool {
        #[cfg(feature = "fetch")]
        return self.may_fetch() && !self.servers.index_urls.is_empty();
        #[cfg(not(feature = "fetch"))]
        false
    }

    /// Whether getting an index may wait for a server.
    pub(crate) fn may_fetch(&self) -> bool {
        #[cfg(feature = "fetch")]
        return match self.mode {
            Mode::StoreOnly => false,
            Mode::SymbolsOnly => !self.servers.index_urls.is_empty(),
            _ => self.servers.is_configured(),
        };
        #[cfg(not(feature = "fetch"))]
        false
    }

    /// One that gives what can be had at once. It waits for no lock or server, and nobody hears of it.
    pub(crate) fn for_names(&self) -> Self {
        Self { debug_dirs: self.debug_dirs.clone(), mode: Mode::SymbolsOnly, ..Self::new(self.store.clone()) }
    }

    /// The same indexer, for a second try at a file whose gaps the user has heard of.
    pub(crate) fn without_repeats(&self) -> Self {
        use WarningKind::{DamagedIndex, Incomplete, NoDebugInfo, OverBudget};
        Self { unspoken: &[NoDebugInfo, Incomplete, DamagedIndex, OverBudget], ..self.clone() }
    }

    /// Passes a warning on to [`on_warning`](Self::on_warning), [`on_typed_warning`](Self::on_typed_warning)
    /// and [`on_log`](Self::on_log).
    pub fn warn(&self, warning: &Warning) {
        if !self.unspoken.contains(&warning.kind) {
            self.on_warning.iter().for_each(|sink| sink(&warning.message));
            self.on_typed_warning.iter().for_each(|sink| sink(warning));
            self.log(LogLevel::Warning, warning.kind.as_str(), &warning.message);
        }
    }

    fn log(&self, level: LogLevel, kind: &'static str, message: &str) {
        self.on_log.iter().for_each(|sink| sink(&LogEntry { level, kind, message }));
    }
}

#[cfg(feature = "build")]
impl Indexer {
    /// The index of an ELF file. It is built into the store, on first use, unless a current one is there.
    ///
    /// If the store cannot be written, the index lives in memory, with a warning.
    pub(crate) fn by_file(
        &self,
        input: &OpenElf,
        options: &Options<'_>,
    ) -> Result<Indexed, symidx_builder::Error> {
        let mut options = options.clone();
        options.first_use = true;
        self.with_sources(|sources| from_file::index_of_file(sources, input, &options))
    }

    /// Adds ELF files, ready indexes, packages and folders to the store. `report` hears of each index.
    ///
    /// Executables and debug files are paired by build ID, wherever they are among `paths`. A kernel
    /// in a folder or a package becomes a bundle with its modules.
    pub fn add(
        &self,
        paths: &[PathBuf],
        options: &Options<'_>,
        mut report: impl FnMut(&Path, Result<Indexed, ImportError>),
    ) {
        let unlimited = Self { mode: Mode::InProcess, budget: Budget::default(), ..self.clone() };
        unlimited.with_sources(|sources| import::import(sources, paths, options, &mut report));
    }

    /// Opens what the builder made, and passes its warnings on.
    pub(crate) fn adopt(
        &self,
        built: &symidx_builder::Built,
        input: &Input,
    ) -> Result<Indexed, symidx_builder::Error> {
        self.with_sources(|sources| sources.adopt(built, input.path()))
    }

    fn with_sources<T>(&self, work: impl FnOnce(&sources::Sources<'_>) -> T) -> T {
        #[cfg(feature = "fetch")]
        let on_download = |url: &str, size: Option<u64>| {
            use std::sync::atomic::Ordering::Relaxed;
            let Some(size) = size else {
                self.activity.failed_fetches.fetch_add(1, Relaxed);
                return;
            };
            self.activity.fetches.fetch_add(1, Relaxed);
            self.activity.fetched_bytes.fetch_add(size, Relaxed);
            self.log(LogLevel::Info, "fetched", &format!("{url}: downloaded {size} bytes"));
        };
        work(&sources::Sources {
            store: &self.store,
            debug_dirs: &self.debug_dirs,
            #[cfg(feature = "fetch")]
            servers: &self.servers,
            #[cfg(feature = "fetch")]
            on_download: &on_download,
            has_servers: self.may_fetch(),
            mode: self.mode,
            budget: &self.budget,
            activity: &self.activity,
            on_warning: &|warning| self.warn(&warning),
            on_info: &|kind, message| self.log(LogLevel::Info, kind, message),
        })
    }
}

impl fmt::Debug for Indexer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Indexer")
            .field("store", &self.store)
            .field("debug_dirs", &self.debug_dirs)
            .field("mode", &self.mode)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
