//! Text as it reads without its colours and escapes, and where escaped or lost line ends were.

use super::prefix::stamp_size;
use super::words::{has_byte, is_word};

const ESCAPE: u8 = 0x1b;

/// What rsyslog, /dev/kmsg, JSON, `cat -v`, HTML, Markdown and quoted-printable mail write for a byte.
#[rustfmt::skip]
const SPELLINGS: &[(&str, u8)] = &[
    ("#011", b'\t'), ("#012", b'\n'), ("#015", b'\r'), ("#033", ESCAPE),
    ("\\t", b'\t'), ("\\n", b'\n'), ("\\r", b'\r'), ("\\\\t", b'\t'), ("\\\\n", b'\n'), ("\\\\r", b'\r'),
    ("^I", b'\t'), ("^M", b'\r'), ("^[", ESCAPE),
    ("&lt;", b'<'), ("&gt;", b'>'), ("&quot;", b'"'), ("&nbsp;", b' '), ("&amp;", b'&'), ("&plus;", b'+'), ("&sol;", b'/'),
    ("&lbrack;", b'['), ("&rbrack;", b']'), ("=C2=A0", b' '), ("=E2=80=AF", b' '), ("=3D", b'='),
    ("<br>", b'\n'), ("<br/>", b'\n'), ("<br />", b'\n'),
];

/// The byte that `raw` starts with, and how long its spelling is. `None` if it is not escaped.
fn unescape(raw: &[u8]) -> Option<(u8, usize)> {
    let code = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    match *raw {
        [b'\\', b'x', high, low, ..] => Some((code(&[high, low])?, 4)),
        // A no-break space, among others.
        [b'\\', b'u', b'0', b'0', high, low, ..] => {
            Some((code(&[high, low]).map(|byte| if byte < 0x80 { byte } else { b' ' })?, 6))
        }
        [b'\\', byte, ..] if byte != b'\\' && byte.is_ascii_punctuation() => Some((byte, 2)),
        [b'&', b'#', ref rest @ ..] => {
            let digits = str::from_utf8(&rest[..rest.iter().take(8).position(|&byte| byte == b';')?]).ok()?;
            let number = digits
                .strip_prefix(['x', 'X'])
                .map_or_else(|| digits.parse(), |it| u32::from_str_radix(it, 16));
            let found = char::from_u32(number.ok()?)?;
            Some((
                if found.is_ascii() { found as u8 } else { found.is_whitespace().then_some(b' ')? },
                digits.len() + 3,
            ))
        }
        // The spaces of Unicode.
        [0xc2, 0xa0, ..] => Some((b' ', 2)),
        [0xe2, 0x80, 0x80..=0x8a | 0xaf, ..] | [0xe3, 0x80, 0x80, ..] => Some((b' ', 3)),
        [b'#' | b'\\' | b'^' | b'&' | b'<' | b'=', ..] => {
            let (spelling, byte) =
                SPELLINGS.iter().find(|(spelling, _)| raw.starts_with(spelling.as_bytes()))?;
            Some((*byte, spelling.len()))
        }
        _ => None,
    }
}

/// How much of `line` is one line of the kernel's: up to an escaped line end, or to a second time stamp.
pub fn first_piece_size(line: &[u8]) -> usize {
    let is_mark = |byte: u8| (byte == b'[') | (byte == b'\\') | (byte == b'#') | (byte == b'<');
    if is_plainly_one_piece(line) {
        return line.len();
    }
    let (mut at, mut stamp_end) = (0, None);
    while let Some(found) = line[at..].iter().position(|&byte| is_mark(byte)) {
        at += found;
        if line[at] == b'['
            && let Some(size) = stamp_size(&line[at..])
        {
            if stamp_end.is_some_and(|end| !line[end..at].trim_ascii().is_empty()) {
                return at;
            }
            stamp_end = Some(at + size);
        } else if let Some((b'\n', size)) = unescape(&line[at..]) {
            return at + size;
        }
        at += 1;
    }
    line.len()
}

/// Most lines have one time stamp at most, and no escape. A long one is not searched again for each of its pieces.
fn is_plainly_one_piece(line: &[u8]) -> bool {
    line.len() < 1024
        && !has_byte(line, |byte| (byte == b'\\') | (byte == b'#'))
        && !memchr::memchr_iter(b'<', line).any(|at| line.get(at + 1) == Some(&b'b'))
        && !memchr::memchr_iter(b'[', line).skip(1).any(|at| stamp_size(&line[at..]).is_some())
}

