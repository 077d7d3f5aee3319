//! The text since the last site, which gives the next one its role. It reaches back over wrapped lines.

use super::forms::{role_after_label, role_of_field};
use super::prefix::Body;
use super::site::{Role, Site};
use super::words::{before_blanks, has_hex_prefix, hex, is_word, last_word};

/// No label is longer.
const MAX_SIZE: usize = 256;

/// What the text before a site says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Labelled(Role),
    /// Nothing but a prefix, or indentation, stands before it.
    Alone,
    /// It is a register's value, a column of a dump, or a bound in `Kernel Offset:`.
    Data,
    Unknown,
}

/// Lines that may have been one are joined by `\n`.
#[derive(Clone, Debug, Default)]
pub struct Context {
    text: Vec<u8>,
    /// How much of the current line it has, or has passed over.
    taken: usize,
    /// Where the last site ends in `text`.
    after_site: usize,
}

impl Context {
    pub fn start_line(&mut self, body: Body) {
        if body.is_logged {
            self.text.clear();
            self.after_site = 0;
        } else if self.text.last().is_some_and(|&last| last != b'\n') {
            self.text.push(b'\n');
        }
        self.taken = body.start;
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Takes in `line` up to `end`.
    pub fn take(&mut self, line: &[u8], end: usize) {
        if end > self.taken {
            if self.text.len() > 2 * MAX_SIZE {
                let old = self.text.drain(..self.text.len() - MAX_SIZE).len();
                self.after_site = self.after_site.saturating_sub(old);
            }
            self.text.extend_from_slice(&line[self.taken.max(end.saturating_sub(MAX_SIZE))..end]);
            self.taken = end;
        }
    }

    /// A name ends the context. An address stays in it, since the label before it may be meant for a name after it.
    pub fn end_site(&mut self, line: &[u8], site: &Site) {
        if site.name.is_some() {
            self.text.clear();
            self.taken = site.span.end;
        }
        self.take(line, site.span.end);
        self.after_site = self.text.len();
    }

    /// The part that comes after the last site.
    pub fn since_site(&self) -> &[u8] {
        &self.text[self.after_site.min(self.text.len())..]
    }
}

/// The word that the line before ended with, if nothing has come since. It may be the start of a torn name.
pub fn dangling_word(context: &[u8]) -> Option<&[u8]> {
    let before = context.strip_suffix(b"\n")?;
    // Quoted-printable and shells mark a line that goes on.
    let before = before.strip_suffix(b"=").or(before.strip_suffix(b"\\")).unwrap_or(before);
    Some(last_word(before)).filter(|word| !word.is_empty())
}

/// The role that a tracer's punctuation just before a site gives it.
#[inline]
pub fn role_after_mark(before: &[u8]) -> Option<Role> {
    match before_blanks(before) {
        [.., b'=', b'>'] => Some(Role::Entry),
        [.., b'?'] => Some(Role::Guess),
        [key @ .., b'='] => Some(match before_blanks(key) {
            // An element of one of babeltrace2's arrays.
            [.., b']'] => Role::Frame,
            key => role_of_field(last_word(key)),
        }),
        [.., b'<', b'-'] => Some(Role::Caller),
        label if label.ends_with(b": function") => Some(Role::Function),
        _ => None,
    }
}

pub fn setting(context: &[u8]) -> Setting {
    let label = without_addresses(context);
    let starts_line = context[label.len()..].contains(&b'\n');
    if ends_with_code_segment(label) {
        return Setting::Labelled(Role::Fault);
    }
    match role_after_mark(context).or_else(|| role_after_torn_mark(context)) {
        Some(Role::Value) | None => {}
        Some(role) => return Setting::Labelled(role),
    }
    if is_offset_bound(context) {
        return Setting::Data;
    }
    match role_after_label(label) {
        Some(role) => Setting::Labelled(role),
        None if starts_line || is_alone(label) => Setting::Alone,
        None => Setting::Unknown,
    }
}

fn role_after_torn_mark(context: &[u8]) -> Option<Role> {
    let tail = &context[context.len().saturating_sub(24)..];
    let joined: Vec<_> =
        tail.contains(&b'\n').then(|| tail.iter().copied().filter(|&byte| byte != b'\n').collect())?;
    role_after_mark(&joined)
}

/// x86 prints the kernel's code segment before the instruction, which tells it even without its label.
fn ends_with_code_segment(label: &[u8]) -> bool {
    label.trim_ascii_end().strip_suffix(b":").is_some_and(|before| {
        let digits = before.iter().rev().filter(|&&byte| byte != b'\n').take_while(|&&byte| is_word(byte));
        [b"0010", b"0060", b"e030"].iter().any(|segment| digits.clone().eq(segment.iter().rev()))
    })
}

/// `text` without the addresses and opening brackets that it ends with.
fn without_addresses(mut text: &[u8]) -> &[u8] {
    let without = |text: &'_ [u8], marks: &[u8]| {
        text.iter().rposition(|byte| !marks.contains(byte)).map_or(0, |last| last + 1)
    };
    loop {
        let rest = &text[..without(text, b" \t\n]>)[<({")];
        let word = rest.iter().rev().take_while(|&&byte| is_word(byte)).count();
        // A wrap may have torn it.
        let torn =
            rest.iter().rev().take(17).take_while(|&&byte| byte.is_ascii_hexdigit() || byte == b'\n').count();
        let is_torn = torn > word.max(8)
            && rest[..rest.len() - torn].last().is_none_or(|&byte| !is_word(byte) || byte == b'x');
        let size = match &rest[rest.len() - word..] {
            _ if is_torn && word < 16 => {
                torn + if rest[..rest.len() - torn].ends_with(b"0x") { 2 } else { 0 }
            }
            word if word.len() >= 8 && hex(word).is_some() => word.len(),
            [b'x', ..] if rest[..rest.len() - word].ends_with(b"0\n") => word + 2,
            _ => return &text[..without(text, b"[<({\n")],
        };
        text = &rest[..rest.len() - size];
        text = text.strip_suffix(b"0x\n").unwrap_or(text);
    }
}

