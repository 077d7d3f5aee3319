//! From a site in the text to places in an index.

mod description;
mod in_kernel;
mod in_program;
mod question;
mod traced;

pub use description::{Description, is_in_module};
pub use traced::{Inquiry, Traced, is_raw_kernel_code};

pub use in_program::Program;
