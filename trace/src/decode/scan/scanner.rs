//! Finds the sites, branches and facts in each line, whatever stands before them.

use super::branch::Branch;
use super::context::{Context, Setting, dangling_word, is_in_dump, setting};
use super::crash::CrashFact;
use super::crash_reader::CrashReader;
use super::cuts::is_cut;
use super::escapes::Plain;
use super::fact::{Fact, FactReader, is_keyword};
use super::forms::announced_role;
use super::prefix::{Body, body};
use super::site::{Gap, Role, Site};
use super::spellings::{may_start_site, site_at};
use super::words::{self, Span, has_hex_prefix, is_name, is_word, word_at};

/// A line this long is many whose ends were lost.
const MAX_LOG_LINE: usize = 1024;
/// Less than this between two frames is only a prefix.
const MAX_FRAME_GAP: usize = 64;

/// What one line holds. Spans are positions in its [text](Scanner::text).
#[derive(Clone, Debug, Default)]
pub struct Scan {
    pub sites: Vec<Site>,
    /// Newest first, as perf prints them.
    pub branches: Vec<Branch>,
    pub facts: Vec<Fact>,
    /// What it has of a program's crash.
    pub crash: Vec<CrashFact>,
    /// Whether it is the `WARNING:` or `BUG:` line, which comes before the kernel names itself.
    pub opens_report: bool,
    /// Whether it has a label such as `RIP:`, whose site may have been cut off.
    pub names_fault: bool,
    /// Whether it is the heading of arm64, whose first frame may repeat the fault.
    pub opens_trace: bool,
    pub body: Body,
}

/// Reads a text line by line. A line here is one of the kernel's: see [`first_piece_size`](super::first_piece_size).
#[derive(Clone, Debug, Default)]
pub struct Scanner {
    pub scan: Scan,
    plain: Plain,
    reader: Reader,
}

impl Scanner {
    pub fn read(&mut self, raw: &[u8]) {
        self.plain.read(raw);
        self.reader.read(self.plain.text(raw), &mut self.scan);
    }

    /// The line that was read last, without its escapes.
    pub fn text<'a>(&'a self, raw: &'a [u8]) -> &'a [u8] {
        self.plain.text(raw)
    }

    /// Where a span of the text ends in the line.
    pub fn raw_end(&self, end: usize) -> usize {
        self.plain.raw_end(end)
    }
}

/// What carries over from line to line.
#[derive(Clone, Debug, Default)]
struct Reader {
    context: Context,
    facts: FactReader,
    crashes: CrashReader,
    has_keyword: bool,
    /// The role that an earlier line gave the next site.
    announced: Option<Role>,
    /// The last site, if it was an address without a name: its role, its gap, and whether it had a `0x`.
    last_address: Option<(Role, Gap, bool)>,
    gap: Gap,
    /// Whether this is a kernel's report, rather than the stacks of a profiler.
    is_in_report: bool,
    has_sizes: bool,
    /// Whether lines have had a logger's prefix, so that one without is the rest of another.
    has_prefixes: bool,
}

impl Reader {
    fn read(&mut self, text: &[u8], scan: &mut Scan) {
        scan.sites.clear();
        scan.branches.clear();
        scan.facts.clear();
        scan.crash.clear();
        scan.opens_report = false;
        scan.names_fault = false;
        scan.opens_trace = false;
        scan.body = body(text);
        if self.crashes.read(text, scan.body.start, &mut scan.sites, &mut scan.crash) {
            return;
        }
        self.has_keyword = false;
        self.context.start_line(scan.body);
        if scan.body.is_logged {
            self.is_in_report = true;
            self.has_prefixes = true;
            self.last_address = None;
        }
        // bpftrace's maps.
        if matches!(text, [b'@' | b']', ..]) {
            self.is_in_report = false;
            self.gap = Gap::Header;
        }
        let (mut at, mut is_first) = (scan.body.start, true);
        while let Some(gap) = text[at..].iter().position(|&byte| is_word(byte)) {
            let word = word_at(text, at + gap);
            at = if may_start_site(text, &word) {
                self.read_word(text, word, is_first, scan)
            } else {
                self.read_keyword(text, &word, scan);
                word.end
            };
            is_first = false;
        }
        if self.crashes.may_be_in_frame() {
            scan.sites.retain(|site| {
                site.name.is_none() || !text[site.span.end..].starts_with(b")") || site.size.is_some()
            });
        }
        self.end_line(text, scan);
    }

