//! bpftrace's maps whose keys hold stacks: `@NAME[KEY, ⏎FRAME⏎FRAME⏎, …]: COUNT`.

use super::frame::{Printed, is_kernel_address};
use crate::profile::files::Files;
use crate::profile::recording::{Heading, RawFrame, RecordedName, Recording, Site, Weight};
use crate::stack_owner::is_kernel_root;
use symidx_base::text::parse_hex;
use symidx_symbolizer::{Addresses, BuildId};

#[derive(Default)]
pub struct Maps {
    pub has_frames: bool,
    entry: Option<Entry>,
}

#[derive(Default)]
struct Entry {
    map: String,
    /// The parts of the key that are no stacks.
    words: Vec<String>,
    /// Each leaf first.
    stacks: Vec<Vec<RawFrame>>,
    is_in_stack: bool,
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
            entry.finish(count, recording);
        }
        true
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
            let file = files.add_named(&id.to_string(), Some(id));
            return stack.push(RawFrame::at(Site::File { file, offset }, kind));
        }
        // With debug info, it prints `NAME+OFFSET@FILE:LINE`, and before that each call as `[inlined] NAME@FILE:LINE`.
        let is_place = |(_, place): &(&str, &str)| {
            place.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok())
        };
        let text = text.split_once('@').filter(is_place).map_or(text, |(frame, _)| frame);
        if let Some(name) = text.strip_prefix("[inlined] ") {
            let name = RecordedName { name: name.into(), offset: None, is_inlined: true, is_final: true };
            return stack.push(RawFrame { site: Site::Nowhere, kind, recorded_name: Some(name.into()) });
        }
        // An address is a run-time one, which means something here only in the kernel.
        let printed =
            Printed::after_address(text).filter(|it| it.address > Some(0xffff) || text.starts_with("0x"));
        let printed = printed.unwrap_or_else(|| Printed::named(text));
        let site = match (printed.address, printed.file) {
            (Some(address), _) if is_kernel_address(address) => Site::Kernel { address, changed_at: None },
            (_, Some(path)) => Site::SomewhereIn { file: Some(files.add_named(path, None)) },
            _ => Site::Nowhere,
        };
        let mut recorded_name = printed.recorded_name();
        let has_calls = stack.last().and_then(|it| it.recorded_name.as_ref()).is_some_and(|it| it.is_inlined);
        recorded_name.iter_mut().for_each(|name| name.is_final = has_calls);
        stack.push(RawFrame { site, kind, recorded_name });
    }

    fn finish(mut self, count: u64, recording: &mut Recording) {
        let is_kernel = |frame: &RawFrame| {
            let name = frame.recorded_name.as_ref().map_or("", |recorded_name| &recorded_name.name);
            matches!(frame.site, Site::Kernel { .. }) || is_kernel_root(name.as_bytes())
        };
        // The kernel's stack is the inner one, wherever the key has it.
        self.stacks.sort_by_key(|stack| !stack.iter().any(is_kernel));
        for frame in self.stacks.iter_mut().filter(|stack| stack.iter().any(is_kernel)).flatten() {
            if frame.site == Site::Nowhere {
                frame.site = Site::SomewhereIn { file: None };
            }
        }
        let is_of_stacks = !self.stacks.is_empty()
            || recording.events.has(&self.map)
            || self.words.len() <= 1 && self.map == "@";
        let pid = self.words.iter().find_map(|word| word.parse().ok());
        let heading =
            Heading { command: &self.words.join(" "), event: &self.map, ids: [pid, None], time: None };
        if is_of_stacks && recording.begin(heading) {
            recording.add(&mut self.stacks.concat(), Weight { samples: count, period: count });
        }
    }
}

/// What `ustack(build_id)` prints.
fn build_id_and_offset(text: &str) -> Option<(BuildId, u64)> {
    let (id, offset) = text.split_once([' ', '+']).filter(|(id, _)| id.len() == 40)?;
    Some((BuildId::from_padded_hex(id)?, parse_hex(offset.trim_start_matches([' ', '+']))?))
}
