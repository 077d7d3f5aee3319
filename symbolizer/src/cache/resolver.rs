//! From a file, a mapping or a build ID to its module or its identity.

use super::identity::{FileIdentity, SeenFile, SeenFiles};
use super::modules::{Key, Modules, RETRY_AFTER};
use super::wait::{Limit, Patience, Wait};
use super::workers::Job;
use crate::process::{FileRoute, Mapping, Process, Source};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use symidx_base::{Clock, Lru};
use symidx_model::{BuildId, ElfFile, Indexed, Miss, Module, NameSource, Reason};
use symidx_store::{FileOptions, Indexer, WalkerData, id_of};

const MAX_IDENTITIES: usize = 4096;

/// A file's identity, or why it has none.
type Identified = Result<Arc<FileIdentity>, Reason>;

/// What a file's module is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    Names,
    UnwindRows,
}

/// Its copies share all but what they wait for.
#[derive(Clone, Debug)]
pub(crate) struct Resolver {
    pub modules: Arc<Modules>,
    pub seen_files: Arc<SeenFiles>,
    /// Each with the time at which the store is compared with it again.
    identities: Arc<Lru<Key, (Identified, Instant)>>,
    wait: Wait,
}

fn missing(path: &Path, build_id: Option<&BuildId>, miss: Miss) -> Arc<Module> {
    Arc::new(Module::new(path.to_string_lossy(), build_id.cloned(), NameSource::Missing(miss)))
}

/// A file may have several names, and a module shows the one that its process used.
fn key_of(source: &Source<'_>, path: &Path) -> Key {
    match source {
        Source::File(route) => Key::File(route.key, route.extent().start, path.into()),
        Source::Memory(_, inode, id) => Key::Loaded(*inode, id.clone(), path.into()),
        Source::Vdso(kind, _) => Key::Vdso(*kind),
    }
}

impl Resolver {
    pub fn new(modules: Modules, max_kept_files: usize, patience: Patience) -> Self {
        Self {
            modules: Arc::new(modules),
            seen_files: Arc::new(SeenFiles::new(max_kept_files)),
            identities: Arc::new(Lru::new(MAX_IDENTITIES)),
            wait: Wait { patience, limit: None },
        }
    }

    pub fn limited(&self, limit: Limit) -> Self {
        Self { wait: Wait { limit: Some(limit), ..self.wait.patient() }, ..self.clone() }
    }

    /// Whether it has the default [`Patience`].
    pub fn is_quick(&self) -> bool {
        self.wait.patience == Patience::Quick
    }

    /// One that waits for whole indexes, unless it has a time limit or is to work in the background.
    pub fn patient(&self) -> Self {
        Self { wait: self.wait.patient(), ..self.clone() }
    }

    /// Makes the names of modules that were opened elsewhere count against the budget.
    pub fn adopt(&self, modules: &[Arc<Module>]) {
        modules.iter().for_each(|module| module.keep_names_in(&self.modules.names));
    }

    pub fn limit(&self) -> Option<Limit> {
        self.wait.limit
    }

    pub fn indexer(&self) -> &Indexer {
        &self.modules.indexer
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.modules.clock
    }

    fn get(&self, key: Key, path: &Path, prepare: impl FnOnce(bool) -> Result<Job, Miss>) -> Arc<Module> {
        // Without its rows, a walk would end early.
        let wait = if matches!(key, Key::UnwindRows(_)) { self.wait.patient() } else { self.wait };
        self.modules.get(key, wait, prepare).unwrap_or_else(|miss| missing(path, None, miss))
    }

    /// `path` tells apart programs that share the ID. It may be empty.
    pub fn by_build_id(&self, id: &BuildId, path: impl AsRef<Path>) -> Arc<Module> {
        let path = path.as_ref();
        self.get(Key::Build(id.clone(), path.into()), path, |wants_stored| {
            let stored = wants_stored.then(|| self.indexer().store.find_for_name(id, path)).flatten();
            let seen = self.seen_files.get(id).filter(|_| path.as_os_str().is_empty());
            let file =
                seen.and_then(|seen| Some((self.seen_files.open(id, &seen)?, seen.options.held(), seen)));
            let seen_files = self.seen_files.clone();
            let wanted = id.clone();
            let name = path.to_owned();
            Ok(Job::new(path, Some(id.clone()), stored, move |indexer| {
                let of_seen = file
                    .as_ref()
                    .and_then(|(elf, options, it)| indexer.by_image(elf, &it.path, options).ok());
                let of_seen = of_seen.filter(|indexed| indexed.build_id().as_ref() == Some(&wanted));
                let indexed = of_seen.map_or_else(|| indexer.by_name(&wanted, &name), Ok)?;
                if indexed.shortfall().is_none() && !indexed.is_in_part() {
                    seen_files.release(&wanted);
                }
                Ok(indexed)
            }))
        })
    }

