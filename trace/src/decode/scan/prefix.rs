//! What loggers and mail programs put before a line.

use super::words::after_blanks;

/// A host's name and the date come within this many bytes.
const MAX_SYSLOG_PREFIX: usize = 80;

/// Where the kernel's own text starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Body {
    pub start: usize,
    /// Whether a logger's prefix stands before it. If none does, it may be the rest of a wrapped line.
    pub is_logged: bool,
    /// Whether blanks of its own stand before it, so that it does not start in the middle of a word.
    pub is_indented: bool,
}

pub fn body(text: &[u8]) -> Body {
    let start = after_quoting(text);
    let quoting =
        text[..start].strip_suffix(b" ").filter(|marks| marks.ends_with(b">")).unwrap_or(&text[..start]);
    let mut body =
        Body { start, is_logged: false, is_indented: quoting.last().is_some_and(|&last| last != b'>') };
    while let Some(size) =
        prefix_size(&text[body.start..], !body.is_logged || text[..body.start].ends_with(b">"))
    {
        body.start = after_blanks(text, body.start + size).unwrap_or(body.start + size);
        body.is_logged = true;
    }
    body
}

fn after_quoting(text: &[u8]) -> usize {
    // The bytes from 0x80 are box drawing and a byte-order mark.
    text.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'>' | b'|' | 0x80..)).count()
}

fn prefix_size(text: &[u8], is_first: bool) -> Option<usize> {
    match text {
        [b'[', ..] => stamp_size(text).or_else(|| bracketed_size(text)),
        [b'<', b'0'..=b'9', b'>', ..] => Some(3),
        [b'0'..=b'9', ..] if is_first => numeric_size(text).or_else(|| syslog_size(text)),
        [b'A'..=b'Z' | b'<', ..] if is_first => syslog_size(text),
        _ => syslog_size(text.get(..8)?),
    }
}

/// The size of the `[SECONDS.FRACTION]` that `text` starts with.
#[inline]
pub fn stamp_size(text: &[u8]) -> Option<usize> {
    let text = &text[..text.len().min(40)];
    let run = |mut at: usize, is_part: fn(&u8) -> bool| {
        while text.get(at).is_some_and(is_part) {
            at += 1;
        }
        at
    };
    let seconds = run(1, |&byte| byte == b' ');
    let point = run(seconds, u8::is_ascii_digit);
    (point > seconds && text.get(point) == Some(&b'.')).then_some(())?;
    let end = run(point + 1, u8::is_ascii_digit);
    (text.get(end) == Some(&b']')).then_some(end + 1)
}

/// A date or a time difference in brackets, or the `[T123]` that names the caller.
fn bracketed_size(text: &[u8]) -> Option<usize> {
    let end = text.iter().take(48).position(|&byte| byte == b']')?;
    let inside = text[1..end].trim_ascii();
    let is_caller = matches!(inside, [b'T' | b'C', digits @ ..] if digits.iter().all(u8::is_ascii_digit));
    let is_time = inside.windows(3).any(|three| matches!(three, [b'0'..=b'9', b'.' | b':', b'0'..=b'9']));
    (is_caller || is_time).then_some(end + 1)
}

/// `LEVEL,SEQUENCE,TIME,FLAGS;` of /dev/kmsg and netconsole, or an ISO date that no host's name follows.
fn numeric_size(text: &[u8]) -> Option<usize> {
    let word =
        &text[..text.iter().take(MAX_SYSLOG_PREFIX).take_while(|byte| !matches!(byte, b' ' | b';')).count()];
    if text.get(word.len()) == Some(&b';') {
        return (word.iter().filter(|&&byte| byte == b',').count() >= 3).then_some(word.len() + 1);
    }
    let is_date = matches!(word, [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]);
    is_date.then(|| syslog_size(text).unwrap_or(word.len()))
}

/// Up to the `kernel:` of syslog and the journal.
fn syslog_size(text: &[u8]) -> Option<usize> {
    let start = &text[..text.len().min(MAX_SYSLOG_PREFIX)];
    let end = memchr::memchr_iter(b':', start).find(|&colon| start[..colon].ends_with(b"kernel"))?;
    // A place before it shows that line ends were lost.
    memchr::memchr(b'/', &start[..end]).is_none().then_some(end + 1)
}

#[cfg(test)]
mod tests {
    use super::body;

    #[test]
    fn loggers_are_told_from_quoting() {
        let logged = [
            "[   35.952690] ",
            "> <4>[   35.952690][    T1]  ",
            "[Fri Dec 25 04:39:18 2026] ",
            "2026-12-25T04:39:18,952690+00:00 ",
            "2026-12-25T04:39:18+00:00 host kernel: [ 1.5] ",
            "<4>Dec 25 04:39:18 host kernel: ",
            "4,1021,35952690,-,caller=T1;",
            "kernel: ",
        ];
        for (prefixes, is_logged) in [(&logged[..], true), (&["", "> > ", "\u{feff}\t"], false)] {
            for (prefix, rest) in prefixes
                .iter()
                .flat_map(|prefix| ["f+0x1/0x2", "[<c0123456>]", "RIP:", ""].map(|rest| (prefix, rest)))
            {
                let found = body(format!("{prefix}{rest}").as_bytes());
                assert_eq!((found.start, found.is_logged), (prefix.len(), is_logged), "{prefix}{rest}");
            }
        }
    }
}
