//! The files that a recording's processes had mapped. The symbolizer finds the same builds here.

use super::options::Options;
use foldhash::HashMap;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use symidx_model::{LinkAddress, Module, NameSource, NameTable};
use symidx_symbolizer::process::{Backing, BackingKind, MappedFile, Mapping, Mappings, Provenance};
use symidx_symbolizer::{BuildId, Config, Place, Space, Symbolizer};

/// Any sample may need any file's unwind rows again.
const MAX_OPEN_INDEXES: usize = 4096;
/// What stands for the path of a JIT's code.
pub const JIT: &str = "[jit]";

struct Entry {
    file: Arc<MappedFile>,
    /// A process that mapped it; one that still runs, if any does.
    pid: Option<u32>,
    /// The file alone, mapped whole at 0, so that each frame is named once however many processes have it.
    alone: OnceCell<Space>,
    /// A jitdump's functions, which stand in for the file.
    functions: Option<Arc<Module>>,
}

/// What tells the contents of one mapping from those of another.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    backing: Backing,
    /// Anonymous memory is each process's own.
    owner: Option<u32>,
    /// A file that was written over keeps its inode.
    is_since_last_write: bool,
}

pub struct Files {
    symbolizer: Symbolizer,
    pub provenance: Arc<Provenance>,
    /// By ID.
    entries: HashMap<u64, Entry>,
    by_key: HashMap<Key, Arc<MappedFile>>,
    /// In the order in which they were first mapped, and when the file here was last written.
    by_path: HashMap<PathBuf, (Vec<Arc<MappedFile>>, Option<SystemTime>)>,
    /// The jitdump of each PID; `None` for one that has had several.
    jit_dumps: HashMap<u32, Option<Mapping>>,
    is_running: HashMap<u32, bool>,
}

impl Files {
    /// `time` is when the recording was last written; `None` for a pipe.
    pub fn new(options: &Options, time: Option<SystemTime>) -> Self {
        let mut config = Config::for_scripts(options.indexer.for_whole_files());
        config.max_open_indexes = MAX_OPEN_INDEXES;
        Self {
            symbolizer: Symbolizer::new(config),
            provenance: Arc::new(Provenance {
                time,
                is_local: true,
                root: options.root.clone(),
                perf_cache: options.perf_cache.clone(),
                ..Provenance::default()
            }),
            entries: HashMap::default(),
            by_key: HashMap::default(),
            by_path: HashMap::default(),
            jit_dumps: HashMap::default(),
            is_running: HashMap::default(),
        }
    }

    /// `mapped_by` is a time by which it had been mapped.
    pub fn add(
        &mut self,
        backing: Backing,
        pid: Option<u32>,
        mapped_by: Option<SystemTime>,
    ) -> Arc<MappedFile> {
        let (versions, written) = self.by_path.entry(backing.path.clone()).or_insert_with(|| {
            (Vec::new(), mapped_by.and_then(|_| backing.path.metadata().ok()?.modified().ok()))
        });
        let owner = pid.filter(|_| backing.kind == BackingKind::Anonymous);
        let key = Key { backing, owner, is_since_last_write: mapped_by.is_some() && mapped_by >= *written };
        let file = self.by_key.entry(key).or_insert_with_key(|Key { backing, .. }| {
            let has_own_id = !backing.has_id_of_another(&self.provenance, mapped_by);
            let build_id = backing.build_id.clone().filter(|_| has_own_id);
            let file = Arc::new(MappedFile::from(Backing { build_id, ..backing.clone() }));
            mapped_by.into_iter().for_each(|time| _ = file.mapped_by.set(time));
            self.entries.insert(
                file.id(),
                Entry { file: file.clone(), pid, alone: OnceCell::new(), functions: None },
            );
            versions.push(file.clone());
            file
        });
        let file = file.clone();
        if self.entries[&file.id()].pid.is_some_and(|known| Some(known) != pid && !self.is_running(known)) {
            self.entries.entry(file.id()).and_modify(|entry| entry.pid = pid);
        }
        file
    }

