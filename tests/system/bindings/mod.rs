//! The C and Go bindings, `go tool pprof`, namespaces and a real kernel.

#[path = "../../manual/examples.rs"]
pub mod examples;
mod go_backend;
mod go_reader;
mod interrupted;
pub mod libraries;
mod manual;
mod namespaces;
mod pprof;
#[path = "../../process/protobuf.rs"]
mod protobuf;
mod python;
#[path = "../../../symbolizer/tests/subject/mod.rs"]
mod subject;
