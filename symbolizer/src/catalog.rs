//! The modules that a symbolizer has open, and how it gets those it has not.

use crate::background::Background;
use crate::indexer::is_complete;
use crate::lru::Lru;
use crate::module::Source;
use crate::name_table::NameTable;
use crate::process::{FileKey, MappedFile, Mapping, Maps, build_id_of};
use crate::{BuildId, Config, Indexed, Indexer, Miss, Module, Reason};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a miss, or an index without lines, stands before a better one is sought.
const RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_KNOWN_BUILD_IDS: usize = 4096;
const MAX_JIT_MAP_SIZE: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    /// A file may have several names, and a module shows the one that its process used.
    File(FileKey, PathBuf),
    Build(BuildId, String),
    /// The size of the vDSO, and whether it is above 4 GiB, tell its 32-bit and 64-bit images apart.
    Vdso(u64, bool),
    Jit(u32),
}

#[derive(Clone, Debug)]
struct Entry {
    module: Arc<Module>,
    retry_at: Option<Instant>,
    /// For a JIT map, which keeps growing.
    version: Option<FileKey>,
}

/// What is known of a module before its index is.
struct Request<F> {
    name: String,
    build_id: Option<BuildId>,
    make: F,
}

#[derive(Debug)]
pub(crate) struct Catalog {
    pub indexer: Arc<Indexer>,
    pub background: Option<Background>,
    modules: Arc<Lru<Key, Entry>>,
    build_ids: Lru<FileKey, Result<BuildId, Reason>>,
}

fn entry(name: &str, build_id: Option<BuildId>, result: Result<Indexed, Miss>) -> Entry {
    let retry_at = (!result.as_ref().is_ok_and(is_complete)).then(|| Instant::now() + RETRY_AFTER);
    let build_id = build_id.or_else(|| result.as_ref().ok()?.build_id());
    let name =
        result.as_ref().ok().filter(|_| name.is_empty()).map_or_else(|| name.to_owned(), Indexed::name);
    let module = Module::new(name, build_id, result.map_or_else(Source::Missing, Source::Index));
    Entry { module: Arc::new(module), retry_at, version: None }
}

fn unreadable(path: &Path, error: &io::Error) -> Miss {
    let reason = if error.kind() == io::ErrorKind::PermissionDenied {
        Reason::PermissionDenied
    } else {
        Reason::ProcessExited
    };
    reason.because(format_args!("{}: {error}", path.display()))
}

impl Catalog {
    pub fn new(config: Config) -> Self {
        Self {
            indexer: Arc::new(config.indexer),
            background: config.background.then(Background::default),
            modules: Arc::new(Lru::new(config.max_open_indexes)),
            build_ids: Lru::new(MAX_KNOWN_BUILD_IDS),
        }
    }

    pub fn len(&self) -> usize {
        self.modules.len()
    }

    /// A miss from `request` concerns one process, so it is not remembered.
    fn get<F>(
        &self,
        key: Key,
        name: impl FnOnce() -> String,
        request: impl FnOnce() -> Result<(Option<BuildId>, F), Miss>,
    ) -> Arc<Module>
    where
        F: FnOnce(&Indexer) -> Result<Indexed, Miss> + Send + 'static,
    {
        let cached = self.modules.get(&key);
        if let Some(cached) = cached.filter(|cached| cached.retry_at.is_none_or(|time| Instant::now() < time))
        {
            return cached.module;
        }
        match request() {
            Ok((build_id, make)) => self.make(key, Request { name: name(), build_id, make }),
            Err(miss) => entry(&name(), None, Err(miss)).module,
        }
    }

    fn make(
        &self,
        key: Key,
        request: Request<impl FnOnce(&Indexer) -> Result<Indexed, Miss> + Send + 'static>,
    ) -> Arc<Module> {
        let Request { name, build_id, make } = request;
        let Some(background) = &self.background else {
            let made = entry(&name, build_id, make(&self.indexer));
            self.modules.insert(key, made.clone());
            return made.module;
        };
        let stored =
            build_id.as_ref().and_then(|id| self.indexer.store.find(id)).map(|stored| stored.indexed);
        let at_hand = entry(
            &name,
            build_id.clone(),
            stored.ok_or_else(|| Reason::Pending.because("its index is being made")),
        );
        self.modules.insert(key.clone(), at_hand.clone());
        let (indexer, modules, job_key) = (self.indexer.clone(), Arc::downgrade(&self.modules), key.clone());
        let job = move || {
            // Once the symbolizer is gone, nobody waits for this.
            if let Some(modules) = modules.upgrade() {
                modules.insert(job_key, entry(&name, build_id, make(&indexer)));
            }
        };
        if !background.submit(job) {
            self.modules.remove(&key);
        }
        at_hand.module
    }

    pub fn by_build_id(&self, id: &BuildId, name: &str) -> Arc<Module> {
        let wanted = id.clone();
        self.get(
            Key::Build(id.clone(), name.into()),
            || name.into(),
            || Ok((Some(id.clone()), move |indexer: &Indexer| indexer.by_build_id(&wanted))),
        )
    }

