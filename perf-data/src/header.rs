//! What a recording says of its machine and its clock.

use linux_perf_data::PerfFile;
use linux_perf_data::linux_perf_event_reader::{ClockId, PerfClock};
use std::time::{Duration, SystemTime};

/// What a recording says of itself.
#[allow(missing_docs, reason = "the fields are those of `perf report --header`")]
pub struct Header<'a> {
    pub architecture: Option<&'a str>,
    pub release: Option<&'a str>,
    pub hostname: Option<&'a str>,
    pub clock: Clock,
    /// When that clock read 0, if the recording says.
    pub clock_start: Option<SystemTime>,
    /// The time of its last sample.
    pub last_time: Option<u64>,
}

/// What a recording's times are on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    /// The scheduler's, which starts at boot and drifts from all others.
    #[default]
    Scheduler,
    /// `CLOCK_MONOTONIC`, which JIT compilers use too.
    Monotonic,
    /// Another that `perf record -k` takes.
    Other,
}

impl<'a> Header<'a> {
    /// `own` has the events.
    pub(crate) fn of(described: &'a PerfFile, own: &PerfFile) -> Self {
        let [architecture, release, hostname] =
            [described.arch(), described.os_release(), described.hostname()].map(|text| text.ok().flatten());
        let clock = match own.event_attributes().first().map(|event| event.attr.clock) {
            None | Some(PerfClock::Default) => Clock::Scheduler,
            Some(PerfClock::ClockId(ClockId::Monotonic)) => Clock::Monotonic,
            Some(_) => Clock::Other,
        };
        let reference = described.clock_data().ok().flatten();
        let start =
            reference.map(|it| Duration::from_nanos(it.wall_clock_ns.saturating_sub(it.clockid_time_ns)));
        Self {
            architecture,
            release,
            hostname,
            clock,
            clock_start: start.map(|start| SystemTime::UNIX_EPOCH + start),
            last_time: described.sample_time_range().ok().flatten().map(|range| range.last_sample_time),
        }
    }
}
