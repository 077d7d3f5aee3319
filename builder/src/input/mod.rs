//! Files as they come: folders and packages of them, compressed or not, and ELF's own structure.

mod decompress;
pub mod elf;
mod file;
mod package;
mod source;
mod tree;

pub use decompress::decoder;
pub(crate) use file::ELF_MAGIC;
pub use file::Input;
pub use package::{is_package, read_package};
pub use source::SourceArchive;
pub use tree::{Listing, files_and_links_under, files_under};
