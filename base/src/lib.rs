//! What the crates of symidx share, and what it takes to live in somebody else's process, which may fork and may
//! have no thread to spare. Nothing here knows what an index is.

pub mod budget;
mod clock;
mod error;
mod file_key;
pub mod fork;
mod log;
mod lru;
pub mod mapped;
pub mod memory;
pub mod output;
pub mod perf_clock;
pub mod rooted;
pub mod sigreturn;
pub mod sync;
pub mod text;
pub mod thread;
mod watched;

pub use clock::{Clock, SystemClock};
pub use error::{Cause, Error};
pub use file_key::FileKey;
pub use log::{LogEntry, LogLevel, Progress, Warning, WarningKind};
pub use lru::Lru;
pub use watched::Watched;
