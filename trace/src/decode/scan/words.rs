//! The words and numbers that logs are made of.

use std::ops::Range;

pub type Span = Range<usize>;

const NOT_HEX: u8 = 16;
const NOT_WORD: u8 = 17;

/// Each byte's value as a hex digit, or what else it is.
static CLASSES: [u8; 256] = {
    let mut classes = [NOT_WORD; 256];
    let mut byte = 0u8;
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'0'..=b'9' => byte - b'0',
            b'a'..=b'f' => byte - b'a' + 10,
            b'A'..=b'F' => byte - b'A' + 10,
            b'g'..=b'z' | b'G'..=b'Z' | b'_' | b'.' | b'$' => NOT_HEX,
            _ => NOT_WORD,
        };
        byte += 1;
    }
    classes
};

/// Whether `byte` can be part of a symbol's name or of a number.
#[inline]
pub fn is_word(byte: u8) -> bool {
    CLASSES[usize::from(byte)] != NOT_WORD
}

/// The word that starts at `start`, which may be empty.
#[inline]
pub fn word_at(text: &[u8], start: usize) -> Span {
    let rest = &text[start..];
    start..start + rest.iter().position(|&byte| !is_word(byte)).unwrap_or(rest.len())
}

/// Whether any byte `is_wanted`. It tests 16 at a time, with vector instructions, and lines are too short for
/// the compiler's own way, which leaves the last of them to a loop.
#[inline(always)]
pub fn has_byte(text: &[u8], is_wanted: impl Fn(u8) -> bool + Copy) -> bool {
    let test = |chunk: &[u8; 16]| chunk.iter().fold(false, |found, &byte| found | is_wanted(byte));
    match text.last_chunk() {
        Some(last) => test(last) || text.as_chunks().0.iter().any(test),
        None => text.iter().any(|&byte| is_wanted(byte)),
    }
}

/// The word that `text` ends with.
pub fn last_word(text: &[u8]) -> &[u8] {
    &text[text.iter().rposition(|&byte| !is_word(byte)).map_or(0, |before| before + 1)..]
}

/// Whether `word` could name a symbol.
pub fn is_name(word: &[u8]) -> bool {
    word.first().is_some_and(|first| !first.is_ascii_digit())
}

#[inline]
pub fn has_hex_prefix(word: &[u8]) -> bool {
    matches!(word, [b'0', b'x' | b'X', ..])
}

/// Up to 16 hex digits, with or without `0x`.
#[inline]
pub fn hex(word: &[u8]) -> Option<u64> {
    let digits = if has_hex_prefix(word) { &word[2..] } else { word };
    if digits.is_empty() || digits.len() > 16 {
        return None;
    }
    digits.iter().try_fold(0, |value, &byte| {
        let digit = CLASSES[usize::from(byte)];
        (digit < NOT_HEX).then(|| value << 4 | u64::from(digit))
    })
}

/// Hex after `0x`, and otherwise decimal.
pub fn number(word: &[u8]) -> Option<u64> {
    if has_hex_prefix(word) { hex(word) } else { str::from_utf8(word).ok()?.parse().ok() }
}

/// The position after `expected`, if that stands at `at`.
#[inline]
pub fn after(text: &[u8], at: usize, expected: &[u8]) -> Option<usize> {
    text[at..].starts_with(expected).then_some(at + expected.len())
}

/// The position after the blanks at `at`, if there are any.
#[inline]
pub fn after_blanks(text: &[u8], at: usize) -> Option<usize> {
    let count = text[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    (count > 0).then_some(at + count)
}

/// `text` without the blanks and wraps at its end.
#[inline]
pub fn before_blanks(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b' ' | b'\t' | b'\n'] = text {
        text = rest;
    }
    text
}

/// What stands between the bracket at `at` and `close`.
pub fn bracketed(text: &[u8], at: usize, open: u8, close: u8) -> Option<Span> {
    /// Keeps a line of unclosed brackets from taking quadratic time.
    const MAX_SIZE: usize = 512;
    let start = after(text, at, &[open])?;
    let size = memchr::memchr(close, &text[start..text.len().min(start + MAX_SIZE)])?;
    Some(start..start + size)
}
