//! Reads perf.data, in its file and pipe forms, compressed or not.

mod expansion;
mod fields;
mod machine;
mod records;
mod sample;
mod stacks;
mod stream;

pub use stream::PIPE_HEADER_SIZE;

use super::error::Error;
use super::files::Files;
use super::options::{Filter, Options};
use super::recording::Recording;
use fields::Fields;
use linux_perf_data::linux_perf_event_reader::{RecordType, SamplingPolicy};
use linux_perf_data::{
    AttributeDescription, Endianness, Feature, PerfFile, PerfFileReader, PerfFileRecord, UserRecordType,
};
use records::{Event, Records};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use stream::{FileParts, WholeRecords, split_file};
use symidx_symbolizer::kernel::Layout;
use symidx_symbolizer::{Indexer, Store, WarningKind};

const LITTLE_MAGIC: &[u8] = b"PERFILE2";
const BIG_MAGIC: &[u8] = b"2ELIFREP";

pub fn is_perf_data(start: &[u8]) -> bool {
    start.starts_with(LITTLE_MAGIC) || start.starts_with(BIG_MAGIC)
}

/// `start` is the first [`PIPE_HEADER_SIZE`] bytes, which have been read from `file`.
pub(super) fn read(
    start: &[u8],
    file: File,
    options: &Options,
    files: &mut Files,
    recording: &mut Recording<'_>,
) -> Result<(), Error> {
    read_records(start, file, options, Records::new(files, recording), true)
}

/// Where the recorded kernel and its modules were. `start` is as for [`read`].
pub fn read_layout(start: &[u8], file: File) -> Result<Layout, Error> {
    let (options, filter) = (Options::new(Indexer::new(Store::empty())), Filter::default());
    let (mut files, mut recording) = (Files::new(&options, None), Recording::new(&filter));
    read_records(start, file, &options, Records::new(&mut files, &mut recording), false)?;
    if recording.layout.slide.is_none() {
        let why = "it does not say where the kernel was loaded; record as root, and with the kernel included";
        return Err(Error::Empty(why.into()));
    }
    Ok(recording.layout)
}

/// perf writes the kernel's mappings before any sample, so `wants_samples` false reads little.
fn read_records(
    start: &[u8],
    file: File,
    options: &Options,
    mut records: Records<'_, '_>,
    wants_samples: bool,
) -> Result<(), Error> {
    let damaged = |why: &dyn std::fmt::Display| Error::Malformed(format!("damaged perf.data: {why}"));
    let endian =
        if start.starts_with(LITTLE_MAGIC) { Endianness::LittleEndian } else { Endianness::BigEndian };
    let is_pipe = Fields { rest: &start[LITTLE_MAGIC.len()..], endian }.word() == Some(PIPE_HEADER_SIZE);
    let parts = match is_pipe {
        true => {
            FileParts { start: start.into(), events: Vec::new(), records: file.take(u64::MAX), end: None }
        }
        false => split_file(seekable(start, file)?, endian)
            .ok_or_else(|| damaged(&"its header is cut short, or makes no sense"))?,
    };
    let is_cut = Cell::new(false);
    let stream = WholeRecords::new(parts.start, options.watched(parts.records), endian, &is_cut);
    let PerfFileReader { mut perf_file, mut record_iter } =
        PerfFileReader::parse_pipe(stream).map_err(|error| fatal(error).unwrap_or_else(|it| damaged(&it)))?;
    let described = parts.end.as_ref().unwrap_or(&perf_file);
    if described.feature_section_data(Feature::DIR_FORMAT).is_some() {
        return Err(Error::Malformed(
            "it is part of a folder from `perf record --threads`; give it `perf script`'s text instead"
                .into(),
        ));
    }
    read_description(described, &mut records);
    let describe = |(position, own): (usize, &AttributeDescription)| {
        let position = parts.events.get(position).copied().unwrap_or(position);
        let name = described.event_attributes().get(position).and_then(|event| event.name.clone());
        let period =
            if let SamplingPolicy::Period(period) = own.attr.sampling_policy { period.get() } else { 1 };
        Event {
            name: name.unwrap_or_else(|| format!("event{position}")),
            max_depth: own.attr.sample_max_stack.into(),
            period,
        }
    };
    let events: Vec<_> = perf_file.event_attributes().iter().enumerate().map(describe).collect();

    let mut failure = None;
    while let Some(record) = record_iter.next_record(&mut perf_file).unwrap_or_else(|error| {
        failure = Some(error);
        None
    }) {
        match record {
            PerfFileRecord::EventRecord { record, .. }
                if record.record_type == RecordType::SAMPLE && !wants_samples =>
            {
                break;
            }
            PerfFileRecord::EventRecord { attr_index, record } => records.apply(&record, &events[attr_index]),
            PerfFileRecord::UserRecord(it) if it.record_type == UserRecordType::PERF_HEADER_BUILD_ID => {
                records.add_build_id(it.misc, Fields { rest: &it.data.as_slice(), endian });
            }
            PerfFileRecord::UserRecord(_) => {}
        }
    }

    let Records { recording, lost_samples, damaged_records, .. } = records;
    match failure.map(fatal) {
        Some(Ok(error)) => return Err(error),
        Some(Err(error)) => recording.warn(
            WarningKind::Incomplete,
            format_args!("the recording is damaged ({error}), and only the samples before that are used"),
        ),
        None if !is_pipe && parts.end.is_none() => recording.warn(
            WarningKind::Incomplete,
            "the recording was cut off: its whole samples are used, but the build IDs at its end are lost",
        ),
        None if is_cut.get() => {
            recording.warn(WarningKind::Incomplete, "the recording was cut off: its whole samples are used")
        }
        None => {}
    }
    if damaged_records > 0 {
        recording.warn(WarningKind::Incomplete, format_args!("{damaged_records} records are damaged"));
    }
    if lost_samples > 0 {
        recording.warn(
            WarningKind::Incomplete,
            format_args!("perf lost {lost_samples} records as it ran; try a lower -F or a larger -m"),
        );
    }
    Ok(())
}

/// The error for a failure to read, or for a limit. Mere damage is given back.
fn fatal(error: linux_perf_data::Error) -> Result<Error, linux_perf_data::Error> {
    match error {
        linux_perf_data::Error::IoError(error)
            if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::FileTooLarge =>
        {
            Ok(error.into())
        }
        damage => Err(damage),
    }
}

/// The file form has what is needed first at its end, so a pipe of one is copied.
fn seekable(start: &[u8], mut file: File) -> io::Result<File> {
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    copy.write_all(start)?;
    io::copy(&mut file, &mut copy).map(|_| copy)
}

fn read_description(described: &PerfFile, records: &mut Records<'_, '_>) {
    let text = |found: Result<Option<&str>, _>| found.ok().flatten().map(str::to_owned);
    (records.architecture, records.recording.layout.release) =
        (text(described.arch()), text(described.os_release()));
    let own_name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    records.files.is_from_here =
        text(described.hostname()).zip(own_name).is_none_or(|(name, own)| name == own.trim_end());

    // The crate's own list keeps one ID for each path, even if perf saw several.
    let mut list = Fields {
        rest: described.feature_section_data(Feature::BUILD_ID).unwrap_or_default(),
        endian: described.endian(),
    };
    let mut next = || {
        let (_, misc, size) = (list.number::<4>()?, list.number::<2>()?, list.number::<2>()?);
        Some((misc as u16, Fields { rest: list.bytes(size.checked_sub(8)?)?, ..list }))
    };
    while let Some((misc, body)) = next() {
        records.add_build_id(misc, body);
    }
}
