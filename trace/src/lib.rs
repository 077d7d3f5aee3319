//! Symbolizes other tools' formats: [`decode`] for the text of kernel logs and
//! tracers, and [`pprof`] for profiles.
//!
//! What this documentation does not show is for symidx's own crates, and may change in any release.

pub mod decode;
mod json;
pub mod pprof;

/// For symidx's own crates. Not covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::json::{FrameReport, Hex, terminal_safe_json};
}