/// A piece of a line, as it reads. It keeps no reference, so the piece is passed to it again.
#[derive(Clone, Debug, Default)]
pub struct Plain {
    /// How long the piece is without its line end.
    size: usize,
    is_escaped: bool,
    bytes: Vec<u8>,
    /// Where the spelling of each of `bytes` ends in the piece.
    ends: Vec<usize>,
}

impl Plain {
    pub fn read(&mut self, raw: &[u8]) {
        self.size = without_line_end(raw).len();
        let raw = &raw[..self.size];
        let has_mark = has_byte(raw, |byte| {
            (byte == ESCAPE)
                | (byte == b'\\')
                | (byte == b'#')
                | (byte == b'^')
                | (byte == b'&')
                | (byte >= 0x80)
        });
        // Traces are full of `=`, and have few capitals.
        let is_quoted =
            |at: usize| matches!(raw[at + 1..], [b'C', b'2', ..] | [b'E', b'2', ..] | [b'3', b'D', ..]);
        let is_mail = has_byte(raw, |byte| (b'C'..=b'E').contains(&byte))
            && memchr::memchr_iter(b'=', raw).any(is_quoted);
        // Their frames end with an address in angle brackets, which is no tag.
        let is_html = raw.ends_with(b"r>") || raw.ends_with(b"/>");
        self.is_escaped = has_mark || is_mail || is_html || raw.starts_with(b"=") || raw.ends_with(b"=20");
        if !self.is_escaped {
            return;
        }
        self.bytes.clear();
        self.ends.clear();
        let mut at = 0;
        while at < raw.len() {
            let last = self.bytes.last().copied().unwrap_or(b' ');
            let (byte, size) = match raw[at..] {
                // After a word, these are a field's value.
                [b'=', b'0', b'9', ..] if !is_word(last) => (b'\t', 3),
                [b'=', b'2', b'0', ref rest @ ..] if !is_word(last) || rest.is_empty() => (b' ', 3),
                // Latin-1's no-break space.
                [0xa0, ..] if last.is_ascii() => (b' ', 1),
                // A space of no width, a word joiner and a soft hyphen.
                [0xe2, 0x80, 0x8b, ..] | [0xe2, 0x81, 0xa0, ..] | [0xc2, 0xad, ..] => {
                    at += if raw[at] == 0xc2 { 2 } else { 3 };
                    continue;
                }
                _ => unescape(&raw[at..]).unwrap_or((raw[at], 1)),
            };
            at += size;
            match (byte, &raw[at..]) {
                (ESCAPE, [b'[', rest @ ..]) => {
                    at += 2 + rest.iter().take_while(|byte| (0x20..0x40).contains(*byte)).count()
                }
                // terminfo's `sgr0` selects the character set, too.
                (ESCAPE, [b'(', ..]) => at += 2,
                _ => {
                    self.bytes.push(byte);
                    self.ends.push(at);
                }
            }
        }
        self.bytes.truncate(without_line_end(&self.bytes).len());
    }

    pub fn text<'a>(&'a self, raw: &'a [u8]) -> &'a [u8] {
        if self.is_escaped { &self.bytes } else { &raw[..self.size] }
    }

    /// Where a span of the text ends in the piece.
    pub fn raw_end(&self, end: usize) -> usize {
        if self.is_escaped { self.ends[end - 1] } else { end }
    }
}

/// Serial consoles end lines with several carriage returns.
pub fn without_line_end(line: &[u8]) -> &[u8] {
    &line[..line.iter().rposition(|byte| !matches!(byte, b'\n' | b'\r')).map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use super::{Plain, first_piece_size};

    #[test]
    fn escapes_read_as_their_bytes() {
        for raw in
            ["#011f_g+1/2", r"\tf\_g\u002b1\/2\r\n", r"\x09f_g&#43;1/2<br>", "^I\x1b[1;31mf_g#033[m+1/2\r\n"]
        {
            let mut plain = Plain::default();
            plain.read(raw.as_bytes());
            assert_eq!(plain.text(raw.as_bytes()), b"\tf_g+1/2", "{raw}");
            assert!(raw[..plain.raw_end(8)].ends_with("/2"), "{raw}");
        }
    }

    #[test]
    fn a_piece_ends_where_the_kernel_s_line_did() {
        for (first, rest) in
            [(r"a\n", "b"), ("a#012", "b"), ("[ 1.5] a ", "[ 1.6] b"), ("host: [1.5] [1.6] a [000] #1", "")]
        {
            assert_eq!(first_piece_size(format!("{first}{rest}").as_bytes()), first.len(), "{first}");
        }
    }
}
