//! Reads the records of perf.data, in its file and pipe forms, compressed or not. It knows no index.

mod expansion;
mod fields;
mod records;
mod sample;
mod stream;

pub use fields::Fields;
pub use records::{Event, Mmap, Record};
pub use sample::Sample;
pub use stream::PIPE_HEADER_SIZE;

use linux_perf_data::linux_perf_event_reader::{AttrFlags, SamplingPolicy};
use linux_perf_data::{
    AttributeDescription, Endianness, Feature, PerfFileReader, PerfFileRecord, UserRecordType,
};
use records::Parser;
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use stream::{FileParts, WholeRecords, split_file};

const LITTLE_MAGIC: &[u8] = b"PERFILE2";
const BIG_MAGIC: &[u8] = b"2ELIFREP";

/// Whether a file that starts with `start` is one.
pub fn is_perf_data(start: &[u8]) -> bool {
    start.starts_with(LITTLE_MAGIC) || start.starts_with(BIG_MAGIC)
}

/// Calls `visit` with each record, in the order of their times, until it breaks. Returns what was lost, a line each.
///
/// `start` is the first [`PIPE_HEADER_SIZE`] bytes, which have been read from `file`. The rest is read through `watch`.
pub fn read<R: Read>(
    start: &[u8],
    file: File,
    watch: impl FnOnce(io::Take<File>) -> R,
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> io::Result<Vec<String>> {
    let refused = |why: String| io::Error::new(io::ErrorKind::InvalidData, why);
    let damaged = |why: &dyn std::fmt::Display| refused(format!("damaged perf.data: {why}"));
    let endian =
        if start.starts_with(LITTLE_MAGIC) { Endianness::LittleEndian } else { Endianness::BigEndian };
    let is_pipe = Fields { rest: &start[LITTLE_MAGIC.len()..], endian }.word() == Some(PIPE_HEADER_SIZE);
    let parts = match is_pipe {
        true => FileParts {
            start: start.into(),
            events: Vec::new(),
            formats: Vec::new(),
            records: file.take(u64::MAX),
            end: None,
        },
        false => split_file(seekable(start, file)?, endian)
            .ok_or_else(|| damaged(&"its header is cut short, or makes no sense"))?,
    };
    let is_cut = Cell::new(false);
    let formats = RefCell::new(parts.formats);
    let stream = WholeRecords::new(parts.start, watch(parts.records), endian, &is_cut, &formats);
    let PerfFileReader { mut perf_file, mut record_iter } =
        PerfFileReader::parse_pipe(stream).map_err(|error| fatal(error).unwrap_or_else(|it| damaged(&it)))?;
    let described = parts.end.as_ref().unwrap_or(&perf_file);
    if described.feature_section_data(Feature::DIR_FORMAT).is_some() {
        return Err(refused(
            "it is part of a folder from `perf record --threads`; give it `perf script`'s text instead"
                .into(),
        ));
    }
    let [architecture, release, hostname] =
        [described.arch(), described.os_release(), described.hostname()].map(|text| text.ok().flatten());
    let _ = visit(Record::Header { architecture, release, hostname });

    // The crate's own list keeps one ID for each path, even if perf saw several.
    let mut parser = Parser::default();
    let mut list =
        Fields { rest: described.feature_section_data(Feature::BUILD_ID).unwrap_or_default(), endian };
    let mut next_id = || {
        let (_, misc, size) = (list.number::<4>()?, list.number::<2>()?, list.number::<2>()?);
        Some((misc as u16, Fields { rest: list.bytes(size.checked_sub(8)?)?, endian }))
    };
    while let Some((misc, body)) = next_id() {
        let _ = parser.build_id(misc, body).map(&mut visit);
    }

    let describe = |(position, own): (usize, &AttributeDescription)| {
        let formats = formats.borrow().get(position).copied().unwrap_or_default();
        let position = parts.events.get(position).copied().unwrap_or(position);
        let name = described.event_attributes().get(position).and_then(|event| event.name.clone());
        Event {
            name: name.unwrap_or_else(|| format!("event{position}")),
            max_depth: own.attr.sample_max_stack.into(),
            period: if let SamplingPolicy::Period(period) = own.attr.sampling_policy {
                period.get()
            } else {
                1
            },
            register_mask: own.attr.sample_regs_user,
            formats,
            is_inherited: own.attr.flags.contains(AttrFlags::INHERIT),
        }
    };
    let events: Vec<_> = perf_file.event_attributes().iter().enumerate().map(describe).collect();
    for (position, event) in perf_file.event_attributes().iter().enumerate() {
        parser.event_of_id.extend(event.event_ids.iter().map(|&id| (id, position)));
    }
    let _ = visit(Record::Events(events.iter().map(|event| &*event.name).collect()));

    let failure = loop {
        let flow = match record_iter.next_record(&mut perf_file) {
            Err(error) => break Some(error),
            Ok(None) => break None,
            Ok(Some(PerfFileRecord::EventRecord { attr_index, record })) => {
                parser.parse(&record, &events[attr_index], &events, &mut visit)
            }
            Ok(Some(PerfFileRecord::UserRecord(it)))
                if it.record_type == UserRecordType::PERF_HEADER_BUILD_ID =>
            {
                parser.build_id(it.misc, Fields { rest: &it.data.as_slice(), endian }).map(&mut visit)
            }
            Ok(Some(_)) => None,
        };
        if flow.is_some_and(|flow| flow.is_break()) {
            break None;
        }
    };

    let mut losses = Vec::from_iter(match failure.map(fatal) {
        Some(Ok(error)) => return Err(error),
        Some(Err(error)) => {
            Some(format!("the recording is damaged ({error}), and only the samples before that are used"))
        }
        None if !is_pipe && parts.end.is_none() => Some(
            "the recording was cut off: its whole samples are used, but the build IDs at its end are lost"
                .into(),
        ),
        None => is_cut.get().then(|| "the recording was cut off: its whole samples are used".into()),
    });
    if let count @ 1.. = parser.damaged_records {
        losses.push(format!("{count} records are damaged"));
    }
    if let count @ 1.. = parser.lost_records {
        losses.push(format!("perf lost {count} records as it ran; try a lower -F or a larger -m"));
    }
    Ok(losses)
}

/// The error for a failure to read, or for a limit. Mere damage is given back.
fn fatal(error: linux_perf_data::Error) -> Result<io::Error, linux_perf_data::Error> {
    match error {
        linux_perf_data::Error::IoError(error)
            if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::FileTooLarge =>
        {
            Ok(error)
        }
        damage => Err(damage),
    }
}

/// The file form has what is needed first at its end, so a pipe of one is copied.
fn seekable(start: &[u8], mut file: File) -> io::Result<File> {
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = || {
        let mut copy = tempfile::tempfile()?;
        copy.write_all(start)?;
        io::copy(&mut file, &mut copy).map(|_| copy)
    };
    copy().map_err(|error: io::Error| {
        io::Error::new(
            error.kind(),
            format!("cannot keep a copy in {}: {}", std::env::temp_dir().display(), error.kind()),
        )
    })
}
