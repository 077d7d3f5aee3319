//! The `Code:` line of an oops, as instructions.

mod dump;
mod lister;
mod listing;
mod machine;

pub use lister::Lister;
pub use listing::Listing;
