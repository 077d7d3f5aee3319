//! A profile in pprof's format.

use super::model::Profile;
use super::recording::Numbered;
use crate::pprof::{self, Function, Line, Location, Mapping, Resolution, put_field};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use std::io::{self, Write};

const SAMPLE_TYPE: u64 = 1;

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

/// A sample's type and unit, or a label's key and text.
#[derive(Message)]
struct Pair(#[prost(uint64, tag = "1")] u64, #[prost(uint64, tag = "2")] u64);

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_ids: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Pair>,
}

impl Profile {
    /// The profile as pprof reads it, compressed with gzip.
    ///
    /// Each sample has its count, how much of its event that stands for, and the labels `comm` and `event`.
    pub fn to_pprof(&self) -> io::Result<Vec<u8>> {
        let (kind, unit) = if self.measure.is_time() { ("cpu", "nanoseconds") } else { ("events", "count") };
        let words = ["samples", "count", kind, unit, "comm", "event"];
        let [samples, count, kind, unit, command, event] =
            std::array::from_fn(|at| (self.strings.len() + at) as u64);
        let mut out = Header {
            duration_nanos: self.measure.duration.map_or(0, |it| it.as_nanos() as u64),
            default_sample_type: if self.measure.is_period { kind } else { samples },
        }
        .encode_to_vec();
        let mut put = |field: u64, message: Vec<u8>| put_field(&mut out, field, &[&message]);
        put(SAMPLE_TYPE, Pair(samples, count).encode_to_vec());
        put(SAMPLE_TYPE, Pair(kind, unit).encode_to_vec());
        for stack in &self.stacks {
            let labels = [Pair(command, stack.command.into()), Pair(event, stack.event.into())];
            let sample = Sample {
                location_ids: stack.locations.iter().map(|&position| u64::from(position) + 1).collect(),
                values: [stack.weight.samples, stack.weight.period]
                    .map(|it| it.try_into().unwrap_or(i64::MAX))
                    .into(),
                labels: labels.into_iter().filter(|label| label.1 != 0).collect(),
            };
            put(pprof::SAMPLE, sample.encode_to_vec());
        }
        // With every flag set, pprof does not try its own luck with whatever file is at the path.
        let resolved = Resolution {
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        };
        for (module, id) in self.modules.iter().zip(1..) {
            let filename = module.path.into();
            let build_id = module.build_id.into();
            let mapping = Mapping { id, start: 0, limit: u64::MAX, file_offset: 0, filename, build_id };
            put(pprof::MAPPING, [mapping.encode_to_vec(), resolved.encode_to_vec()].concat());
        }
        let mut functions = Numbered::default();
        for (location, id) in self.locations.iter().zip(1..) {
            let lines = location.calls.iter().map(|call| {
                let name = call.full_name.into();
                let system_name = call.mangled_name.into();
                let filename = call.file.into();
                let function =
                    Function { id: 0, name, system_name, filename, start_line: call.start_line.into() };
                Line {
                    function_id: functions.insert_full(function).0 as u64 + 1,
                    line: call.line.into(),
                    column: call.column.into(),
                }
            });
            let mapping_id = location.module as u64 + 1;
            let address = location.address;
            put(
                pprof::LOCATION,
                Location { id, mapping_id, address, lines: lines.collect() }.encode_to_vec(),
            );
        }
        functions
            .into_iter()
            .zip(1..)
            .for_each(|(it, id)| put(pprof::FUNCTION, Function { id, ..it }.encode_to_vec()));
        self.strings.iter().map(String::as_str).chain(words).for_each(|text| put(pprof::STRING, text.into()));

        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&out)?;
        encoder.finish()
    }
}
