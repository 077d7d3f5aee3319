//! Writes lines with their notes.

use super::notes::{Note, Notes};
use super::wording::append_note;
use super::writer::Draft;
use crate::decode::code::Listing;
use crate::decode::scan::{Scanner, without_line_end};
use std::io::Write;
use symidx_symbolizer::report::to_json;

/// A piece of a line, and the answer to each of its sites and branches.
pub struct Decoded<'a> {
    pub raw: &'a [u8],
    pub scanner: &'a Scanner,
    pub notes: &'a Notes,
    pub sites: &'a [Option<Note>],
    /// The ends of each branch, newest first.
    pub branches: &'a [[Note; 2]],
}

impl Decoded<'_> {
    /// `line` is the line of the input that the piece is in.
    pub fn write_text(&self, line: &[u8], draft: &mut Draft) {
        let (mut written, size) = (0, without_line_end(self.raw).len());
        for (site, note) in self.scanner.scan.sites.iter().zip(self.sites) {
            let Some(note) = note else { continue };
            let end = self.scanner.raw_end(site.span.end);
            draft.text.extend_from_slice(&self.raw[written..end]);
            match self.notes.unworded(note) {
                Some(unworded) => {
                    draft.leave_hole(unworded.clone(), self.notes.text(note.text), is_json(line))
                }
                None => append_note(&mut draft.text, self.notes.text(note.text), is_json(line)),
            }
            written = end;
        }
        let out = &mut draft.text;
        out.extend_from_slice(&self.raw[written..size]);
        if self.branches.iter().flatten().any(|end| !self.notes.text(end.text).is_empty()) {
            self.write_path(out);
        }
        out.extend_from_slice(&self.raw[size..]);
    }

    /// A line for each branch, oldest first.
    fn write_path(&self, out: &mut Vec<u8>) {
        let text = self.scanner.text(self.raw);
        let newline = if self.raw.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        for (branch, [from, to]) in self.scanner.scan.branches.iter().zip(self.branches).rev() {
            for (before, site, note) in
                [([newline, "\t"], &branch.from, from), ([" -> ", ""], &branch.to, to)]
            {
                before.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
                let note = self.notes.text(note.text);
                out.extend_from_slice(or_if_empty(note, &text[site.span.clone()]));
            }
            let [from, to] = [from, to].map(|end| or_if_empty(self.notes.text(end.function), b"??"));
            let parts: [&[u8]; 4] =
                if from == to { [b"  (in ", from, b"", b""] } else { [b"  (", from, b" to ", to] };
            parts.iter().for_each(|part| out.extend_from_slice(part));
            out.extend_from_slice(if branch.is_mispredicted == Some(true) {
                b", mispredicted)"
            } else {
                b")"
            });
        }
    }
}

fn or_if_empty<'a>(text: &'a [u8], other: &'a [u8]) -> &'a [u8] {
    if text.is_empty() { other } else { text }
}

fn is_json(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'"', ..] | [b'{', b'"' | b' ', ..] | [b'[', b'"' | b'{', ..])
}

/// Gathers the pieces of a line, since JSON has one object for all of them.
#[derive(Default)]
pub struct JsonLines {
    lines_ended: u64,
    /// The elements of its arrays.
    sites: Vec<u8>,
    branches: Vec<u8>,
    code: Vec<u8>,
}

fn add_element(array: &mut Vec<u8>, parts: &[&[u8]]) {
    array.extend((!array.is_empty()).then_some(b','));
    parts.iter().for_each(|part| array.extend_from_slice(part));
}

impl JsonLines {
    pub fn add(&mut self, decoded: &Decoded<'_>, listing: Option<&Listing>) {
        if let Some(listing) = listing {
            add_element(&mut self.code, &[to_json(listing).unwrap_or_default().as_bytes()]);
        }
        let sites = decoded.sites.iter().flatten().map(|note| decoded.notes.text(note.text));
        sites.filter(|site| !site.is_empty()).for_each(|site| add_element(&mut self.sites, &[site]));
        for (branch, ends) in decoded.scanner.scan.branches.iter().zip(decoded.branches).rev() {
            let [from, to] = ends.map(|end| or_if_empty(decoded.notes.text(end.text), b"null"));
            let mispredicted = serde_json::Value::from(branch.is_mispredicted).to_string();
            let parts = [
                br#"{"from":"#,
                from,
                br#","to":"#,
                to,
                br#","mispredicted":"#,
                mispredicted.as_bytes(),
                b"}",
            ];
            add_element(&mut self.branches, &parts);
        }
    }

    pub fn write(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let content = without_line_end(line);
        let text = to_json(&String::from_utf8_lossy(content)).unwrap_or_default();
        let _ = write!(out, r#"{{"line":{},"text":{text},"sites":["#, self.lines_ended + 1);
        let code_key: &[u8] = if self.code.is_empty() { b"" } else { br#"],"code":["# };
        [&self.sites[..], br#"],"branches":["#, &self.branches, code_key, &self.code, b"]}\n"]
            .iter()
            .for_each(|part| out.extend_from_slice(part));
        self.lines_ended += u64::from(content.len() < line.len());
        self.sites.clear();
        self.branches.clear();
        self.code.clear();
    }
}
