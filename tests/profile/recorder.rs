//! Writes perf.data, as perf_event_open(2) and perf's `perf.data-file-format.txt` describe it.

use symidx_test_support::hex;

pub const KERNEL_MARK: u64 = -128i64 as u64;
pub const USER_MARK: u64 = -512i64 as u64;
pub const DEFERRED_MARK: u64 = -640i64 as u64;

const IP_TID_TIME_CHAIN: u64 = 0x27;
const BRANCH_STACK: u64 = 1 << 11;
const RAW: u64 = 1 << 10;
const REGISTERS: u64 = 1 << 12;
const STACK: u64 = 1 << 13;
const USE_CLOCK: u64 = 1 << 25;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const CALL_STACK: u64 = 1 << 11;
const IN_KERNEL: u16 = 1;
const IN_USER: u16 = 2;

#[derive(Default)]
pub struct Recorder {
    pub is_big_endian: bool,
    /// Whether samples have the processor's stack of calls.
    pub has_calls: bool,
    /// The event's name. With one, samples have raw data.
    pub event: &'static str,
    /// Which registers samples have, and whether they have a copy of the stack.
    pub register_mask: u64,
    pub has_stacks: bool,
    pub is_monotonic: bool,
    pub time: u64,
    records: Vec<u8>,
}

impl Recorder {
    fn number(&self, value: u64, size: usize) -> Vec<u8> {
        if self.is_big_endian {
            value.to_be_bytes()[8 - size..].into()
        } else {
            value.to_le_bytes()[..size].into()
        }
    }

    fn words(&self, values: &[u64]) -> Vec<u8> {
        values.iter().flat_map(|&value| self.number(value, 8)).collect()
    }

    fn halves(&self, values: &[u32]) -> Vec<u8> {
        values.iter().flat_map(|&value| self.number(value.into(), 4)).collect()
    }

    fn record(&self, kind: u64, misc: u16, body: &[u8]) -> Vec<u8> {
        [&self.number(kind, 4), &self.number(misc.into(), 2), &self.number(8 + body.len() as u64, 2), body]
            .concat()
    }

    /// Ends the body with `text`, and then with who wrote it and when. Each record is a second after the last.
    fn add(&mut self, kind: u64, misc: u16, parts: &[Vec<u8>], text: &str) {
        self.time += 1_000_000_000;
        let mut body = [parts.concat(), text.into()].concat();
        body.resize((body.len() + 1).next_multiple_of(8), 0);
        body.extend(self.words(&[0, self.time]));
        self.records.extend(self.record(kind, misc, &body));
    }

    pub fn exec(&mut self, pid: u32, name: &str) {
        self.add(3, 1 << 13, &[self.halves(&[pid, pid])], name);
    }

    pub fn fork(&mut self, parent: u32, pid: u32) {
        self.add(7, 0, &[self.halves(&[pid, parent, pid, parent]), self.words(&[0])], "");
    }

    pub fn start_thread(&mut self, pid: u32, tid: u32) {
        self.add(7, 0, &[self.halves(&[pid, pid, tid, pid]), self.words(&[0])], "");
    }

    /// Maps all of a file at `start`. `identity` is a build ID, or an inode's number after `#`.
    pub fn map(&mut self, pid: u32, start: u64, path: &str, identity: &str) {
        let (misc, identity) = match identity.strip_prefix('#') {
            Some(inode) => (0, self.words(&[0, inode.parse().unwrap(), 0])),
            None => (
                1 << 14,
                [20, 0, 0, 0]
                    .into_iter()
                    .chain((0..20).map(|at| hex(&identity[2 * at..][..2]) as u8))
                    .collect(),
            ),
        };
        self.add(
            10,
            IN_USER | misc,
            &[self.halves(&[pid, pid]), self.words(&[start, 1 << 20, 0]), identity, self.halves(&[5, 2])],
            path,
        );
    }

    /// An empty name unloads it.
    pub fn bpf_program(&mut self, start: u64, name: &str) {
        let rest =
            [self.number(0x100, 4), self.number(1, 2), self.number(name.is_empty().into(), 2)].concat();
        self.add(17, 0, &[self.words(&[start]), rest], name);
    }

