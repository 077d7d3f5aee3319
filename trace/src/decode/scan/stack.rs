//! Tells return addresses from instruction pointers by their role and their place in a stack.

use super::fact::Fact;
use super::forms::{is_planted, takes_own_stack};
use super::scanner::{Scan, cut_name};
use super::site::{Gap, Role, Site};
use super::words::{self, is_word, word_at};
use symidx_model::{Callee, is_exception_entry, may_be_exception_entry};

/// No more text than this stands between a fault and its stack.
const MAX_REGISTERS_SIZE: usize = 64 << 10;

/// What a site points at, as far as the text says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    #[default]
    Instruction,
    Return,
    /// A warning's place: a trap on most machines, and a call on the rest.
    Warning,
    /// The form is not known. Where the two lines differ, both are given.
    Unknown,
    /// The same, for a frame, which is no pointer even at a function's first byte.
    Either,
    /// What would tell has been cut off. Where the two lines differ, neither is given.
    Lost,
}

/// Where the last line left a stack of perf's or bpftrace's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Sampled {
    /// No header has come, so each line is a sample of its own.
    #[default]
    Flat,
    BeforeLeaf,
    AfterLeaf,
}

/// The instruction that a report is about. Most machines repeat it as the first frame.
#[derive(Clone, Debug, Default)]
struct Fault {
    reading: Reading,
    name: Vec<u8>,
    /// Whether `name` is only the start of its name, and the offset is missing.
    is_cut: bool,
    offset: Option<u64>,
    address: Option<u64>,
    /// Whether the first frame is yet to come.
    is_pending: bool,
    /// How much text has come since.
    age: usize,
}

impl Fault {
    fn cut(name: &[u8]) -> Self {
        Self { name: name.into(), is_cut: true, is_pending: true, ..Self::default() }
    }

    /// How a frame reads, if it is this instruction or may be.
    fn reading_of(&self, site: &Site, name: Option<&[u8]>) -> Option<Reading> {
        match (site.address.zip(self.address), name) {
            _ if !self.is_pending => None,
            (Some((own, known)), _) if own == known || !self.is_cut => (own == known).then_some(self.reading),
            (_, None) => Some(Reading::Lost),
            (_, Some(name)) if self.is_cut => name.starts_with(&self.name).then_some(Reading::Lost),
            (_, Some(name)) => (name == self.name && site.offset == self.offset).then_some(self.reading),
        }
    }
}

#[derive(Debug, Default)]
pub struct StackState {
    sampled: Sampled,
    fault: Fault,
    /// How the next frame reads, if the last was an exception's entry or may have been.
    after_entry: Option<Reading>,
    /// `after_entry` and whether the fault was pending, before the last site.
    before_last: (Option<Reading>, bool),
    is_in_stack: bool,
    /// Whether the text has had the start of a report, or a frame, so that no fault can have been cut off above.
    has_start: bool,
    /// Whether it is of a machine that repeats the faulting instruction as the first frame.
    pub repeats_fault: bool,
    /// Whether ftrace's entries are a process's addresses.
    pub is_user_stack: bool,
}

