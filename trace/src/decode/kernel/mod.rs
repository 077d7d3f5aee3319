//! From the facts in a text to a kernel at its addresses.

mod boot;
mod infer;
mod modules;
mod placed;

pub use boot::Boot;
pub use infer::{EM_AARCH64, EM_X86_64, InferError, Inferred, X86, X86_64_IMAGE_AREA, infer, is_padding};
