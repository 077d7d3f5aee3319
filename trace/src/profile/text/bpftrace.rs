//! bpftrace's maps whose keys hold stacks: `@NAME[KEY, ⏎FRAME⏎FRAME⏎, …]: COUNT`.

use super::frame::{Printed, source_place};
use super::prints::{Key, Prints};
use super::sites::Sites;
use crate::profile::files::Files;
use crate::profile::frame::{Form, RawFrame, RecordedCall, Site};
use crate::profile::recording::Recording;
use crate::stack_owner::is_kernel_root;
use foldhash::HashMap;
use indexmap::IndexMap;
use symidx_base::text::parse_hex;
use symidx_symbolizer::{AddressKind, Addresses, BuildId};

const INLINED: &str = "[inlined] ";

#[derive(Default)]
pub struct Maps {
    pub has_frames: bool,
    entry: Option<Entry>,
    frames: Frames,
    printed: IndexMap<String, Prints>,
    /// The position of the one that is being printed.
    current: usize,
}

#[derive(Default)]
struct Entry {
    map: String,
    /// The parts of the key that are no stacks.
    words: Vec<String>,
    /// Positions among the parsed frames, each leaf first.
    stacks: Vec<Vec<usize>>,
    is_in_stack: bool,
    /// Those of the next frame, which start with the calls that are inlined in it.
    lines: String,
}

/// Most frames come again and again, and each is parsed once.
#[derive(Default)]
struct Frames {
    /// By their lines, for leaves and for callers.
    positions: [HashMap<String, Option<usize>>; 2],
    parsed: Vec<Parsed>,
}

struct Parsed {
    frame: RawFrame,
    is_kernel: bool,
    /// The recording's, in a process's stack and in the kernel's.
    numbers: [Option<u32>; 2],
}

impl Maps {
    pub fn is_in_entry(&self) -> bool {
        self.entry.is_some()
    }

    /// Returns false for a line that is no part of a map.
    pub fn read_line(&mut self, line: &str, files: &mut Files, recording: &mut Recording) -> bool {
        let is_name = |name: &str| name[1..].chars().all(|c| c.is_alphanumeric() || c == '_');
        let mut key = line;
        let start = line.starts_with('@').then(|| line.split_once('[')).flatten();
        if let Some((map, rest)) = start.filter(|(name, _)| is_name(name)) {
            self.entry = Some(Entry { map: map.into(), ..Entry::default() });
            key = rest;
        } else if !self.is_in_entry() {
            self.end_print();
            return false;
        }
        let Some(entry) = &mut self.entry else { return false };
        if key.len() == line.len() && ![",", "]:"].iter().any(|mark| key.trim_start().starts_with(mark)) {
            if !key.trim().is_empty() {
                entry.add_frame(key.trim(), &mut self.frames, files);
                self.has_frames = true;
            }
            return true;
        }
        let end = key.rsplit_once("]:");
        let words = end.map_or(key, |(key, _)| key).split(',').map(str::trim).filter(|word| !word.is_empty());
        entry.words.extend(words.map(str::to_owned));
        entry.is_in_stack = false;
        // A histogram or an average is no count.
        let count = end.and_then(|(_, count)| count.trim().parse().ok());
        if let Some((entry, count)) = self.entry.take_if(|_| end.is_some()).zip(count) {
            self.count(entry, count, recording);
        }
        true
    }

    fn count(&mut self, mut entry: Entry, count: u64, recording: &mut Recording) {
        let is_of_stacks = !entry.stacks.is_empty()
            || self.printed.contains_key(&entry.map)
            || entry.words.len() <= 1 && entry.map == "@";
        if !is_of_stacks {
            return;
        }
        let prints = self.printed.entry(std::mem::take(&mut entry.map));
        let position = prints.index();
        prints.or_default().add(entry.into_key(&mut self.frames, recording), count);
        if position != self.current {
            self.end_print();
            self.current = position;
        }
    }

    pub fn end_print(&mut self) {
        self.printed.get_index_mut(self.current).into_iter().for_each(|(_, prints)| prints.end_print());
    }

    /// Returns whether it had any frames.
    pub fn finish(self, recording: &mut Recording) -> bool {
        self.printed.into_iter().for_each(|(map, prints)| prints.finish(&map, recording));
        self.has_frames
    }
}

