//! Applies the records of perf.data, in the order of their times.

use super::error::Error;
use super::files::{Files, JIT};
use super::frame::Weight;
use super::options::Options;
use super::recording::{Heading, Recording};
use machine::Machine;
use recent::{Era, RecentFrames};
use stacks::{Architecture, Walk};
use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use symidx_kernel::Layout;
use symidx_model::kernel_module_name;
use symidx_perf_data::{Clock, Event, Fields, Header, Input, Mmap, OFF_CPU_EVENT, Record, Sample};
use symidx_symbolizer::process::{Backing, BackingKind, MappedFile, Mapping, read_jit_dump};
use wall_clock::WallClock;

mod jit_code;
mod machine;
mod recent;
mod stacks;
mod wall_clock;

/// perf takes at most this long after its last sample to list the build IDs.
const MAX_ENDING_TIME: Duration = Duration::from_secs(60);

struct Reader<'a> {
    /// Until the running kernel's layout is being read, if it may be needed.
    kernel_root: Option<PathBuf>,
    files: &'a mut Files,
    recording: &'a mut Recording,
    architecture: Option<String>,
    clock: Clock,
    wall_clock: WallClock,
    /// Whether perf may still be recording.
    is_piped: bool,
    /// The files that were mapped before perf started, until a record has a time.
    untimed: Vec<Arc<MappedFile>>,
    machine: Machine,
    recent: RecentFrames,
    frames: Vec<u32>,
}

pub(super) fn read(
    input: Input<'_>,
    options: &Options,
    files: &mut Files,
    recording: &mut Recording,
) -> Result<(), Error> {
    let mut reader = Reader {
        kernel_root: Some(options.kernel_root.clone())
            .filter(|_| options.layout.is_none() && files.provenance.time.is_some()),
        is_piped: files.provenance.time.is_none(),
        files,
        recording,
        architecture: None,
        clock: Clock::default(),
        wall_clock: WallClock::default(),
        untimed: Vec::new(),
        machine: Machine::default(),
        recent: RecentFrames::default(),
        frames: Vec::new(),
    };
    let apply = |record: Record<'_>| {
        reader.apply(record);
        ControlFlow::Continue(())
    };
    for loss in symidx_perf_data::read(input, &|size| options.report(size), apply)? {
        recording.warn_of_loss(loss);
    }
    Ok(())
}

