//! The lines that follow a line of the input: source text and instructions.

use super::output::Decoded;
use crate::decode::code::Listing;
use crate::decode::scan::without_line_end;

/// A line with more than this to follow it is broken, so that memory stays bounded.
const MAX_SIZE: usize = 1 << 20;

/// Gathers them until the input's line ends. Each comes after an LF.
#[derive(Default)]
pub struct Appendix(Vec<u8>);

impl Appendix {
    pub fn add(&mut self, decoded: &Decoded<'_>, listing: Option<&Listing>) {
        let mut last = &b""[..];
        for source in decoded.sites.iter().flatten().map(|note| decoded.notes.text(note.source)) {
            // Some machines print a frame twice: by its address and by its name.
            if !source.is_empty() && source != std::mem::replace(&mut last, source) {
                self.0.extend_from_slice(source);
            }
        }
        self.0.extend(listing.map(Listing::to_string).unwrap_or_default().bytes());
    }

    /// To be called after each piece, `raw`, has been written to `out`.
    pub fn write(&mut self, raw: &[u8], ends_line: bool, out: &mut Vec<u8>) {
        if self.0.is_empty() || !ends_line && self.0.len() < MAX_SIZE {
            return;
        }
        let line_end = &raw[without_line_end(raw).len()..];
        let newline: &[u8] = if line_end.ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
        if !line_end.ends_with(b"\n") {
            out.push(b'\n');
        }
        for line in self.0[1..].split(|&byte| byte == b'\n') {
            out.extend_from_slice(line);
            out.extend_from_slice(newline);
        }
        self.0.clear();
    }
}
