//! A profile's stacks as they are to be shown, alone or beside those of an earlier one.

use super::frame::{Numbered, number_of};
use super::model::{Measure, Origin, Profile};
use crate::file_names::short_path;
use foldhash::HashMap;
use std::fmt::Write;
use std::ops::Range;
use symidx_base::memory::prefer_huge_pages;
use symidx_symbolizer::printable;

/// How a frame is written.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// Add ` FILE:LINE`.
    pub lines: bool,
    /// Keep C++ functions' parameters and template arguments.
    pub full_names: bool,
    /// In folded stacks, end it with its kind: `_[w]` in a process or `_[k]` in the kernel, or if it is inlined, `_[i]` or `_[j]`.
    pub kinds: bool,
    /// Start each stack from its innermost frame, so that a function's callers fan out from it.
    pub reverse: bool,
}

/// Stacks to be written as [text](Self::write_folded), a [graph](Self::flame_graph) or a [table](Self::top).
#[derive(Debug)]
pub struct View {
    pub(super) style: Style,
    pub(super) measure: Measure,
    pub(super) samples: u64,
    pub(super) is_comparison: bool,
    /// Safe to print. The first is empty.
    pub(super) texts: Numbered<String>,
    pub(super) frames: Numbered<Frame>,
    /// The frames of all stacks, from each one's root.
    pub(super) paths: Vec<u32>,
    pub(super) stacks: Vec<Stack>,
}

