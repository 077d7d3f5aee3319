//! The text of `perf script`: a heading for each sample, and then its frames or, without a call chain, its one place.

use super::frame::{Printed, source_place};
use super::heading::{self, ADDRESS_WIDTH, Parsed, address_column, time_of};
use super::sites::Sites;
use crate::profile::files::Files;
use crate::profile::frame::{Form, Numbered, RawFrame, RecordedCall, RecordedName, Weight, number_of};
use crate::profile::recording::Recording;
use foldhash::HashMap;
use symidx_base::text::parse_hex;
use symidx_model::is_kernel_address;
use symidx_symbolizer::{AddressKind, Addresses};

const INLINED: &str = "(inlined)";
const COOKIE: &str = " (cookie)";
const DEFERRED: &str = "DEFERRED CALLCHAIN [cookie: ";

#[derive(Default)]
pub struct Script {
    pub has_frames: bool,
    /// Whether any line has been a heading with a thread, a time and an event.
    pub has_samples: bool,
    pub lost_records: u64,
    /// Whether `-F` has left the IDs out, so that a number at the end of a thread's name is none.
    lacks_ids: bool,
    /// The heading of the sample that is being read.
    heading: String,
    is_in_sample: bool,
    /// Whether that has a place, so that no chain is expected.
    has_own_place: bool,
    chain: Vec<Entry>,
    /// Most lines come again and again, and each is parsed once.
    lines: Numbered<String>,
    /// The recording's numbers for frames, by their entries.
    known: [HashMap<Box<[Entry]>, u32>; 2],
    sites: Sites,
    frames: Vec<u32>,
}

/// A line of a call chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Entry {
    address: u64,
    line: u32,
    /// The line after it, with `-F +srcline`.
    source: Option<u32>,
    is_inlined: bool,
}

impl Script {
    pub fn read_line(&mut self, line: &str, files: &mut Files, recording: &mut Recording) {
        if line.trim_ascii_start().is_empty() {
            self.end_sample(files, recording);
        } else if line.starts_with('\t') {
            self.add_entry(line);
        } else if let Some((thread, record)) = line.split_once("PERF_RECORD_") {
            self.end_sample(files, recording);
            recording.layout.read_log_line(line);
            self.read_record(thread, record, files, recording);
        } else if self.is_in_chain(line) {
            self.add_entry(line);
        } else {
            self.end_sample(files, recording);
            // A thread's name may start as a comment does.
            if line.strip_prefix('#').is_none_or(|rest| rest.starts_with(char::is_alphanumeric))
                || has_time(line)
            {
                self.heading.push_str(line);
                self.is_in_sample = true;
                self.has_own_place = address_column(line).is_some()
                    || line.ends_with(')') && heading::parse(line, false).place.is_some();
                self.has_frames |= self.has_own_place;
            }
        }
    }

