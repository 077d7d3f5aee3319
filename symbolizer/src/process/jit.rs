//! `/tmp/perf-PID.map`, where JIT compilers name their code.

use super::maps::stat_field;
use super::{FileKey, Maps};
use crate::Module;
use crate::module::Source;
use crate::name_table::NameTable;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const MAX_SIZE: u64 = 1 << 30;
/// A map this large keeps growing, and is too costly to read again for every stack.
const LARGE_SIZE: usize = 1 << 20;
/// How many times as long as reading it took, a large map stands before it is read again.
const LARGE_REST: u32 = 10;
const STAT_START_TIME: usize = 22;
/// `/proc` counts in these whatever the kernel's tick.
const TICKS_PER_SECOND: f64 = 100.0;
/// Covers the rounding of the clocks that are compared.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// A process's JIT map, as it was last read.
#[derive(Debug, Default)]
pub(super) struct JitMap(Mutex<Option<Loaded>>);

#[derive(Debug)]
struct Loaded {
    module: Arc<Module>,
    version: FileKey,
    /// When its process started, which tells it from a later one with the same PID.
    started: Option<u64>,
    stands_until: Instant,
}

impl JitMap {
    pub fn module(&self, maps: &Maps) -> Option<Arc<Module>> {
        let started = stat_field(format!("/proc/{}", maps.pid).as_ref(), STAT_START_TIME);
        let (name, path, version) = maps.jit_map(started)?;
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let is_good =
            |old: &Loaded| old.started == started && (old.version == version || now < old.stands_until);
        if !loaded.as_ref().is_some_and(is_good) {
            let mut text = Vec::new();
            version.open(&path).ok()?.take(MAX_SIZE).read_to_end(&mut text).ok()?;
            let names = NameTable::from_perf_map(&String::from_utf8_lossy(&text));
            let module = Arc::new(Module::new(name, None, Source::Names(names)));
            let rest = if text.len() < LARGE_SIZE { Duration::ZERO } else { now.elapsed() * LARGE_REST };
            *loaded = Some(Loaded { module, version, started, stands_until: now + rest });
        }
        loaded.as_ref().map(|loaded| loaded.module.clone())
    }
}

impl Maps {
    /// The process's JIT map: its name to the process, a path to it, and its version.
    fn jit_map(&self, started: Option<u64>) -> Option<(String, PathBuf, FileKey)> {
        let status = fs::read(self.folder.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field =
            |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace);
        // The process names the file for its PID in its own namespace.
        let own_pid =
            field("NStgid:").and_then(Iterator::last).and_then(|pid| pid.parse().ok()).unwrap_or(self.pid);
        let name = format!("/tmp/perf-{own_pid}.map");
        let path = self.in_root(Path::new(&name));
        let file = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;

        // Anyone can write to /tmp, and the file outlives its process.
        let is_own = file.uid() == 0 || field("Uid:")?.any(|uid| uid.parse() == Ok(file.uid()));
        let file_age = file.modified().ok()?.elapsed().unwrap_or_default();
        (is_own && started.and_then(age).is_none_or(|age| file_age <= age + CLOCK_SLACK))
            .then(|| (name, path, (&file).into()))
    }
}

/// How long ago a process started, given the tick since boot at which it did.
fn age(started: u64) -> Option<Duration> {
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split_whitespace().next()?.parse().ok()?;
    // A container may fake its uptime, and then the age is unknown.
    Duration::try_from_secs_f64(uptime + 1.0 / TICKS_PER_SECOND - started as f64 / TICKS_PER_SECOND).ok()
}