    pub fn unreachable_file(&self, id: Result<BuildId, Miss>, path: &Path) -> Arc<Module> {
        let name = path.to_string_lossy();
        id.map_or_else(|miss| entry(&name, None, Err(miss)).module, |id| self.by_build_id(&id, &name))
    }

    pub fn mapped_file(&self, maps: &Maps, mapped: &MappedFile, path: &Path) -> Arc<Module> {
        self.get(
            Key::File(mapped.key, path.into()),
            || path.to_string_lossy().into(),
            || {
                let file = mapped.open().map_err(|error| unreadable(path, &error))?;
                let id = build_id_of(&file, 0).ok().flatten();
                // In another mount namespace, its debug info is there too.
                let debug_dirs = [Path::new("/usr/lib/debug"), path.parent().unwrap_or(path)]
                    .map(|folder| maps.in_root(folder));
                let (path, wanted) = (path.to_owned(), id.clone());
                Ok((id, move |indexer: &Indexer| index_file(indexer, &file, path, wanted, debug_dirs.into())))
            },
        )
    }

    pub fn vdso(&self, maps: &Maps, mapping: &Mapping) -> Arc<Module> {
        self.get(
            Key::Vdso(mapping.range.end - mapping.range.start, mapping.range.start >> 32 != 0),
            || "[vdso]".into(),
            || {
                let image = maps.contents(mapping)?;
                let id = maps
                    .position(mapping.range.start)
                    .and_then(|position| maps.build_id_in_memory(position).ok());
                let wanted = id.clone();
                Ok((id, move |indexer: &Indexer| index_image(indexer, image, wanted)))
            },
        )
    }

    pub fn jit_map(&self, maps: &Maps) -> Option<Arc<Module>> {
        let (name, path, version) = maps.jit_map()?;
        let key = Key::Jit(maps.pid);
        if let Some(cached) = self.modules.get(&key).filter(|cached| cached.version == Some(version)) {
            return Some(cached.module);
        }
        let mut text = Vec::new();
        File::open(path).ok()?.take(MAX_JIT_MAP_SIZE).read_to_end(&mut text).ok()?;
        let module = Arc::new(Module::new(
            name,
            None,
            Source::Names(NameTable::from_perf_map(&String::from_utf8_lossy(&text))),
        ));
        self.modules.insert(key, Entry { module: module.clone(), retry_at: None, version: Some(version) });
        Some(module)
    }

    /// Reads only the file's first pages, unless it has no build ID and must be hashed.
    pub fn build_id(&self, mapped: &MappedFile) -> Result<BuildId, Reason> {
        if let Some(known) = self.build_ids.get(&mapped.key) {
            return known;
        }
        let file = mapped.open().map_err(|error| unreadable(Path::new(""), &error).reason)?;
        let id = match build_id_of(&file, 0) {
            Ok(id) => id.or_else(|| content_id(&file)).ok_or(Reason::NoBuildId),
            Err(()) => Err(Reason::MissingComponent),
        };
        self.build_ids.insert(mapped.key, id.clone());
        id
    }
}

#[cfg(feature = "build")]
use building::{content_id, index_file, index_image};
#[cfg(not(feature = "build"))]
use reading::{content_id, index_file, index_image};

#[cfg(feature = "build")]
mod building {
    use super::*;
    use crate::indexing::miss_of;
    use symidx_builder::{Identity, Input, Options};

    pub fn index_file(
        indexer: &Indexer,
        file: &File,
        path: PathBuf,
        _: Option<BuildId>,
        debug_dirs: Vec<PathBuf>,
    ) -> Result<Indexed, Miss> {
        // A mapped data file is not to be decompressed in search of an ELF.
        if build_id_of(file, 0).is_err() {
            return Err(Reason::MissingComponent.because(format_args!("{}: not an ELF file", path.display())));
        }
        let mut options = Options::default();
        options.debug_dirs = debug_dirs;
        Input::from_file(file, path)
            .and_then(|input| indexer.by_file(&input, &options))
            .map_err(|error| miss_of(&error))
    }

    pub fn index_image(indexer: &Indexer, image: Vec<u8>, _: Option<BuildId>) -> Result<Indexed, Miss> {
        Input::from_bytes(image, "[vdso]")
            .and_then(|input| indexer.by_file(&input, &Options::default()))
            .map_err(|error| miss_of(&error))
    }

    pub fn content_id(file: &File) -> Option<BuildId> {
        BuildId::new(&Identity::of(&Input::from_file(file, "").ok()?).ok()?.id)
    }
}

/// Without the builder, only the store can answer.
#[cfg(not(feature = "build"))]
mod reading {
    use super::*;

    pub fn index_file(
        indexer: &Indexer,
        _: &File,
        _: PathBuf,
        id: Option<BuildId>,
        _: Vec<PathBuf>,
    ) -> Result<Indexed, Miss> {
        index_image(indexer, Vec::new(), id)
    }

    pub fn index_image(indexer: &Indexer, _: Vec<u8>, id: Option<BuildId>) -> Result<Indexed, Miss> {
        indexer.by_build_id(
            &id.ok_or_else(|| Reason::NoBuildId.because("it has no build ID to find an index by"))?,
        )
    }

    pub fn content_id(_: &File) -> Option<BuildId> {
        None
    }
}
