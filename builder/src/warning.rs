//! What a build that succeeded has to say.

use crate::error::{Cause, Error};
use crate::options::Options;
use std::path::Path;
use std::{fmt, io};

pub use symidx_base::{Warning, WarningKind};

/// Collects the warnings about one input, and decides whether damage to it ends the build.
pub(crate) struct Warnings<'a> {
    input: &'a Path,
    tolerates_damage: bool,
    list: Vec<Warning>,
    /// The first of the errors that only cost a warning.
    first_error: Option<Error>,
    has_damage: bool,
}

impl<'a> Warnings<'a> {
    pub fn new(input: &'a Path, options: &Options<'_>) -> Self {
        Self {
            input,
            tolerates_damage: options.tolerates_damage(),
            list: Vec::new(),
            first_error: None,
            has_damage: false,
        }
    }

    pub fn add(&mut self, kind: WarningKind, text: impl fmt::Display) {
        self.list.push(Warning::new(kind, format_args!("{}: {text}", self.input.display())));
    }

    /// Fails with `error`, unless the build is to keep going. Then it warns, and says what the `cost` is.
    pub fn damage(&mut self, error: Error, cost: impl fmt::Display) -> Result<(), Error> {
        // An index that was cut short by this process's limits would be kept as if the file were damaged.
        let is_own_limit = matches!(&error.cause, Cause::Io(it) if it.kind() == io::ErrorKind::OutOfMemory);
        if !self.tolerates_damage || is_own_limit {
            return Err(error);
        }
        self.go_without(WarningKind::Incomplete, error, cost);
        Ok(())
    }

    /// Warns of an `error` that ends no build, and says what the `cost` is.
    pub fn go_without(&mut self, kind: WarningKind, error: Error, cost: impl fmt::Display) {
        let fault = if error.path == self.input { error.cause.to_string() } else { error.to_string() };
        self.add(kind, format_args!("{fault}; {cost}"));
        self.has_damage |= kind == WarningKind::Incomplete;
        self.first_error.get_or_insert(error);
    }

    pub fn has(&self, kind: WarningKind) -> bool {
        self.list.iter().any(|warning| warning.kind == kind)
    }

    /// Whether something that was found could not be read, so that the index is incomplete.
    pub fn has_damage(&self) -> bool {
        self.has_damage
    }

    /// The first error that only cost a warning, for a caller that must fail after all.
    pub fn take_error(&mut self) -> Option<Error> {
        self.first_error.take()
    }

    pub fn into_list(self) -> Vec<Warning> {
        self.list
    }
}

/// A finished index.
#[derive(Debug)]
pub struct Built {
    /// The file's contents.
    pub bytes: Vec<u8>,
    /// What it lacks and why. Each names the input.
    pub warnings: Vec<Warning>,
}
