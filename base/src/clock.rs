//! The time by which caches grow stale.

use std::fmt::Debug;
use std::time::Instant;

/// Tells a symbolizer the time. A test gives it a clock of its own, and moves that instead of sleeping.
pub trait Clock: Debug + Send + Sync {
    /// The present. It never goes back.
    fn now(&self) -> Instant;
}

/// The system's monotonic clock.
#[derive(Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }
}
