//! Exported debug files, as other tools read them.

mod agreement;
mod tools;
