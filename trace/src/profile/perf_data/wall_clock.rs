//! When a recording's times were, on the clock that files have theirs on. A copy of it has no useful time of its own.

use std::cell::OnceCell;
use std::time::{Duration, SystemTime};
use symidx_base::perf_clock;
use symidx_perf_data::{Clock, Header};

/// Covers the time between the readings of two clocks.
const SLACK: Duration = Duration::from_millis(10);
/// Clocks drift apart by less than one part in this many.
const DRIFT: u64 = 1000;

#[derive(Default)]
pub struct WallClock {
    /// When the recording's clock read 0, if it says.
    stated_start: Option<SystemTime>,
    /// Whether it has the scheduler's clock of this machine.
    is_readable: bool,
    /// Both clocks at one moment.
    reading: OnceCell<Option<(SystemTime, u64)>>,
    first_time: OnceCell<u64>,
}

impl WallClock {
    pub fn new(header: &Header<'_>, is_of_this_machine: bool) -> Self {
        let is_readable = is_of_this_machine && header.clock == Clock::Scheduler;
        Self { stated_start: header.clock_start, is_readable, ..Self::default() }
    }

    /// A moment that is not before `time`, and close to it unless the machine has been booted or suspended since.
    pub fn by(&self, time: u64) -> Option<SystemTime> {
        if let Some(start) = self.stated_start {
            let drift = time.saturating_sub(*self.first_time.get_or_init(|| time)) / DRIFT;
            return start.checked_add(Duration::from_nanos(time) + Duration::from_nanos(drift) + SLACK);
        }
        let read = || self.is_readable.then(perf_clock::now)?.map(|own| (SystemTime::now(), own));
        let (now, own) = (*self.reading.get_or_init(read))?;
        // A time that is yet to come is of an earlier boot.
        let age = own.checked_sub(time).unwrap_or(own);
        (now + SLACK).checked_sub(Duration::from_nanos(age - age / DRIFT))
    }
}