    /// The module of the file that `mapping` is of. If a recording's file is not here, its build ID may do.
    pub fn by_mapping(&self, process: &Process, mapping: &Mapping, contents: Contents) -> Arc<Module> {
        let file = mapping.file.latest();
        let id = match (process.source(mapping), &file.build_id) {
            (Ok(source), _) => {
                return self.by_source(source, &file.path, contents, || process.file_options(mapping));
            }
            (Err(miss), None) => return missing(&file.path, None, miss),
            (Err(_), Some(id)) => id,
        };
        let module = self.by_build_id(id, &file.path);
        let Some(miss) = module.miss().filter(|miss| miss.reason == Reason::MissingSymbols) else {
            return module;
        };
        let Some(other) = FileRoute::at(&file.path).and_then(|route| id_of(&route.open(&file.path).ok()?))
        else {
            return module;
        };
        missing(
            &file.path,
            Some(id),
            Reason::BuildIdMismatch
                .because(format_args!("the file here is of another build, {other}; {miss}")),
        )
    }

    /// For a user who names the file, and may just have installed what it lacked.
    pub fn forget_unless_complete(&self, source: &Source<'_>, path: &Path) {
        self.modules.forget_unless_complete(&key_of(source, path));
    }

    /// `options` is asked only if the file has no open module.
    pub fn by_source(
        &self,
        source: Source<'_>,
        path: &Path,
        contents: Contents,
        options: impl FnOnce() -> FileOptions,
    ) -> Arc<Module> {
        let key = key_of(&source, path);
        let key = if contents == Contents::Names { key } else { Key::UnwindRows(key.into()) };
        self.get(key, path, |wants_stored| {
            let elf = source.open(path)?;
            let image = elf.image();
            let id = image.as_ref().and_then(|image| image.build_id());
            let store = &self.indexer().store;
            let stored = image.filter(|_| wants_stored && contents == Contents::Names).and_then(|image| {
                let own = store.embedded_in(&image, path).and_then(Result::ok).filter(Indexed::has_all_lines);
                own.or_else(|| store.find_for_image(id.as_ref()?, &image, path))
            });
            let name = PathBuf::from(path);
            let options = options().held();
            Ok(Job::new(path, id, stored, move |indexer| match contents {
                Contents::Names => indexer.by_image(&elf, &name, &options),
                Contents::UnwindRows => {
                    let rows = indexer.walker_data(&elf, &name, WalkerData::UnwindRows, &options);
                    rows.map_err(|error| Reason::MissingComponent.because(error))
                }
            }))
        })
    }

    /// It builds and fetches nothing. A file without a build ID is hashed.
    ///
    /// A failure to open the file concerns one process, so it is not remembered.
    pub fn identity(&self, process: &Process, mapping: &Mapping) -> Identified {
        let source = process.source(mapping).map_err(|miss| miss.reason)?;
        let key = key_of(&source, Path::new(""));
        let now = self.clock().now();
        let known_id = match self.identities.get(&key) {
            Some((known, until)) if now < until => return known,
            known => known.and_then(|(known, _)| Some(known.ok()?.build_id.clone())),
        };
        let elf = Arc::new(source.open(&mapping.file.path).map_err(|miss| miss.reason)?);
        let is_in_memory = matches!(*elf, ElfFile::Memory(..));
        let identified = match (elf.image(), known_id.or_else(|| id_of(&elf))) {
            (None, _) if is_in_memory => return Err(Reason::ProcessExited),
            (None, _) => Err(Reason::MissingComponent),
            (Some(_), None) => Err(Reason::NoBuildId),
            (Some(image), Some(id)) => {
                let identity = FileIdentity::new(id, &image, &mapping.file.path, &self.indexer().store);
                let id = &identity.build_id;
                // A later question by build ID is to find this file.
                let has_changed = match identity.is_as_indexed() {
                    _ if is_in_memory => false,
                    true if identity.has_complete_index => false,
                    true => self.seen_files.add(id, &image, SeenFile::new(process, mapping, &elf), &elf),
                    false => self.seen_files.dispute(id),
                };
                if has_changed {
                    self.modules.forget(&Key::Build(id.clone(), PathBuf::new()));
                }
                Ok(Arc::new(identity))
            }
        };
        self.identities.insert(key, (identified.clone(), now + RETRY_AFTER));
        identified
    }
}
