//! Symbolizes other tools' formats: [`decode`] for the text of kernel logs and tracers, and [`pprof`] for profiles.
//! With the features of those names, `profile` reads the recordings of perf and bpftrace, and `stack` reads cores
//! and running processes.

mod chain_form;
pub mod decode;
mod file_names;
pub mod pprof;
#[cfg(feature = "profile")]
pub mod profile;
#[cfg(feature = "stack")]
pub mod stack;
mod stack_owner;
