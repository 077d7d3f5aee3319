//! The tests that need more than Rust and a C compiler, with a module for each topic.
//!
//! `scripts/system-tests` installs what `setup.sh` lists, and runs them. A test marked
//! `#[ignore = "longer suite"]` runs only with `--long`, and may use what `setup-long.sh` lists.

mod agents;
mod architectures;
mod bindings;
mod calls;
mod corpus;
mod crashes;
mod demangling;
mod drop_ins;
mod dumps;
mod embedding;
mod export;
mod go;
mod kernel;
mod machine;
mod manual;
mod modules;
mod oops;
mod packages;
mod packaging;
mod partial;
mod profile;
mod release;
mod servers;
mod slim;
mod spec;
mod streaming;
mod toolchains;
mod traces;
mod unwind;
