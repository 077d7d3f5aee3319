//! The files that a recording's processes had mapped. The symbolizer finds the same builds here.

use super::options::Options;
use foldhash::HashMap;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use symidx_symbolizer::process::{Backing, BackingKind, MappedFile, Mapping, Mappings, Provenance};
use symidx_symbolizer::{BuildId, Config, Place, Space, Symbolizer};

/// Any sample may need any file's unwind rows again.
const MAX_OPEN_INDEXES: usize = 4096;

struct Entry {
    file: Arc<MappedFile>,
    /// The first process that mapped it.
    pid: Option<u32>,
    /// The file alone, mapped whole at 0, so that each frame is named once however many processes have it.
    alone: OnceCell<Space>,
}

pub struct Files {
    symbolizer: Symbolizer,
    pub provenance: Arc<Provenance>,
    /// By ID.
    entries: HashMap<u64, Entry>,
    /// Anonymous memory is each process's own.
    by_backing: HashMap<(Backing, Option<u32>), Arc<MappedFile>>,
    without_build_id: HashMap<PathBuf, Vec<Arc<MappedFile>>>,
}

impl Files {
    /// `time` is when the recording was last written; `None` for a pipe.
    pub fn new(options: &Options, time: Option<SystemTime>) -> Self {
        let mut config = Config::new(options.indexer.clone());
        config.max_open_indexes = MAX_OPEN_INDEXES;
        Self {
            symbolizer: Symbolizer::new(config),
            provenance: Provenance {
                time,
                is_local: true,
                has_names: false,
                release: None,
                perf_cache: options.perf_cache.clone(),
            }
            .into(),
            entries: HashMap::default(),
            by_backing: HashMap::default(),
            without_build_id: HashMap::default(),
        }
    }

    pub fn add(&mut self, backing: Backing, pid: Option<u32>) -> &Arc<MappedFile> {
        let owner = pid.filter(|_| backing.kind == BackingKind::Anonymous);
        self.by_backing.entry((backing, owner)).or_insert_with_key(|(backing, _)| {
            let file = Arc::new(MappedFile::from(backing.clone()));
            self.entries.insert(file.id(), Entry { file: file.clone(), pid, alone: OnceCell::new() });
            if file.build_id.is_none() {
                self.without_build_id.entry(file.path.clone()).or_default().push(file.clone());
            }
            file
        })
    }

    /// The ID of a file that text names.
    pub fn add_named(&mut self, name: &str, build_id: Option<BuildId>) -> u64 {
        self.add(Backing::new(name.as_bytes(), &(0..0), build_id, None), None).id()
    }

    /// Gives an ID to the files at `path` that lack one.
    pub fn identify(&mut self, path: &Path, id: &BuildId) {
        self.without_build_id.remove(path).into_iter().flatten().for_each(|file| file.identify(id));
    }

    pub fn get(&self, file: u64) -> &Backing {
        self.entries[&file].file.latest()
    }

    pub fn open(&self, pid: Option<u32>, mappings: Mappings) -> Space {
        self.symbolizer.open_recorded(&self.provenance, pid, mappings)
    }

    /// Where `offset` falls in a file. In anonymous memory, the offset is the address.
    pub fn locate(&self, file: u64, offset: u64) -> Place<'_> {
        let Entry { file, pid, alone } = &self.entries[&file];
        let open = || {
            let mut whole = Mappings::default();
            whole.insert(Mapping { range: 0..u64::MAX, offset: 0, is_executable: true, file: file.clone() });
            self.open(*pid, whole)
        };
        alone.get_or_init(open).locate(offset)
    }
}
