//! A recording's distinct stacks, before their frames have names. Every reader fills one.

use super::deferred::{Deferred, Joined};
use super::error::Error;
use super::events::{Events, Shown, is_meant, quantity};
use super::frame::{Numbered, RawFrame, Unfinished, Weight, number_of};
use super::options::{Filter, Options};
use super::stacks::Stacks;
use super::waits::Waits;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::thread::JoinHandle;
use std::time::Duration;
use symidx_kernel::Layout;
use symidx_perf_data::{OFF_CPU_EVENT, Switch};
use symidx_symbolizer::{Miss, Warning, WarningKind};

const MAX_REFUSED: usize = 6;

/// All of a sample but its stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heading<'a> {
    pub command: &'a str,
    pub event: &'a str,
    /// The process and the thread.
    pub ids: [Option<u32>; 2],
    pub time: Option<u64>,
    pub switch: Option<Switch>,
}

/// A sample that has passed the filter.
#[derive(Clone, Copy)]
pub struct Taken {
    pub command: u32,
    event: u32,
    thread: u32,
    /// If its weight is to be the time until its thread runs again.
    waits_since: Option<u64>,
    /// If the process's part of its call chain comes later.
    pub cookie: Option<u64>,
}

#[derive(Default)]
pub struct Recording {
    filter: Filter,
    /// The first is empty.
    pub commands: Numbered<String>,
    pub events: Events,
    pub frames: Numbered<RawFrame>,
    /// Each key is a command, an event, and then frames from the leaf.
    pub stacks: Stacks,
    pub layout: Layout,
    /// The running kernel's, which takes as long to read as 100,000 samples do.
    pub running_layout: Option<JoinHandle<Layout>>,
    pub warnings: Vec<Warning>,
    /// For each file in which a stack could not be unwound, why, if that is for lack of any rows.
    pub unwinding_failures: BTreeMap<u64, Option<Miss>>,
    /// For a profile that has no times, and says it.
    pub stated_duration: Option<Duration>,
    waits: Option<Waits>,
    deferred: Deferred,
    key: Vec<u32>,
    /// Of all samples, taken or not.
    times: Option<RangeInclusive<u64>>,
    /// The first few threads, while the filter has taken none.
    refused: Numbered<String>,
}

impl Recording {
    pub fn new(options: &Options) -> Self {
        Self {
            filter: options.filter.clone(),
            commands: Numbered::from_iter([String::new()]),
            waits: options.off_cpu.then(|| Waits::new(options.filter.time.clone())),
            ..Self::default()
        }
    }

    pub fn warn_of_loss(&mut self, message: impl std::fmt::Display) {
        self.warnings.push(Warning::new(WarningKind::Incomplete, message));
    }

    /// Gives the events in the order in which they were asked for.
    pub fn declare(&mut self, names: &[&str]) {
        self.events.declare(names);
        self.waits.iter_mut().for_each(|waits| _ = waits.choose(names));
    }

    #[inline]
    pub fn number(&mut self, frame: RawFrame) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    fn see(&mut self, now: u64) {
        self.times =
            Some(self.times.take().map_or(now..=now, |it| now.min(*it.start())..=now.max(*it.end())));
    }

    /// `None` unless the filter lets the sample through.
    pub fn begin(&mut self, heading: Heading<'_>) -> Option<Taken> {
        let event = self.events.number(heading.event);
        heading.time.into_iter().for_each(|now| self.see(now));
        let thread = heading.ids[1].unwrap_or(0);
        let mut waits_since = None;
        if let Some(waits) = &mut self.waits {
            waits.choose(&[heading.event]).filter(|&chosen| chosen == quantity(heading.event))?;
            if !waits.are_measured() {
                let now = heading.time?;
                let thread = heading.ids[1].or(heading.switch.map(|it| it.previous))?;
                let ended = heading.switch.and_then(|switch| waits.switch(switch, thread, now));
                self.settle(ended);
                // The idle task waits for nothing.
                if thread == 0 || heading.switch.is_some_and(|switch| switch.has_ended) {
                    return None;
                }
                waits_since = Some((thread, now));
            }
        }
        let Filter { events, pids, commands, time } = &self.filter;
        let is_in_time = |time: &RangeInclusive<u64>| heading.time.is_some_and(|now| time.contains(&now));
        let is_taken = (events.is_empty() || events.iter().any(|wanted| is_meant(heading.event, wanted)))
            && (pids.is_empty() || heading.ids.iter().flatten().any(|id| pids.contains(id)))
            && (commands.is_empty() || commands.iter().any(|command| command == heading.command))
            && (waits_since.is_some() || time.as_ref().is_none_or(is_in_time));
        if !is_taken
            && self.stacks.list.is_empty()
            && self.refused.len() < MAX_REFUSED
            && pids.len() + commands.len() > 0
        {
            let id = heading.ids[1].or(heading.ids[0]).map_or("no ID".into(), |id| id.to_string());
            self.refused.insert(format!("{} ({id})", heading.command));
        }
        is_taken.then(|| Taken {
            command: number_of(&mut self.commands, heading.command),
            event,
            thread: waits_since.map_or(thread, |(thread, _)| thread),
            waits_since: waits_since.map(|(_, now)| now),
            cookie: None,
        })
    }

