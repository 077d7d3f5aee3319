//! Symbolizes other tools' formats: [`decode`] for the text of kernel logs and tracers, and [`pprof`] for profiles.
//! With the feature of that name, `profile` reads the recordings of perf and bpftrace.

mod chain_form;
pub mod decode;
pub mod pprof;
#[cfg(feature = "profile")]
pub mod profile;
mod stack_owner;
