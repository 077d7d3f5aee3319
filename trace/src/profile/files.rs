//! The files that a recording's processes had mapped, and how to get at the same builds here.

use super::options::Options;
use foldhash::HashMap;
use std::cell::OnceCell;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use symidx_reader::unwind::{Rule, UnwindRow};
use symidx_symbolizer::{BuildId, Config, FileOffset, Module, OpenOptions, Part, Symbolizer, Target};

pub const VDSO: &str = "[vdso]";
/// A JVM is often asked for its map only once the recording is over.
const JIT_MAP_DELAY: Duration = Duration::from_secs(600);
const MAX_JIT_MAP_SIZE: u64 = 1 << 30;

/// What tells whether a file here is the one that was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Evidence {
    BuildId(BuildId),
    Inode(u64),
    /// Only the names that the recorder gave its frames.
    Names,
    /// It is the memory of this process, and no file.
    Jit(u32),
}

#[derive(Debug)]
pub struct RecordedFile {
    pub path: PathBuf,
    pub evidence: Evidence,
}

/// Rows by address, and how far those addresses are from the link-time ones.
type Rows = Result<(Vec<UnwindRow>, u64), String>;

/// A file, and what has been found of it so far.
struct Entry {
    recorded: RecordedFile,
    local_copy: OnceCell<Option<PathBuf>>,
    module: OnceCell<Result<Arc<Module>, String>>,
    rows: OnceCell<Rows>,
    /// By offset. Most frames of a stack are those of the stack before.
    rules: HashMap<u64, Option<Rule>>,
}

impl Entry {
    fn new(path: PathBuf, evidence: Evidence) -> Self {
        let (local_copy, module, rows, rules) = Default::default();
        Self { recorded: RecordedFile { path, evidence }, local_copy, module, rows, rules }
    }
}

pub struct Files {
    symbolizer: Symbolizer,
    perf_cache: Option<PathBuf>,
    /// When the recording was last written. `None` for a pipe.
    pub recorded_at: Option<SystemTime>,
    /// False if the recording names another machine.
    pub is_from_here: bool,
    entries: Vec<Entry>,
    /// Their positions, by what their mappings said of them.
    numbers: HashMap<PathBuf, HashMap<Evidence, usize>>,
    /// Once it has been sought.
    own_vdso_id: Option<Option<BuildId>>,
}

/// perf and bpftrace pad an ID with zeros to 20 bytes.
pub fn unpadded_build_id(bytes: &[u8]) -> Option<BuildId> {
    let is_padding = |size: &usize| bytes.len() == 20 && bytes[*size..].iter().all(|&byte| byte == 0);
    BuildId::new(&bytes[..[0, 8, 16].into_iter().find(is_padding).unwrap_or(bytes.len())])
}

/// 0 if there is none.
#[allow(unsafe_code)]
fn own_vdso_address() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) as u64 }
}

impl Files {
    pub fn new(options: &Options, recorded_at: Option<SystemTime>) -> Self {
        Self {
            symbolizer: Symbolizer::new(Config::new(options.indexer.clone())),
            perf_cache: options.perf_cache.clone(),
            recorded_at,
            is_from_here: true,
            entries: Vec::new(),
            numbers: HashMap::default(),
            own_vdso_id: None,
        }
    }

    pub fn number(&mut self, path: impl Into<PathBuf>, evidence: Evidence) -> usize {
        let path = path.into();
        if let Some(&known) = self.numbers.get(&path).and_then(|numbers| numbers.get(&evidence)) {
            return known;
        }
        self.numbers.entry(path.clone()).or_default().insert(evidence.clone(), self.entries.len());
        self.entries.push(Entry::new(path, evidence));
        self.entries.len() - 1
    }

    /// Gives an ID to the files at `path` that lack one. `perf inject -b` writes it after their mappings.
    pub fn identify(&mut self, path: &Path, id: &BuildId) {
        for (evidence, &file) in self.numbers.get(path).into_iter().flatten() {
            if matches!(evidence, Evidence::Inode(_)) {
                self.entries[file] = Entry::new(path.into(), Evidence::BuildId(id.clone()));
            }
        }
    }

    pub fn get(&self, file: usize) -> &RecordedFile {
        &self.entries[file].recorded
    }

    /// The error says why there is none, and what to do.
    pub fn module(&self, file: usize) -> &Result<Arc<Module>, String> {
        let entry = &self.entries[file];
        entry.module.get_or_init(|| {
            self.open(entry).and_then(|it| it.miss().map_or(Ok(it.clone()), |miss| Err(miss.to_string())))
        })
    }

    fn open(&self, entry: &Entry) -> Result<Arc<Module>, String> {
        let file = &entry.recorded;
        if let Some(module) = self.own_vdso(file) {
            return Ok(module);
        }
        match (&file.evidence, self.local_copy(entry)) {
            (Evidence::Jit(pid), _) => self.jit_map(*pid),
            (Evidence::BuildId(id), copy) => {
                Ok(self.symbolizer.module_of_file(copy.unwrap_or(&file.path), Some(id)))
            }
            (_, Some(copy)) => Ok(self.symbolizer.module_of_file(copy, None)),
            (_, None) => {
                Err("the recording has no build ID for it, and no file here is known to be the same; \
                              record with --buildid-mmap"
                    .into())
            }
        }
    }

