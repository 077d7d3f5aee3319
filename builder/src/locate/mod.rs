//! Which debug files belong to an input.

mod debug_files;
mod links;
mod paths;
mod search;
mod split;

pub use debug_files::{DebugFiles, DebugInputs, Supplement};
pub use links::{needs_other_files, supplement_link};
pub use paths::path_of;
pub use search::open as open_debug_file;
pub use split::SplitFiles;
