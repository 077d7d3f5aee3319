//! A `PERF_RECORD_SAMPLE`, as perf_event_open(2) lays it out.
//!
//! linux-perf-data's own parser drops the branch stack, and misreads the values of a group.

use crate::fields::Fields;
use crate::switch::Switch;
use linux_perf_data::linux_perf_event_reader::{
    BranchSampleFormat, ReadFormat, RecordParseInfo, SampleFormat as Has,
};

/// The event of `perf record --off-cpu`, whose periods are nanoseconds of waiting.
pub const OFF_CPU_EVENT: &str = "offcpu-time";
/// The sums that it writes as it ends have made-up times, from this one on.
const OFF_CPU_TIME: u64 = u64::MAX << 32;
const READ_FORMAT_LOST: u64 = 1 << 4;
const BRANCH_COUNTERS: u64 = 1 << 19;

/// The flags that say how an event's samples are laid out. linux-perf-data drops those that it does not know.
#[derive(Clone, Copy, Default)]
pub(crate) struct Formats {
    read: u64,
    branches: u64,
}

impl Formats {
    /// From a `perf_event_attr`.
    pub fn of(mut attribute: Fields<'_>) -> Self {
        let size = attribute.number::<4>().and_then(|_| attribute.number::<4>()).unwrap_or(0);
        let word = |offset: usize| attribute.each_word().nth(offset / 8 - 1).unwrap_or(0);
        Self { read: word(32), branches: if size >= 80 { word(72) } else { 0 } }
    }
}

/// A sample, with as many of these parts as its event records.
#[derive(Default)]
#[allow(missing_docs, reason = "the fields are those of perf_event_open(2)")]
pub struct Sample<'a> {
    /// Whether `ip` is the kernel's. `None` for a guest's or a hypervisor's.
    pub is_in_kernel: Option<bool>,
    pub ip: Option<u64>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub time: Option<u64>,
    pub period: Option<u64>,
    /// With `:S`, the ID and the count so far of each member of its group.
    pub(crate) counts: Vec<(u64, u64)>,
    pub chain: Option<Fields<'a>>,
    pub(crate) raw: Option<Fields<'a>>,
    /// If its event is the scheduler's tracepoint.
    pub switch: Option<Switch>,
    /// The processor's own stack of calls: for each, its source, its target and its flags.
    pub calls: Option<Fields<'a>>,
    /// Whether the process has 64 bits, and one value for each bit of the event's mask.
    pub registers: Option<(bool, Fields<'a>)>,
    /// From the stack pointer up.
    pub stack: Option<&'a [u8]>,
}

impl<'a> Sample<'a> {
    /// Fills in as much as there is. `None` if the record ends early.
    pub(crate) fn read(
        &mut self,
        mut fields: Fields<'a>,
        format: &RecordParseInfo,
        formats: Formats,
    ) -> Option<()> {
        let has = |part| format.sample_format.contains(part);
        let mut word = |part| if has(part) { fields.word().map(Some) } else { Some(None) };
        word(Has::IDENTIFIER)?;
        self.ip = word(Has::IP)?;
        if has(Has::TID) {
            self.pid = Some(fields.number::<4>()? as u32);
            self.tid = Some(fields.number::<4>()? as u32);
        }
        let mut word = |part| if has(part) { fields.word().map(Some) } else { Some(None) };
        self.time = word(Has::TIME)?.filter(|&time| time < OFF_CPU_TIME);
        [Has::ADDR, Has::ID, Has::STREAM_ID, Has::CPU]
            .into_iter()
            .try_for_each(|part| word(part).map(drop))?;
        self.period = word(Has::PERIOD)?;
        if has(Has::READ) {
            self.read_counts(&mut fields, formats.read)?;
        }
        if has(Has::CALLCHAIN) {
            self.chain = Some(fields.word().and_then(|count| fields.words(count))?);
        }
        if has(Has::RAW) {
            let rest = fields.number::<4>().and_then(|size| fields.bytes(size))?;
            self.raw = Some(Fields { rest, ..fields });
        }
        if has(Has::BRANCH_STACK) {
            let count = fields.word()?;
            let kinds = format.branch_sample_format;
            fields.words(kinds.contains(BranchSampleFormat::HW_INDEX).into())?;
            let branches = fields.words(count.checked_mul(3)?)?;
            self.calls = kinds.contains(BranchSampleFormat::CALL_STACK).then_some(branches);
            fields.words(if formats.branches & BRANCH_COUNTERS == 0 { 0 } else { count })?;
        }
        if has(Has::REGS_USER)
            && let abi @ 1.. = fields.word()?
        {
            self.registers = Some((abi == 2, fields.words(format.user_regs_count.into())?));
        }
        if has(Has::STACK_USER) {
            let copy = fields.word().and_then(|size| fields.bytes(size))?;
            let used = if copy.is_empty() { 0 } else { fields.word()? };
            self.stack = Some(copy.get(..used as usize).unwrap_or(copy));
        }
        Some(())
    }

    /// Newer perfs put a sample of `--off-cpu` into the raw data. The two IDs may come in either order.
    pub(crate) fn read_off_cpu(&mut self, mut raw: Fields<'a>) -> Option<()> {
        self.is_in_kernel = Some(false);
        self.ip = None;
        self.pid = Some(raw.number::<4>()? as u32);
        self.tid = Some(raw.number::<4>()? as u32);
        self.period = Some(raw.word()?);
        self.chain = Some(raw.word().and_then(|count| raw.words(count))?);
        Some(())
    }

    fn read_counts(&mut self, fields: &mut Fields<'a>, format: u64) -> Option<()> {
        let count = |parts: u64| u64::from((format & parts).count_ones());
        let times = count((ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING).bits());
        let is_group = format & ReadFormat::GROUP.bits() != 0;
        let members = if is_group { fields.word()? } else { 1 };
        fields.words(if is_group { times } else { 0 })?;
        for _ in 0..members {
            let value = fields.word()?;
            fields.words(if is_group { 0 } else { times })?;
            if format & ReadFormat::ID.bits() != 0 {
                self.counts.push((fields.word()?, value));
            }
            fields.words(count(READ_FORMAT_LOST))?;
        }
        Some(())
    }
}
