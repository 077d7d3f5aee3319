//! A recording's distinct stacks, before their frames have names. Every reader fills one.

use super::error::Error;
use super::events::{Events, Shown, is_meant};
use super::options::Filter;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::time::Duration;
use symidx_kernel::Layout;
use symidx_symbolizer::{AddressKind, Miss, Warning, WarningKind};

/// Distinct values, each known by its position.
pub type Numbered<T> = IndexSet<T, RandomState>;

/// Where a frame is, as far as the recording says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    /// `changed_at` is when a module last came or went.
    Kernel { address: u64, changed_at: Option<u64> },
    /// `file` is the ID of one of the recording's files. In a JIT's memory, the offset is the address.
    File { file: u64, offset: u64 },
    /// In that file or in the kernel, at an unknown address.
    SomewhereIn { file: Option<u64> },
    /// In no mapping.
    Nowhere,
    /// It stands for the callers that a stack has lost.
    Lost,
}

/// What the recorder calls a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RecordedName {
    pub name: String,
    pub offset: Option<u64>,
    pub is_inlined: bool,
    /// The recorder knew more than an index can add: the inlined calls, or a BPF program's name.
    pub is_final: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawFrame {
    pub site: Site,
    pub kind: AddressKind,
    pub recorded_name: Option<Box<RecordedName>>,
}

impl Hash for RawFrame {
    /// Every frame of every sample is hashed, and its place alone tells nearly all of them apart.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.site {
            Site::File { file, offset } => (file, offset).hash(state),
            Site::Kernel { address, changed_at } => (address, changed_at.unwrap_or(0)).hash(state),
            site => (site, &self.recorded_name).hash(state),
        }
    }
}

impl RawFrame {
    pub const LOST: Self = Self::at(Site::Lost, AddressKind::Instruction);

    pub const fn at(site: Site, kind: AddressKind) -> Self {
        Self { site, kind, recorded_name: None }
    }
}

/// All of a sample but its stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heading<'a> {
    pub command: &'a str,
    pub event: &'a str,
    /// The process and the thread.
    pub ids: [Option<u32>; 2],
    pub time: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub samples: u64,
    /// How much of its event the samples stand for.
    pub period: u64,
}

impl Weight {
    pub fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
    }
}

#[derive(Default)]
pub struct Recording {
    filter: Filter,
    pub commands: Numbered<String>,
    pub events: Events,
    pub frames: Numbered<RawFrame>,
    /// Each key is a command, an event, and then frames from the leaf.
    pub stacks: IndexMap<Box<[u32]>, Weight, RandomState>,
    pub layout: Layout,
    pub warnings: Vec<Warning>,
    /// For each file in which a stack could not be unwound, why, if that is for lack of any rows.
    pub unwinding_failures: BTreeMap<u64, Option<Miss>>,
    key: Vec<u32>,
    /// Of all samples, for the message when none is taken.
    times: Option<RangeInclusive<u64>>,
}

fn number_of(texts: &mut Numbered<String>, text: &str) -> u32 {
    texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.into()).0) as u32
}

impl Recording {
    pub fn new(filter: &Filter) -> Self {
        Self { filter: filter.clone(), ..Self::default() }
    }

    pub fn warn(&mut self, kind: WarningKind, message: impl std::fmt::Display) {
        self.warnings.push(Warning::new(kind, message));
    }

    /// Whether the filter lets the sample through. If so, [`add`](Self::add) must follow.
    pub fn begin(&mut self, heading: Heading<'_>) -> bool {
        let Filter { events, pids, commands, time } = &self.filter;
        let event = self.events.number(heading.event);
        if let Some(now) = heading.time {
            self.times =
                Some(self.times.take().map_or(now..=now, |it| now.min(*it.start())..=now.max(*it.end())));
        }
        let is_taken = (events.is_empty() || events.iter().any(|wanted| is_meant(heading.event, wanted)))
            && (pids.is_empty() || heading.ids.iter().flatten().any(|id| pids.contains(id)))
            && (commands.is_empty() || commands.iter().any(|command| command == heading.command))
            && time.as_ref().is_none_or(|time| heading.time.is_some_and(|now| time.contains(&now)));
        if is_taken {
            self.key.clear();
            self.key.extend([number_of(&mut self.commands, heading.command), event]);
        }
        is_taken
    }

    /// Takes the stack of the sample that was begun, leaf first.
    pub fn add(&mut self, frames: &mut Vec<RawFrame>, weight: Weight) {
        self.events.take(self.key[1], weight.period / weight.samples.max(1));
        if frames.is_empty() {
            frames.push(RawFrame::at(Site::Nowhere, AddressKind::Instruction));
        }
        self.key.extend(frames.drain(..).map(|frame| self.frames.insert_full(frame).0 as u32));
        match self.stacks.get_mut(&self.key[..]) {
            Some(known) => known.add(weight),
            None => drop(self.stacks.insert(self.key[..].into(), weight)),
        }
    }

    /// From its first sample to its last, within the time that the filter takes.
    pub fn duration(&self) -> Option<Duration> {
        let (all, wanted) = (self.times.as_ref()?, self.filter.time.clone().unwrap_or(0..=u64::MAX));
        Some(Duration::from_nanos(all.end().min(wanted.end()).checked_sub(*all.start().max(wanted.start()))?))
    }

    /// Keeps the stacks of one event.
    pub fn finish(&mut self) -> Result<Shown, Error> {
        let Some(events) = self.events.sampled() else {
            let why: String = self.warnings.iter().map(|warning| format!("; {warning}")).collect();
            return Err(Error::Empty(format!("it has no samples{why}")));
        };
        if self.stacks.is_empty() {
            let seconds = |time: &u64| format!("{}.{:06}", time / 1_000_000_000, time / 1000 % 1_000_000);
            let times = self
                .times
                .as_ref()
                .map(|it| format!("from {} to {} s", seconds(it.start()), seconds(it.end())));
            let times = times.unwrap_or("with no times".into());
            return Err(Error::Empty(format!("no sample passes the filter; it has {events}, {times}")));
        }
        let shown = self.events.choose(!self.filter.events.is_empty())?;
        if !shown.others.is_empty() {
            self.stacks.retain(|key, _| shown.is_shown[key[1] as usize]);
            let Shown { name, others, .. } = &shown;
            self.warn(
                WarningKind::LeftOut,
                format_args!("this shows {name}; --event picks another: {others}"),
            );
        }
        Ok(shown)
    }
}
