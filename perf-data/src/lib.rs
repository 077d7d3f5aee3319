//! Reads the records of perf.data: a file, a pipe or a folder, compressed or not. It knows no index.

use input::{Opened, Part};
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, HardwareEventId, PerfEventType, RawEventRecord, RecordParseInfo, SamplingPolicy,
    SoftwareCounterType,
};
use linux_perf_data::{AttributeDescription, Feature, PerfFile, PerfFileReader, UserRecordType};
use order::{InOrder, Layouts};
use records::Parser;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io;
use std::ops::ControlFlow;
use stream::{Notes, WholeRecords};
use switch::SwitchFormat;

mod expansion;
mod fields;
mod header;
mod input;
mod order;
mod records;
mod sample;
mod stream;
mod switch;

pub use fields::Fields;
pub use header::{Clock, Header};
pub use input::{Input, is_perf_data};
pub use records::{Event, Mmap, Record};
pub use sample::{OFF_CPU_EVENT, Sample};
pub use stream::PIPE_HEADER_SIZE;
pub use switch::{SWITCH_EVENT, Switch};

/// Calls `visit` with each record, in the order of their times, until it breaks. Returns what was lost, a line each.
///
/// `on_read` is told the size of each piece that is read from a file.
pub fn read(
    input: Input<'_>,
    on_read: &dyn Fn(u64),
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> io::Result<Vec<String>> {
    let Opened { endian, is_pipe, parts, positions, formats, end } = input.open(on_read)?;
    let notes = Notes { formats: formats.into(), ..Notes::default() };
    let start_reading = |Part { start, records, max_round_size }| {
        let mut records = WholeRecords::new(start, records, max_round_size, endian, &notes);
        let described = PerfFileReader::parse_pipe(&mut records).map(|reader| reader.perf_file);
        described.map(|it| (it, records)).map_err(|error| fatal(error).unwrap_or_else(input::damaged))
    };
    let (descriptions, streams): (Vec<_>, Vec<_>) =
        parts.into_iter().map(start_reading).collect::<io::Result<_>>()?;
    let own = &descriptions[0];
    let described = end.as_ref().unwrap_or(own);
    if let Some(tracing_data) = described.feature_section_data(Feature::TRACING_DATA) {
        notes.switch_format.set(SwitchFormat::find(tracing_data));
    }
    let _ = visit(Record::Header(Header::of(described, own)));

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

    let events = describe_events(own, described, &positions, &notes);
    for (position, event) in own.event_attributes().iter().enumerate() {
        parser.event_of_id.extend(event.event_ids.iter().map(|&id| (id, position)));
    }
    let _ = visit(Record::Events(events.iter().map(|event| &*event.name).collect()));

    let by_event =
        own.event_attributes().iter().map(|event| RecordParseInfo::new(&event.attr, endian)).collect();
    let layouts = Layouts { by_event, event_of_id: parser.event_of_id.clone() };
    let streams = streams.into_iter().map(|records| InOrder::new(records, &layouts)).collect();
    let failure = each_record(streams, |record, event| {
        let flow = if record.record_type.is_builtin_type() {
            parser.switch_format = notes.switch_format.get();
            parser.parse(&record, &events[event], &events, &mut visit)
        } else if record.record_type == UserRecordType::PERF_HEADER_BUILD_ID.record_type() {
            parser.build_id(record.misc, Fields { rest: &record.data.as_slice(), endian }).map(&mut visit)
        } else {
            None
        };
        flow.unwrap_or(ControlFlow::Continue(()))
    });

    let mut losses = Vec::from_iter(match failure.err().map(|error| fatal(error.into())) {
        Some(Ok(error)) => return Err(error),
        Some(Err(error)) => {
            Some(format!("the recording is damaged ({error}), and only the samples before that are used"))
        }
        None if !is_pipe && end.is_none() => Some(
            "the recording was cut off: its whole samples are used, but the build IDs at its end are lost"
                .into(),
        ),
        None => notes.is_cut.get().then(|| "the recording was cut off: its whole samples are used".into()),
    });
    if let count @ 1.. = parser.damaged_records {
        losses.push(format!("{count} records are damaged"));
    }
    losses.extend(describe_lost_records(parser.lost_records));
    Ok(losses)
}

/// `own` has the events of the stream, and `positions` says where each is among those that are `described`.
fn describe_events(own: &PerfFile, described: &PerfFile, positions: &[usize], notes: &Notes) -> Vec<Event> {
    let describe = |(position, own): (usize, &AttributeDescription)| {
        let formats = notes.formats.borrow().get(position).copied().unwrap_or_default();
        let position = positions.get(position).copied().unwrap_or(position);
        let name = described.event_attributes().get(position).and_then(|event| event.name.clone());
        Event {
            name: name
                .or_else(|| usual_name(own.attr.type_).map(Into::into))
                .unwrap_or_else(|| format!("event{position}")),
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
    let mut events = Vec::from_iter(own.event_attributes().iter().enumerate().map(describe));
    // An event that was asked for twice counts everything twice.
    let mut times = HashMap::new();
    for event in &mut events {
        let time = *times.entry(event.name.clone()).and_modify(|time| *time += 1).or_insert(1);
        if time > 1 {
            event.name = format!("{}#{time}", event.name);
        }
    }
    events
}

/// For a recording that has lost the names at its end.
fn usual_name(event: PerfEventType) -> Option<&'static str> {
    Some(match event {
        PerfEventType::Hardware(HardwareEventId::CpuCycles, _) => "cycles",
        PerfEventType::Software(SoftwareCounterType::CpuClock) => "cpu-clock",
        PerfEventType::Software(SoftwareCounterType::TaskClock) => "task-clock",
        PerfEventType::Software(SoftwareCounterType::PageFaults) => "page-faults",
        _ => return None,
    })
}

/// What to tell the user if perf could not keep up.
pub fn describe_lost_records(count: u64) -> Option<String> {
    (count > 0).then(|| format!("perf lost {count} records as it ran; try a lower -F or a larger -m"))
}

/// Merges the records of several streams, by their times.
fn each_record(
    mut streams: Vec<InOrder<'_>>,
    mut visit: impl FnMut(RawEventRecord<'_>, usize) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut queue = BinaryHeap::from_iter((0..streams.len()).map(|part| Reverse((None, part))));
    while let Some(Reverse((_, part))) = queue.pop() {
        while let Some(time) = streams[part].next_time()? {
            if queue.peek().is_some_and(|Reverse(next)| (time, part) > *next) {
                queue.push(Reverse((time, part)));
                break;
            }
            let (record, event) = streams[part].take();
            if visit(record, event).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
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