impl StackState {
    /// What the next site of the line points at.
    pub fn read(&mut self, site: &Site, text: &[u8]) -> Reading {
        let name = site.name.clone().map(|name| &text[name]);
        if site.continues_last {
            (self.after_entry, self.fault.is_pending) = self.before_last;
        }
        self.before_last = (self.after_entry, self.fault.is_pending);
        let after_entry =
            self.after_entry.take().filter(|&reading| site.gap != Gap::Header || reading == Reading::Lost);
        let after_entry =
            after_entry.map(|reading| if site.gap == Gap::Text { Reading::Lost } else { reading });
        let repeated = self.fault.reading_of(site, name);
        let reading = match site.role {
            Role::Fault => self.remember(site, text, Reading::Instruction),
            Role::Warned => self.remember(site, text, Reading::Warning),
            _ if site.is_in_doubt => Reading::Lost,
            Role::Function | Role::Instruction => Reading::Instruction,
            Role::Value | Role::Crash => Reading::Unknown,
            Role::Caller | Role::Link => Reading::Return,
            Role::Guess => repeated.unwrap_or(Reading::Return),
            Role::Frame | Role::Entry => {
                // What a wrap leaves of the registers can look like a frame, and the first is then still to come.
                let may_be_remnant = site.gap != Gap::Header
                    && (repeated == Some(Reading::Lost) || self.fault.is_cut)
                    || site.whole_name.is_some() && repeated.is_none();
                self.fault.is_pending &= may_be_remnant;
                // What is left of x86's `RIP: 0010:`.
                let has_label = text[..site.span.start].ends_with(b"0:") || &text[..site.span.start] == b":";
                let may_be_fault = (self.repeats_fault || has_label)
                    && self.may_lack_start(site)
                    && !name.is_some_and(takes_own_stack);
                repeated.or(after_entry).unwrap_or(if may_be_fault {
                    Reading::Either
                } else {
                    Reading::Return
                })
            }
            Role::Sample if site.continues_last => Reading::Lost,
            Role::Sample if self.sampled == Sampled::AfterLeaf => after_entry.unwrap_or(Reading::Return),
            Role::Sample if self.sampled == Sampled::Flat && is_unnamed_frame(site, text) => Reading::Return,
            Role::Sample => Reading::Instruction,
        };
        self.is_in_stack = matches!(site.role, Role::Frame | Role::Entry | Role::Sample);
        self.has_start |= self.is_in_stack || matches!(site.role, Role::Fault | Role::Warned);
        self.repeats_fault |= site.role == Role::Link;
        if let Some(callee) = name.map(Callee::named).filter(|&callee| callee != Callee::Called) {
            self.follow(site, callee);
        } else if site.whole_name.as_deref().is_some_and(is_exception_entry) {
            self.after_entry = Some(Reading::Lost);
        }
        // Only a frame at a function's first byte follows a call in the function before. Anything else there is a pointer.
        let is_frame = self.is_in_stack || site.role == Role::Link;
        let is_pointer =
            site.offset == Some(0) && !site.is_in_doubt && (!is_frame || name.is_some_and(is_planted));
        if is_pointer { Reading::Instruction } else { reading }
    }

    /// Whether `site` is the first frame of a kernel's log that starts below its header.
    pub fn may_lack_start(&self, site: &Site) -> bool {
        !self.has_start && site.role == Role::Frame && site.file.is_none()
    }

    /// Says what `site`, which was read last, is to the next frame.
    pub fn follow(&mut self, site: &Site, callee: Callee) {
        match callee {
            Callee::Called => {}
            // A profiler may have walked by frame pointers, which pass over the instruction that a signal stopped at.
            Callee::Trampoline if site.role == Role::Sample && site.name.is_some() => {
                self.read_next_as(Reading::Unknown)
            }
            _ => self.read_next_as(Reading::Instruction),
        }
    }

    fn read_next_as(&mut self, reading: Reading) {
        self.after_entry = self.is_in_stack.then_some(reading);
    }

    fn remember(&mut self, site: &Site, text: &[u8], reading: Reading) -> Reading {
        let known = std::mem::take(&mut self.fault);
        let whole = Fault {
            reading,
            offset: site.offset,
            address: site.address,
            is_pending: true,
            ..Fault::default()
        };
        self.fault = match site.name.clone().map(|name| &text[name]) {
            Some(name) if site.is_cut => Fault { reading, address: site.address, ..Fault::cut(name) },
            Some(name) => Fault { name: name.into(), ..whole },
            // Some machines print it twice: by its name, and by its address.
            None if known.is_pending && known.reading == reading && !known.name.is_empty() => {
                Fault { address: site.address, ..known }
            }
            None => Fault { is_cut: is_bare(site, text), ..whole },
        };
        reading
    }