    /// A file on this machine that is the one recorded.
    fn local_copy<'a>(&self, entry: &'a Entry) -> Option<&'a Path> {
        entry.local_copy.get_or_init(|| self.seek_copy(&entry.recorded)).as_deref()
    }

    fn seek_copy(&self, RecordedFile { path, evidence }: &RecordedFile) -> Option<PathBuf> {
        match evidence {
            Evidence::BuildId(id) => {
                let hex = id.to_string();
                let cached = self
                    .perf_cache
                    .as_ref()
                    .map(|cache| cache.join(".build-id").join(&hex[..2]).join(&hex[2..]));
                let mut candidates = [path.clone()]
                    .into_iter()
                    .chain(cached.iter().flat_map(|it| [it.join("elf"), it.join("vdso")]));
                candidates.find(|path| self.symbolizer.build_id_of(path).as_ref() == Some(id))
            }
            Evidence::Inode(inode) => {
                // A file that is built again often gets the inode that its predecessor has just freed.
                let file =
                    fs::metadata(path).ok().filter(|file| file.ino() == *inode && self.is_from_here)?;
                let changed = SystemTime::UNIX_EPOCH
                    + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
                self.recorded_at.is_none_or(|recorded| changed <= recorded).then(|| path.clone())
            }
            Evidence::Names => path.is_file().then(|| path.clone()),
            Evidence::Jit(_) => None,
        }
    }

    /// This process's vDSO, if `file` is the same build.
    fn own_vdso(&self, file: &RecordedFile) -> Option<Arc<Module>> {
        let Evidence::BuildId(id) = &file.evidence else { return None };
        (file.path == Path::new(VDSO)).then(|| self.open_own_vdso())?.filter(|it| it.build_id() == Some(id))
    }

    fn open_own_vdso(&self) -> Option<Arc<Module>> {
        let space =
            self.symbolizer.open(&Target::Process(std::process::id()), &OpenOptions::default()).ok()?;
        space.locate(own_vdso_address()).module.cloned()
    }

    /// The kernel gives a vDSO no build ID in a recording. A 64-bit one of this very kernel is this process's own.
    pub fn vdso_id(&mut self, start: u64, release: Option<&str>) -> Option<BuildId> {
        if self.own_vdso_id.is_none() {
            let running = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
            let own = (self.is_from_here && release == Some(running.trim_end()))
                .then(|| self.open_own_vdso())
                .flatten();
            self.own_vdso_id = Some(own.and_then(|module| module.build_id().cloned()));
        }
        self.own_vdso_id.clone()?.filter(|_| start >> 32 != 0)
    }

    fn jit_map(&self, pid: u32) -> Result<Arc<Module>, String> {
        let path = PathBuf::from(format!("/tmp/perf-{pid}.map"));
        // A later process may have had the same PID.
        let is_timely = |file: fs::Metadata| {
            file.is_file()
                && file
                    .created()
                    .ok()
                    .zip(self.recorded_at)
                    .is_none_or(|(made, recorded)| made <= recorded + JIT_MAP_DELAY)
        };
        let is_its_own = self.is_from_here && fs::symlink_metadata(&path).is_ok_and(is_timely);
        let mut bytes = Vec::new();
        let read = || fs::File::open(&path).ok()?.take(MAX_JIT_MAP_SIZE).read_to_end(&mut bytes).ok();
        is_its_own.then(read).flatten().ok_or_else(|| {
            format!("compiled code is named by {}, on the machine that recorded it; a JVM writes that on `jcmd {pid} Compiler.perfmap`", path.display())
        })?;
        Ok(Module::from_jit_map(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes)).into())
    }

    /// How to unwind from `offset` in a file. Its rows are made when they are first needed.
    pub fn rule(&mut self, file: usize, offset: u64) -> Option<Rule> {
        if let Some(known) = self.entries[file].rules.get(&offset) {
            return *known;
        }
        let rule = self.find_rule(file, offset);
        self.entries[file].rules.insert(offset, rule);
        rule
    }

    fn find_rule(&self, file: usize, offset: u64) -> Option<Rule> {
        let module = self.module(file).as_ref().ok()?;
        let address = module.address_of_file_offset(FileOffset(offset)).ok()?.0;
        if let Some(object) = module.indexed().map(|it| it.object()).filter(|object| object.has_unwind_rows())
        {
            return object.unwind_rule(address).ok()?;
        }
        let entry = &self.entries[file];
        let (rows, bias) = entry.rows.get_or_init(|| self.make_rows(entry)).as_ref().ok()?;
        let address = address.wrapping_add(*bias);
        rows.get(rows.partition_point(|row| row.end <= address))
            .filter(|row| row.start <= address)
            .map(|row| row.rule)
    }

    fn make_rows(&self, entry: &Entry) -> Rows {
        let mut part = Part::default();
        let (target, bias) = match (self.own_vdso(&entry.recorded), self.local_copy(entry)) {
            (Some(module), _) => {
                part.module = Some(VDSO.into());
                let linked = module.address_of_file_offset(FileOffset(0)).map_or(0, |address| address.0);
                (Target::Process(std::process::id()), own_vdso_address().wrapping_sub(linked))
            }
            (_, Some(copy)) => (Target::File(copy.into()), 0),
            _ => return Err("the file is not here, and its index has no unwind rows; run `symidx store add --unwind` on it".into()),
        };
        let made = self.symbolizer.unwind_rows(&target, &OpenOptions::default(), &part);
        Ok((made.map_err(|error| error.to_string())?.rows, bias))
    }

    /// Each file that stacks could not be unwound through, and why.
    pub fn unwinding_failures(&self) -> Vec<String> {
        let failed = |Entry { recorded, rows, .. }: &Entry| {
            Some(format!("{}: stacks end there: {}", recorded.path.display(), rows.get()?.as_ref().err()?))
        };
        let mut failures: Vec<_> = self.entries.iter().filter_map(failed).collect();
        failures.sort();
        failures
    }
}
