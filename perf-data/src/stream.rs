//! Any perf.data as a stream in the pipe form, made of whole records.
//!
//! linux-perf-data reads a file's records only if the file is whole, and trusts the sizes in its header. It also takes
//! the payload after a tracing record for more records, and expands a compressed record without a limit.

use crate::expansion::Expansion;
use crate::fields::{Fields, put_number};
use crate::sample::Formats;
use crate::switch::SwitchFormat;
use linux_perf_data::{Endianness, PerfFile, PerfFileReader};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

/// The size of the pipe form's header, which tells the two forms apart.
pub const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
pub const RECORD_HEADER_SIZE: usize = 8;
const ATTR: u64 = 64;
const TRACING_DATA: u64 = 66;
pub const FINISHED_ROUND: u64 = 68;
const AUXTRACE: u64 = 71;
const FEATURE: u64 = 80;
const COMPRESSED: u64 = 81;
/// It starts with the size of its contents, since it is padded.
const COMPRESSED_2: u64 = 83;
/// The feature that names the events.
const EVENT_DESC: u64 = 12;
/// What sorting takes for each record, beside its bytes.
const RECORD_OVERHEAD: usize = 48;
/// For all events together, and for each of the header's other parts.
const MAX_HEADER_PART: u64 = 64 << 20;
const IDS_PER_RECORD: usize = 4096;

/// What a file has before and after its records.
pub struct FileParts {
    /// The pipe form's header, and its events.
    pub start: Vec<u8>,
    /// For each of those, its position among the file's events. One with many IDs takes several.
    pub positions: Vec<usize>,
    /// For each of those too.
    pub formats: Vec<Formats>,
    pub records: io::Take<File>,
    /// `None` if perf did not get to write it, or it was cut off.
    pub end: Option<PerfFile>,
}

fn put_header(out: &mut Vec<u8>, kind: u64, body_size: usize, endian: Endianness) {
    put_number::<4>(out, kind, endian);
    put_number::<2>(out, 0, endian);
    put_number::<2>(out, (RECORD_HEADER_SIZE + body_size) as u64, endian);
}

/// Whether the list of events holds all that it counts. The crate reserves memory by those counts.
fn counts_fit(mut list: Fields<'_>) -> bool {
    let mut skip_all = || {
        let count = list.number::<4>()?;
        let event_size = list.number::<4>()?;
        (0..count).try_for_each(|_| {
            list.bytes(event_size)?;
            let id_count = list.number::<4>()?;
            let name_size = list.number::<4>()?;
            list.bytes(name_size + 8 * id_count).map(drop)
        })
    };
    skip_all().is_some()
}

/// `None` if the header is damaged or cut.
pub fn split_file(mut file: File, endian: Endianness) -> Option<FileParts> {
    let file_size = file.metadata().ok()?.len();
    let budget = Cell::new(MAX_HEADER_PART);
    let is_within = |offset: u64, size: u64| offset.checked_add(size).is_some_and(|end| end <= file_size);
    let read = |offset: u64, size: u64| {
        budget.set(budget.get().checked_sub(size).filter(|_| is_within(offset, size))?);
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let words = |bytes: &[u8]| Vec::from_iter(Fields { rest: bytes, endian }.each_word());
    let header = read(0, FILE_HEADER_SIZE)?;
    let &[
        _,
        _,
        entry_size,
        entries_at,
        entries_size,
        records_at,
        records_size,
        _,
        types_size,
        ref features @ ..,
    ] = &words(&header)[..]
    else {
        return None;
    };
    let mut start = header[..8].to_vec();
    let (mut positions, mut formats) = (Vec::new(), Vec::new());
    put_number::<8>(&mut start, PIPE_HEADER_SIZE, endian);
    let entry_size = usize::try_from(entry_size).ok().filter(|size| (80..4096).contains(size))?;
    for (position, entry) in read(entries_at, entries_size)?.chunks_exact(entry_size).enumerate() {
        let (event, place) = entry.split_at(entry_size - 16);
        let ids = read(words(place)[0], words(place)[1])?;
        for ids in ids.chunks(8 * IDS_PER_RECORD).chain(ids.is_empty().then_some(&[][..])) {
            put_header(&mut start, ATTR, event.len() + ids.len(), endian);
            start.extend([event, ids].concat());
            positions.push(position);
            formats.push(Formats::of(Fields { rest: event, endian }));
        }
    }

    let feature_count: u32 = features.iter().map(|bits| bits.count_ones()).sum();
    let table = records_at
        .checked_add(records_size)
        .filter(|_| records_size > 0)
        .and_then(|end| read(end, 16 * u64::from(feature_count)));
    let has_names = features[0] >> EVENT_DESC & 1 == 1;
    let names_at = (features[0] & ((1 << EVENT_DESC) - 1)).count_ones() as usize;
    let is_sound = |(position, place): (usize, &[u64])| match has_names && position == names_at {
        true => read(place[0], place[1]).is_some_and(|rest| counts_fit(Fields { rest: &rest, endian })),
        false => is_within(place[0], place[1]) && place[1] <= MAX_HEADER_PART,
    };
    // Without names, the crate turns to a table of types that perf no longer writes.
    let is_whole = (has_names || types_size == 0)
        && table.is_some_and(|table| words(&table).chunks_exact(2).enumerate().all(is_sound));
    file.rewind().ok()?;
    let end = is_whole
        .then(|| PerfFileReader::parse_file(BufReader::new(&file)).ok())
        .flatten()
        .map(|it| it.perf_file);
    file.seek(SeekFrom::Start(records_at)).ok()?;
    // perf fills in the size only as it ends.
    Some(FileParts {
        start,
        positions,
        formats,
        records: file.take(if records_size == 0 { u64::MAX } else { records_size }),
        end,
    })
}

/// What the streams have found, beside their records.
#[derive(Default)]
pub struct Notes {
    pub is_cut: Cell<bool>,
    /// Those of each event.
    pub formats: RefCell<Vec<Formats>>,
    pub switch_format: Cell<SwitchFormat>,
}

/// Passes whole records on, and ends at the first that is not. Those that describe the events come first, through `Read`.
pub struct WholeRecords<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    endian: Endianness,
    record: Vec<u8>,
    given: usize,
    /// Whether the record is the first after those, and is yet to be given.
    is_held: bool,
    round_size: usize,
    max_round_size: usize,
    expansion: Expansion,
    is_cut: bool,
    notes: &'a Notes,
}