    /// Whether a line without a tab is a frame, or a frame's source, and no heading.
    fn is_in_chain(&self, line: &str) -> bool {
        let expects_chain = self.is_in_sample && !self.has_own_place;
        if has_time(line) {
            return false;
        }
        if line.starts_with(' ') {
            // Without call chains, a heading is aligned to the right, and may be an address alone.
            let is_period = || {
                line.trim().split(' ').next().is_some_and(|it| it.parse::<u64>().is_ok())
                    && line.ends_with(' ')
            };
            return match address_column(line) {
                Some((0, end)) => end != ADDRESS_WIDTH || expects_chain,
                Some(_) => false,
                None => self.is_in_sample || !is_period() && !line.trim_end().ends_with(':'),
            };
        }
        // A web page drops the indentation. A command may be hex too, but its line has a colon before any file.
        let is_frame = |it: Printed<'_>| {
            it.file.is_some() && !it.name.is_some_and(|name| name.contains(": ") || name.ends_with(':'))
        };
        expects_chain && Printed::after_address(line).is_some_and(is_frame)
    }

    fn read_record(&mut self, thread: &str, record: &str, files: &mut Files, recording: &mut Recording) {
        let heading = heading::parse(thread, self.lacks_ids).heading;
        let mut words = record.split([' ', '(']);
        match (words.next().unwrap_or_default(), heading.ids[1].zip(heading.time)) {
            ("MMAP" | "MMAP2", _) if self.sites.read_mapping(record, files).is_some() => {
                self.known = Default::default()
            }
            ("SWITCH" | "SWITCH_CPU_WIDE", Some((tid, time))) if words.next() == Some("IN") => {
                recording.resume(tid, time)
            }
            ("LOST", _) => {
                let count = words.nth(1).and_then(|count| count.parse().ok());
                self.lost_records = self.lost_records.saturating_add(count.unwrap_or(0));
            }
            ("EXIT", Some((tid, _))) => recording.exit(tid),
            _ => {}
        }
    }

    fn add_entry(&mut self, line: &str) {
        let line = line.trim_ascii();
        let is_inlined = line.ends_with(INLINED);
        match parse_hex(line.split([' ', '\t']).next().unwrap_or_default()) {
            Some(address) => {
                // Many words are hex too.
                self.has_frames = self.has_frames
                    || address > 0xffff
                    || Printed::after_address(line).is_some_and(|it| it.file.is_some());
                self.is_in_sample = true;
                self.chain.push(Entry {
                    address,
                    line: number_of(&mut self.lines, line),
                    source: None,
                    is_inlined,
                });
            }
            None => {
                if let Some(last) = self.chain.last_mut().filter(|last| last.source.is_none()) {
                    let place = line.trim_end_matches(INLINED);
                    last.is_inlined |= is_inlined;
                    last.source = source_place(place).map(|_| number_of(&mut self.lines, place));
                }
            }
        }
    }

    pub fn end_sample(&mut self, files: &mut Files, recording: &mut Recording) {
        if !std::mem::take(&mut self.is_in_sample) {
            return;
        }
        let mut line = std::mem::take(&mut self.heading);
        let cookie =
            self.chain.pop_if(|last| self.lines[last.line as usize].contains(COOKIE)).map(|it| it.address);
        let Parsed { heading, period, place } = heading::parse(&line, self.lacks_ids);
        if !self.chain.is_empty() && !heading.command.is_empty() {
            self.lacks_ids = heading.ids[0].is_none();
        }
        self.has_samples |= heading.ids[0].and(heading.time).is_some() && !heading.event.is_empty();
        let own_place = place.filter(|_| self.chain.is_empty() && cookie.is_none());
        if let Some(cookie) =
            line.split_once(DEFERRED).and_then(|(_, it)| parse_hex(it.trim_end().strip_suffix(']')?))
        {
            self.number_frames(files, recording);
            recording.add_deferred(heading.ids[1].unwrap_or(0), cookie, self.frames.clone());
        // Anything else is a message of perf's.
        } else if (!self.chain.is_empty()
            || own_place.is_some()
            || cookie.is_some()
            || heading.time.is_some())
            && let Some(mut taken) = recording.begin(heading)
        {
            self.number_frames(files, recording);
            self.frames.extend(own_place.map(|place| {
                let site = self.sites.site_of(&place, Form::RunTime, files);
                recording.number(RawFrame {
                    site,
                    kind: AddressKind::Instruction,
                    recorded_name: place.recorded_name(),
                })
            }));
            taken.cookie = cookie;
            recording.add(taken, &self.frames, Weight { samples: 1, period: period.unwrap_or(1) });
        }
        line.clear();
        self.heading = line;
        self.has_own_place = false;
        self.chain.clear();
    }

    fn number_frames(&mut self, files: &mut Files, recording: &mut Recording) {
        self.frames.clear();
        let mut was_in_kernel = None;
        // A function and the calls inlined in it have one address, and so have the frames of a recursion.
        for run in self.chain.chunk_by(|a, b| a.address == b.address) {
            let functions = run.iter().filter(|entry| !entry.is_inlined).count().max(1);
            for entries in run.chunks(run.len().div_ceil(functions)) {
                let is_in_kernel = is_kernel_address(run[0].address);
                let depth = usize::from(was_in_kernel.replace(is_in_kernel) == Some(is_in_kernel));
                let known = self.known[depth].get(entries).copied();
                self.frames.push(known.unwrap_or_else(|| {
                    let frame =
                        frame_of(entries, Addresses::Stack.kind(depth), &self.lines, &self.sites, files);
                    *self.known[depth].entry(entries.into()).or_insert(recording.number(frame))
                }));
            }
        }
    }
}

fn has_time(line: &str) -> bool {
    line.split(' ').any(|word| time_of(word).is_some())
}

/// perf may call them all inlined, or put the function before its calls, if it spells a name in two ways.
fn frame_of(
    entries: &[Entry],
    kind: AddressKind,
    lines: &Numbered<String>,
    sites: &Sites,
    files: &mut Files,
) -> RawFrame {
    // perf marks the end of what it could unwind so.
    if entries[0].address == u64::MAX {
        return RawFrame::LOST;
    }
    let printed = |entry: &Entry| Printed::after_address(&lines[entry.line as usize]).unwrap_or_default();
    let call = |entry: &Entry| {
        let (file, line) = entry.source.and_then(|it| source_place(&lines[it as usize])).unwrap_or_default();
        Some(RecordedCall { file: file.into(), line, ..RecordedCall::named(printed(entry).name?) })
    };
    let position = entries.iter().position(|entry| !entry.is_inlined).unwrap_or(entries.len() - 1);
    let own = printed(&entries[position]);
    let recorded_name = call(&entries[position]).map(|function| {
        let inlined = entries[..position].iter().filter_map(call).collect();
        Box::new(RecordedName { function, offset: own.offset, inlined, is_final: false })
    });
    RawFrame { site: sites.site_of(&own, Form::Either, files), kind, recorded_name }
}
