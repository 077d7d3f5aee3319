//! From answers to the text or JSON that is written out.

mod appendix;
mod notes;
mod output;
mod wording;
mod writer;

pub use appendix::Appendix;
pub use notes::{Note, Notes, Setting};
pub use output::{Decoded, JsonLines};

pub use writer::Writer;
