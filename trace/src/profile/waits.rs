//! Time off the CPU: from the sample with which a thread leaves a processor, until it takes one again.

use super::error::Error;
use super::events::quantity;
use super::frame::{Unfinished, Weight};
use foldhash::{HashMap, HashSet};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use symidx_perf_data::{OFF_CPU_EVENT, SWITCH_EVENT, Switch};

/// Those that can say where threads wait, the best first.
const EVENTS: [&str; 4] = [OFF_CPU_EVENT, SWITCH_EVENT, "context-switches", "cs"];
const HOW: &str = "record with `perf record -e sched:sched_switch --switch-events -g`";
/// How many times a thread may run again before the text has its samples.
const MAX_EARLY: usize = 256;

pub struct Waits {
    /// The one of [`EVENTS`] that is used.
    event: Option<&'static str>,
    /// Only time within this counts.
    window: RangeInclusive<u64>,
    /// By thread, with when it left.
    open: HashMap<u32, (u64, Unfinished)>,
    /// By thread, when it ran again with no wait open. `perf script` holds a sample back until its deferred chain comes.
    early: HashMap<u32, VecDeque<u64>>,
    /// In a container, the tracepoint has other IDs for threads than the samples have.
    own_ids: HashMap<u32, u32>,
    exited: HashSet<u32>,
    ended_count: u64,
    /// How many waits ended at an unknown time.
    unseen_count: u64,
    skips_switches: bool,
}

impl Waits {
    pub fn new(window: Option<RangeInclusive<u64>>) -> Self {
        Self {
            event: None,
            window: window.unwrap_or(0..=u64::MAX),
            open: HashMap::default(),
            early: HashMap::default(),
            own_ids: HashMap::default(),
            exited: HashSet::default(),
            ended_count: 0,
            unseen_count: 0,
            skips_switches: false,
        }
    }

    /// Chooses among a recording's events, unless that has been done.
    pub fn choose(&mut self, names: &[&str]) -> Option<&'static str> {
        let is_there = |wanted: &&str| names.iter().any(|name| quantity(name) == *wanted);
        self.event = self.event.or_else(|| EVENTS.into_iter().find(is_there));
        self.event
    }

    /// Whether the samples have their own weights, since perf has measured the waits.
    pub fn are_measured(&self) -> bool {
        self.event == Some(OFF_CPU_EVENT)
    }

    /// `thread` is the one that `switch` was sampled in. Returns the sample of the wait that this ends.
    pub fn switch(&mut self, switch: Switch, thread: u32, time: u64) -> Option<Unfinished> {
        if switch.previous != thread {
            self.own_ids.insert(switch.previous, thread);
        }
        self.resume(self.own_ids.get(&switch.next).copied().unwrap_or(switch.next), time)
    }

    /// Returns the sample if its wait has ended already.
    pub fn leave(&mut self, sample: Unfinished, time: u64) -> Option<Unfinished> {
        let thread = sample.thread;
        self.skips_switches |= sample.weight.period > 1;
        self.unseen_count += u64::from(self.open.insert(thread, (time, sample)).is_some());
        let early = self.early.get_mut(&thread)?;
        let end = std::iter::from_fn(|| early.pop_front()).find(|&end| end > time)?;
        self.resume(thread, end)
    }

    pub fn resume(&mut self, thread: u32, time: u64) -> Option<Unfinished> {
        let Some((since, _)) = self.open.get(&thread) else {
            let early = self.early.entry(thread).or_default();
            early.drain(..(early.len() + 1).saturating_sub(MAX_EARLY));
            early.push_back(time);
            return None;
        };
        let (since, sample) = (*since <= time).then(|| self.open.remove(&thread))??;
        self.ended_count += 1;
        self.weigh(sample, since, time)
    }

    pub fn exit(&mut self, thread: u32) {
        self.unseen_count += u64::from(self.open.remove(&thread).is_some());
        self.exited.insert(thread);
    }

    fn weigh(&self, sample: Unfinished, since: u64, until: u64) -> Option<Unfinished> {
        let period = until.min(*self.window.end()).checked_sub(since.max(*self.window.start()))?;
        (period > 0).then_some(Unfinished { weight: Weight { samples: 1, period }, ..sample })
    }

    /// The samples of the threads that still wait at `end`, and what was lost.
    pub fn finish(mut self, end: u64) -> Result<(Vec<Unfinished>, Option<String>), Error> {
        let Self { ended_count, unseen_count, .. } = self;
        // The time until a thread next leaves would include all that it has run since.
        let refusal = if self.event.is_none() {
            Some("it does not say where threads wait")
        } else if self.skips_switches {
            Some("it has only some of the switches")
        } else if unseen_count > ended_count / 4 || ended_count == 0 && !self.open.is_empty() {
            Some("it says when threads stop, and not when they run again")
        } else {
            None
        };
        if let Some(why) = refusal {
            return Err(Error::Empty(format!("{why}; {HOW}")));
        }
        let mut open = Vec::from_iter(std::mem::take(&mut self.open));
        open.retain(|(thread, _)| !self.exited.contains(thread));
        open.sort_by_key(|(thread, _)| *thread);
        let rest = open.into_iter().filter_map(|(_, (since, sample))| self.weigh(sample, since, end));
        let total = ended_count + unseen_count;
        let loss = (unseen_count > 0).then(|| {
            format!("{unseen_count} of {total} waits are left out, since their ends were not recorded; {HOW}")
        });
        Ok((rest.collect(), loss))
    }
}
