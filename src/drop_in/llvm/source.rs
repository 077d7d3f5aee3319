//! The lines of source that `--print-source-context-lines` adds to a frame.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use symidx_symbolizer::printable;

/// How much of a source file is read.
const MAX_SIZE: u64 = 16 << 20;

/// `count` numbered lines around `line`; none if the file cannot be read.
pub fn context(path: &str, line: u32, count: u64) -> String {
    // Debug info can name a device or a FIFO.
    let file = (count > 0 && Path::new(path).is_file()).then(|| File::open(path).ok()).flatten();
    let Some(file) = file else { return String::new() };
    let first = u64::from(line).saturating_sub(count / 2).max(1);
    let last = first.saturating_add(count - 1);
    // The original's column is a digit short when the last line is a power of ten.
    let width = (last - 1).checked_ilog10().map_or(0, |log| log as usize + 1);
    let lines = (1..=last).zip(BufReader::new(file.take(MAX_SIZE)).split(b'\n').map_while(Result::ok));
    let mut context = String::new();
    for (number, text) in lines.filter(|(number, _)| *number >= first) {
        let text = String::from_utf8_lossy(text.strip_suffix(b"\r").unwrap_or(&text));
        let text: Vec<_> = text.split('\t').map(printable).collect();
        let mark = if number == u64::from(line) { '>' } else { ' ' };
        context += &format!("{number:width$} {mark}: {}\n", text.join("\t"));
    }
    context
}
