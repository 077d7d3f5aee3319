//! Unwind rows and type layouts, with only a C compiler and its binutils.

mod common;
mod damage;
mod index;
#[cfg(target_arch = "x86_64")]
mod rows;
mod stacks;
mod types;
