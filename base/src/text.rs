//! Text as people save it, numbers as they write them, and text from an input made safe to show.

use encoding_rs_io::DecodeReaderBytesBuilder;
use std::borrow::Cow;
use std::io::{self, BufRead, Read};

/// A file's text: UTF-8, or UTF-16 after a byte-order mark. Bytes that are neither are replaced.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines of `text`, whether they end with LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

/// Hexadecimal digits, with or without `0x`.
pub fn parse_hex(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    if !(1..=16).contains(&digits.len()) {
        return u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
    }
    // `from_str_radix` branches on whether each digit is a letter, which in an address is a coin's toss.
    let (value, is_hex) = digits.bytes().fold((0, true), |(value, is_hex), byte| {
        (value << 4 | u64::from((byte & 15) + 9 * (byte >> 6)), is_hex & byte.is_ascii_hexdigit())
    });
    is_hex.then_some(value)
}

/// An offset is hexadecimal after `0x` and decimal without, as in gdb and bpftrace.
pub fn parse_number(text: &str) -> Option<u64> {
    if text.starts_with("0x") || text.starts_with("0X") { parse_hex(text) } else { text.parse().ok() }
}

/// `text` with control characters escaped, so that it cannot drive a terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Without an early exit, this is compiled to vector instructions.
    let is_ascii = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_ascii || !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// As [`decode_text`], for a stream: UTF-16 becomes UTF-8, and any other bytes stay as they are.
pub fn decode_stream<'a>(mut input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    // The decoder waits for three bytes, and a caller that sends a digit and a line end is waiting for its answer.
    if input.fill_buf()?.is_ascii() {
        return Ok(Box::new(input));
    }
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input)))
}

/// A stream with LF for each line end, whether that was LF, CRLF or CR. It never waits to see what follows a CR.
pub struct LineFeeds<R> {
    input: R,
    follows_return: bool,
}

impl<R> LineFeeds<R> {
    /// Reads from `input`.
    pub fn new(input: R) -> Self {
        Self { input, follows_return: false }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = self.input.read(out)?;
        if size == 0 || !self.follows_return && !out[..size].contains(&b'\r') {
            return Ok(size);
        }
        let mut kept = 0;
        for position in 0..size {
            let byte = out[position];
            out[kept] = if byte == b'\r' { b'\n' } else { byte };
            kept += usize::from(byte != b'\n' || !self.follows_return);
            self.follows_return = byte == b'\r';
        }
        if kept == 0 { self.read(out) } else { Ok(kept) }
    }
}

/// Whether a symbol's name is mangled as C++ or Rust.
pub fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

/// A number of bytes, which `K`, `M` or `G` may follow.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().trim_end_matches(['B', 'b']).trim_end_matches('i');
    let suffixed = [('K', 10), ('M', 20), ('G', 30)]
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix([unit, unit.to_ascii_lowercase()])?, shift)));
    let (number, shift) = suffixed.unwrap_or((text, 0));
    number
        .trim_end()
        .parse::<u64>()
        .ok()
        .and_then(|number| number.checked_mul(1 << shift))
        .ok_or("expected a size such as 500M")
}

/// The names of the first `most` files, for a message: `a, b and 3 more`.
pub fn some_file_names<'a>(paths: impl ExactSizeIterator<Item = &'a str>, most: usize) -> String {
    let more = paths.len().saturating_sub(most);
    let names =
        Vec::from_iter(paths.take(most).map(|path| path.rsplit('/').next().unwrap_or(path))).join(", ");
    if more == 0 { names } else { format!("{names} and {more} more") }
}

#[cfg(test)]
mod tests {
    use super::{LineFeeds, decode_stream};
    use super::{decode_text, lines};
    use super::{parse_hex, parse_number};
    use std::io::{BufReader, Read, read_to_string};

    #[test]
    fn marks_and_line_ends_make_no_difference() {
        for bytes in [
            &b"a\n\nb\n"[..],
            b"\xef\xbb\xbfa\r\n\r\r\nb",
            b"\xff\xfea\0\r\0\r\0b\0\r\0",
            b"\xfe\xff\0a\0\n\0\n\0b",
        ] {
            assert_eq!(lines(&decode_text(bytes)).collect::<Vec<_>>(), ["a", "", "b"]);
        }
    }

    #[test]
    fn only_an_offset_is_decimal_without_a_prefix() {
        assert_eq!(["10", "0X10", "+1", "0x"].map(parse_hex), [Some(16), Some(16), None, None]);
        assert_eq!(["10", "0x10", "a"].map(parse_number), [Some(10), Some(16), None]);
    }

    #[test]
    fn a_stream_in_any_encoding_and_with_any_line_end_reads_alike_in_any_pieces() {
        for bytes in [&b"a\n\nb"[..], b"a\r\n\r\nb", b"\xff\xfea\0\r\0\r\0b\0", b"\xfe\xff\0a\0\r\0\n\0\n\0b"]
        {
            for (first, rest) in (0..bytes.len()).map(|cut| bytes.split_at(cut)) {
                let decoded = decode_stream(BufReader::new(first.chain(rest))).unwrap();
                assert_eq!(read_to_string(LineFeeds::new(decoded)).unwrap(), "a\n\nb");
            }
        }
    }
}