fn is_alone(before: &[u8]) -> bool {
    // A frame is indented, on top of the blank that ends any prefix.
    let is_indented = before.ends_with(b"  ") || before.ends_with(b"\t");
    let end = before.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    match &before[..end] {
        [] | [.., b'\n' | b']' | b';' | b'"' | b'\'' | b'>' | b'|' | b'*' | b'`'] | [b'+' | b'-' | b'#'] => {
            true
        }
        // A time of day, or grep's line number.
        [.., b':', b'0'..=b'9', b'0'..=b'9'] | [.., b'0'..=b'9', b'Z' | b':'] => true,
        prefix => is_indented || prefix.ends_with(b"kernel:") || prefix.ends_with(b"MESSAGE="),
    }
}

fn is_offset_bound(context: &[u8]) -> bool {
    let before = context.trim_ascii_end();
    let before_word =
        |word: &[u8]| before.strip_suffix(word).map(|before| last_word(before.trim_ascii_end()));
    before.ends_with(b"Offset:")
        || before.ends_with(b"range:")
        || [&b"from"[..], b"-"].into_iter().filter_map(before_word).any(has_hex_prefix)
}

/// Whether a number after `context` is a register's value or a later column of a dump.
pub fn is_in_dump(context: &[u8]) -> bool {
    let before = context.trim_ascii_end();
    let Some(label) = before.strip_suffix(b":").map(<[u8]>::trim_ascii_end) else {
        let word = last_word(before);
        return word.len() >= 8 && !has_hex_prefix(word) && hex(word).is_some();
    };
    let name = last_word(label);
    let stands_apart =
        label[..label.len() - name.len()].last().is_none_or(|byte| !matches!(byte, b':' | b'-' | b'/'));
    stands_apart && (matches!(name.len(), 1..=3) || name.starts_with(b"GPR") || name.starts_with(b"ORIG_"))
}
