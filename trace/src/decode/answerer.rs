//! Answers the sites of one line after another.

use super::bare_stacks::is_bare;
use super::crash::Crashes;
use super::options::Options;
use super::render::{Note, Notes, Setting};
use super::resolve::{Inquiry, Traced};
use super::scan::{Gap, Reading, Role, Scan, Site, StackState};
use super::warnings::Warnings;
use symidx_model::link;

/// The frame that the next one may have called.
#[derive(Default)]
struct LastFrame {
    /// `None` if it had no place.
    reading: Option<Reading>,
    site: Site,
    text: Vec<u8>,
}

pub struct Answerer {
    pub traced: Traced,
    pub options: Options,
    pub warnings: Warnings,
    pub notes: Notes,
    stack: StackState,
    last_frame: LastFrame,
    pub crashes: Crashes,
    pub has_decoded: bool,
    /// The last line's answers: one for each site, and two for each branch.
    pub sites: Vec<Option<Note>>,
    pub branches: Vec<[Note; 2]>,
}

impl Answerer {
    pub fn new(traced: Traced, options: Options, crashes: Crashes, warnings: Warnings) -> Self {
        let (stack, last_frame, sites, branches) = Default::default();
        let notes = Notes::new(&options);
        Self {
            traced,
            options,
            warnings,
            notes,
            stack,
            last_frame,
            crashes,
            has_decoded: false,
            sites,
            branches,
        }
    }

    /// `is_stack_own` is false if a bare frame on this line is of something other than what is being decoded.
    pub fn answer(&mut self, scan: &Scan, text: &[u8], is_stack_own: bool) {
        self.notes.make_room();
        self.sites.clear();
        for site in &scan.sites {
            if site.role == Role::Crash {
                let note = self.note_of_crash(site, text);
                self.has_decoded |= note.is_some_and(|note| note.is_hit);
                self.sites.push(note);
                continue;
            }
            if self.stack.may_lack_start(site) && site.size.is_some() {
                self.stack.repeats_fault |= self.traced.repeats_fault();
            }
            let reading = self.stack.read(site, text);
            let is_in_process = site.role == Role::Entry && site.name.is_none() && self.stack.is_user_stack;
            let is_wanted =
                (!is_in_process || self.traced.boot().is_none()) && (is_stack_own || !is_bare(site));
            let note = is_wanted.then(|| self.note(site, text, reading, false)).flatten();
            let note = self.link(site, text, reading, note);
            if let Some(note) = note.filter(|note| note.is_hit && site.name.is_none()) {
                self.stack.follow(site, note.callee);
            }
            self.has_decoded |= note.is_some_and(|note| note.is_hit);
            self.sites.push(note);
        }
        self.stack.end_line(scan, text);

        self.branches.clear();
        for branch in &scan.branches {
            let ends =
                [&branch.from, &branch.to].map(|site| self.note(site, text, Reading::Instruction, true));
            self.has_decoded |= ends.iter().flatten().any(|note| note.is_hit);
            self.branches.push(ends.map(Option::unwrap_or_default));
        }
    }

    /// Looks up the sites that have sizes, since one of another size rejects the index. Returns how many there are.
    pub fn check_sizes(&mut self, scan: &Scan, text: &[u8]) -> usize {
        let sized = scan.sites.iter().filter(|site| site.size.is_some());
        // Most are return addresses, whose notes are then ready.
        sized.map(|site| self.note(site, text, Reading::Return, false)).count()
    }

    /// The note of a frame, with what lies between the last frame and it.
    #[inline]
    fn link(&mut self, site: &Site, text: &[u8], reading: Reading, note: Option<Note>) -> Option<Note> {
        let last = &mut self.last_frame;
        // Registers stand between a fault and its stack.
        let is_fault = |site: &Site| matches!(site.role, Role::Fault | Role::Warned);
        last.reading = last.reading.filter(|_| site.gap != Gap::Header || is_fault(&last.site));
        if !is_fault(site) && !matches!(site.role, Role::Frame | Role::Entry | Role::Sample) {
            return note;
        }
        let linked = note.filter(|it| it.is_telling).and_then(|_| self.note_of_caller(site, text));
        let last = &mut self.last_frame;
        last.reading = note.filter(|it| it.is_hit).map(|_| reading);
        last.site.clone_from(site);
        last.text.clear();
        last.text.extend_from_slice(text);
        linked.or(note)
    }

    fn note_of_caller(&mut self, site: &Site, text: &[u8]) -> Option<Note> {
        let Self { traced, options, warnings, last_frame: last, .. } = self;
        let inquire = |site, text, reading| {
            Some(Inquiry {
                site,
                text,
                reading,
                is_relative: traced.sift(site, text, reading, options.relative, warnings)?,
            })
        };
        let inquiry = inquire(site, text, Reading::Return)?;
        let callee = *traced.describe(inquire(&last.site, &last.text, last.reading?)?, warnings)?.only()?;
        let mut description = traced.describe(inquiry, warnings)?;
        let (inner, outer) = (callee.linked()?, description.only()?.linked()?);
        let placed = traced.boot().map_or(&[][..], |boot| boot.placed().kernel.modules());
        let found = link(inner, outer, placed);
        description.tail_calls = found.answers();
        description.callee =
            found.twin.filter(|_| !callee.folded().is_empty()).map(|_| callee.as_twin(found.twin).into());
        (description.callee.is_some() || !description.tail_calls.is_empty()).then(|| {
            self.notes.write(&description, inquiry, [false; 2], Setting { traced, options, warnings })
        })
    }

    fn note_of_crash(&mut self, site: &Site, text: &[u8]) -> Option<Note> {
        let verdict = self.crashes.next_verdict()?;
        let inquiry = Inquiry { site, text, reading: Reading::Unknown, is_relative: false };
        let setting = Setting { traced: &self.traced, options: &self.options, warnings: &self.warnings };
        Some(self.notes.write(&verdict.describe(), inquiry, [false; 2], setting))
    }

    fn note(&mut self, site: &Site, text: &[u8], reading: Reading, is_branch_end: bool) -> Option<Note> {
        let is_relative = self.traced.sift(site, text, reading, self.options.relative, &self.warnings)?;
        let inquiry = Inquiry { site, text, reading, is_relative };
        let setting = Setting { traced: &self.traced, options: &self.options, warnings: &self.warnings };
        Some(self.notes.get(inquiry, is_branch_end, setting))
    }
}