impl Entry {
    fn add_frame(&mut self, text: &str, frames: &mut Frames, files: &mut Files) {
        if !std::mem::replace(&mut self.is_in_stack, true) {
            self.stacks.push(Vec::new());
        }
        let Some(stack) = self.stacks.last_mut() else { return };
        self.lines.push_str(text);
        if text.starts_with(INLINED) {
            return self.lines.push('\n');
        }
        stack.extend(frames.position(&self.lines, stack.len(), files));
        self.lines.clear();
    }

    fn into_key(mut self, frames: &mut Frames, recording: &mut Recording) -> Key {
        let is_kernel =
            |stack: &[usize], frames: &Frames| stack.iter().any(|&at| frames.parsed[at].is_kernel);
        // The kernel's stack is the inner one, wherever the key has it.
        self.stacks.sort_by_key(|stack| !is_kernel(stack, frames));
        let mut numbers = Vec::with_capacity(self.stacks.iter().map(Vec::len).sum());
        for stack in self.stacks {
            let is_in_kernel = is_kernel(&stack, frames);
            numbers.extend(stack.into_iter().map(|at| frames.parsed[at].number(is_in_kernel, recording)));
        }
        Key { words: self.words, frames: numbers }
    }
}

impl Frames {
    fn position(&mut self, lines: &str, depth: usize, files: &mut Files) -> Option<usize> {
        let positions = &mut self.positions[depth.min(1)];
        if let Some(&known) = positions.get(lines) {
            return known;
        }
        let position = frame_of(lines, Addresses::Stack.kind(depth), files).map(|frame| {
            let name = frame.recorded_name.as_ref().map_or("", |recorded| &recorded.function.name);
            let is_kernel = matches!(frame.site, Site::Kernel { .. }) || is_kernel_root(name.as_bytes());
            self.parsed.push(Parsed { frame, is_kernel, numbers: [None; 2] });
            self.parsed.len() - 1
        });
        positions.insert(lines.into(), position);
        position
    }
}

impl Parsed {
    fn number(&mut self, is_in_kernel: bool, recording: &mut Recording) -> u32 {
        *self.numbers[usize::from(is_in_kernel)].get_or_insert_with(|| {
            let site = match self.frame.site {
                Site::Nowhere if is_in_kernel => Site::SomewhereIn { file: None },
                site => site,
            };
            recording.number(RawFrame { site, ..self.frame.clone() })
        })
    }
}

/// With debug info, it prints `NAME+OFFSET@FILE:LINE`, and before that each call as `[inlined] NAME@FILE:LINE`.
fn frame_of(lines: &str, kind: AddressKind, files: &mut Files) -> Option<RawFrame> {
    let mut calls = Vec::from_iter(lines.split('\n').map(|line| {
        let sourced = line.split_once('@').and_then(|(frame, place)| Some((frame, source_place(place)?)));
        let (text, (file, line)) = sourced.unwrap_or((line, ("", 0)));
        RecordedCall { file: file.into(), line, ..RecordedCall::named(text.trim_start_matches(INLINED)) }
    }));
    let own = calls.pop()?;
    let text = &*own.name;
    if let Some((id, offset)) = build_id_and_offset(text) {
        let file = files.add_named(&id.to_string(), Some(id)).id();
        return Some(RawFrame::at(Site::File { file, offset }, kind));
    }
    let printed = Printed::after_address(text).filter(|it| {
        it.address > Some(0xffff)
            || text.starts_with("0x")
            || it.name.is_none() && text.starts_with(|c: char| c.is_ascii_digit())
    });
    let printed = printed.unwrap_or_else(|| Printed::named(text));
    let mut recorded_name = printed.recorded_name();
    if let Some((recorded, name)) = recorded_name.as_mut().zip(printed.name) {
        recorded.function = RecordedCall { name: name.into(), ..own.clone() };
        recorded.inlined = calls;
    }
    // A walk by frame pointers often ends with a 0.
    (printed.address != Some(0)).then(|| RawFrame {
        site: Sites::default().site_of(&printed, Form::RunTime, files),
        kind,
        recorded_name,
    })
}

/// What `ustack(build_id)` prints.
fn build_id_and_offset(text: &str) -> Option<(BuildId, u64)> {
    let (id, offset) =
        text.split_at_checked(40).filter(|(id, _)| id.bytes().all(|it| it.is_ascii_hexdigit()))?;
    Some((BuildId::from_padded_hex(id)?, parse_hex(offset.trim_start_matches([' ', '+']))?))
}
