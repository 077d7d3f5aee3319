//! Linux kernels: where the image and its modules are loaded, and what is there.

mod arrange;
pub(crate) mod kallsyms;
mod layout;
#[cfg(feature = "snapshot")]
mod layout_source;
mod layout_text;
mod placement;
mod root;
#[cfg(feature = "snapshot")]
mod snapshot;
mod space;

pub(crate) use kallsyms::{ListedModule, SymbolList};
pub use layout::{Layout, LoadedModule, Slide};
pub(crate) use root::modules_fingerprint;
#[cfg(feature = "snapshot")]
pub use snapshot::SnapshotError;
pub use space::Kernel;

/// The smallest page of any supported machine.
const PAGE_SIZE: u64 = 4096;