    /// `calls` are the addresses of call instructions, latest first.
    pub fn sample(&mut self, pid: u32, chain: &[u64], calls: &[u64]) {
        let branches = calls.iter().flat_map(|&from| [from, 0, 0]);
        let rest =
            Vec::from_iter([calls.len() as u64].into_iter().chain(branches).filter(|_| self.has_calls));
        self.sample_with(pid, chain, &self.words(&rest));
    }

    pub fn raw_sample(&mut self, pid: u32, chain: &[u64], raw: &[u64]) {
        let size = 8 * raw.len() as u32 + 4;
        self.sample_with(pid, chain, &[self.halves(&[size]), self.words(raw), vec![0; 4]].concat());
    }

    pub fn sample_registers(&mut self, pid: u32, chain: &[u64], registers: &[u64], stack: &[u64]) {
        let size = [8 * stack.len() as u64];
        let copy = if self.has_stacks { [&size, stack, &size].concat() } else { Vec::new() };
        self.sample_with(pid, chain, &self.words(&[&[2], registers, &copy].concat()));
    }

    pub fn deferred_chain(&mut self, pid: u32, cookie: u64, chain: &[u64]) {
        self.time += 1_000_000_000;
        let start = self.words(&[&[cookie, chain.len() as u64], chain].concat());
        let body = [start, self.halves(&[pid, pid]), self.words(&[self.time])].concat();
        self.records.extend(self.record(22, IN_USER, &body));
    }

    /// `rest` is what follows the chain.
    fn sample_with(&mut self, pid: u32, chain: &[u64], rest: &[u8]) {
        self.time += 1_000_000_000;
        let body = [
            self.words(&[chain[1]]),
            self.halves(&[pid, pid]),
            self.words(&[self.time, chain.len() as u64]),
            self.words(chain),
            rest.into(),
        ]
        .concat();
        self.records.extend(self.record(9, if chain[0] == KERNEL_MARK { IN_KERNEL } else { IN_USER }, &body));
    }

    fn event(&self) -> Vec<u8> {
        let bit = |is_set: bool, bit: u64| if is_set { bit } else { 0 };
        let parts = IP_TID_TIME_CHAIN
            | bit(self.has_calls, BRANCH_STACK)
            | bit(!self.event.is_empty(), RAW)
            | bit(self.register_mask != 0, REGISTERS)
            | bit(self.has_stacks, STACK);
        let flags = SAMPLE_ID_ALL | bit(self.is_monotonic, USE_CLOCK);
        let period = if self.event.is_empty() { 1000 } else { 1 };
        let settings =
            [0, period, parts, 0, flags, 0, 0, 0, bit(self.has_calls, CALL_STACK), self.register_mask];
        [self.halves(&[1, 96]), self.words(&settings), self.halves(&[0, 1])].concat()
    }

    /// The pipe form's record of the event's name.
    fn name(&self) -> Vec<u8> {
        let name = format!("{:\0<32}", self.event).into();
        let body = [
            self.words(&[12]),
            self.halves(&[1, 96]),
            self.event(),
            self.halves(&[1, 32]),
            name,
            self.words(&[1]),
        ];
        if self.event.is_empty() { Vec::new() } else { self.record(80, 0, &body.concat()) }
    }

    /// perf has emptied every processor's buffer.
    pub fn end_round(&mut self) {
        self.records.extend(self.record(68, 0, &[]));
    }

    /// The records so far, which the next ones do not follow.
    pub fn take_records(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.records)
    }

    fn magic(&self) -> Vec<u8> {
        self.number(u64::from_le_bytes(*b"PERFILE2"), 8)
    }

    pub fn as_pipe(&self) -> Vec<u8> {
        [
            self.magic(),
            self.words(&[16]),
            self.record(64, 0, &[self.event(), self.words(&[1])].concat()),
            self.name(),
            self.records.clone(),
        ]
        .concat()
    }

    pub fn as_file(&self) -> Vec<u8> {
        let header = self.words(&[104, 112, 104, 112, 216, self.records.len() as u64, 0, 0, 0, 0, 0, 0]);
        [self.magic(), header, self.event(), self.words(&[0, 0]), self.records.clone()].concat()
    }
}