    /// Takes a sample's stack, leaf first, by its frames' [numbers](Self::number).
    pub fn add(&mut self, taken: Taken, frames: &[u32], weight: Weight) {
        let mut key = std::mem::take(&mut self.key);
        key.clear();
        key.extend([taken.command, taken.event]);
        key.extend_from_slice(frames);
        let Taken { thread, waits_since, cookie, .. } = taken;
        match self.waits.as_mut().zip(waits_since) {
            Some((waits, since)) => {
                let ended = waits.leave(Unfinished { key, weight, thread, cookie }, since);
                self.settle(ended);
            }
            None if cookie.is_some() => self.settle(Some(Unfinished { key, weight, thread, cookie })),
            None => {
                self.events.take(key[1], weight);
                self.count(&mut key, weight);
                self.key = key;
            }
        }
    }

    /// Takes a sample that has its weight.
    fn settle(&mut self, sample: Option<Unfinished>) {
        let Some(sample) = sample else { return };
        self.events.take(sample.key[1], sample.weight);
        let joined = self.deferred.hold(sample);
        self.count_joined(joined);
    }

    fn count_joined(&mut self, joined: impl IntoIterator<Item = Joined>) {
        for (mut key, weight, is_whole) in joined {
            key.extend((!is_whole).then(|| self.number(RawFrame::LOST)));
            self.count(&mut key, weight);
        }
    }

    #[inline]
    fn count(&mut self, key: &mut Vec<u32>, weight: Weight) {
        if key.len() == 2 {
            key.push(self.number(RawFrame::NOWHERE));
        }
        self.stacks.add(key, weight);
    }

    /// Takes the numbered frames that a thread's samples with this cookie lack.
    pub fn add_deferred(&mut self, thread: u32, cookie: u64, frames: Vec<u32>) {
        let joined = self.deferred.join(thread, cookie, frames);
        self.count_joined(joined);
    }

    /// A thread takes a processor.
    pub fn resume(&mut self, thread: u32, time: u64) {
        let Some(waits) = &mut self.waits else { return };
        let ended = waits.resume(thread, time);
        self.see(time);
        self.settle(ended);
    }

    pub fn exit(&mut self, thread: u32) {
        self.waits.iter_mut().for_each(|waits| waits.exit(thread));
    }

    /// From its first sample to its last, within the time that the filter takes.
    pub fn duration(&self) -> Option<Duration> {
        let wanted = self.filter.time.clone().unwrap_or(0..=u64::MAX);
        let within = |all: &RangeInclusive<u64>| {
            all.end().min(wanted.end()).checked_sub(*all.start().max(wanted.start()))
        };
        self.times.as_ref().and_then(within).map(Duration::from_nanos).or(self.stated_duration)
    }

    /// Keeps the stacks of one event.
    pub fn finish(&mut self) -> Result<Shown, Error> {
        let Some(events) = self.events.sampled() else {
            let why: String = self.warnings.iter().map(|warning| format!("; {warning}")).collect();
            return Err(Error::Empty(format!("it has no samples{why}")));
        };
        let is_off_cpu = self.waits.is_some();
        if let Some(waits) = self.waits.take() {
            let (rest, loss) = waits.finish(self.times.as_ref().map_or(0, |times| *times.end()))?;
            rest.into_iter().for_each(|sample| self.settle(Some(sample)));
            loss.into_iter().for_each(|loss| self.warn_of_loss(loss));
        }
        let unjoined = std::mem::take(&mut self.deferred).finish();
        self.count_joined(unjoined);
        if self.stacks.list.is_empty() {
            let seconds = |time: &u64| format!("{}.{:06}", time / 1_000_000_000, time / 1000 % 1_000_000);
            let times = self
                .times
                .as_ref()
                .map(|it| format!("times from {} to {} s", seconds(it.start()), seconds(it.end())));
            let threads = Vec::from_iter(self.refused.iter().map(String::as_str)).join(", ");
            let threads = Some(format!("threads such as {threads}")).filter(|_| !self.refused.is_empty());
            let facts =
                [Some(events).filter(|it| !it.is_empty()), times.or(Some("no times".into())), threads];
            let facts = Vec::from_iter(facts.into_iter().flatten()).join("; ");
            return Err(Error::Empty(format!("no sample passes the filter; it has {facts}")));
        }
        let mut shown = self.events.choose(&self.filter.events)?;
        if is_off_cpu {
            shown.name = OFF_CPU_EVENT.into();
        }
        self.stacks.finish(|key| shown.is_shown[key[1] as usize]);
        self.warnings.extend(shown.remark.iter().map(|remark| Warning::new(WarningKind::LeftOut, remark)));
        Ok(shown)
    }
}
