//! From text to sites and facts. Nothing here knows an index.

mod branch;
mod context;
mod crash;
mod crash_reader;
mod cuts;
mod escapes;
mod fact;
mod forms;
mod label;
mod prefix;
mod scanner;
mod site;
mod spellings;
mod stack;
#[cfg(test)]
mod tests;
mod words;

pub use crash::{CrashFact, CrashFrame, Origin, Printer};
pub use escapes::{first_piece_size, without_line_end};
pub use fact::Fact;
pub use scanner::{Scan, Scanner};
pub use site::{Gap, Role, Site};
pub use stack::{Reading, StackState};
pub use words::Span;
pub use words::has_byte;
