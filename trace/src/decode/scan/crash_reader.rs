//! Matches lines with the rows for programs' crashes.

use super::crash::{CrashFact, CrashFrame, Meaning, Origin, Printer};
use super::forms::CRASHES;
use super::site::{Role, Site};
use super::words::{Span, hex, number};
use aho_corasick::AhoCorasick;
use regex::bytes::{Captures, Regex, RegexBuilder};
use std::sync::{Arc, LazyLock, OnceLock};
use symidx_model::is_kernel_address;
use symidx_symbolizer::process::{Backing, Mapping};

/// A frame that was wrapped is no longer than this.
const MAX_JOINED_SIZE: usize = 4096;
const MAX_WRAPS: u8 = 4;
const PAGE_MASK: u64 = 0xfff;

/// Most lines of a trace have none of these.
static KEYS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::new(CRASHES.iter().map(|(keys, ..)| keys[0])).expect("the keys are few and short")
});
/// Each is compiled when a line first has its keys.
static PATTERNS: [OnceLock<Regex>; CRASHES.len()] = [const { OnceLock::new() }; CRASHES.len()];

fn compile(pattern: &str) -> Regex {
    let pattern = pattern
        .replace("HEX", "[0-9a-fA-F]{1,16}")
        .replace("PATH", r"(?:[^()]|\([^()]*\))+?")
        .replace("END", r#"\s*(?:$|"[,}\]]|"$)"#);
    let id = r"(?: *\(BuildId: *(?<id>[0-9a-f]+)(?<whole>\))?)?";
    RegexBuilder::new(&pattern.replace("BUILD_ID", id))
        .unicode(false)
        .build()
        .expect("a test compiles each row")
}

#[derive(Clone, Debug, Default)]
pub struct CrashReader {
    /// The lines before this one, while a wrap may have parted them from it, each with an LF after it.
    head: Vec<u8>,
    wraps_left: u8,
    /// What they gave.
    last: Option<CrashFrame>,
    /// The kernel follows its line about a process with the code.
    awaits_code: bool,
}

impl CrashReader {
    /// Whether the line may be a piece of a frame that was wrapped.
    pub fn may_be_in_frame(&self) -> bool {
        self.wraps_left > 0
    }

    /// `start` is where a logger's prefix ends. Returns whether the line is all of a program's, so that it has no other site.
    #[inline]
    pub fn read(
        &mut self,
        text: &[u8],
        start: usize,
        sites: &mut Vec<Site>,
        facts: &mut Vec<CrashFact>,
    ) -> bool {
        let has_key = KEYS.is_match(&text[start..]);
        (has_key || self.wraps_left > 0) && self.read_keyed(text, start, has_key, sites, facts)
    }

    fn read_keyed(
        &mut self,
        text: &[u8],
        start: usize,
        has_key: bool,
        sites: &mut Vec<Site>,
        facts: &mut Vec<CrashFact>,
    ) -> bool {
        let body = &text[start..];
        let is_own = has_key && self.read_rows(text, start, sites, facts);
        let is_rest = facts.is_empty() && self.wraps_left > 0 && self.read_rest(text, start, sites, facts);
        if let Some(CrashFact::Frame(frame)) = facts.first_mut() {
            frame.is_next = self.last.is_some() && self.wraps_left == MAX_WRAPS;
        }
        if let Some(CrashFact::Frame(frame) | CrashFact::Completed(frame)) = facts.last() {
            self.last = Some(frame.clone());
        }
        if is_own || !is_rest && starts_frame(body) {
            self.head = Vec::new();
            self.wraps_left = MAX_WRAPS + 1;
            self.last.take_if(|_| !matches!(facts.last(), Some(CrashFact::Frame(_))));
        }
        self.wraps_left = if self.head.len() + body.len() > MAX_JOINED_SIZE {
            0
        } else {
            self.wraps_left.saturating_sub(1)
        };
        if self.wraps_left > 0 {
            self.head.extend(body.iter().chain(b"\n"));
        }
        is_own || is_rest
    }

    fn read_rows(
        &mut self,
        text: &[u8],
        start: usize,
        sites: &mut Vec<Site>,
        facts: &mut Vec<CrashFact>,
    ) -> bool {
        let body = &text[start..];
        for (pattern, meaning) in rows_for(body, self.awaits_code) {
            for found in pattern.captures_iter(body) {
                let (count, whole) = (facts.len(), found.get_match());
                add_facts(&found, meaning, facts);
                if let Some(CrashFact::Frame(frame @ CrashFrame { needs_line: true, .. })) =
                    facts[count..].last()
                {
                    let end = found.name("end").map_or(whole.end(), |it| it.start());
                    let name = found.name("name").filter(|_| !frame.name.is_empty());
                    let name = name.map(|it| start + it.start()..start + it.end());
                    let blanks = whole.len() - whole.as_bytes().trim_ascii_start().len();
                    sites.push(Site { name, ..site_of(frame, start + whole.start() + blanks..start + end) });
                }
            }
            if !facts.is_empty() {
                self.awaits_code = matches!(meaning, Meaning::Killed(_));
                return !matches!(meaning, Meaning::Start | Meaning::Program | Meaning::Code);
            }
        }
        false
    }

    /// A wrap either tore a word, or took a blank away.
    fn read_rest(
        &mut self,
        text: &[u8],
        start: usize,
        sites: &mut Vec<Site>,
        facts: &mut Vec<CrashFact>,
    ) -> bool {
        let lines = Vec::from_iter(
            self.head.split(|&byte| byte == b'\n').filter(|it| !it.is_empty()).chain([&text[start..]]),
        );
        let readings = [&b""[..], b" "].map(|joint| {
            let joined = lines.join(joint);
            rows_for(&joined, false).find_map(|(pattern, meaning)| {
                let found = pattern.captures(&joined)?;
                let end = found.name("end").map_or(found.get_match().end(), |it| it.start());
                let end = text.len().checked_sub(joined.len() - end).filter(|&end| end > start)?;
                // Only a bracket, or gdb's own wrap, shows that a line's words are of the frame before.
                let is_gdbs = meaning == GDB && (self.last.is_none() || text[start..].starts_with(b"from "));
                let is_closed = matches!(text[end - 1], b')' | b']') || found.name("id").is_some() || is_gdbs;
                Some((frame_of(&found, meaning).filter(|_| is_closed)?, meaning, end))
            })
        });
        let [torn, spaced] = readings;
        let best = match (torn, spaced) {
            (Some(torn), Some(spaced)) if spaced.0.completes(&torn.0) && !spaced.0.file.contains(' ') => {
                Some(spaced)
            }
            (torn, spaced) => torn.or(spaced),
        };
        match (best, &self.last) {
            (Some((frame, ..)), Some(last)) if frame.completes(last) => {
                facts.push(CrashFact::Completed(frame))
            }
            (Some((frame, meaning, end)), None) => {
                self.awaits_code = matches!(meaning, Meaning::Killed(_));
                facts.extend(self.awaits_code.then_some(CrashFact::Start));
                sites.extend(frame.needs_line.then(|| site_of(&frame, start..end)));
                facts.push(CrashFact::Frame(frame));
            }
            _ => return false,
        }
        true
    }
}

const GDB: Meaning = Meaning::Frame(Printer::Debugger, Origin::Link);

/// Whether a line that no row fits may be the start of a wrapped frame.
fn starts_frame(body: &[u8]) -> bool {
    let has = |part: &str| memchr::memmem::find(body, part.as_bytes()).is_some();
    let is_numbered =
        |at: usize| body.get(at + 1).is_some_and(u8::is_ascii_digit) && (at == 0 || body[at - 1] == b' ');
    memchr::memchr_iter(b'#', body).any(is_numbered) && (has(" 0x") || has(" pc ") || has("<null>"))
        || has("SUMMARY: ")
        || has("segfault at")
        || has("traps: ")
}

fn rows_for(text: &[u8], awaits_code: bool) -> impl Iterator<Item = (&'static Regex, Meaning)> {
    let has = |key: &&str| memchr::memmem::find(text, key.as_bytes()).is_some();
    let rows = CRASHES.iter().zip(&PATTERNS);
    rows.filter(move |((keys, _, meaning), _)| {
        (awaits_code || *meaning != Meaning::Code) && keys.iter().all(has)
    })
    .map(|((_, pattern, meaning), compiled)| (compiled.get_or_init(|| compile(pattern)), *meaning))
}

fn site_of(frame: &CrashFrame, span: Span) -> Site {
    Site { span, role: Role::Crash, address: frame.address, ..Site::default() }
}

fn text_of(found: &Captures<'_>, group: &str) -> String {
    found
        .name(group)
        .map_or_else(String::new, |it| String::from_utf8_lossy(it.as_bytes().trim_ascii()).into())
}

fn hex_of(found: &Captures<'_>, group: &str) -> Option<u64> {
    hex(found.name(group)?.as_bytes())
}

fn add_facts(found: &Captures<'_>, meaning: Meaning, facts: &mut Vec<CrashFact>) {
    let file = text_of(found, "file");
    match meaning {
        Meaning::Frame(..) | Meaning::FrameWithLine => {
            facts.extend(frame_of(found, meaning).map(CrashFact::Frame))
        }
        Meaning::Killed(_) => {
            facts.extend(
                frame_of(found, meaning).into_iter().flat_map(|it| [CrashFact::Start, CrashFact::Frame(it)]),
            );
        }
        Meaning::Start | Meaning::Program => {
            facts.extend((meaning == Meaning::Start).then_some(CrashFact::Start));
            facts.extend((!file.is_empty()).then_some(CrashFact::Program(file)));
        }
        Meaning::Other => facts.push(CrashFact::Other),
        Meaning::BuildId => facts.push(CrashFact::BuildId { file, digits: text_of(found, "id") }),
        Meaning::Mapping => {
            let [start, end, offset] =
                ["start", "stop", "offset"].map(|group| hex_of(found, group).unwrap_or(0));
            let (range, is_executable) = (start..end, true);
            let file = Arc::new(Backing::new(file.as_bytes(), &range, None, None).into());
            facts.extend((start < end).then_some(CrashFact::Mapping(Mapping {
                range,
                offset,
                is_executable,
                file,
            })));
        }
        Meaning::Code => {
            let bytes = |group| {
                text_of(found, group)
                    .split([' ', '>'])
                    .filter_map(|it| u8::from_str_radix(it, 16).ok())
                    .collect()
            };
            let [before, after]: [Vec<u8>; 2] = ["before", "after"].map(bytes);
            facts.push(CrashFact::Code([&before[..], &after].concat(), before.len()));
        }
    }
}

/// `None` for an address of the kernel's, which gdb prints in the same way.
fn frame_of(found: &Captures<'_>, meaning: Meaning) -> Option<CrashFrame> {
    let (printer, origin) = match meaning {
        Meaning::Frame(printer, origin) => (printer, origin),
        Meaning::Killed(printer) => (printer, Origin::File),
        Meaning::FrameWithLine => (Printer::Debugger, Origin::Link),
        _ => return None,
    };
    let fixed = hex_of(found, "fixed");
    let address = hex_of(found, "pc").or(fixed);
    let known = |group| {
        Some(text_of(found, group))
            .filter(|it| !["??", "n/a", "(unknown)", "<unknown>", "<null>"].contains(&&**it))
    };
    let start = hex_of(found, "start");
    let mapping = start.zip(hex_of(found, "size"));
    let from_start = address
        .zip(start)
        .filter(|_| mapping.is_none())
        .and_then(|(address, start)| address.checked_sub(start));
    // It is that of the byte before, and a file is loaded by whole pages.
    let near = hex_of(found, "near")
        .zip(address)
        .map(|(near, address)| near.wrapping_add(address.wrapping_sub(near) & PAGE_MASK));
    let decimal = found.name("decimal").and_then(|it| number(it.as_bytes()));
    address.is_none_or(|address| !is_kernel_address(address)).then(|| CrashFrame {
        printer,
        number: found.name("n").and_then(|it| number(it.as_bytes())),
        address,
        file: known("file").unwrap_or_default().trim_end_matches(" (deleted)").into(),
        build_id: text_of(found, "id"),
        has_whole_id: found.name("whole").is_some(),
        name: known("name").unwrap_or_default(),
        offset_in_function: hex_of(found, "delta").or(decimal),
        offset: hex_of(found, "offset").or(fixed).or(near).or(from_start).map(|offset| (origin, offset)),
        mapping,
        needs_line: meaning != Meaning::FrameWithLine,
        is_next: false,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_compiles_and_has_a_key() {
        for (keys, pattern, _) in super::CRASHES {
            assert!(!keys.is_empty() && !super::compile(pattern).is_match(b""), "{pattern}");
        }
    }
}
