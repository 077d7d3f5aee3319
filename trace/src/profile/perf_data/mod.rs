//! Applies the records of perf.data, in the order of their times.

mod machine;
mod stacks;

use super::error::Error;
use super::files::Files;
use super::options::Options;
use super::recording::{Heading, RawFrame, Recording, Weight};
use machine::Machine;
use stacks::{Architecture, Walk};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use symidx_model::kernel_module_name;
use symidx_perf_data::{Event, Mmap, Record, Sample};
use symidx_symbolizer::WarningKind;
use symidx_symbolizer::process::{Backing, BackingKind, Mapping};

struct Reader<'a> {
    files: &'a mut Files,
    recording: &'a mut Recording,
    architecture: Option<String>,
    machine: Machine,
    frames: Vec<RawFrame>,
}

/// `start` has been read from `file`.
pub(super) fn read(
    start: &[u8],
    file: File,
    options: &Options,
    files: &mut Files,
    recording: &mut Recording,
) -> Result<(), Error> {
    let mut reader =
        Reader { files, recording, architecture: None, machine: Machine::default(), frames: Vec::new() };
    let apply = |record: Record<'_>| {
        reader.apply(record);
        ControlFlow::Continue(())
    };
    for loss in symidx_perf_data::read(start, file, |file| options.watched(file), apply)? {
        recording.warn(WarningKind::Incomplete, loss);
    }
    Ok(())
}

impl Reader<'_> {
    fn apply(&mut self, record: Record<'_>) {
        self.recording.layout.read_perf_record(&record);
        match record {
            Record::Header { architecture, release, hostname } => {
                let own_name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
                let provenance = Arc::make_mut(&mut self.files.provenance);
                provenance.is_local = hostname.zip(own_name).is_none_or(|(name, own)| name == own.trim_end());
                provenance.release = release.map(str::to_owned);
                self.architecture = architecture.map(str::to_owned);
            }
            Record::BuildId { path, id } => self.files.identify(OsStr::from_bytes(path).as_ref(), &id),
            Record::Mmap(mmap) => self.map(mmap),
            Record::Comm { ids, name, is_exec } => self.machine.rename(ids, name, is_exec),
            Record::Fork { ids, parent_ids, is_synthesized } => {
                self.machine.fork(ids, parent_ids, is_synthesized)
            }
            Record::Exit { tid } => self.machine.exit(tid),
            Record::KernelSymbol { start, size, name } => self.machine.set_generated_code(start, size, name),
            Record::Events(names) => self.recording.events.declare(&names),
            Record::Sample(sample, event, name) => self.sample(sample, event, name),
        }
    }

    fn map(&mut self, Mmap { pid, start, size, offset, path, build_id, inode, time }: Mmap<'_>) {
        let Some(pid) = pid else {
            if start != 0 && kernel_module_name(&String::from_utf8_lossy(path)).is_some() {
                self.machine.kernel_changed_at = time.or(self.machine.kernel_changed_at).or(Some(0));
            }
            return;
        };
        let Some(range) = start.checked_add(size).map(|end| start..end) else { return };
        let mut backing = Backing::new(path, &range, build_id, Some(inode));
        // A memfd cannot be reached any more, and some runtimes keep their code in one.
        let is_jit = backing.kind == BackingKind::Anonymous
            || backing.build_id.is_none() && path.starts_with(b"/memfd:");
        if is_jit {
            backing = Backing::new(b"[jit]", &range, None, Some(Default::default()));
        }
        let file = self.files.add(backing, Some(pid)).clone();
        self.machine.map(
            pid,
            Mapping { range, offset: if is_jit { start } else { offset }, is_executable: true, file },
        );
    }

    fn sample(&mut self, sample: &Sample<'_>, event: &Event, name: &str) {
        if let Some(pid) = sample.pid.filter(|_| sample.is_in_kernel == Some(false)) {
            self.machine.end_exec(pid);
        }
        // These are perf's names for the idle task, and for a thread of which nothing was recorded.
        let unnamed = |tid: u32| if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32).into() };
        let command = sample.tid.map(|tid| self.machine.name_of(tid).unwrap_or_else(|| unnamed(tid)));
        let command = command.as_deref().unwrap_or_default();
        if self.recording.begin(Heading {
            command,
            event: name,
            ids: [sample.pid, sample.tid],
            time: sample.time,
        }) {
            let mut walk = Walk {
                machine: &self.machine,
                files: self.files,
                architecture: Architecture::of(self.architecture.as_deref(), event.register_mask),
                event,
                frames: &mut self.frames,
                failures: &mut self.recording.unwinding_failures,
            };
            walk.run(sample);
            self.recording
                .add(&mut self.frames, Weight { samples: 1, period: sample.period.unwrap_or(event.period) });
        }
    }
}
