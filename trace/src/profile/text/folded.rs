//! Folded stacks: a line for each, with its frames from the outermost, joined by `;`, and then its weight.

use crate::profile::error::Error;
use crate::profile::frame::{RawFrame, RecordedCall, RecordedName, Site, Weight};
use crate::profile::recording::{Heading, Recording};
use foldhash::HashMap;
use symidx_symbolizer::AddressKind;

/// Weights with fractions are kept in this many parts.
const PARTS: f64 = 1000.0;

#[derive(Default)]
pub struct Folded {
    pub has_frames: bool,
    has_fractions: bool,
    /// Whether any line has only one number at its end.
    has_single_weight: bool,
    /// Whether any caller's name ends in no number. Some profilers end each with its line.
    has_plain_caller: bool,
    /// How many lines are no stacks.
    skipped_count: u64,
    /// The recording's numbers, by the text of a frame and the calls that are inlined in it.
    known: HashMap<String, u32>,
    frames: Vec<u32>,
}

/// The stack and the weight.
fn split(line: &str) -> Option<(&str, &str)> {
    let (stack, weight) = line.trim().rsplit_once([' ', '\t'])?;
    let is_number = weight.starts_with(|c: char| c.is_ascii_digit())
        && weight.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && weight.parse::<f64>().is_ok();
    is_number.then(|| (stack.trim_end(), weight))
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with('#') && !(line.contains(';') && split(line).is_some())
}

/// Whether the first lines of a text are of such a one. A tool's greeting may come before the stacks.
pub fn is_start<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let (mut stacks, mut others, mut has_callers) = (0, 0, false);
    for line in lines.filter(|line| !is_blank(line)) {
        match split(line).filter(|(stack, _)| !stack.ends_with("]:")) {
            Some((stack, _)) => {
                stacks += 1;
                has_callers |= stack.contains(';');
            }
            None => others += 1,
        }
    }
    stacks > 0 && (others == 0 || has_callers && stacks >= others)
}

/// A frame's name, and the letter of a suffix such as `_[k]`.
fn split_kind(frame: &str) -> (&str, u8) {
    match *frame.as_bytes() {
        [_, .., b'_', b'[', kind @ (b'k' | b'i' | b'j' | b'w'), b']'] => (&frame[..frame.len() - 4], kind),
        _ => (frame, 0),
    }
}

fn frame_of(text: &str) -> RawFrame {
    let mut calls = text.rsplit(';').map(split_kind);
    let (name, kind) = calls.next_back().unwrap_or_default();
    let inlined = calls.map(|(name, _)| RecordedCall::named(name)).collect();
    RawFrame {
        site: if kind == b'k' { Site::SomewhereIn { file: None } } else { Site::Nowhere },
        kind: AddressKind::Instruction,
        recorded_name: Some(RecordedName::settled(RecordedCall::named(name), inlined)),
    }
}

impl Folded {
    pub fn read_line(&mut self, line: &str, recording: &mut Recording) {
        let Some((stack, weight)) = split(line).filter(|_| !is_blank(line)) else {
            self.skipped_count += u64::from(self.has_frames && !is_blank(line));
            return;
        };
        self.has_frames = true;
        self.has_single_weight = self.has_single_weight || split(stack).is_none();
        self.has_plain_caller = self.has_plain_caller
            || stack
                .split(';')
                .skip(1)
                .zip(stack.split(';').skip(2))
                .any(|(caller, _)| split(caller).is_none());
        let exact = weight.parse::<f64>().unwrap_or(0.0);
        self.has_fractions |= exact.fract() != 0.0;
        let samples = weight.parse().unwrap_or(exact.round() as u64);
        // The first frame may be a command's name, and nothing says whether it is.
        let first = split_kind(stack.split(';').next().unwrap_or_default()).0;
        let Some(mut taken) = recording.begin(Heading { command: first, ..Heading::default() }) else {
            return;
        };
        taken.command = 0;
        self.frames.clear();
        let mut end = stack.len();
        for start in stack.rmatch_indices(';').map(|(at, _)| at + 1).chain([0]) {
            let text = &stack[start..end];
            if start == 0 || split_kind(text.split(';').next().unwrap_or_default()).1 != b'i' {
                let known = self.known.get(text).copied();
                self.frames.push(known.unwrap_or_else(|| {
                    *self.known.entry(text.into()).or_insert(recording.number(frame_of(text)))
                }));
                end = start.saturating_sub(1);
            }
        }
        recording.add(taken, &self.frames, Weight { samples, period: (exact * PARTS).round() as u64 });
    }

    pub fn finish(self, recording: &mut Recording) -> Result<(), Error> {
        if !self.has_single_weight && self.has_plain_caller {
            let why =
                "each line has two weights, as a difference has; give the two profiles, one with --base";
            return Err(Error::Malformed(why.into()));
        }
        if self.has_fractions {
            recording.events.set_unit("", "thousandths");
            recording.warn_of_loss("its weights have fractions, so they are given in thousandths");
        } else {
            recording.stacks.list.iter_mut().for_each(|(_, weight)| weight.period = weight.samples);
            recording.events.set_period("", 1);
        }
        if self.skipped_count > 0 {
            recording.warn_of_loss(format_args!(
                "{} lines do not end in a weight, and are left out",
                self.skipped_count
            ));
        }
        Ok(())
    }
}
