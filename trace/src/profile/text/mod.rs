//! Reads recordings that are text: `perf script`'s, bpftrace's maps, and folded stacks.

use super::error::Error;
use super::files::Files;
use super::recording::Recording;
use bpftrace::Maps;
use folded::Folded;
use perf_script::Script;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use symidx_base::text::{LineFeeds, decode_stream};
use symidx_perf_data::describe_lost_records;

mod bpftrace;
mod bpftrace_json;
mod folded;
mod frame;
mod heading;
mod perf_script;
mod prints;
mod sites;

const MAX_LINE_SIZE: usize = 1 << 20;
/// A recording has a frame within this many bytes of its start. Another kind of file need not be read to its end.
const MAX_PREAMBLE_SIZE: usize = 64 << 20;
/// This many lines tell the kinds apart.
const START_LINES: usize = 32;

fn no_recording() -> Error {
    let why = "not perf.data, the text of `perf script` or bpftrace, folded stacks, or a pprof profile";
    Error::Malformed(why.into())
}

/// Appends a line, or the start of one that is past the limit.
fn read_line(input: impl BufRead, line: &mut Vec<u8>) -> Result<bool, Error> {
    Ok(input.take(MAX_LINE_SIZE as u64 + 1).read_until(b'\n', line)? > 0)
}

pub fn read(input: impl Read, files: &mut Files, recording: &mut Recording) -> Result<(), Error> {
    Arc::make_mut(&mut files.provenance).has_names = true;
    let mut input = BufReader::with_capacity(64 << 10, LineFeeds::new(decode_stream(BufReader::new(input))?));
    let mut start = Vec::new();
    for _ in 0..START_LINES {
        read_line(&mut input, &mut start)?;
    }
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let text = String::from_utf8_lossy(start);
    let input = start.chain(input);
    if text
        .lines()
        .any(|line| line.starts_with("# Total Lost Samples:") || line.starts_with("# Event count ("))
    {
        return Err(Error::Malformed("it is the output of perf report; give perf.data itself".into()));
    }
    let has_frames = if text.lines().any(|line| line == "{" || line.starts_with("{\"")) {
        bpftrace_json::read(input, files, recording)?
    } else if folded::is_start(text.lines()) {
        let mut folded = Folded::default();
        each_line(input, |line, _| {
            folded.read_line(line, recording);
            folded.has_frames
        })?;
        folded.finish(recording)?;
        true
    } else {
        read_stacks(input, files, recording)?
    };
    if has_frames { Ok(()) } else { Err(no_recording()) }
}

/// `visit` is told whether the line has its end, and returns whether the text has had any frames.
fn each_line(mut input: impl BufRead, mut visit: impl FnMut(&str, bool) -> bool) -> Result<(), Error> {
    let mut line = Vec::new();
    let mut preamble_size = 0;
    let mut has_frames = false;
    while read_line(&mut input, &mut line)? {
        let has_end = line.pop_if(|last| *last == b'\n').is_some();
        if line.len() > MAX_LINE_SIZE && has_frames {
            return Err(Error::Malformed("a line is longer than 1 MiB".into()));
        }
        preamble_size += if has_frames { 0 } else { line.len() + 1 };
        if memchr::memchr(0, &line).is_some()
            || line.len() > MAX_LINE_SIZE
            || preamble_size > MAX_PREAMBLE_SIZE
        {
            return Err(no_recording());
        }
        // The check alone is much the faster.
        let text = str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Into::into);
        has_frames = visit(text.trim_start_matches('\u{feff}'), has_end);
        line.clear();
    }
    Ok(())
}

/// Reads perf's or bpftrace's, whichever has a frame first. Returns whether either has.
fn read_stacks(input: impl BufRead, files: &mut Files, recording: &mut Recording) -> Result<bool, Error> {
    let mut script = Script::default();
    let mut maps = Maps::default();
    let mut is_whole = true;
    each_line(input, |text, has_end| {
        // What is left of the last line may look like another name.
        is_whole = has_end
            || text.trim_end().ends_with(')')
            || text.trim_start().starts_with(']')
            || text.trim().is_empty();
        if is_whole && (script.has_frames || !maps.read_line(text, files, recording)) && !maps.has_frames {
            script.read_line(text, files, recording);
        }
        script.has_frames || maps.has_frames
    })?;
    if is_whole && !maps.is_in_entry() {
        script.end_sample(files, recording);
    } else {
        recording.warn_of_loss("the text was cut off: its whole samples are used");
    }
    if script.has_samples && !script.has_frames {
        let why = "its samples have no addresses; record with -g, or run perf script with -F +ip,+sym,+dso";
        return Err(Error::Empty(why.into()));
    }
    describe_lost_records(script.lost_records).into_iter().for_each(|loss| recording.warn_of_loss(loss));
    Ok(maps.finish(recording) || script.has_frames)
}