    fn end_line(&mut self, text: &[u8], scan: &mut Scan) {
        let rest = text[scan.sites.last().map_or(scan.body.start, |site| site.span.end)..].trim_ascii();
        if rest.ends_with(b":") {
            self.gap = Gap::Header;
        } else if scan.sites.is_empty() && rest.contains(&b' ') || rest.len() > MAX_FRAME_GAP {
            self.gap = self.gap.max(Gap::Text);
        }
        self.context.take(text, text.len());
        self.facts.read(text, scan.body, self.has_keyword, &mut scan.facts);
        if scan.facts.iter().any(|fact| matches!(fact, Fact::Event(_))) {
            scan.sites.clear();
        }
    }

    /// Returns where to go on.
    #[inline(never)]
    fn read_word(&mut self, text: &[u8], word: Span, is_first: bool, scan: &mut Scan) -> usize {
        if matches!(text.get(word.end), Some(b'/' | b'(' | b'+' | b']')) {
            let start = word.start - usize::from(text[..word.start].ends_with(b"["));
            if let Some((branch, end)) = Branch::parse(text, start) {
                scan.branches.extend((!branch.is_empty()).then_some(branch));
                return end;
            }
        }
        // Brackets that two sites seem to share belong to the first.
        let is_apart = |site: &Site| scan.sites.last().is_none_or(|last| last.span.end <= site.span.start);
        let site = site_at(text, word.clone(), is_first).filter(is_apart);
        let Some(site) = site.and_then(|site| self.settle(site, text, scan)) else {
            self.read_keyword(text, &word, scan);
            return word.end;
        };
        let end = site.span.end;
        self.context.end_site(text, &site);
        scan.sites.push(site);
        end
    }

    #[inline(always)]
    fn read_keyword(&mut self, text: &[u8], word: &Span, scan: &mut Scan) {
        let next = || text[word.end..].trim_ascii_start().first().copied();
        match &text[word.clone()] {
            b"RIP" | b"EIP" | b"pc" | b"epc" | b"ERA" | b"PSW" | b"KFENCE"
                if matches!(next(), Some(b':') | None) =>
            {
                scan.names_fault = true;
                self.is_in_report = true;
                self.gap = Gap::Header;
            }
            b"PC" | b"NIP" if matches!(next(), Some(b'i' | b'[')) => scan.names_fault = true,
            b"WARNING" | b"BUG" if next() == Some(b':') => {
                scan.opens_report = true;
                self.gap = Gap::Header;
            }
            b"Trace" | b"trace" | b"backtrace" | b"TASK" => {
                scan.opens_trace = &text[word.clone()] == b"trace" && text[..word.start].ends_with(b"Call ");
                self.is_in_report |= next() == Some(b':');
                self.gap = Gap::Header;
            }
            b"Breaking" | b"Event" | b"and" | b"frame" => {
                self.announced = announced_role(&text[word.start..]).or(self.announced)
            }
            word => self.has_keyword |= is_keyword(word),
        }
    }

    /// Gives a site its role, or drops it if it is no place in code.
    fn settle(&mut self, mut site: Site, text: &[u8], scan: &Scan) -> Option<Site> {
        let is_log = self.is_in_report && site.file.is_none();
        let after_last = scan.sites.last().map_or(scan.body.start, |last| last.span.end);
        site.gap = self.gap;
        if site.start().saturating_sub(after_last) > MAX_FRAME_GAP {
            site.gap = site.gap.max(Gap::Text);
        }
        let is_field = !matches!(site.role, Role::Value | Role::Sample);
        if !is_field {
            self.context.take(text, site.span.start);
            self.read_context(&mut site, text, is_log)?;
            site.whole_name.take_if(|_| scan.body.is_indented);
        }
        site.role = match (self.announced.take(), &text[site.span.end..]) {
            (Some(role), _) if matches!(site.role, Role::Frame | Role::Value) => role,
            // Since Linux 6.13, arm64 marks a frame that is from the pc: `dump_backtrace_entry` in its stacktrace.c.
            (_, [b' ', b'(', b'P', b')' | b'F' | b'K', ..]) => Role::Instruction,
            _ => site.role,
        };
        site.is_cut = is_cut(&site, text, is_log || is_field && self.has_sizes, is_field);
        site.is_in_doubt &= matches!(site.role, Role::Frame | Role::Value);
        site.is_in_doubt |= site.role == Role::Value && text.len() > MAX_LOG_LINE;

        self.last_address =
            site.name.is_none().then(|| (site.role, site.gap, has_hex_prefix(&text[site.span.clone()])));
        self.has_sizes |= site.size.is_some();
        self.is_in_report = site.file.is_none() && (self.is_in_report || site.size.is_some() && !is_field);
        self.gap = Gap::None;
        Some(site)
    }

