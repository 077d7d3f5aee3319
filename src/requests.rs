//! Standard input as requests, one on each line.

use crate::messages;
use anyhow::{Context, Result};
use std::io::{self, BufRead, BufReader, Read, Write};
use symidx_base::text::{LineFeeds, decode_stream};

/// A longer line is answered as an empty one, and is not held in memory.
const MAX_LINE: u64 = 1 << 20;
/// Files that were joined have a byte-order mark at the start of each.
const MARK: &str = "\u{feff}";

/// Answers each line, trimmed, before waiting for the next.
pub fn serve<W: Write>(out: &mut W, mut answer: impl FnMut(&[u8], &mut W) -> Result<()>) -> Result<()> {
    serve_from(io::stdin().lock(), out, |lines, out| {
        let mut lines = lines.split_inclusive(|&byte| byte == b'\n');
        lines
            .try_for_each(|line| answer(line.strip_prefix(MARK.as_bytes()).unwrap_or(line).trim_ascii(), out))
    })
}

/// As [`serve`], for a list that a person may have saved in UTF-16, or with any line ends.
///
/// `answer` gets all the lines that have come so far at once.
pub fn serve_text<W: Write>(
    out: &mut W,
    mut answer: impl FnMut(&[&str], &mut W) -> Result<()>,
) -> Result<()> {
    serve_from(
        LineFeeds::new(decode_stream(io::stdin().lock()).context("standard input")?),
        out,
        |lines, out| {
            let text = String::from_utf8_lossy(lines);
            let lines: Vec<_> =
                text.lines().map(|line| line.strip_prefix(MARK).unwrap_or(line).trim()).collect();
            answer(&lines, out)
        },
    )
}

/// Passes on whole lines, as many at a time as have come.
fn serve_from<W: Write>(
    input: impl Read,
    out: &mut W,
    mut answer: impl FnMut(&[u8], &mut W) -> Result<()>,
) -> Result<()> {
    let mut input = BufReader::new(input);
    let mut lines = Vec::new();
    loop {
        // The caller may be waiting for the last answer before it sends more.
        out.flush()?;
        lines.clear();
        if (&mut input).take(MAX_LINE).read_until(b'\n', &mut lines).context("standard input")? == 0 {
            return Ok(());
        }
        if lines.len() as u64 == MAX_LINE && !lines.ends_with(b"\n") {
            messages::warning(format_args!("standard input: a line is over {} MiB", MAX_LINE >> 20));
            input.skip_until(b'\n').context("standard input")?;
            lines = b"\n".into();
        }
        let at_hand = input.buffer().iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        lines.extend_from_slice(&input.buffer()[..at_hand]);
        input.consume(at_hand);
        answer(&lines, out)?;
    }
}
