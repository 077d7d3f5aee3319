//! Symbolizes other tools' formats: [`decode`] for kernel logs and the text of
//! tracers, and [`pprof`] for profiles.

pub mod decode;
mod json;
pub mod pprof;

pub use json::terminal_safe_json;