    /// Takes the role of a site from the text before it. `None` if it is no site after all.
    fn read_context(&self, site: &mut Site, text: &[u8], is_log: bool) -> Option<()> {
        if is_torn_number(site, text, is_log) {
            return None;
        }
        let between = self.context.since_site();
        let name = site.name.clone().filter(|name| name.start == site.span.start).map(|name| &text[name]);
        site.whole_name = name.zip(dangling_word(between)).map(|(name, head)| [head, name].concat());
        if let Some((role, gap, has_prefix)) = self.last_address
            && between.iter().all(|byte| b" \n()>]".contains(byte))
            && (name.is_some() || role == Role::Fault)
            && (!has_prefix || between.contains(&b'('))
        {
            site.role = role;
            site.gap = gap;
            site.continues_last = true;
            if role != Role::Value {
                return Some(());
            }
        }
        let context = if site.name.is_some() { self.context.text() } else { between };
        let setting = setting(context);
        let (is_wrapped, before) = (between.contains(&b'\n'), between.trim_ascii_end());
        site.is_in_doubt = match setting {
            // A wrap may have put a pointer, such as an initcall, on a line of its own.
            Setting::Alone => {
                site.offset == Some(0) && is_wrapped && before.last().is_some_and(|&last| is_word(last))
            }
            Setting::Unknown => is_wrapped && self.has_prefixes,
            _ => false,
        };
        site.role = role_in_setting(site, text, setting, context, is_log)?;
        Some(())
    }
}

/// Whether a site starts with what a wrap left of some other number.
fn is_torn_number(site: &Site, text: &[u8], is_log: bool) -> bool {
    let word = &text[word_at(text, site.span.start)];
    let is_whole = word.is_empty() || matches!(word.len(), 8 | 16) || has_hex_prefix(word) && word.len() >= 8;
    let starts_with_number = site.name.as_ref().is_none_or(|name| name.start > site.span.start);
    starts_with_number && !is_whole && (is_log || site.size.is_some())
}

fn role_in_setting(site: &Site, text: &[u8], setting: Setting, context: &[u8], is_log: bool) -> Option<Role> {
    let spelling = &text[site.span.clone()];
    let is_from_perf = site.starts_with_bare_address(text) && site.size.is_none();
    match (setting, &site.name) {
        (Setting::Data, _) => None,
        _ if is_first_column(site, text) => None,
        // A number in a sentence may happen to be indented, or to follow "from".
        (Setting::Alone | Setting::Labelled(Role::Frame), None)
            if has_hex_prefix(spelling) && !ends_frame(site, text) =>
        {
            Some(Role::Value)
        }
        (Setting::Labelled(role), _) if !(is_from_perf && site.name.is_some() && role == Role::Frame) => {
            Some(role)
        }
        (_, None) if is_in_dump(context) && !spelling.starts_with(b"[") => None,
        (_, Some(_)) if is_from_perf && site.role == Role::Value => Some(Role::Instruction),
        _ if is_from_perf || site.role == Role::Sample && !is_log && site.size.is_none() => Some(site.role),
        (Setting::Alone, _) if site.size.is_some() || site.name.is_none() || is_log => Some(Role::Frame),
        (_, None) if spelling.starts_with(b"[<") => Some(Role::Frame),
        // Elsewhere, `n+1` is arithmetic.
        (_, Some(name)) if site.size.is_none() && !has_hex_prefix(&text[text.len().min(name.end + 1)..]) => {
            None
        }
        _ => Some(Role::Value),
    }
}

/// Whether nothing follows a site but a mark, or the next frame.
fn ends_frame(site: &Site, text: &[u8]) -> bool {
    matches!(
        text[site.span.end..],
        [] | [b' '] | [b')' | b'"' | b'\\', ..] | [b' ', b'(' | b' ' | b'0' | b'<', ..]
    )
}

/// Whether another number of the same width follows a bare one.
fn is_first_column(site: &Site, text: &[u8]) -> bool {
    let next = &text[word_at(text, text.len().min(site.span.end + 1))];
    site.name.is_none()
        && next.len() == site.span.len()
        && !has_hex_prefix(next)
        && words::hex(next).is_some()
}

/// The start of the name that `text` ends with, if it was cut there: `NAME`, and perhaps part of `+OFFSET`.
pub fn cut_name(text: &[u8]) -> &[u8] {
    let last = text.trim_ascii_end().rsplit(|byte| b" \t:(".contains(byte)).next().unwrap_or_default();
    let name = &last[word_at(last, 0)];
    let name = name.strip_suffix(b"...").or(name.strip_suffix(b"$")).unwrap_or(name);
    if is_name(name) && (name.len() < 4 || words::hex(name).is_none()) { name } else { b"" }
}
