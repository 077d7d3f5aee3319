//! Symbolizes other tools' formats.

pub mod pprof;
