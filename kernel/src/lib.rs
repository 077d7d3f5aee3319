//! Linux kernels: where the image and its modules are loaded, and what is there.
//!
//! A [`Layout`] describes one boot. A [`Kernel`] joins it with indexes, on any machine.
//!
//! ```
//! use symidx_kernel::{Kernel, Layout};
//! use symidx_model::Addresses;
//! use symidx_store::{Indexer, Store};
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
//! # Ok::<(), symidx_model::Miss>(())
//! ```

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod identity;

mod statement;

mod text;

mod running;

mod layout;

#[cfg(feature = "files")]
mod files;

pub mod select;

mod module_search;

mod placement;

#[cfg(feature = "files")]
pub use files::{LayoutError, SnapshotError};
pub use identity::KernelIdentity;
pub use layout::Layout;
pub use module_search::ModuleSearch;
pub use placement::Kernel;
pub use running::modules_fingerprint;
pub use statement::{KernelMapping, LoadedModule, Slide};
