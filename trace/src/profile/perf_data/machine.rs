//! What was loaded where on the recorded machine, as of the latest record.

use super::jit_code::JitCode;
use super::recent::Era;
use crate::profile::frame::{RawFrame, RecordedCall, RecordedName, Site};
use foldhash::HashMap;
use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use symidx_symbolizer::process::{BackingKind, Mapping, Mappings};
use symidx_symbolizer::{AddressKind, Space};

/// A thread is still sampled after its exit is recorded, so this many more exits pass before it is forgotten.
const EXITS_REMEMBERED: usize = 4096;

/// A process between two `exec`s.
#[derive(Default)]
pub struct Program {
    /// No unmapping is ever recorded.
    pub mappings: Mappings,
    /// Opened when a stack is unwound, and dropped when the mappings change.
    pub space: OnceCell<Space>,
    pub jit: JitCode,
}

#[derive(Default)]
pub struct Process {
    pub program: Program,
    /// Its last program, to which its registers still point while the kernel carries out the `exec`.
    before_exec: Option<Box<Program>>,
    pub era: Era,
    threads: usize,
}

impl Process {
    /// It has been seen to run its new program.
    pub fn end_exec(&mut self) {
        self.before_exec.take().into_iter().for_each(|_| self.era = Era::default());
    }

    /// A JIT's function, if one is at `address`, and otherwise what is mapped there.
    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let own = self.program.mappings.at(address).filter(|it| it.file.kind != BackingKind::Anonymous);
        own.or_else(|| self.program.jit.at(address)).or_else(|| Some(self.find(address)?.1))
    }

    /// The program that has `address`, and its mapping there.
    #[inline]
    pub fn find(&self, address: u64) -> Option<(&Program, &Mapping)> {
        let mut programs = [&self.program].into_iter().chain(self.before_exec.as_deref());
        programs.find_map(|program| Some((program, program.mappings.at(address)?)))
    }
}

struct Thread {
    pid: u32,
    name: Option<Rc<str>>,
    has_exited: bool,
}

#[derive(Default)]
pub struct Machine {
    pub processes: HashMap<u32, Process>,
    threads: HashMap<u32, Thread>,
    exited: VecDeque<u32>,
    /// BPF programs and trampolines, by where they start: where they end, and their names.
    generated: BTreeMap<u64, (u64, String)>,
    /// When a kernel module last came or went.
    kernel_changed_at: Option<u64>,
    pub kernel_era: Era,
}

impl Machine {
    pub fn name_of(&self, tid: u32) -> Option<Rc<str>> {
        self.threads.get(&tid)?.name.clone()
    }

    pub fn process_of(&self, tid: u32) -> Option<u32> {
        Some(self.threads.get(&tid)?.pid)
    }

    fn set_thread(&mut self, pid: u32, tid: u32, name: Option<Rc<str>>) {
        self.processes.entry(pid).or_default().threads += 1;
        let old = self.threads.insert(tid, Thread { pid, name, has_exited: false });
        old.into_iter().for_each(|old| self.leave(old.pid));
    }

    fn leave(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.threads = process.threads.saturating_sub(1);
        if process.threads == 0 {
            self.processes.remove(&pid);
        }
    }

    /// `is_synthesized` says that perf wrote the record, for a process that was running already.
    pub fn fork(&mut self, [pid, tid]: [u32; 2], [parent_pid, parent_tid]: [u32; 2], is_synthesized: bool) {
        self.set_thread(pid, tid, self.name_of(if is_synthesized { tid } else { parent_tid }));
        if pid != parent_pid && !is_synthesized {
            // Whatever had this PID before is gone.
            let inherited = self.processes.get(&parent_pid).map(|Process { program, .. }| Program {
                mappings: program.mappings.clone(),
                space: OnceCell::new(),
                jit: program.jit.inherited(),
            });
            let process = self.processes.entry(pid).or_default();
            process.program = inherited.unwrap_or_default();
            process.before_exec = None;
            process.era = Era::default();
        }
    }

    pub fn rename(&mut self, [pid, tid]: [u32; 2], name: &str, is_exec: bool) {
        self.set_thread(pid, tid, Some(name.into()));
        if let Some(process) = self.processes.get_mut(&pid).filter(|_| is_exec) {
            process.before_exec = Some(std::mem::take(&mut process.program).into());
            process.era = Era::default();
        }
    }

