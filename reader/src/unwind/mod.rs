//! Unwind rules, and walking a copied stack with them. Nothing here allocates.
//!
//! ```no_run
//! use symidx_reader::unwind::{Registers, StackCopy, Unwinder};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (bytes, copied, [rip, rsp, rbp, bias]) = (Vec::new(), Vec::new(), [0u64; 4]);
//! let index = symidx_reader::Index::parse(&bytes)?; // built with --unwind
//! let stack = [StackCopy { address: rsp, bytes: &copied }];
//! let find_rule = |address: u64| index.unwind_rule(address.wrapping_sub(bias));
//! for frame in Unwinder::new(Registers::x86_64(rip, rsp, rbp), &stack, find_rule) {
//!     println!("{:#x}", frame?.pc);
//! }
//! # Ok(()) }
//! ```

mod registers;
mod rows;
mod walk;

pub use registers::Registers;
pub(crate) use rows::Sections;
pub use rows::UnwindRow;
pub use symidx_format::unwind::{Architecture, Cfa, Rule, Saved};
pub use walk::{Memory, StackCopy, StackFrame, Stop, Unwinder};
