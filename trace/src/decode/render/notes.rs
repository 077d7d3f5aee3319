//! Answers as they are written out, remembered because traces repeat themselves.

use super::wording::{MAX_SHOWN, Wording, make_printable};
use super::writer::{Postponer, Unworded};
use crate::decode::options::Options;
use crate::decode::resolve::{Description, Inquiry, Traced};
use crate::decode::scan::Role;
use crate::decode::warnings::Warnings;
use hashbrown::HashTable;
use serde::Serialize;
use std::hash::BuildHasher;
use std::num::NonZeroU32;
use symidx_model::{Callee, is_telling};
use symidx_symbolizer::report::{Report, to_json};
use symidx_symbolizer::source::SourceReader;
use symidx_symbolizer::{AddressKind, Answer, Reason, WarningKind, printable};

/// Past either limit, all answers are forgotten. A table of this size stays in the processor's cache.
const MAX_NOTES: usize = 28_000;
const MAX_BYTES: usize = 16 << 20;
const MAX_MISSES: usize = 8192;

/// Where some text is in the [`Notes`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    start: usize,
    end: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Note {
    /// JSON, or what follows the site in the text. For one end of a branch, where it is.
    pub text: Stretch,
    /// For one end of a branch, its function.
    pub function: Stretch,
    /// The lines of source to show below it, each after an LF.
    pub source: Stretch,
    /// If it is yet to be worded, which of the line's such notes it is, from 1. Its text is then its symbol's name.
    unworded: Option<NonZeroU32>,
    pub is_hit: bool,
    /// Whether it is a call that may say something of the frame before it.
    pub is_telling: bool,
    pub callee: Callee,
}

#[derive(Serialize)]
struct SiteJson<'a> {
    query: &'a str,
    kind: &'static str,
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<Report>,
}

struct Known {
    hash: u64,
    /// The site's text, and how it was read.
    spelling: Stretch,
    manner: u8,
    note: Note,
}

#[derive(Default)]
pub struct Notes {
    known: HashTable<Known>,
    hasher: foldhash::fast::RandomState,
    bytes: Vec<u8>,
    /// The bytes after these are of notes that are not remembered.
    known_size: usize,
    generation: u64,
    /// How many sites in a row were new.
    misses: usize,
    sources: Option<SourceReader>,
    postponer: Postponer,
    unworded: Vec<Unworded>,
}

/// What a note depends on, besides its site.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub traced: &'a Traced,
    pub options: &'a Options,
    pub warnings: &'a Warnings,
}

impl Notes {
    pub fn new(options: &Options) -> Self {
        Self { sources: options.source.clone().map(SourceReader::new), ..Self::default() }
    }

    #[inline]
    pub fn text(&self, stretch: Stretch) -> &[u8] {
        &self.bytes[stretch.start..stretch.end]
    }

    #[inline]
    pub fn unworded(&self, note: &Note) -> Option<&Unworded> {
        self.unworded.get(note.unworded?.get() as usize - 1)
    }

    /// To be called when no note is in use.
    #[inline]
    pub fn make_room(&mut self) {
        self.unworded.clear();
        self.bytes.truncate(self.known_size);
        if self.known.len() > MAX_NOTES || self.bytes.len() > MAX_BYTES {
            self.known.clear();
            self.bytes.clear();
            self.known_size = 0;
        }
    }

