//! A recording with names.

use super::events::Shown;
use super::frame::{Numbered, Weight, number_of};
use super::options::Weighing;
use crate::file_names::short_path;
use std::ops::Range;
use std::time::Duration;
use symidx_perf_data::OFF_CPU_EVENT;
use symidx_symbolizer::Warning;

pub const NANOSECONDS: &str = "ns";
pub const EVENTS: &str = "events";

/// A recording's distinct stacks, with names.
#[derive(Debug, Default)]
pub struct Profile {
    pub(super) strings: Numbered<String>,
    pub(super) modules: Numbered<ModuleName>,
    pub(super) locations: Vec<Location>,
    pub(super) stacks: Vec<Stack>,
    /// The locations of all stacks.
    pub(super) paths: Vec<u32>,
    pub(super) warnings: Vec<Warning>,
    pub(super) measure: Measure,
}

/// What a profile's weights are of.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Measure {
    /// The event, without its modifiers; empty if the recording does not say. It is text from the recording.
    pub event: String,
    /// Whether a weight is a sum of periods, and not a number of samples.
    pub is_period: bool,
    /// From the recording's first sample to its last, if it has times.
    pub duration: Option<Duration>,
    /// What a period counts.
    pub(super) period_unit: String,
    /// That of all samples, if they have one.
    pub(super) period: Option<u64>,
    pub(super) is_weighing_given: bool,
}

impl Measure {
    pub(super) fn new(shown: Shown, weighing: Option<Weighing>, duration: Option<Duration>) -> Self {
        let is_time = matches!(&*shown.name, "cpu-clock" | "task-clock" | OFF_CPU_EVENT)
            || shown.name.starts_with("sched:sched_stat_");
        let is_sum = shown.period.is_none() || shown.unit.is_some() || shown.name == OFF_CPU_EVENT;
        Self {
            is_period: weighing.map_or(is_sum, |it| it == Weighing::Period),
            duration,
            period_unit: shown.unit.as_deref().unwrap_or(if is_time { NANOSECONDS } else { EVENTS }).into(),
            period: shown.period,
            is_weighing_given: weighing.is_some(),
            event: shown.name,
        }
    }

    /// Whether the event's periods are nanoseconds.
    pub fn is_time(&self) -> bool {
        self.period_unit == NANOSECONDS
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.event == OFF_CPU_EVENT || self.event == "delay"
    }

    /// What a weight counts. It may be text from the recording.
    pub fn unit(&self) -> &str {
        if self.is_period { &self.period_unit } else { "samples" }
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
    /// Whether its locations have link-time addresses. Without an index, they have offsets in its file.
    pub is_linked: bool,
}

/// Whose code a frame is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Origin {
    #[default]
    Process,
    Kernel,
    Jit,
}

/// One address, and the calls there.
#[derive(Debug, Default)]
pub struct Location {
    pub module: usize,
    /// 0 if unknown.
    pub address: u64,
    pub origin: Origin,
    pub is_named: bool,
    /// Innermost first. There is at least one, and all but the last are inlined.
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
}

#[derive(Debug)]
pub struct Stack {
    pub command: Text,
    pub event: Text,
    /// Where its locations are among the profile's paths.
    pub path: Range<usize>,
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

    /// Leaves the inlined calls out, so that their weights are those of the functions that hold them.
    pub fn hide_inlined_calls(&mut self) {
        self.locations.iter_mut().for_each(|it| drop(it.calls.drain(..it.calls.len() - 1)));
    }

    /// Leaf first.
    pub(super) fn locations_of(&self, stack: &Stack) -> &[u32] {
        &self.paths[stack.path.clone()]
    }

    pub(super) fn intern(&mut self, text: &str) -> Text {
        number_of(&mut self.strings, text)
    }

    pub(super) fn text(&self, text: Text) -> &str {
        &self.strings[text as usize]
    }
}

/// What a frame is called that is in the module at `path`, and has no name.
pub fn stand_in_for(path: &str) -> String {
    format!("[{}]", Some(short_path(path)).filter(|name| !name.is_empty()).unwrap_or("unknown"))
}
