//! Answers as the `symidx` command prints them.
//!
//! A report owns its text. `Display` gives the command's text. With the feature `json`, reports are
//! `Serialize`, and `to_json` gives the documented JSON. A [`Printer`] writes the same bytes for many lookups,
//! without making their reports.

mod frame;
#[cfg(feature = "json")]
mod json;
mod location;
mod lookup;
mod matched;
mod printer;
mod probe;

pub use frame::FrameReport;
#[cfg(feature = "json")]
pub use json::{to_json, to_pretty_json};
pub use location::{Hex, Location};
pub use lookup::Report;
pub use matched::MatchReport;
pub use printer::Printer;
pub use probe::{Probe, Tracer};
