//! The crash handler, in real processes.

mod embed;
mod handler;
mod rules;
