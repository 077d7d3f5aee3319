//! `/tmp/perf-PID.map` and `jit-PID.dump`, where JIT compilers name their code. Only this finds and reads them.

use super::files::find_file;
use super::mappings::{Mapping, Mappings};
use super::procfs::{Maps, stat_field};
use super::route::FileRoute;
use std::fs;
use std::io::{BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::str::SplitWhitespace;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};
use symidx_base::sync::lock;
use symidx_base::text::decode_text;
use symidx_base::{Clock, FileKey, rooted};
use symidx_model::{JitDump, Miss, Module, NameSource, NameTable, Provenance, Reason, parse_perf_map};

const STAT_START_TIME: usize = 22;
/// `/proc` counts in these whatever the kernel's tick.
const TICKS_PER_SECOND: f64 = 100.0;
/// Covers the rounding of the clocks that are compared.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
/// A JVM is often asked for its map only once the recording is over.
const MAX_DELAY: Duration = Duration::from_secs(600);
const MAX_SIZE: u64 = 1 << 30;
/// A dump holds the code too.
const MAX_DUMP_SIZE: u64 = 16 << 30;
/// A map this large keeps growing, and is too costly to read again for every stack.
const LARGE_SIZE: u64 = 1 << 20;
/// How many times as long as reading it took, a large map stands before it is read again.
const LARGE_REST: u32 = 10;

/// A process's JIT map and jitdump, as it was last read.
#[derive(Debug, Default)]
pub(super) struct JitMap(Mutex<Option<Reading>>);

#[derive(Debug)]
struct Reading {
    module: Arc<Module>,
    versions: [Option<FileKey>; 2],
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
        let map = find(maps, provenance, started.and_then(start_time));
        let dump = find_dump(maps, provenance);
        let name = map.as_ref().map(|(name, _)| name).or(dump.as_ref().map(|(name, _)| name))?;
        let versions = [&map, &dump].map(|found| found.as_ref().map(|(_, route)| route.key));
        let mut reading = lock(&self.0);
        let now = clock.now();
        let is_good =
            |old: &Reading| old.started == started && (old.versions == versions || now < old.stands_until);
        if !reading.as_ref().is_some_and(is_good) {
            let dumped = dump.as_ref().and_then(|(_, route)| parse_dump(route));
            let dumped = dumped.map(|it| if provenance.is_none() { it.latest() } else { it.unrivalled() });
            let table = match map.as_ref().and_then(|(_, route)| parse_map(route)) {
                Some(table) => with_lines(table, dumped.unwrap_or_default()),
                None => dumped?,
            };
            let module = Arc::new(Module::new(name, None, NameSource::Names(table)));
            let size: u64 = versions.iter().flatten().map(|version| version.size).sum();
            let rest = if size < LARGE_SIZE { Duration::ZERO } else { (clock.now() - now) * LARGE_REST };
            *reading = Some(Reading { module, versions, started, stands_until: now + rest });
        }
        reading.as_ref().map(|reading| reading.module.clone())
    }
}

fn parse_map(file: &FileRoute) -> Option<NameTable> {
    let mut text = Vec::new();
    file.key.open(&file.path).ok()?.take(MAX_SIZE).read_to_end(&mut text).ok()?;
    Some(parse_perf_map(&decode_text(&text)))
}

fn parse_dump(file: &FileRoute) -> Option<JitDump> {
    JitDump::parse(BufReader::with_capacity(1 << 16, file.key.open(&file.path).ok()?.take(MAX_DUMP_SIZE)))
}

/// A compiler that writes both holds the dump back in a buffer, so the map is the fresher.
fn with_lines(mut map: NameTable, dumped: NameTable) -> NameTable {
    for function in dumped.ranges {
        let position = map.ranges.binary_search_by_key(&function.start, |range| range.start).ok();
        let same = position.map(|at| &mut map.ranges[at]).filter(|it| it.name == function.name);
        if let Some(same) = same.filter(|same| same.extent == function.extent) {
            *same = function;
        }
    }
    map
}

