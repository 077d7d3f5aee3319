//! The text of the lines that frames name, read only from the folders that the user gave.

mod excerpt;
mod file;
mod folders;
mod reader;

pub use excerpt::{Excerpt, SourceLine};
pub use folders::SourceFolders;
pub use reader::{SourcePlace, SourceReader};