    /// Whether any process here has that PID.
    pub fn is_running(&mut self, pid: u32) -> bool {
        *self.is_running.entry(pid).or_insert_with(|| Path::new("/proc").join(pid.to_string()).exists())
    }

    /// A file that text names.
    pub fn add_named(&mut self, name: &str, build_id: Option<BuildId>) -> Arc<MappedFile> {
        self.add(Backing::new(name.as_bytes(), &(0..0), build_id, None), None, None)
    }

    /// A file whose offsets are the places of these functions.
    pub fn add_functions(&mut self, functions: NameTable) -> Arc<MappedFile> {
        let file = Arc::new(MappedFile::from(Backing::new(JIT.as_bytes(), &(0..0), None, None)));
        let functions = Some(Arc::new(Module::new(JIT, None, NameSource::Names(functions))));
        self.entries
            .insert(file.id(), Entry { file: file.clone(), pid: None, alone: OnceCell::new(), functions });
        file
    }

    pub fn add_jit_dump(&mut self, pid: u32, mapping: Mapping) {
        let known = self.jit_dumps.entry(pid).or_insert(Some(mapping.clone()));
        known.take_if(|known| known.file.inode != mapping.file.inode);
    }

    /// Gives an ID to the files at `path` that lack one.
    pub fn identify(&mut self, path: &Path, id: &BuildId) {
        for file in self.by_path.get(path).into_iter().flat_map(|(versions, _)| versions) {
            let identified = Backing { build_id: Some(id.clone()), ..Backing::clone(file) };
            if !identified.has_id_of_another(&self.provenance, file.mapped_by.get().copied()) {
                file.identify(id);
            }
        }
    }

    /// perf finds build IDs by path, as it ends. A file that another has replaced by then has got that one's.
    pub fn finish(&mut self) {
        for (versions, _) in self.by_path.values() {
            let mut last_of_device = HashMap::default();
            for (file, inode) in versions.iter().rev().filter_map(|file| Some((file, file.inode?))) {
                let last = last_of_device.entry(inode.device).or_insert(inode);
                let generations = last.generation.zip(inode.generation);
                let is_replaced = last.number != inode.number || generations.is_some_and(|(a, b)| a != b);
                if let Some(entry) = self.entries.get_mut(&file.id()).filter(|_| is_replaced) {
                    entry.file = file.with_id(None).into();
                }
            }
        }
    }

    pub fn get(&self, file: u64) -> &Backing {
        self.entries[&file].file.latest()
    }

    pub fn open(&self, pid: Option<u32>, mappings: Mappings) -> Space {
        self.symbolizer.open_recorded(&self.provenance, pid, mappings)
    }

    /// Lets go of its index. A recording may have more files than a process can map.
    pub fn close(&mut self, file: u64) {
        self.entries.entry(file).and_modify(|entry| drop(entry.alone.take()));
    }

    /// Where `offset` falls in a file. In anonymous memory, the offset is the address.
    pub fn locate(&self, file: u64, offset: u64) -> Place<'_> {
        let Entry { file, pid, alone, functions } = &self.entries[&file];
        if let Some(functions) = functions {
            return Place::within(functions, Ok(LinkAddress(offset)));
        }
        let open = || {
            let mut whole = Mappings::default();
            whole.insert(Mapping { range: 0..u64::MAX, offset: 0, is_executable: true, file: file.clone() });
            if let Some(Some(dump)) =
                pid.filter(|_| file.kind == BackingKind::Anonymous).and_then(|it| self.jit_dumps.get(&it))
            {
                whole.insert(Mapping { range: u64::MAX - 1..u64::MAX, ..dump.clone() });
            }
            self.open(*pid, whole)
        };
        alone.get_or_init(open).locate(offset)
    }
}
