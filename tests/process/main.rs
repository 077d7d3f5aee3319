//! The commands that deal with processes and their profiles.

mod pid;
mod pprof;
mod protobuf;
#[path = "../../symbolizer/tests/subject/mod.rs"]
mod subject;