/// A child has its parent's mapping, and may have one of its own.
fn find_dump(maps: &Maps, provenance: Option<&Provenance>) -> Option<(String, FileRoute)> {
    let dumps = maps.mappings.from(0).filter(|it| it.is_executable && it.file.is_jit_dump());
    let own = || format!("jit-{}.dump", own_pid(&read_status(maps)).unwrap_or(maps.pid));
    let mapping = dumps.filter(|it| provenance.is_some() || it.file.path.ends_with(own())).last()?;
    Some((mapping.file.path.to_string_lossy().into(), find_file(maps, provenance, mapping)?))
}

/// The jitdump that a recorded process had in `mapping`, if that file is still to be had.
pub fn read_jit_dump(provenance: &Provenance, pid: u32, mapping: &Mapping) -> Option<JitDump> {
    parse_dump(&find_file(&Maps::recorded(pid, Mappings::default()), Some(provenance), mapping)?)
}

/// Empty if the process is gone.
fn read_status(maps: &Maps) -> String {
    String::from_utf8_lossy(&fs::read(maps.folder.join("status")).unwrap_or_default()).into()
}

fn status_field<'a>(status: &'a str, name: &str) -> Option<SplitWhitespace<'a>> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace)
}

/// A process names its files for its PID in its own namespace.
fn own_pid(status: &str) -> Option<u32> {
    status_field(status, "NStgid:")?.last()?.parse().ok()
}

/// The map's name to the process, and a way to it. Anyone can write to /tmp, and a map outlives its process.
fn find(
    maps: &Maps,
    provenance: Option<&Provenance>,
    started: Option<SystemTime>,
) -> Option<(String, FileRoute)> {
    let on_host = format!("/tmp/perf-{}.map", maps.pid);
    if let Some(route) =
        provenance.and_then(|it| FileRoute::at(rooted::resolve(it.root.as_ref()?, on_host.as_ref())?))
    {
        return Some((on_host, route));
    }
    if maps.pid == 0 || provenance.is_some_and(|recording| !recording.is_local) {
        return None;
    }
    let ended = provenance.and_then(|recording| recording.time);
    // A process that started after the recording has only taken the PID over.
    let is_later = started.zip(ended).is_some_and(|(started, ended)| started > ended + CLOCK_SLACK);
    let status = if is_later { String::new() } else { read_status(maps) };
    let field = |name| status_field(&status, name);
    let name = format!("/tmp/perf-{}.map", own_pid(&status).unwrap_or(maps.pid));
    // A zombie has no root.
    let is_alive = field("VmSize:").is_some() || provenance.is_none();
    let path = if is_alive { maps.in_root(Path::new(&name)) } else { on_host.into() };
    let file = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
    let is_its_own = if is_alive {
        let written = file.modified().ok()?;
        (file.uid() == 0 || field("Uid:")?.any(|uid| uid.parse() == Ok(file.uid())))
            && started.is_none_or(|started| started <= written + CLOCK_SLACK)
    } else {
        file.created().ok().zip(ended).is_none_or(|(made, ended)| made <= ended + MAX_DELAY)
    };
    is_its_own.then(|| (name, FileRoute { key: (&file).into(), path, link: None, member: None }))
}

/// How to get names for code in anonymous memory, if there is a way.
pub(super) fn advice(maps: &Maps, is_recorded: bool) -> Option<Miss> {
    let pid = maps.pid;
    let dump = maps.mappings.from(0).find(|mapping| mapping.file.is_jit_dump());
    let advice = if let Some(dump) = dump.filter(|_| is_recorded) {
        format!(
            "{} is gone, or does not tell what was there then; keep it, let the process end first, and record with -k mono",
            dump.file.path.display()
        )
    } else if is_recorded && pid != 0 {
        format!(
            "compiled code is named by a jitdump or by /tmp/perf-{pid}.map, which a JVM writes on `jcmd {pid} Compiler.perfmap`; a container's is found only while it runs"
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