/// Each text is a position in the view's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// All that a folded stack shows of it.
    pub label: u32,
    pub name: u32,
    pub module: u32,
    pub file: u32,
    pub line: u32,
    pub start_line: u32,
    /// `None` for a command's name.
    pub origin: Option<Origin>,
    pub is_inlined: bool,
    pub is_named: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Stack {
    pub path: Range<usize>,
    pub weights: Weights,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weights {
    pub now: u64,
    pub base: u64,
}

impl Weights {
    pub fn plus(self, other: Self) -> Self {
        Self { now: self.now.saturating_add(other.now), base: self.base.saturating_add(other.base) }
    }

    pub fn change(self) -> f64 {
        self.now as f64 - self.base as f64
    }
}

impl Profile {
    /// Its stacks, to be written out.
    pub fn view(&self, style: Style) -> View {
        let mut view = View::new(self, self.measure.clone(), style);
        let stacks = self.stacks.iter().map(|stack| {
            let weights = Weights { now: self.measure.weigh(stack.weight), base: 0 };
            (self.text(stack.command), self.locations_of(stack), weights)
        });
        view.add(self, stacks);
        view
    }
}

impl View {
    /// It has no stacks yet.
    pub(super) fn new(profile: &Profile, measure: Measure, style: Style) -> Self {
        Self {
            style,
            measure,
            samples: profile.samples(),
            is_comparison: false,
            texts: Numbered::from_iter([String::new()]),
            frames: Numbered::default(),
            paths: Vec::new(),
            stacks: Vec::new(),
        }
    }

    /// Each stack is a command and some of the profile's locations.
    pub(super) fn add<'a>(
        &mut self,
        profile: &Profile,
        stacks: impl Iterator<Item = (&'a str, &'a [u32], Weights)>,
    ) {
        let Style { lines, full_names, reverse, .. } = self.style;
        let mut own_texts = vec![None; profile.strings.len()];
        let mut modules = vec![None; profile.modules.len()];
        // Each location's, from the outermost, and where they start.
        let (mut all_frames, mut starts) = (Vec::new(), vec![0]);
        for location in &profile.locations {
            let path = profile.modules[location.module].path;
            let module =
                *modules[location.module].get_or_insert_with(|| self.intern(short_path(profile.text(path))));
            let frames = location.calls.iter().rev().enumerate().map(|(depth, call)| {
                let mut intern = |text: u32| {
                    *own_texts[text as usize].get_or_insert_with(|| self.intern(profile.text(text)))
                };
                let name = intern(if full_names { call.full_name } else { call.short_name });
                let file = intern(call.file);
                let with_line = (lines && file != 0)
                    .then(|| format!("{} {}:{}", self.text(name), self.text(file), call.line));
                let frame = Frame {
                    label: with_line.map_or(name, |label| self.intern(&label)),
                    name,
                    module,
                    file,
                    line: call.line,
                    start_line: call.start_line,
                    origin: Some(location.origin),
                    is_inlined: depth > 0,
                    is_named: location.is_named,
                };
                self.frames.insert_full(frame).0 as u32
            });
            all_frames.extend(frames);
            starts.push(all_frames.len() as u32);
        }
        let frames_of =
            |location: u32| starts[location as usize] as usize..starts[location as usize + 1] as usize;
        let locations = profile.stacks.iter().flat_map(|stack| profile.locations_of(stack));
        self.paths.reserve(profile.stacks.len() + locations.map(|&it| frames_of(it).len()).sum::<usize>());
        prefer_huge_pages(&mut self.paths);
        let mut commands = HashMap::default();
        for (command, locations, weights) in stacks {
            let start = self.paths.len();
            let command = *commands.entry(command).or_insert_with(|| {
                let name = self.intern(command);
                (name != 0).then(|| {
                    self.frames.insert_full(Frame { label: name, name, ..Frame::default() }).0 as u32
                })
            });
            self.paths.extend(command);
            for &location in locations.iter().rev() {
                // Most have one or two, for which a call of `memcpy` is slow.
                frames_of(location).for_each(|at| self.paths.push(all_frames[at]));
            }
            if reverse {
                self.paths[start..].reverse();
            }
            self.stacks.push(Stack { path: start..self.paths.len(), weights });
        }
    }

    fn intern(&mut self, text: &str) -> u32 {
        number_of(&mut self.texts, &printable(text))
    }

    /// Scales the base to the same total, so that shares are compared and not amounts.
    pub fn normalize(&mut self) {
        let Weights { now, base } = self.total();
        let scale = now as f64 / base.max(1) as f64;
        // Rounding each stack alone would drop the many small ones.
        let mut carried = 0.0;
        for stack in self.stacks.iter_mut().filter(|stack| stack.weights.base > 0) {
            carried += stack.weights.base as f64 * scale;
            stack.weights.base = carried.round() as u64;
            carried -= stack.weights.base as f64;
        }
    }

    pub(super) fn text(&self, text: u32) -> &str {
        &self.texts[text as usize]
    }

    pub(super) fn frame(&self, frame: u32) -> &Frame {
        &self.frames[frame as usize]
    }

    pub(super) fn path(&self, stack: &Stack) -> &[u32] {
        &self.paths[stack.path.clone()]
    }

    pub(super) fn total(&self) -> Weights {
        self.stacks.iter().fold(Weights::default(), |sum, stack| sum.plus(stack.weights))
    }

    /// A weight with its unit.
    pub(super) fn amount(&self, weight: u64) -> String {
        match self.measure.unit() {
            _ if self.measure.is_period && self.measure.is_time() => {
                let (size, unit) = [(1e9, "s"), (1e6, "ms")]
                    .into_iter()
                    .find(|it| weight as f64 >= it.0)
                    .unwrap_or((1e3, "µs"));
                format!("{:.2} {unit}", weight as f64 / size)
            }
            unit => format!("{weight} {}", printable(unit)),
        }
    }

    /// Such as `cycles: 90000 events in 12 samples over 1.50 s`.
    pub(super) fn summary(&self) -> String {
        let Measure { event, is_period, duration, .. } = &self.measure;
        let total = self.total();
        let mut text = if event.is_empty() { String::new() } else { format!("{}: ", printable(event)) };
        text += &self.amount(total.now);
        if *is_period {
            let _ = write!(text, " in {} samples", self.samples);
        }
        if let Some(duration) = duration {
            let _ = write!(text, " over {:.2} s", duration.as_secs_f64());
        }
        if self.is_comparison {
            let change = percent(total.change(), total.base);
            let _ = write!(text, ", against {} in the base ({change:+.1}%)", self.amount(total.base));
        }
        text
    }
}

pub(super) fn percent(part: f64, whole: u64) -> f64 {
    100.0 * part / whole.max(1) as f64
}
