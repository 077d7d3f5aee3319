//! `/tmp/perf-PID.map`, where JIT compilers name their code. Only this finds and reads one.

use super::procfs::{Maps, stat_field};
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};
use symidx_base::sync::lock;
use symidx_base::text::decode_text;
use symidx_base::{Clock, FileKey};
use symidx_model::{Miss, Module, NameSource, Provenance, Reason, parse_perf_map};

const STAT_START_TIME: usize = 22;
/// `/proc` counts in these whatever the kernel's tick.
const TICKS_PER_SECOND: f64 = 100.0;
/// Covers the rounding of the clocks that are compared.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// A JVM is often asked for its map only once the recording is over.
const MAX_DELAY: Duration = Duration::from_secs(600);
const MAX_SIZE: u64 = 1 << 30;
/// A map this large keeps growing, and is too costly to read again for every stack.
const LARGE_SIZE: usize = 1 << 20;
/// How many times as long as reading it took, a large map stands before it is read again.
const LARGE_REST: u32 = 10;

/// A process's JIT map, as it was last read.
#[derive(Debug, Default)]
pub(super) struct JitMap(Mutex<Option<Reading>>);

#[derive(Debug)]
struct Reading {
    module: Arc<Module>,
    version: FileKey,
    /// The tick since boot at which its process started, which tells it from a later one with the same PID.
    started: Option<u64>,
    stands_until: Instant,
}

impl JitMap {
    /// `provenance` is `None` if the process is live.
    pub fn module(
        &self,
        maps: &Maps,
        provenance: Option<&Provenance>,
        clock: &dyn Clock,
    ) -> Option<Arc<Module>> {
        let started = stat_field(format!("/proc/{}", maps.pid).as_ref(), STAT_START_TIME);
        let (name, path, version) = find(maps, provenance, started.and_then(start_time))?;
        let mut reading = lock(&self.0);
        let now = clock.now();
        let is_good =
            |old: &Reading| old.started == started && (old.version == version || now < old.stands_until);
        if !reading.as_ref().is_some_and(is_good) {
            let mut text = Vec::new();
            version.open(&path).ok()?.take(MAX_SIZE).read_to_end(&mut text).ok()?;
            let module =
                Arc::new(Module::new(name, None, NameSource::Names(parse_perf_map(&decode_text(&text)))));
            let rest =
                if text.len() < LARGE_SIZE { Duration::ZERO } else { (clock.now() - now) * LARGE_REST };
            *reading = Some(Reading { module, version, started, stands_until: now + rest });
        }
        reading.as_ref().map(|reading| reading.module.clone())
    }
}

/// The map's name to the process, a path to it, and its version. Anyone can write to /tmp, and a map outlives its process.
fn find(
    maps: &Maps,
    provenance: Option<&Provenance>,
    started: Option<SystemTime>,
) -> Option<(String, PathBuf, FileKey)> {
    if maps.pid == 0 || provenance.is_some_and(|recording| !recording.is_local) {
        return None;
    }
    let ended = provenance.and_then(|recording| recording.time);
    // A process that started after the recording has only taken the PID over.
    let is_later = started.zip(ended).is_some_and(|(started, ended)| started > ended + CLOCK_SLACK);
    let status = fs::read(maps.folder.join("status")).ok().filter(|_| !is_later);
    let status = String::from_utf8_lossy(status.as_deref().unwrap_or_default());
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace);
    // The process names the file for its PID in its own namespace.
    let own_pid =
        field("NStgid:").and_then(Iterator::last).and_then(|pid| pid.parse().ok()).unwrap_or(maps.pid);
    let name = format!("/tmp/perf-{own_pid}.map");
    // A zombie has no root.
    let is_alive = field("VmSize:").is_some() || provenance.is_none();
    let path =
        if is_alive { maps.in_root(Path::new(&name)) } else { format!("/tmp/perf-{}.map", maps.pid).into() };
    let file = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
    let is_its_own = if is_alive {
        let written = file.modified().ok()?;
        (file.uid() == 0 || field("Uid:")?.any(|uid| uid.parse() == Ok(file.uid())))
            && started.is_none_or(|started| started <= written + CLOCK_SLACK)
    } else {
        file.created().ok().zip(ended).is_none_or(|(made, ended)| made <= ended + MAX_DELAY)
    };
    is_its_own.then(|| (name, path, (&file).into()))
}

/// How to get names for code in anonymous memory, if there is a way.
pub(super) fn advice(maps: &Maps, is_recorded: bool) -> Option<Miss> {
    let pid = maps.pid;
    let advice = if is_recorded && pid != 0 {
        format!(
            "compiled code is named by /tmp/perf-{pid}.map, on the machine that recorded it; a JVM writes that on `jcmd {pid} Compiler.perfmap`"
        )
    } else {
        maps.mappings.from(0).find(|mapping| mapping.file.path.ends_with("libjvm.so"))?;
        format!(
            "a JVM names its compiled code only when asked: run `jcmd {pid} Compiler.perfmap`, and again for code that it compiles later"
        )
    };
    Some(Reason::MissingComponent.because(advice))
}

/// When a process started, given the tick since boot at which it did.
fn start_time(tick: u64) -> Option<SystemTime> {
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split_whitespace().next()?.parse().ok()?;
    // A container may fake its uptime, and then the age is unknown.
    let age = Duration::try_from_secs_f64(uptime + (1.0 - tick as f64) / TICKS_PER_SECOND).ok()?;
    SystemTime::now().checked_sub(age)
}