    pub fn map(&mut self, pid: u32, mapping: Mapping) {
        let Process { program, era, .. } = self.processes.entry(pid).or_default();
        *era = Era::default();
        program.space.take();
        program.mappings.insert(mapping);
    }

    pub fn exit(&mut self, tid: u32) {
        self.threads.get_mut(&tid).into_iter().for_each(|thread| thread.has_exited = true);
        self.exited.push_back(tid);
        let oldest = (self.exited.len() > EXITS_REMEMBERED).then(|| self.exited.pop_front()).flatten();
        let gone = oldest.filter(|tid| self.threads.get(tid).is_some_and(|thread| thread.has_exited));
        gone.and_then(|tid| self.threads.remove(&tid)).into_iter().for_each(|thread| self.leave(thread.pid));
    }

    pub fn change_kernel(&mut self, time: Option<u64>) {
        self.kernel_changed_at = time.or(self.kernel_changed_at).or(Some(0));
        self.kernel_era = Era::default();
    }

    /// Without a name, the code is gone.
    pub fn set_generated_code(&mut self, start: u64, size: u64, name: Option<String>) {
        self.kernel_era = Era::default();
        let end = start.saturating_add(size.max(1));
        while let Some((&old, _)) =
            self.generated.range(..end).next_back().filter(|(_, (old_end, _))| *old_end > start)
        {
            self.generated.remove(&old);
        }
        self.generated.extend(name.map(|name| (start, (end, name))));
    }

    pub fn kernel_frame(&self, address: u64, kind: AddressKind) -> RawFrame {
        let code = self
            .generated
            .range(..=kind.adjust(address))
            .next_back()
            .filter(|(_, (end, _))| kind.adjust(address) < *end);
        let recorded_name =
            code.map(|(_, (_, name))| RecordedName::settled(RecordedCall::named(name), Vec::new()));
        RawFrame { site: Site::Kernel { address, changed_at: self.kernel_changed_at }, kind, recorded_name }
    }
}

#[cfg(test)]
mod tests {
    use super::{EXITS_REMEMBERED, Machine, Mapping};
    use std::ops::Range;
    use symidx_symbolizer::process::Backing;

    fn map(machine: &mut Machine, pid: u32, range: Range<u64>, name: &str) {
        let file = std::sync::Arc::new(Backing::new(name.as_bytes(), &range, None, None).into());
        machine.map(pid, Mapping { range, offset: 0, is_executable: true, file });
    }

    fn find(machine: &Machine, pid: u32, address: u64) -> Option<(&str, u64)> {
        let (_, mapping) = machine.processes[&pid].find(address)?;
        Some((mapping.file.path.to_str()?, mapping.offset_of(address)))
    }

    #[test]
    fn a_mapping_splits_what_it_covers_and_only_in_its_own_process() {
        let mut machine = Machine::default();
        map(&mut machine, 1, 0x100..0x400, "a");
        machine.fork([2, 2], [1, 1], false);
        map(&mut machine, 2, 0x200..0x300, "b");
        let found = [0x1ff, 0x200, 0x300, 0x400].map(|address| find(&machine, 2, address));
        assert_eq!(found, [Some(("a", 0xff)), Some(("b", 0)), Some(("a", 0x200)), None]);
        assert_eq!(find(&machine, 1, 0x200), Some(("a", 0x100)));
    }

    #[test]
    fn a_reused_pid_starts_afresh_and_outlives_the_exit_of_its_predecessor() {
        let mut machine = Machine::default();
        machine.rename([1, 1], "parent", false);
        machine.rename([2, 2], "old", true);
        map(&mut machine, 2, 0x100..0x200, "a");
        machine.exit(2);
        machine.fork([2, 2], [1, 1], false);
        for tid in 10..20 + EXITS_REMEMBERED as u32 {
            machine.fork([tid, tid], [1, 1], false);
            machine.exit(tid);
        }
        assert_eq!((machine.name_of(2).as_deref(), find(&machine, 2, 0x100)), (Some("parent"), None));
        assert_eq!(machine.processes.len(), 2 + EXITS_REMEMBERED);
    }
}
