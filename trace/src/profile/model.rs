//! A recording with names.

use super::recording::{Numbered, Weight};
use std::time::Duration;
use symidx_symbolizer::Warning;

/// A recording's distinct stacks, with names.
#[derive(Debug, Default)]
pub struct Profile {
    pub(super) strings: Numbered<String>,
    pub(super) modules: Numbered<ModuleName>,
    pub(super) locations: Vec<Location>,
    pub(super) stacks: Vec<Stack>,
    pub(super) warnings: Vec<Warning>,
    pub(super) measure: Measure,
}

/// What a profile's weights are of.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Measure {
    /// The event, without its modifiers; empty if the recording does not say. It is text from the recording.
    pub event: String,
    /// Whether a weight is a sum of periods, and not a number of samples.
    pub is_period: bool,
    /// From the recording's first sample to its last, if it has times.
    pub duration: Option<Duration>,
}

impl Measure {
    /// Whether the event's periods are nanoseconds.
    pub fn is_time(&self) -> bool {
        matches!(&*self.event, "cpu-clock" | "task-clock")
    }

    /// What a weight counts.
    pub fn unit(&self) -> &'static str {
        match self.is_period {
            true if self.is_time() => "ns",
            true => "events",
            false => "samples",
        }
    }

    pub(super) fn weigh(&self, weight: Weight) -> u64 {
        if self.is_period { weight.period } else { weight.samples }
    }
}

/// A position in the profile's strings. The first is empty.
pub type Text = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleName {
    pub path: Text,
    pub build_id: Text,
}

/// One address, and the calls there.
#[derive(Debug, Default)]
pub struct Location {
    pub module: usize,
    /// A file offset, or a link-time address in the kernel; 0 if unknown.
    pub address: u64,
    pub is_kernel: bool,
    /// Innermost first. There is at least one.
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    pub short_name: Text,
    pub full_name: Text,
    pub mangled_name: Text,
    pub file: Text,
    pub line: u32,
    pub column: u32,
    pub start_line: u32,
    pub is_inlined: bool,
}

#[derive(Debug)]
pub struct Stack {
    pub command: Text,
    pub event: Text,
    /// Leaf first.
    pub locations: Box<[u32]>,
    pub weight: Weight,
}

impl Profile {
    /// How many samples it has.
    pub fn samples(&self) -> u64 {
        self.stacks.iter().fold(0, |sum, stack| sum.saturating_add(stack.weight.samples))
    }

    /// What its weights are of.
    pub fn measure(&self) -> &Measure {
        &self.measure
    }

    /// The sum of its weights.
    pub fn total(&self) -> u64 {
        self.stacks.iter().fold(0, |sum, stack| sum.saturating_add(self.measure.weigh(stack.weight)))
    }

    /// What was missed and how to get it, with the largest loss first. They hold text from the recording.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(super) fn intern(&mut self, text: &str) -> Text {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0) as Text
    }

    pub(super) fn text(&self, text: Text) -> &str {
        &self.strings[text as usize]
    }
}
