//! What an index says, apart from both where it came from and how it is stored.

pub mod call_graph;
pub mod calls;
mod code;
pub mod entries;
pub mod folded;
pub mod layers;
mod marks;
pub mod merge;
pub mod names;
mod object;
pub mod packed;
pub mod slim;
pub mod symbol_set;
mod symbols;
mod twins;
mod walker_data;

pub use code::{Code, Function, Location, NO_SCOPE, Row, Scope};
pub use object::{AllocatedSection, MODULE_SECTION, Object, Segment};
pub use symbols::{Binding, Folding, Symbol, Symbols, without_clone_suffix};
pub use walker_data::{Field, TypeLayout, Unwind, WalkerData};
