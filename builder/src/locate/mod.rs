//! Which debug files belong to an input.

mod debug_files;
mod links;
mod paths;
mod search;
mod split;

pub use debug_files::{DebugFiles, DebugInputs, Supplement};
pub use links::needs_other_files;
pub use paths::path_of;
pub use split::SplitFiles;
