//! Reads recordings that are text: `perf script`'s, and bpftrace's maps.

use super::error::Error;
use super::files::Files;
use super::recording::Recording;
use bpftrace::Maps;
use perf_script::Script;
use std::io::{BufRead, BufReader, Read};
use symidx_base::text::{LineFeeds, decode_stream};

mod bpftrace;
mod frame;
mod perf_script;

const MAX_LINE_SIZE: usize = 1 << 20;
/// A recording has a frame within this many bytes of its start. Another kind of file need not be read to its end.
const MAX_PREAMBLE_SIZE: usize = 64 << 20;

fn no_recording() -> Error {
    Error::Malformed("not perf.data, and not the stacks that `perf script` or bpftrace prints".into())
}

pub fn read(input: impl Read, files: &mut Files, recording: &mut Recording) -> Result<(), Error> {
    let mut input = BufReader::new(LineFeeds::new(decode_stream(BufReader::new(input))?));
    let mut script = Script::default();
    let mut maps = Maps::default();
    let mut line = Vec::new();
    let mut preamble_size = 0;
    let mut is_whole = true;
    while (&mut input).take(MAX_LINE_SIZE as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        let has_end = line.pop_if(|last| *last == b'\n').is_some();
        if line.len() > MAX_LINE_SIZE && (script.has_frames || maps.has_frames) {
            return Err(Error::Malformed("a line is longer than 1 MiB".into()));
        }
        if line.contains(&0) || line.len() > MAX_LINE_SIZE {
            return Err(no_recording());
        }
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}');
        // What is left of the last line may look like another name.
        is_whole = has_end
            || text.trim_end().ends_with(')')
            || text.trim_start().starts_with(']')
            || text.trim().is_empty();
        if is_whole && (script.has_frames || !maps.read_line(text, files, recording)) && !maps.has_frames {
            script.read_line(text, files, recording);
        }
        preamble_size += if script.has_frames || maps.has_frames { 0 } else { line.len() + 1 };
        if preamble_size > MAX_PREAMBLE_SIZE {
            return Err(no_recording());
        }
        line.clear();
    }
    if !script.has_frames && !maps.has_frames {
        return Err(no_recording());
    }
    if is_whole && !maps.is_in_entry() {
        script.end_sample(recording);
    } else {
        recording.warn(
            symidx_symbolizer::WarningKind::Incomplete,
            "the text was cut off: its whole samples are used",
        );
    }
    Ok(())
}
