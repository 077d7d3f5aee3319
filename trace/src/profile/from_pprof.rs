//! A pprof profile as a recording. Each of its types of value is an event.

use super::error::Error;
use super::files::Files;
use super::frame::{RawFrame, RecordedCall, RecordedName, Site, Weight};
use super::model::{EVENTS, NANOSECONDS, stand_in_for};
use super::options::Options;
use super::recording::{Heading, Recording};
use crate::pprof::{self, Location, Whole};
use foldhash::HashMap;
use prost::Message;
use std::borrow::Cow;
use std::io::{BufReader, Read};
use std::time::Duration;
use symidx_base::text::is_mangled;
use symidx_model::{is_kernel_address, is_kernel_image};
use symidx_symbolizer::AddressKind;

/// The type of value that counts samples.
const SAMPLES: &str = "samples";

fn text(profile: &Whole, index: u64) -> Cow<'_, str> {
    String::from_utf8_lossy(profile.strings.get(index as usize).map_or(&[], |it| it))
}

pub fn read(
    input: impl Read,
    options: &Options,
    files: &mut Files,
    recording: &mut Recording,
) -> Result<(), Error> {
    let completion = pprof::Options {
        layout: options.layout.clone(),
        kernel_root: options.kernel_root.clone(),
        written_at: files.provenance.time,
        root: options.root.clone(),
        ..pprof::Options::new(options.indexer.clone())
    };
    let completed = pprof::complete(BufReader::new(input), &completion).map_err(|error| match error {
        pprof::Error::Io(error) => Error::Io(error),
        other => Error::Malformed(other.to_string()),
    })?;
    recording.warnings.extend(completed.warnings);
    let profile = &Whole::decode(&completed.bytes[..])
        .map_err(|error| Error::Malformed(format!("not a pprof profile: {error}")))?;
    recording.stated_duration = Some(Duration::from_nanos(profile.duration_nanos)).filter(|it| !it.is_zero());
    let frames = number_frames(profile, files, recording);

    let types =
        Vec::from_iter(profile.sample_types.iter().map(|it| [it.kind, it.unit].map(|it| text(profile, it))));
    let counts = types.iter().position(|[kind, _]| kind == SAMPLES);
    // To pprof, the last is the default. A count of samples goes with each of the others.
    let mut columns =
        Vec::from_iter((0..types.len()).rev().filter(|&it| Some(it) != counts || types.len() == 1));
    let default = types.iter().position(|[kind, _]| *kind == text(profile, profile.default_sample_type));
    columns.sort_by_key(|&column| Some(column) != default);
    let is_counted = default.is_some() && default == counts;
    let mut stack = Vec::new();
    for sample in &profile.samples {
        let label =
            |wanted: &[&str]| sample.labels.iter().find(|it| wanted.contains(&&*text(profile, it.key)));
        let command = label(&["comm", "thread_name", "thread name"])
            .map(|it| text(profile, it.text))
            .unwrap_or_default();
        let ids = [&["pid"], &["tid"]].map(|key| label(key).map(|it| it.number as u32));
        let own_event = label(&["event"]).filter(|_| columns.len() == 1).map(|it| text(profile, it.text));
        stack.clear();
        stack.extend(sample.location_ids.iter().filter_map(|id| frames.get(id)));
        let value = |column: usize| {
            let why = "it has negative values, as a difference has; give the two profiles, one with --base";
            u64::try_from(sample.values.get(column).copied().unwrap_or(0))
                .map_err(|_| Error::Malformed(why.into()))
        };
        for &column in &columns {
            let [kind, unit] = &types[column];
            let event = own_event.as_deref().unwrap_or(kind);
            if !is_counted && Some(column) != counts {
                let unit = [("nanoseconds", NANOSECONDS), ("count", EVENTS)]
                    .iter()
                    .find(|it| it.0 == unit)
                    .map_or(&**unit, |it| it.1);
                recording.events.set_unit(event, unit);
            }
            let weight = Weight { samples: counts.map_or(Ok(1), value)?, period: value(column)? };
            let heading = Heading { command: &command, event, ids, ..Heading::default() };
            if let Some(taken) = (weight.period > 0).then(|| recording.begin(heading)).flatten() {
                recording.add(taken, &stack, weight);
            }
        }
    }
    Ok(())
}

/// The recording's number for each location, by its ID.
fn number_frames(profile: &Whole, files: &mut Files, recording: &mut Recording) -> HashMap<u64, u32> {
    let functions = HashMap::from_iter(profile.functions.iter().map(|it| (it.id, it)));
    let paths = HashMap::from_iter(profile.mappings.iter().map(|it| (it.id, text(profile, it.filename))));
    let number = |location: &Location| {
        let path = paths.get(&location.mapping_id).map_or("", |path| path);
        let calls = location.lines.iter().filter_map(|line| {
            let function = functions.get(&line.function_id)?;
            let names = [function.name, function.system_name].map(|it| text(profile, it));
            let is_mangled = is_mangled(names[1].as_bytes());
            let name = &names[usize::from(is_mangled || names[0].is_empty())];
            (!name.is_empty()).then(|| RecordedCall {
                name: name.to_string(),
                file: text(profile, function.filename).into(),
                line: line.line.try_into().unwrap_or(0),
                start_line: function.start_line.try_into().unwrap_or(0),
            })
        });
        let mut inlined = Vec::from_iter(calls);
        let function = inlined.pop().unwrap_or_else(|| RecordedCall::named(stand_in_for(path)));
        let is_kernel = path == "kernel" || is_kernel_image(path) || is_kernel_address(location.address);
        let site = match path {
            _ if is_kernel => Site::SomewhereIn { file: None },
            "" => Site::Nowhere,
            _ => Site::SomewhereIn { file: Some(files.add_named(path, None).id()) },
        };
        let recorded_name = Some(RecordedName::settled(function, inlined));
        (location.id, recording.number(RawFrame { site, kind: AddressKind::Instruction, recorded_name }))
    };
    profile.locations.iter().map(number).collect()
}