    pub fn end_line(&mut self, scan: &Scan, text: &[u8]) {
        let rest = text[scan.sites.last().map_or(scan.body.start, |site| site.span.end)..].trim_ascii();
        self.has_start |= scan.opens_report || scan.names_fault || !scan.facts.is_empty();
        self.repeats_fault |= scan.opens_trace;
        self.fault.age += text.len();
        if self.fault.age > MAX_REGISTERS_SIZE || scan.facts.iter().any(|fact| matches!(fact, Fact::Boot(_)))
        {
            self.fault = Fault::default();
        }
        if scan.names_fault {
            self.note_cut_fault(scan, rest, text);
        } else if self.is_in_stack || scan.sites.is_empty() {
            let name = cut_name(rest);
            // Outside a stack, a short word is more likely prose.
            if name.len() >= if self.is_in_stack { 1 } else { 3 } && may_be_exception_entry(name) {
                self.after_entry = Some(Reading::Lost);
            }
        }
        // What a wrap leaves of a frame, such as its module, does not end the stack.
        if scan.sites.is_empty()
            && !rest.is_empty()
            && !rest.contains(&b' ')
            && !rest.ends_with(b":")
            && self.is_in_stack
        {
            self.is_in_stack = !matches!(text, [b'@' | b']', ..]);
            if self.is_in_stack {
                return;
            }
        }
        self.is_in_stack &= !scan.sites.is_empty();
        let role = scan.sites.first().map(|site| site.role);
        if role != Some(Role::Entry) && (text.ends_with(b"stack trace>") || text.ends_with(b"stack trace >"))
        {
            self.is_user_stack = text.ends_with(b"<user stack trace>");
        }
        self.sampled = match (role, self.sampled) {
            (Some(Role::Sample), Sampled::Flat) => Sampled::Flat,
            (Some(Role::Sample), _) => Sampled::AfterLeaf,
            (_, Sampled::Flat) if text.starts_with(b"#") || starts_with_address(text) => Sampled::Flat,
            _ => Sampled::BeforeLeaf,
        };
    }

    /// A label such as `pc :` may have lost its name. A frame that could repeat it then cannot be read.
    fn note_cut_fault(&mut self, scan: &Scan, rest: &[u8], text: &[u8]) {
        const USER_MARKS: [&[u8]; 5] = [b"0033:", b"0023:", b"0073:", b"User ", b" sp :"];
        let is_named = scan.sites.iter().any(|site| site.name.is_some() || site.role == Role::Fault);
        let is_known = self.fault.is_pending
            && self.fault.reading == Reading::Instruction
            && !self.fault.name.is_empty();
        let has_no_name = USER_MARKS.iter().any(|mark| memchr::memmem::find(text, mark).is_some());
        if !is_named && !is_known && !has_no_name {
            // The last word may be the label's own.
            let is_after_label = !scan.sites.is_empty()
                || rest.contains(&b':') && !rest.starts_with(b"BUG")
                || rest.windows(4).any(|four| four == b" in ");
            self.fault = Fault::cut(if is_after_label { cut_name(rest) } else { b"" });
        }
    }
}

/// Whether a site is hex digits alone, as an address is that a name should follow.
fn is_bare(site: &Site, text: &[u8]) -> bool {
    !words::has_hex_prefix(&text[site.span.clone()])
}

/// Whether a site is ` 0xADDRESS`, as a kernel without kallsyms prints a frame. perf prints no `0x`.
fn is_unnamed_frame(site: &Site, text: &[u8]) -> bool {
    site.name.is_none()
        && text[..site.span.start].ends_with(b" ")
        && text[site.span.clone()].starts_with(b"0xffff")
}

/// Whether it is a sample at an address too short to pass for a site.
fn starts_with_address(text: &[u8]) -> bool {
    let start = text.iter().position(|&byte| is_word(byte)).filter(|&start| start >= 12);
    start
        .map(|start| word_at(text, start))
        .is_some_and(|word| word.end <= 18 && words::hex(&text[word]).is_some())
}
