//! The text of `perf script`: a heading for each sample, and then its frames or, without a call chain, its one place.

use super::frame::{Printed, is_kernel_address};
use crate::profile::files::Files;
use crate::profile::recording::{Heading, RawFrame, Recording, Site, Weight};
use symidx_kernel::Layout;
use symidx_symbolizer::Addresses;

#[derive(Default)]
pub struct Script {
    pub has_frames: bool,
    /// The heading of the sample that is being read.
    heading: Option<String>,
    frames: Vec<RawFrame>,
    /// The place in its heading, which counts if no frames follow.
    own_place: Option<RawFrame>,
    /// Of the last frame: its address, whether it is in the kernel, and whether perf called it inlined.
    last: Option<(u64, bool, bool)>,
    /// How many addresses there have been in the kernel, or in the process.
    depth: usize,
}

fn time_of(word: &str) -> Option<u64> {
    Layout::parse_time(word.strip_suffix(':').filter(|seconds| seconds.contains('.'))?)
}

/// `COMMAND PID/TID [CPU] TIME: PERIOD EVENT: REST`, of which `perf script -F` may leave any part out.
fn parse_heading(line: &str) -> (Heading<'_>, Option<u64>, &str) {
    fn last_word(text: &str) -> (&str, &str) {
        text.trim_end().rsplit_once(' ').unwrap_or(("", text.trim_end()))
    }
    fn first_word(text: &str) -> (&str, &str) {
        text.trim_start().split_once(' ').unwrap_or((text.trim_start(), ""))
    }
    let start_of = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
    let mut words = line.split(' ');
    let mark =
        words.clone().find(|word| time_of(word).is_some()).or_else(|| words.find(|word| word.ends_with(':')));
    let (mut before, mut after) = line.split_at(mark.map_or(line.len(), start_of));
    let mut heading = Heading { time: mark.and_then(time_of), ..Heading::default() };
    after = if heading.time.is_some() { first_word(after).1 } else { after };
    let (word, rest) = first_word(after);
    let period = word.parse().ok().filter(|_| rest.trim().is_empty() || first_word(rest).0.ends_with(':'));
    after = if period.is_some() { rest } else { after };
    if let Some(event) = first_word(after).0.strip_suffix(':') {
        heading.event = event;
        after = first_word(after).1;
    }
    let is_cpu = |word: &str| word.starts_with('[') && word.trim_matches(['[', ']']).parse::<u32>().is_ok();
    before = if is_cpu(last_word(before).1) { last_word(before).0 } else { before };
    let (command, ids) = last_word(before);
    let (pid, tid) = ids.split_once('/').unwrap_or((ids, ids));
    if let (Ok(pid), Ok(tid)) = (pid.parse::<i32>(), tid.parse::<i32>()) {
        heading.ids = [Some(pid as u32), Some(tid as u32)];
        before = command;
    }
    (Heading { command: before.trim(), ..heading }, period, after)
}

