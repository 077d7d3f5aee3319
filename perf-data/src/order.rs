//! Puts the kernel's records in the order of their times.
//!
//! In each round, perf empties every processor's buffer. So a round may have records that are older than some of the last
//! round, and none older than any of the round before that. linux-perf-data can sort them too, with an allocation for each.

use crate::fields::Fields;
use crate::stream::{FINISHED_ROUND, RECORD_HEADER_SIZE, WholeRecords};
use foldhash::HashMap;
use linux_perf_data::linux_perf_event_reader::{RawData, RawEventRecord, RecordParseInfo, RecordType};
use std::io;

/// How the records of each event are laid out. There is at least one.
pub struct Layouts {
    pub by_event: Vec<RecordParseInfo>,
    pub event_of_id: HashMap<u64, usize>,
}

impl Layouts {
    /// `bytes` start with a whole record. Every event has its ID in the same place.
    fn first_record<'a>(&self, bytes: &'a [u8], event: usize) -> RawEventRecord<'a> {
        let layout = self.by_event[event];
        let mut header = Fields { rest: bytes, endian: layout.endian };
        let [kind, misc, size] =
            [header.number::<4>(), header.number::<2>(), header.number::<2>()].map(|it| it.unwrap_or(0));
        let body = bytes.get(RECORD_HEADER_SIZE..size as usize).unwrap_or_default();
        RawEventRecord::new(RecordType(kind as u32), misc as u16, RawData::Single(body), layout)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    time: Option<u64>,
    event: u32,
    /// Which of the two rounds it is in, and where.
    round: u8,
    start: usize,
}

pub struct InOrder<'a> {
    records: WholeRecords<'a>,
    layouts: &'a Layouts,
    /// The records of the last two rounds.
    rounds: [Vec<u8>; 2],
    latest: u8,
    /// Sorted. Those from `next` to `ready` are to be given.
    entries: Vec<Entry>,
    next: usize,
    ready: usize,
    /// Set once all has been read, with what ended it.
    end: Option<io::Result<()>>,
}

impl<'a> InOrder<'a> {
    pub fn new(records: WholeRecords<'a>, layouts: &'a Layouts) -> Self {
        let (rounds, entries) = Default::default();
        Self { records, layouts, rounds, latest: 0, entries, next: 0, ready: 0, end: None }
    }

    /// The time of the next record, which is `None` within if it has none. `None` at the end.
    #[inline]
    pub fn next_time(&mut self) -> io::Result<Option<Option<u64>>> {
        while self.next == self.ready {
            if let Some(end) = &mut self.end {
                return std::mem::replace(end, Ok(())).map(|()| None);
            }
            self.read_round();
        }
        Ok(Some(self.entries[self.next].time))
    }

    /// The record whose time was given, and its event's position.
    #[inline]
    pub fn take(&mut self) -> (RawEventRecord<'_>, usize) {
        let Entry { event, round, start, .. } = self.entries[self.next];
        self.next += 1;
        (self.layouts.first_record(&self.rounds[usize::from(round)][start..], event as usize), event as usize)
    }

    fn read_round(&mut self) {
        self.entries.drain(..std::mem::take(&mut self.next));
        let settled = self.entries.last().map(|last| last.time);
        self.latest ^= 1;
        let (layouts, bytes) = (self.layouts, &mut self.rounds[usize::from(self.latest)]);
        bytes.clear();
        self.end = loop {
            let record = match self.records.next_record() {
                Ok(Some(record)) => record,
                other => break Some(other.map(drop)),
            };
            let mut parsed = layouts.first_record(record, 0);
            if u64::from(parsed.record_type.0) == FINISHED_ROUND {
                break None;
            }
            let id = (layouts.by_event.len() > 1).then(|| parsed.id()).flatten();
            let event = id.and_then(|id| layouts.event_of_id.get(&id).copied()).unwrap_or(0);
            parsed.parse_info = layouts.by_event[event];
            let (time, round, start) = (parsed.timestamp(), self.latest, bytes.len());
            self.entries.push(Entry { time, event: event as u32, round, start });
            bytes.extend_from_slice(record);
        };
        // It finds each buffer's run, and merges those.
        self.entries.sort_by_key(|entry| entry.time);
        self.ready = self.entries.partition_point(|entry| self.end.is_some() || Some(entry.time) <= settled);
    }
}