impl Reader<'_> {
    fn apply(&mut self, record: Record<'_>) {
        self.recording.layout.read_perf_record(&record);
        match record {
            Record::Header(header) => self.start(&header),
            Record::BuildId { path, id } => self.files.identify(OsStr::from_bytes(path).as_ref(), &id),
            Record::Mmap(mmap) => self.map(mmap),
            Record::Comm { ids, name, is_exec } => self.machine.rename(ids, name, is_exec),
            Record::Fork { ids, parent_ids, is_synthesized } => {
                self.machine.fork(ids, parent_ids, is_synthesized)
            }
            Record::Exit { tid } => {
                self.machine.exit(tid);
                self.recording.exit(tid);
            }
            Record::Resume { tid, time } => self.recording.resume(tid, time),
            Record::DeferredChain { ids, cookie, chain } => self.deferred_chain(ids, cookie, chain),
            Record::KernelSymbol { start, size, name } => self.machine.set_generated_code(start, size, name),
            Record::Events(names) => self.recording.declare(&names),
            Record::Sample(sample, event, name) => self.sample(sample, event, name),
        }
    }

    fn start(&mut self, header: &Header<'_>) {
        let own_name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
        let is_here = header.hostname.zip(own_name).map(|(name, own)| name == own.trim_end());
        self.architecture = header.architecture.map(str::to_owned);
        self.clock = header.clock;
        self.wall_clock = WallClock::new(header, is_here == Some(true));
        let provenance = Arc::make_mut(&mut self.files.provenance);
        provenance.is_local = is_here != Some(false);
        provenance.release = header.release.map(str::to_owned);
        let last = header.last_time.filter(|&time| time != 0 && provenance.is_local);
        let ended = last.and_then(|time| self.wall_clock.by(time)?.checked_add(MAX_ENDING_TIME));
        provenance.time = provenance.time.into_iter().chain(ended).min();
    }

    fn map(&mut self, Mmap { pid, start, size, offset, path, build_id, inode, time }: Mmap<'_>) {
        let Some(pid) = pid else {
            if start != 0 && kernel_module_name(&String::from_utf8_lossy(path)).is_some() {
                self.machine.change_kernel(time);
            }
            return;
        };
        let Some(range) = start.checked_add(size).map(|end| start..end) else { return };
        let mut backing = Backing::new(path, &range, build_id, inode);
        // A memfd cannot be reached any more, and some runtimes keep their code in one.
        let is_jit = backing.kind == BackingKind::Anonymous
            || backing.build_id.is_none() && path.starts_with(b"/memfd:");
        if is_jit {
            backing = Backing::new(JIT.as_bytes(), &range, None, Some(Default::default()));
        }
        let needs_time = backing.kind == BackingKind::File && inode.is_some();
        let mapped_by = time.filter(|_| needs_time).and_then(|time| self.wall_clock.by(time));
        let file = self.files.add(backing, Some(pid), mapped_by);
        if file.first_extent.set(offset..offset.saturating_add(size)).is_ok() && needs_time && time.is_none()
        {
            self.untimed.push(file.clone());
        }
        let mapping =
            Mapping { range, offset: if is_jit { start } else { offset }, is_executable: true, file };
        self.machine.map(pid, mapping.clone());
        if mapping.file.is_jit_dump() {
            self.follow_jit_dump(pid, mapping);
        }
    }

    fn follow_jit_dump(&mut self, pid: u32, mapping: Mapping) {
        // What a running compiler has yet to write is read at the end, when times are of no help.
        let is_unfinished = self.is_piped && self.files.is_running(pid);
        let dump = (!is_unfinished).then(|| read_jit_dump(&self.files.provenance, pid, &mapping)).flatten();
        if let Some((dump, process)) = dump.zip(self.machine.processes.get_mut(&pid)) {
            process.program.jit.follow(dump, self.clock == Clock::Monotonic, self.files);
        }
        self.files.add_jit_dump(pid, mapping);
    }

    fn sample(&mut self, sample: &Sample<'_>, event: &Event, name: &str) {
        if let Some(time) = sample.time.filter(|_| !self.untimed.is_empty()) {
            let time = self.wall_clock.by(time);
            self.untimed.drain(..).for_each(|file| _ = time.map(|time| file.mapped_by.set(time)));
        }
        if let Some(root) = self.kernel_root.take_if(|_| sample.is_in_kernel == Some(true)) {
            self.recording.running_layout =
                thread::Builder::new().spawn(move || Layout::from_root(&root)).ok();
        }
        let mut ids = [sample.pid, sample.tid];
        if name == OFF_CPU_EVENT && sample.pid.and_then(|id| self.machine.process_of(id)) == sample.tid {
            ids.reverse();
        }
        let [pid, tid] = ids;
        if let Some(process) = pid.and_then(|pid| self.machine.processes.get_mut(&pid)) {
            if process.program.jit.advance(sample.time) {
                process.era = Era::default();
            }
            if sample.is_in_kernel == Some(false) {
                process.end_exec();
            }
        }
        // These are perf's names for the idle task, and for a thread of which nothing was recorded.
        let unnamed = |tid: u32| if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32).into() };
        let command = tid.map(|tid| self.machine.name_of(tid).unwrap_or_else(|| unnamed(tid)));
        let command = command.as_deref().unwrap_or_default();
        let heading = Heading { command, event: name, ids, time: sample.time, switch: sample.switch };
        let Some(mut taken) = self.recording.begin(heading) else { return };
        let architecture = Architecture::of(self.architecture.as_deref(), event.register_mask);
        taken.cookie = self.walk(pid).run(sample, event, architecture);
        let weight = Weight { samples: 1, period: sample.period.unwrap_or(event.period) };
        self.recording.add(taken, &self.frames, weight);
    }

    fn deferred_chain(&mut self, [pid, tid]: [u32; 2], cookie: u64, chain: Fields<'_>) {
        self.walk(Some(pid)).deferred(chain);
        self.recording.add_deferred(tid, cookie, self.frames.clone());
    }

    fn walk(&mut self, pid: Option<u32>) -> Walk<'_> {
        self.frames.clear();
        Walk::new(&self.machine, self.files, pid, &mut self.frames, &mut self.recent, self.recording)
    }
}
