//! What a log says of the kernel that wrote it.

use super::prefix::Body;
use symidx_kernel::{KernelIdentity, Layout, Slide};

/// How many more lines a wrapped header may take.
const MAX_WRAPS: u8 = 4;
/// No header is longer.
const MAX_SIZE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// The banner that starts a boot.
    Boot(KernelIdentity),
    Identity(KernelIdentity),
    /// `Kernel Offset:`, which ends a panic.
    Slide(u64),
    /// A module's load or unload, or one of perf's mappings, as [`Layout::read_log_line`] takes it.
    Event(String),
}

/// Whether a line with `word` is worth reading for facts.
#[inline]
pub fn is_keyword(word: &[u8]) -> bool {
    matches!(
        word,
        b"Offset"
            | b"version"
            | b"Comm"
            | b"tainted"
            | b"Tainted"
            | b"release"
            | b"RELEASE"
            | b"OSRELEASE"
            | b"kernel_release"
            | b"module_text_offsets"
            | b"module_free"
            | b"PERF_RECORD_MMAP"
            | b"PERF_RECORD_MMAP2"
    )
}

/// Reads facts from lines, and from what may be the rest of a wrapped one.
#[derive(Clone, Debug, Default)]
pub struct FactReader {
    /// The lines since the last keyword, joined by `\n`.
    lines: String,
    wraps_left: u8,
    /// What they have given so far.
    given: Vec<Fact>,
}

impl FactReader {
    pub fn read(&mut self, text: &[u8], body: Body, has_keyword: bool, facts: &mut Vec<Fact>) {
        self.wraps_left =
            if body.is_logged || self.lines.len() > MAX_SIZE { 0 } else { self.wraps_left.saturating_sub(1) };
        let is_continued = self.wraps_left > 0;
        if !has_keyword && !is_continued {
            return;
        }
        let line = String::from_utf8_lossy(&text[body.start..]).replace('\u{a0}', " ");
        if ["module_text_offsets: ", "module_free: ", "PERF_RECORD_MMAP"]
            .iter()
            .any(|event| line.contains(event))
        {
            self.wraps_left = 0;
            return facts.push(Fact::Event(line));
        }
        // A line that says something by itself is no part of the last.
        let own = if has_keyword { facts_of(&line) } else { Vec::new() };
        if !is_continued || !own.is_empty() {
            facts.extend_from_slice(&own);
            *self = Self { lines: line, wraps_left: MAX_WRAPS + 1, given: own };
            return;
        }
        self.lines = format!("{}\n{line}", self.lines);
        if has_keyword {
            self.wraps_left = MAX_WRAPS + 1;
        }
        // A wrap either took a blank away, or tore a word. Only the right reading gives more than the first line did.
        let readings = [" ", ""].map(|joint| facts_of(&self.lines.replace('\n', joint)));
        let best = readings
            .into_iter()
            .rev()
            .max_by_key(|facts| facts.iter().map(fullness).sum::<usize>())
            .unwrap_or_default();
        if best.iter().map(fullness).sum::<usize>() > self.given.iter().map(fullness).sum() {
            facts.extend_from_slice(&best);
            self.given = best;
        }
    }
}

/// How many things a fact says.
fn fullness(fact: &Fact) -> usize {
    let (Fact::Boot(identity) | Fact::Identity(identity)) = fact else { return 1 };
    let words = identity.version.iter().flat_map(|version| version.split(' '));
    let is_year = |word: &str| word.trim_start_matches('(').starts_with("20") && word.len() >= 4;
    let count = match fact {
        // Only its date shows that a banner's last words are its own, and not the next line's.
        Fact::Boot(_) => words.clone().take(1).count() + usize::from(words.clone().any(is_year)),
        _ => words.count(),
    };
    1 + usize::from(identity.build_id.is_some()) + count
}

fn facts_of(line: &str) -> Vec<Fact> {
    let banner = KernelIdentity::of_banner(line).map(Fact::Boot);
    [banner, KernelIdentity::of_header(line).map(Fact::Identity), slide_of(line).map(Fact::Slide)]
        .into_iter()
        .flatten()
        .collect()
}

fn slide_of(line: &str) -> Option<u64> {
    let mut layout = Layout::default();
    layout.read_log_line(line);
    let Some(Slide::Offset(slide)) = layout.slide else { return None };
    // A number that ends its line may have been cut. No x86 slide has more than eight digits.
    let after = line.split_once("Kernel Offset:")?.1.trim_start();
    let is_whole =
        after.starts_with("disabled") || after.split_once(' ').is_some_and(|(_, rest)| rest.starts_with('f'));
    (is_whole || slide >> 28 != 0 && slide.trailing_zeros() >= 21).then_some(slide)
}

#[cfg(test)]
mod tests {
    use super::super::prefix::body;
    use super::{Fact, FactReader};

    fn last_fact(text: &str) -> Option<Fact> {
        let (mut reader, mut facts) = (FactReader::default(), Vec::new());
        for (number, line) in text.lines().map(str::as_bytes).enumerate() {
            reader.read(line, body(line), number == 0, &mut facts);
        }
        facts.pop()
    }

    #[test]
    fn a_wrapped_header_says_what_the_whole_one_does() {
        let header = "[ 1.0] CPU: 0 Comm: a Not tainted 6.1.0-amd64 #3  Debian 6.1.5-1";
        let whole = last_fact(header);
        assert!(matches!(whole, Some(Fact::Identity(_))));
        for at in header.find(" a ").unwrap()..header.find(" 6.1.5").unwrap() {
            let (first, rest) = header.split_at(at);
            assert_eq!(last_fact(&format!("{first}\n> {rest}\n[ 1.1] Hardware name: 1.2")), whole, "{first}");
        }
    }

    #[test]
    fn a_slide_that_may_have_been_cut_is_not_taken() {
        for (text, slide) in [
            ("Kernel Offset: 0x2000000 from 0xffffffff81000000", Some(0x200_0000)),
            ("Kernel Offset:\n0x2000000\nfrom 0xffffffff81000000", Some(0x200_0000)),
            ("Kernel Offset: 0x200\n0000 from", Some(0x200_0000)),
            ("Kernel Offset: 0x20000000", Some(0x2000_0000)),
            ("Kernel Offset: 0x2000000", None),
            ("Kernel Offset: disabled", Some(0)),
        ] {
            assert_eq!(last_fact(text), slide.map(Fact::Slide), "{text}");
        }
    }
}