impl<'a> WholeRecords<'a> {
    /// `start` is passed on first, as it is.
    pub fn new(
        start: Vec<u8>,
        records: Box<dyn Read + 'a>,
        max_round_size: usize,
        endian: Endianness,
        notes: &'a Notes,
    ) -> Self {
        Self {
            input: BufReader::with_capacity(256 << 10, records),
            endian,
            record: start,
            given: 0,
            is_held: false,
            round_size: 0,
            max_round_size,
            expansion: Expansion::default(),
            is_cut: false,
            notes,
        }
    }

    /// `None` at the end.
    #[inline]
    pub fn next_record(&mut self) -> io::Result<Option<&[u8]>> {
        if !std::mem::take(&mut self.is_held) {
            self.advance()?;
        }
        Ok(Some(&self.record[..]).filter(|record| !record.is_empty()))
    }

    /// Leaves the record empty at the end.
    fn advance(&mut self) -> io::Result<()> {
        self.given = 0;
        while !self.is_cut {
            self.record.clear();
            if self.round_size > self.max_round_size {
                self.round_size = 0;
                put_header(&mut self.record, FINISHED_ROUND, 0, self.endian);
                return Ok(());
            }
            if let Some(record) = self.expansion.next_record(self.endian)? {
                self.record.extend_from_slice(record);
                self.round_size += record.len() + RECORD_OVERHEAD;
                return Ok(());
            }
            match self.read_record() {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.is_cut = true,
                Err(error) => return Err(error),
            }
        }
        self.notes.is_cut.set(true);
        self.record.clear();
        Ok(())
    }

    /// Returns false for a record that is skipped.
    fn read_record(&mut self) -> io::Result<bool> {
        if io::BufRead::fill_buf(&mut self.input)?.is_empty() {
            return Ok(true);
        }
        self.record.resize(RECORD_HEADER_SIZE, 0);
        self.input.read_exact(&mut self.record)?;
        let mut header = Fields { rest: &self.record, endian: self.endian };
        let (kind, _, size) = (header.number::<4>(), header.number::<2>(), header.number::<2>());
        let size = size.map(|size| size as usize).filter(|&size| size >= RECORD_HEADER_SIZE);
        self.record.resize(size.ok_or(io::ErrorKind::UnexpectedEof)?, 0);
        self.input.read_exact(&mut self.record[RECORD_HEADER_SIZE..])?;
        self.round_size += self.record.len() + RECORD_OVERHEAD;
        let mut body = Fields { rest: &self.record[RECORD_HEADER_SIZE..], endian: self.endian };
        let payload_size = match kind {
            Some(FINISHED_ROUND) => {
                self.round_size = 0;
                return Ok(true);
            }
            Some(ATTR) => {
                self.notes.formats.borrow_mut().push(Formats::of(body));
                return Ok(true);
            }
            Some(COMPRESSED) => return self.expansion.add(body.rest).map(|()| false),
            Some(COMPRESSED_2) => {
                let contents = body.word().and_then(|size| body.bytes(size));
                return self.expansion.add(contents.ok_or(io::ErrorKind::UnexpectedEof)?).map(|()| false);
            }
            Some(TRACING_DATA) => {
                let size = body.number::<4>().unwrap_or(0);
                let mut formats = Vec::new();
                (&mut self.input).take(size.min(MAX_HEADER_PART)).read_to_end(&mut formats)?;
                self.notes.switch_format.set(SwitchFormat::find(&formats));
                size.checked_sub(MAX_HEADER_PART)
            }
            Some(AUXTRACE) => body.word(),
            // The crate reads only the low half of the feature's number.
            Some(FEATURE) => {
                return Ok(body.word().map(|it| it as u32 as u64) != Some(EVENT_DESC) || counts_fit(body));
            }
            _ => return Ok(true),
        };
        io::copy(&mut (&mut self.input).take(payload_size.unwrap_or(0)), &mut io::sink())?;
        Ok(false)
    }
}

impl Read for WholeRecords<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given == self.record.len() && !self.is_held {
            self.advance().inspect_err(|_| self.record.clear())?;
            let kind = Fields { rest: &self.record, endian: self.endian }.number::<4>();
            self.is_held = !matches!(kind, Some(ATTR | FEATURE));
        }
        if self.is_held {
            return Ok(0);
        }
        (&self.record[self.given..]).read(buffer).inspect(|size| self.given += size)
    }
}
