//! A `PERF_RECORD_SAMPLE`, as perf_event_open(2) lays it out.
//!
//! linux-perf-data's own parser drops the branch stack, and misreads the values of a group.

use crate::fields::Fields;
use linux_perf_data::linux_perf_event_reader::{
    BranchSampleFormat, ReadFormat, RecordParseInfo, SampleFormat as Has,
};

const READ_FORMAT_LOST: u64 = 1 << 4;
const BRANCH_COUNTERS: u64 = 1 << 19;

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
    pub chain: Option<Fields<'a>>,
    /// The processor's own stack of calls: for each, its source, its target and its flags.
    pub calls: Option<Fields<'a>>,
    /// Whether the process has 64 bits, and one value for each bit of the event's mask.
    pub registers: Option<(bool, Fields<'a>)>,
    /// From the stack pointer up.
    pub stack: Option<&'a [u8]>,
}

impl<'a> Sample<'a> {
    /// Fills in as much as there is. `None` if the record ends early.
    pub(crate) fn read(&mut self, mut fields: Fields<'a>, format: &RecordParseInfo) -> Option<()> {
        let has = |part| format.sample_format.contains(part);
        let mut word = |part| if has(part) { fields.word().map(Some) } else { Some(None) };
        word(Has::IDENTIFIER)?;
        self.ip = word(Has::IP)?;
        if has(Has::TID) {
            self.pid = Some(fields.number::<4>()? as u32);
            self.tid = Some(fields.number::<4>()? as u32);
        }
        let mut word = |part| if has(part) { fields.word().map(Some) } else { Some(None) };
        self.time = word(Has::TIME)?;
        [Has::ADDR, Has::ID, Has::STREAM_ID, Has::CPU]
            .into_iter()
            .try_for_each(|part| word(part).map(drop))?;
        self.period = word(Has::PERIOD)?;
        if has(Has::READ) {
            let count = |parts: u64| u64::from((format.read_format.bits() & parts).count_ones());
            let members = if format.read_format.contains(ReadFormat::GROUP) { fields.word()? } else { 1 };
            fields.words(count((ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING).bits()))?;
            fields.words(members.checked_mul(1 + count(ReadFormat::ID.bits() | READ_FORMAT_LOST))?)?;
        }
        if has(Has::CALLCHAIN) {
            self.chain = Some(fields.word().and_then(|count| fields.words(count))?);
        }
        if has(Has::RAW) {
            fields.number::<4>().and_then(|size| fields.bytes(size))?;
        }
        if has(Has::BRANCH_STACK) {
            let count = fields.word()?;
            let kinds = format.branch_sample_format;
            fields.words(kinds.contains(BranchSampleFormat::HW_INDEX).into())?;
            let branches = fields.words(count.checked_mul(3)?)?;
            self.calls = kinds.contains(BranchSampleFormat::CALL_STACK).then_some(branches);
            fields.words(if kinds.bits() & BRANCH_COUNTERS == 0 { 0 } else { count })?;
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
}
