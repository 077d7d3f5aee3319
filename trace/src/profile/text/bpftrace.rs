//! bpftrace's maps whose keys hold stacks: `@NAME[KEY, ⏎FRAME⏎FRAME⏎, …]: COUNT`.

use super::frame::{Printed, source_place};
use super::prints::{Key, Prints};
use super::sites::Sites;
use crate::profile::files::Files;
use crate::profile::frame::{Form, RawFrame, RecordedCall, Site};
use crate::profile::recording::Recording;
use crate::stack_owner::is_kernel_root;
use indexmap::IndexMap;
use symidx_base::text::parse_hex;
use symidx_symbolizer::{Addresses, BuildId};

#[derive(Default)]
pub struct Maps {
    pub has_frames: bool,
    entry: Option<Entry>,
    printed: IndexMap<String, Prints>,
    /// The position of the one that is being printed.
    current: usize,
}

#[derive(Default)]
struct Entry {
    map: String,
    /// The parts of the key that are no stacks.
    words: Vec<String>,
    /// Each leaf first.
    stacks: Vec<Vec<RawFrame>>,
    is_in_stack: bool,
    /// The calls that are inlined in the next frame.
    inlined: Vec<RecordedCall>,
}

impl Maps {
    pub fn is_in_entry(&self) -> bool {
        self.entry.is_some()
    }

    /// Returns false for a line that is no part of a map.
    pub fn read_line(&mut self, line: &str, files: &mut Files, recording: &mut Recording) -> bool {
        let is_name =
            |name: &str| name.starts_with('@') && name[1..].chars().all(|c| c.is_alphanumeric() || c == '_');
        let mut key = line;
        if let Some((map, rest)) = line.split_once('[').filter(|(name, _)| is_name(name)) {
            self.entry = Some(Entry { map: map.into(), ..Entry::default() });
            key = rest;
        } else if !self.is_in_entry() {
            self.end_print();
            return false;
        }
        let Some(entry) = &mut self.entry else { return false };
        if key.len() == line.len() && ![",", "]:"].iter().any(|mark| key.trim_start().starts_with(mark)) {
            if !key.trim().is_empty() {
                entry.add_frame(key.trim(), files);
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
        prints.or_default().add(entry.into_key(recording), count);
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
    fn add_frame(&mut self, text: &str, files: &mut Files) {
        if !std::mem::replace(&mut self.is_in_stack, true) {
            self.stacks.push(Vec::new());
        }
        let Some(stack) = self.stacks.last_mut() else { return };
        let kind = Addresses::Stack.kind(stack.len());
        if let Some((id, offset)) = build_id_and_offset(text) {
            let file = files.add_named(&id.to_string(), Some(id)).id();
            return stack.push(RawFrame::at(Site::File { file, offset }, kind));
        }
        // With debug info, it prints `NAME+OFFSET@FILE:LINE`, and before that each call as `[inlined] NAME@FILE:LINE`.
        let sourced = text.split_once('@').and_then(|(frame, place)| Some((frame, source_place(place)?)));
        let (text, (file, line)) = sourced.unwrap_or((text, ("", 0)));
        let call = |name| RecordedCall { file: file.into(), line, ..RecordedCall::named(name) };
        if let Some(name) = text.strip_prefix("[inlined] ") {
            return self.inlined.push(call(name));
        }
        let printed = Printed::after_address(text).filter(|it| {
            it.address > Some(0xffff)
                || text.starts_with("0x")
                || it.name.is_none() && text.starts_with(|c: char| c.is_ascii_digit())
        });
        let printed = printed.unwrap_or_else(|| Printed::named(text));
        let mut recorded_name = printed.recorded_name();
        if let Some((recorded, name)) = recorded_name.as_mut().zip(printed.name) {
            recorded.function = call(name);
            recorded.inlined = std::mem::take(&mut self.inlined);
        }
        // A walk by frame pointers often ends with a 0.
        if printed.address != Some(0) {
            let site = Sites::default().site_of(&printed, Form::RunTime, files);
            stack.push(RawFrame { site, kind, recorded_name });
        }
    }

    fn into_key(mut self, recording: &mut Recording) -> Key {
        let is_kernel = |frame: &RawFrame| {
            let name = frame.recorded_name.as_ref().map_or("", |recorded| &recorded.function.name);
            matches!(frame.site, Site::Kernel { .. }) || is_kernel_root(name.as_bytes())
        };
        // The kernel's stack is the inner one, wherever the key has it.
        self.stacks.sort_by_key(|stack| !stack.iter().any(is_kernel));
        for frame in self.stacks.iter_mut().filter(|stack| stack.iter().any(is_kernel)).flatten() {
            if frame.site == Site::Nowhere {
                frame.site = Site::SomewhereIn { file: None };
            }
        }
        let frames = self.stacks.into_iter().flatten().map(|frame| recording.number(frame)).collect();
        Key { words: self.words, frames }
    }
}

/// What `ustack(build_id)` prints.
fn build_id_and_offset(text: &str) -> Option<(BuildId, u64)> {
    let (id, offset) =
        text.split_at_checked(40).filter(|(id, _)| id.bytes().all(|it| it.is_ascii_hexdigit()))?;
    Some((BuildId::from_padded_hex(id)?, parse_hex(offset.trim_start_matches([' ', '+']))?))
}
