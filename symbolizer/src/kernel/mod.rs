//! Linux kernels: where the image and its modules are loaded, and what is there.
//!
//! A [`Layout`] describes one boot. A [`Kernel`] joins it with indexes, on any machine.
//!
//! ```
//! use symidx_symbolizer::kernel::{Kernel, Layout};
//! use symidx_symbolizer::{Addresses, Indexer, Store};
//!
//! let mut layout = Layout::default();
//! layout.read_text("ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\n")?;
//!
//! // This store lacks the kernel's bundle, so there are kallsyms' names and no lines.
//! let kernel = Kernel::find(&layout, &Indexer::new(Store::empty()));
//! let stack = kernel.symbolize(&[0xffff_ffff_8100_0110], Addresses::Stack);
//! let answer = stack.iter().next().unwrap();
//! assert_eq!(answer.symbol.unwrap().name, "vfs_read");
//! assert_eq!(answer.offset, Some(0x10));
//! # Ok::<(), symidx_symbolizer::Miss>(())
//! ```

mod advice;
mod apart;
mod areas;
mod arrange;
mod identity;
mod layout;
#[cfg(feature = "build")]
mod list_index;
mod machine;
mod placed;
mod placement;
pub mod select;

pub use apart::ModuleSearch;
pub use identity::KernelIdentity;
#[cfg(feature = "snapshot")]
pub use layout::SnapshotError;
pub(crate) use layout::modules_fingerprint;
pub use layout::{Layout, LoadedModule, Slide};
#[cfg(feature = "build")]
pub use list_index::index_symbol_list;
pub use placed::Kernel;
pub(crate) use select::{Reach, find_bundle};
