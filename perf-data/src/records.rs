//! The records that say what ran where.

use crate::fields::Fields;
use crate::header::Header;
use crate::sample::{Formats, OFF_CPU_EVENT, Sample};
use crate::switch::{SWITCH_EVENT, SwitchFormat};
use foldhash::HashMap;
use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_BUILD_ID_SIZE, PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_MMAP_BUILD_ID,
};
use linux_perf_data::linux_perf_event_reader::{
    ContextSwitchRecord, CpuMode, EventRecord, Mmap2FileId, RawData, RawEventRecord, RecordType,
};
use std::ops::ControlFlow;
use symidx_model::{BuildId, Inode, KERNEL_IMAGE, kernel_module_name};

const KSYMBOL_UNREGISTER: u64 = 1;
const CALLCHAIN_DEFERRED: RecordType = RecordType(22);
const PROT_EXEC: u32 = 4;

/// One of the things that were sampled.
pub struct Event {
    /// As perf spells it.
    pub name: String,
    /// The longest call chain; 0 for the kernel's default.
    pub max_depth: usize,
    /// What a sample stands for if it does not say.
    pub period: u64,
    /// Which of the process's registers a sample has.
    pub register_mask: u64,
    pub(crate) formats: Formats,
    /// Whether each thread has a counter of its own, under one ID.
    pub(crate) is_inherited: bool,
}

/// Code that was mapped, in a process or in the host's kernel.
#[allow(missing_docs, reason = "the fields are those of perf_event_open(2)")]
pub struct Mmap<'a> {
    /// `None` in the kernel.
    pub pid: Option<u32>,
    pub start: u64,
    pub size: u64,
    pub offset: u64,
    pub path: &'a [u8],
    /// From the record, or else the only one that the recording has for that path.
    pub build_id: Option<BuildId>,
    /// `None` if the record has a build ID instead, and zeros if it has neither.
    pub inode: Option<Inode>,
    /// `None` for what was there when perf started.
    pub time: Option<u64>,
}