    pub fn get(&mut self, inquiry: Inquiry<'_>, is_branch_end: bool, setting: Setting<'_>) -> Note {
        let generation = setting.traced.boot().map_or(0, |boot| boot.generation());
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.known.clear();
        }
        let manner =
            (inquiry.reading as u8) << 2 | u8::from(inquiry.is_relative) << 1 | u8::from(is_branch_end);
        let spelling = inquiry.site.spelling(inquiry.text);
        // Where nothing repeats, remembering only costs time. Some sites are still tried, to notice when that changes.
        let is_tried = self.misses < MAX_MISSES || self.misses % MAX_MISSES < MAX_MISSES / 16;
        let hash = is_tried.then(|| self.hasher.hash_one(spelling) ^ u64::from(manner));
        let is_same = |it: &Known| it.manner == manner && self.text(it.spelling) == spelling;
        if let Some(known) = hash.and_then(|hash| self.known.find(hash, is_same)) {
            self.misses = 0;
            return known.note;
        }
        self.misses += 1;
        let described = setting.traced.describe(inquiry, setting.warnings);
        let note = described
            .map_or_else(Note::default, |it| self.write(&it, inquiry, [is_branch_end, !is_tried], setting));
        if let Some(hash) = hash {
            let spelling = self.append(spelling);
            self.known_size = spelling.end;
            self.known.insert_unique(hash, Known { hash, spelling, manner, note }, |known| known.hash);
        }
        note
    }

    fn append(&mut self, text: &[u8]) -> Stretch {
        self.bytes.extend_from_slice(text);
        Stretch { start: self.bytes.len() - text.len(), end: self.bytes.len() }
    }

    /// A note that is not remembered.
    pub fn write(
        &mut self,
        description: &Description<'_>,
        inquiry: Inquiry<'_>,
        [is_branch_end, may_wait]: [bool; 2],
        setting: Setting<'_>,
    ) -> Note {
        let start = self.bytes.len();
        description.only().and_then(|it| it.symbol).iter().for_each(|it| it.name.append_to(&mut self.bytes));
        let symbol_name = Stretch { start, end: self.bytes.len() };
        let callee = description.only().map_or(Callee::Called, |_| Callee::named(self.text(symbol_name)));
        let mut note = Note { is_hit: description.places.is_ok(), callee, ..Note::default() };
        note.is_telling = description.kind == Some(AddressKind::Return)
            && description.only().and_then(Answer::linked).is_some_and(is_telling);
        let Setting { traced, options, warnings } = setting;
        description
            .all()
            .iter()
            .filter_map(|place| place.module)
            .for_each(|module| warnings.note_use(module));
        let source_root =
            traced.boot().filter(|_| !options.full_paths).map_or("", |boot| &boot.placed().source_root);
        let Inquiry { site, text, .. } = inquiry;
        if options.json {
            let report = self.report_with_source(description, site.address, warnings);
            note.text = self.append(json(description, inquiry, &report).as_bytes());
        } else if is_branch_end {
            let Some(place) = description.only() else { return note };
            if let Some(Ok(frame)) = place.frames().next() {
                note.text = self.words(source_root, |wording| wording.branch_end(place, &frame));
                note.function = self.words(source_root, |wording| wording.function(place, &frame));
            }
        } else {
            let name = site.name.clone().map(|name| &text[name]);
            let is_from_stext = name == Some(b"_stext") && site.size.is_none() && site.role != Role::Function;
            // The text names the function after the one that called.
            let is_in_previous =
                site.offset == Some(0) && description.only().is_some_and(|it| it.offset > Some(0));
            let is_name_shown = name.is_some() && !is_from_stext && !is_in_previous;
            let only = description.only().filter(|_| may_wait && self.sources.is_none());
            if let Some(unworded) =
                only.and_then(|it| self.postponer.postpone(it, source_root, is_name_shown))
            {
                self.unworded.push(unworded);
                return Note {
                    text: symbol_name,
                    unworded: NonZeroU32::new(self.unworded.len() as u32),
                    ..note
                };
            }
            note.text = self.words(source_root, |wording| {
                if wording.in_brackets(|wording| wording.note(description, is_name_shown)).is_err() {
                    // The report names the module.
                    report(description, None, warnings);
                }
            });
            if self.sources.is_some() {
                let report = self.report_with_source(description, None, warnings);
                note.source = self.append(source_lines(&report).as_bytes());
            }
        }
        note
    }

    fn report_with_source(
        &mut self,
        description: &Description<'_>,
        address: Option<u64>,
        warnings: &Warnings,
    ) -> Report {
        let mut report = report(description, address, warnings);
        if let Some(sources) = &mut self.sources {
            report.add_source(sources);
            sources.take_warnings().into_iter().for_each(|warning| warnings.say(warning.kind, warning));
        }
        report
    }

    /// What `write` appends, made safe to print.
    #[inline]
    fn words(&mut self, source_root: &str, write: impl FnOnce(&mut Wording<'_>)) -> Stretch {
        let start = self.bytes.len();
        write(&mut Wording { source_root, out: &mut self.bytes });
        make_printable(&mut self.bytes, start);
        Stretch { start, end: self.bytes.len() }
    }
}

/// A damaged index gives a warning and a miss.
fn report(description: &Description<'_>, address: Option<u64>, warnings: &Warnings) -> Report {
    description.report(address).unwrap_or_else(|error| {
        warnings.say(WarningKind::DamagedIndex, error);
        Description::new(Err(Reason::MissingSymbols), None).report(address).unwrap_or_default()
    })
}

/// Each frame's excerpt, under the path that it was read from.
fn source_lines(report: &Report) -> String {
    let places = report.tail_calls.iter().chain([report]).chain(report.candidates.iter().take(MAX_SHOWN));
    let mut shown = Vec::new();
    for excerpt in places.flat_map(|place| &place.frames).filter_map(|frame| frame.source.as_ref()) {
        if !shown.contains(&excerpt) {
            shown.push(excerpt);
        }
    }
    shown.iter().map(|it| format!("\n    {}:{}{it}", printable(&it.path), it.line)).collect()
}

fn json(description: &Description<'_>, inquiry: Inquiry<'_>, report: &Report) -> String {
    let kind = match description.kind {
        Some(AddressKind::Return) => "return",
        Some(_) => "instruction",
        None => "unknown",
    };
    let query = &String::from_utf8_lossy(&inquiry.text[inquiry.site.span.clone()]);
    let callee = description
        .callee
        .as_ref()
        .and_then(|it| Description::of(vec![**it], AddressKind::Return).report(None).ok());
    to_json(&SiteJson { query, kind, report, callee }).unwrap_or_default()
}
