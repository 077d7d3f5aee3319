//! What the end-to-end tests share. Everything here panics on failure, with what a person needs to see.

pub mod cargo;
pub mod corpus;
pub mod guest;
pub mod mangle;
pub mod oracle;
mod sandbox;
pub mod transcript;

pub use sandbox::{Sandbox, address_of, chain, hex, json_lines};
pub use serde_json::{Value, json};