impl Script {
    pub fn read_line(&mut self, line: &str, files: &mut Files, recording: &mut Recording) {
        if line.contains("PERF_RECORD_") {
            self.end_sample(recording);
            recording.layout.read_log_line(line);
            return;
        }
        let has_time = || line.split(' ').any(|word| time_of(word).is_some());
        let is_indented = line.starts_with('\t') || (line.starts_with(' ') && !has_time());
        // A web page drops the indentation. A command may be hex too, but its line has a colon before any file.
        let is_bare_frame = || {
            let is_frame = |it: Printed<'_>| {
                it.file.is_some() && !it.name.is_some_and(|name| name.contains(": ") || name.ends_with(':'))
            };
            self.heading.is_some()
                && self.own_place.is_none()
                && !has_time()
                && Printed::after_address(line).is_some_and(is_frame)
        };
        if line.trim().is_empty() || (line.starts_with('#') && !has_time()) {
            self.end_sample(recording);
        } else if is_indented || is_bare_frame() {
            // The rest are source lines.
            Printed::after_address(line).into_iter().for_each(|printed| self.add_frame(&printed, files));
        } else {
            self.end_sample(recording);
            // Without a call chain, a process's address is the run-time one, which says nothing here.
            let place = Printed::after_address(parse_heading(line).2).filter(|it| it.file.is_some());
            self.own_place = place.map(|place| match site_of(&place, files) {
                Site::File { file, .. } => RawFrame {
                    site: Site::SomewhereIn { file: Some(file) },
                    kind: Addresses::Stack.kind(0),
                    recorded_name: place.recorded_name(),
                },
                site => {
                    RawFrame { site, kind: Addresses::Stack.kind(0), recorded_name: place.recorded_name() }
                }
            });
            self.has_frames |= self.own_place.is_some();
            self.heading = Some(line.into());
        }
    }

    fn add_frame(&mut self, printed: &Printed<'_>, files: &mut Files) {
        let address = printed.address.unwrap_or(0);
        let is_inlined = printed.file == Some("inlined");
        let site = site_of(printed, files);
        let is_kernel = matches!(site, Site::Kernel { .. });
        let follows_inlined = self.last == Some((address, is_kernel, true));
        self.depth = match self.last {
            Some((_, was_kernel, _)) if was_kernel == is_kernel => self.depth + usize::from(!follows_inlined),
            _ => 0,
        };
        self.last = Some((address, is_kernel, is_inlined));
        // Many words are hex too.
        self.has_frames |= printed.file.is_some() || address > 0xffff;
        self.heading.get_or_insert_default();
        let mut recorded_name = printed.recorded_name();
        if let Some(name) = &mut recorded_name {
            name.is_inlined = is_inlined;
            name.is_final = is_inlined || follows_inlined;
        }
        // perf marks the end of what it could unwind so.
        self.frames.push(if address == u64::MAX {
            RawFrame::LOST
        } else {
            RawFrame { site, kind: Addresses::Stack.kind(self.depth), recorded_name }
        });
    }

    pub fn end_sample(&mut self, recording: &mut Recording) {
        let own_place = self.own_place.take().filter(|_| self.frames.is_empty());
        self.frames.extend(own_place);
        if let Some(line) = self.heading.take() {
            let (heading, period, _) = parse_heading(&line);
            // Anything else is a message of perf's.
            let is_sample = !self.frames.is_empty() || heading.time.is_some();
            if is_sample && recording.begin(heading) {
                recording.add(&mut self.frames, Weight { samples: 1, period: period.unwrap_or(1) });
            }
        }
        self.frames.clear();
        self.last = None;
    }
}

/// In a call chain, perf prints a process's frames as offsets into their files.
fn site_of(printed: &Printed<'_>, files: &mut Files) -> Site {
    match (printed.address.unwrap_or(0), printed.file.filter(|file| *file != "inlined")) {
        (address, _) if is_kernel_address(address) => Site::Kernel { address, changed_at: None },
        (offset, Some(path)) => Site::File { file: files.add_named(path, None), offset },
        (_, None) => Site::Nowhere,
    }
}

#[cfg(test)]
mod tests {
    use super::parse_heading;

    #[test]
    fn a_heading_may_lack_any_field() {
        for (line, expected) in [
            (
                "Web Content 2 12/13 [001]  5.000002:   250 cycles:u: ",
                ("Web Content 2", Some(13), Some(5_000_002_000), "cycles:u", Some(250), ""),
            ),
            (
                "   dd  7  1.5: sched:sched_switch: prev=1",
                ("dd", Some(7), Some(1_500_000_000), "sched:sched_switch", None, "prev=1"),
            ),
            (
                "kworker/0:1 7 1.5:  1234 f (/a)",
                ("kworker/0:1", Some(7), Some(1_500_000_000), "", None, "1234 f (/a)"),
            ),
            ("a 7 cpu-clock:", ("a", Some(7), None, "cpu-clock", None, "")),
            ("a b ", ("a b", None, None, "", None, "")),
        ] {
            let (heading, period, rest) = parse_heading(line);
            assert_eq!(
                (heading.command, heading.ids[1], heading.time, heading.event, period, rest.trim()),
                expected
            );
        }
    }
}