/// What a recording says. A pair of IDs is a process's and a thread's.
#[allow(missing_docs, reason = "the fields are those of perf_event_open(2)")]
pub enum Record<'a> {
    /// It comes first.
    Header(Header<'a>),
    /// `perf inject -b` writes it after the file's mappings.
    BuildId {
        path: &'a [u8],
        id: BuildId,
    },
    Mmap(Mmap<'a>),
    Comm {
        ids: [u32; 2],
        name: &'a str,
        is_exec: bool,
    },
    /// perf synthesizes one for each process that was running already.
    Fork {
        ids: [u32; 2],
        parent_ids: [u32; 2],
        is_synthesized: bool,
    },
    Exit {
        tid: u32,
    },
    /// A thread takes a processor. `--switch-events` records it.
    Resume {
        tid: u32,
        time: u64,
    },
    /// The process's part of the call chains that ended in this cookie.
    DeferredChain {
        ids: [u32; 2],
        cookie: u64,
        chain: Fields<'a>,
    },
    /// A BPF program or a trampoline. Without a name, it is gone.
    KernelSymbol {
        start: u64,
        size: u64,
        name: Option<String>,
    },
    /// Their names, in the order in which they were asked for. It comes before any sample.
    Events(Vec<&'a str>),
    /// It comes once for each member of a group that has counted since the last. The event is the one that took the
    /// sample, and the name is the member's.
    Sample(&'a Sample<'a>, &'a Event, &'a str),
}

#[derive(Default)]
pub(crate) struct Parser {
    /// By path. `None` for one at which several builds were recorded.
    build_ids: HashMap<Vec<u8>, Option<BuildId>>,
    /// Each counter's event, by its position.
    pub event_of_id: HashMap<u64, usize>,
    /// By counter and thread.
    last_counts: HashMap<(u64, Option<u32>), u64>,
    pub switch_format: SwitchFormat,
    pub lost_records: u64,
    pub damaged_records: u64,
}

impl Parser {
    /// `body` is a `perf_record_header_build_id` less its header.
    pub fn build_id<'a>(&mut self, misc: u16, mut body: Fields<'a>) -> Option<Record<'a>> {
        let bytes = body.bytes(28)?;
        let stated = (misc & PERF_RECORD_MISC_BUILD_ID_SIZE != 0).then_some(usize::from(bytes[24]));
        let id = BuildId::from_padded(&bytes[4..4 + stated.unwrap_or(20).min(20)])?;
        let path = match (CpuMode::from_misc(misc), body.text()) {
            (CpuMode::GuestKernel | CpuMode::GuestUser, _) => return None,
            // Where perf has found a vmlinux, it names the image by that.
            (CpuMode::Kernel, path) if kernel_module_name(&String::from_utf8_lossy(path)).is_none() => {
                KERNEL_IMAGE.as_bytes()
            }
            (_, path) => path,
        };
        self.build_ids.entry(path.into()).or_insert(Some(id.clone())).take_if(|known| *known != id);
        Some(Record::BuildId { path, id })
    }

    /// Passes on what `record` says, if that is of use. A sample that is cut short is passed on as far as it goes.
    pub fn parse(
        &mut self,
        record: &RawEventRecord<'_>,
        event: &Event,
        events: &[Event],
        visit: &mut impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Option<ControlFlow<()>> {
        let RawData::Single(body) = record.data else { return None };
        let fields = Fields { rest: body, endian: record.parse_info.endian };
        let flow = match record.record_type {
            RecordType::SAMPLE => {
                let mut sample = Sample { is_in_kernel: is_in_kernel(record), ..Sample::default() };
                let mut read = sample.read(fields, &record.parse_info, event.formats);
                match sample.raw {
                    Some(raw) if event.name.starts_with(OFF_CPU_EVENT) => read = sample.read_off_cpu(raw),
                    Some(raw) if event.name.starts_with(SWITCH_EVENT) => {
                        sample.switch = self.switch_format.read(raw)
                    }
                    _ => {}
                }
                self.damaged_records += u64::from(read.is_none());
                return Some(self.each_member(sample, event, events, visit));
            }
            RecordType::KSYMBOL => kernel_symbol(fields).map(|symbol| Some(visit(symbol))),
            CALLCHAIN_DEFERRED => deferred_chain(record, fields).map(|chain| Some(visit(chain))),
            // The parser panics on a longer ID.
            RecordType::MMAP2
                if record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && body.get(32) > Some(&20) =>
            {
                None
            }
            _ => record.parse().ok().map(|parsed| self.other(parsed, record, visit)),
        };
        self.damaged_records += u64::from(flow.is_none());
        flow?
    }

    fn each_member(
        &mut self,
        mut sample: Sample<'_>,
        event: &Event,
        events: &[Event],
        visit: &mut impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut counts = std::mem::take(&mut sample.counts);
        counts.retain(|(id, _)| self.event_of_id.contains_key(id));
        if counts.is_empty() {
            return visit(Record::Sample(&sample, event, &event.name));
        }
        for (id, count) in counts {
            let last = self.last_counts.insert((id, sample.tid.filter(|_| event.is_inherited)), count);
            // A count that has fallen is that of a new thread with an old ID.
            let period = last.and_then(|last| count.checked_sub(last)).unwrap_or(count);
            if period > 0 {
                sample.period = Some(period);
                visit(Record::Sample(&sample, event, &events[self.event_of_id[&id]].name))?;
            }
        }
        ControlFlow::Continue(())
    }

    fn other(
        &mut self,
        parsed: EventRecord<'_>,
        record: &RawEventRecord<'_>,
        visit: &mut impl FnMut(Record<'_>) -> ControlFlow<()>,
    ) -> Option<ControlFlow<()>> {
        let (pid, [start, size, offset], path, file_id, is_code) = match parsed {
            EventRecord::Comm(it) => {
                let name = it.name.as_slice();
                let ids = [it.pid as u32, it.tid as u32];
                return Some(visit(Record::Comm {
                    ids,
                    name: &String::from_utf8_lossy(&name),
                    is_exec: it.is_execve,
                }));
            }
            EventRecord::Fork(it) => {
                return Some(visit(Record::Fork {
                    ids: [it.pid as u32, it.tid as u32],
                    parent_ids: [it.ppid as u32, it.ptid as u32],
                    is_synthesized: record.misc & PERF_RECORD_MISC_FORK_EXEC != 0,
                }));
            }
            EventRecord::Exit(it) => return Some(visit(Record::Exit { tid: it.tid as u32 })),
            EventRecord::ContextSwitch(ContextSwitchRecord::In { .. }) => {
                let common = record.common_data().ok()?;
                return Some(visit(Record::Resume { tid: common.tid? as u32, time: common.timestamp? }));
            }
            EventRecord::Lost(it) => {
                self.lost_records = self.lost_records.saturating_add(it.count);
                return None;
            }
            EventRecord::Mmap(it) => {
                (it.pid, [it.address, it.length, it.page_offset], it.path, None, it.is_executable)
            }
            EventRecord::Mmap2(it) => (
                it.pid,
                [it.address, it.length, it.page_offset],
                it.path,
                Some(it.file_id),
                it.protection & PROT_EXEC != 0,
            ),
            _ => return None,
        };
        let pid = (!is_in_kernel(record)?).then_some(pid as u32);
        let path = &*path.as_slice();
        let (build_id, inode) = match file_id {
            Some(Mmap2FileId::BuildId(id)) => (BuildId::from_padded(&id), None),
            Some(Mmap2FileId::InodeAndVersion(file)) => {
                (None, Some(Inode::recorded((file.major, file.minor), file.inode, file.inode_generation)))
            }
            None => (None, Some(Inode::default())),
        };
        let listed_as =
            if path.starts_with(KERNEL_IMAGE.as_bytes()) { KERNEL_IMAGE.as_bytes() } else { path };
        let inode = inode.or(build_id.is_none().then(Inode::default));
        let build_id = build_id.or_else(|| self.build_ids.get(listed_as)?.clone());
        let time = record.timestamp().filter(|&time| time != 0);
        (is_code || pid.is_none())
            .then(|| visit(Record::Mmap(Mmap { pid, start, size, offset, path, build_id, inode, time })))
    }
}

/// `None` for a guest or a hypervisor.
fn is_in_kernel(record: &RawEventRecord<'_>) -> Option<bool> {
    match CpuMode::from_misc(record.misc) {
        CpuMode::Kernel => Some(true),
        CpuMode::User => Some(false),
        _ => None,
    }
}

fn kernel_symbol(mut fields: Fields<'_>) -> Option<Record<'static>> {
    let (start, size, _, flags) =
        (fields.word()?, fields.number::<4>()?, fields.number::<2>()?, fields.number::<2>()?);
    let name = (flags & KSYMBOL_UNREGISTER == 0).then(|| String::from_utf8_lossy(fields.text()).into());
    Some(Record::KernelSymbol { start, size, name })
}

fn deferred_chain<'a>(record: &RawEventRecord<'_>, mut fields: Fields<'a>) -> Option<Record<'a>> {
    let common = record.common_data().ok()?;
    let cookie = fields.word()?;
    let chain = fields.word().and_then(|count| fields.words(count))?;
    Some(Record::DeferredChain { ids: [common.pid? as u32, common.tid? as u32], cookie, chain })
}
