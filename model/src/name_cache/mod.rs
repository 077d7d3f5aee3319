//! The texts of one index that have been written out, so that no name is demangled twice while there is room.

mod table;

mod room;

mod spelled;

mod cache;

pub(crate) use cache::NameCache;
pub use room::NameRoom;
pub use spelled::{HeldNames, Spelled};
pub use table::KeptName;
