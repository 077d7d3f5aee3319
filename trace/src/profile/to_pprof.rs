//! A profile in pprof's format.

use super::frame::Numbered;
use super::model::{EVENTS, NANOSECONDS, Origin, Profile};
use crate::chain_form::is_library;
use crate::pprof::{
    self, Function, Label, Line, Location, Mapping, Resolution, Sample, ValueType, Whole, put_field,
};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use std::io::{self, Write};
use symidx_perf_data::OFF_CPU_EVENT;

/// To pprof, a mapping from 0 to 2^64 holds link-time addresses. With any other end, they are offsets in its file.
const END_OF_OFFSETS: u64 = 1 << 47;

impl Profile {
    /// The profile as pprof reads it, compressed with gzip.
    ///
    /// Each sample has its count, how much of its event that stands for, and the labels `comm` and `event`.
    pub fn to_pprof(&self) -> io::Result<Vec<u8>> {
        let (kind, unit) = match (&*self.measure.event, &*self.measure.period_unit) {
            (OFF_CPU_EVENT, _) => ("off_cpu", "nanoseconds"),
            (_, NANOSECONDS) => ("cpu", "nanoseconds"),
            (_, EVENTS) => ("events", "count"),
            other => other,
        };
        let words = ["samples", "count", kind, unit, "comm", "event"];
        let [samples, count, kind, unit, command, event] =
            std::array::from_fn(|at| (self.strings.len() + at) as u64);
        let mut out = Whole {
            sample_types: vec![ValueType { kind: samples, unit: count }, ValueType { kind, unit }],
            duration_nanos: self.measure.duration.map_or(0, |it| it.as_nanos() as u64),
            default_sample_type: if self.measure.is_period { kind } else { samples },
            ..Whole::default()
        }
        .encode_to_vec();
        let mut put = |field: u64, message: Vec<u8>| put_field(&mut out, field, &[&message]);
        for stack in &self.stacks {
            let labels = [(command, stack.command), (event, stack.event)].map(|(key, text)| Label {
                key,
                text: text.into(),
                number: 0,
            });
            let sample = Sample {
                location_ids: self
                    .locations_of(stack)
                    .iter()
                    .map(|&position| u64::from(position) + 1)
                    .collect(),
                values: [stack.weight.samples, stack.weight.period]
                    .map(|it| it.try_into().unwrap_or(i64::MAX))
                    .into(),
                labels: labels.into_iter().filter(|label| label.text != 0).collect(),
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
        let program = self.program();
        let mut modules = Vec::from_iter(self.modules.iter().zip(1..));
        // pprof takes the first for the program.
        modules.sort_by_key(|&(_, id)| Some(id as usize - 1) != program);
        for (module, id) in modules {
            let limit = if module.is_linked { u64::MAX } else { END_OF_OFFSETS };
            let filename = module.path.into();
            let build_id = module.build_id.into();
            let mapping = Mapping { id, start: 0, limit, file_offset: 0, filename, build_id };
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

    /// The module that is in most samples, of those that are a process's and no library, if there are any.
    fn program(&self) -> Option<usize> {
        let mut weights = vec![(0u64, usize::MAX); self.modules.len()];
        let mut ranks = vec![0; self.modules.len()];
        for (position, stack) in self.stacks.iter().enumerate() {
            for location in self.locations_of(stack).iter().map(|&it| &self.locations[it as usize]) {
                let (weight, last) = &mut weights[location.module];
                if std::mem::replace(last, position) != position {
                    *weight = weight.saturating_add(stack.weight.samples);
                    let path = self.text(self.modules[location.module].path);
                    let is_file = location.origin == Origin::Process && path.contains('/');
                    ranks[location.module] = u8::from(is_file) + u8::from(is_file && !is_library(path));
                }
            }
        }
        (0..self.modules.len()).max_by_key(|&module| (ranks[module], weights[module].0))
    }
}
