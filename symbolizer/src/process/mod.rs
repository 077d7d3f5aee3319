//! The one model of a process: a table of [`Mappings`], which `/proc` or a recording fills.
//!
//! [`Symbolizer::open_recorded`](crate::Symbolizer::open_recorded) makes a [`Space`](crate::Space) of a recording's table.

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod route;

mod mappings;

mod procfs;

mod memory;

mod history;

mod files;

mod changes;
mod jit;
mod regions;

mod state;

mod live;

pub(crate) use files::Source;
pub use jit::read_jit_dump;
pub(crate) use live::Processes;
pub use mappings::{Backing, BackingKind, FirstPage, MappedFile, Mapping, Mappings};
pub use procfs::parse_mapping;
pub(crate) use route::FileRoute;
pub(crate) use state::Process;
pub use state::options_under;
pub use symidx_model::{Inode, Provenance};
