//! What the libraries tell their callers as they work: warnings, log entries and progress.

use std::fmt;

/// What a [`Warning`] is about. Later releases may add kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// A file has no debug info, so it has names and no lines.
    NoDebugInfo,
    /// An index lacks part of what its input has.
    Incomplete,
    /// A file or module was left out.
    LeftOut,
    /// There is no index for something that the input names.
    MissingIndex,
    /// An index cannot be decoded.
    DamagedIndex,
    /// An index or a layout is of another build or boot than the input.
    Mismatch,
    /// The input does not say which kernel it is from.
    UnknownKernel,
    /// Nothing says where the kernel was loaded.
    UnknownSlide,
    /// The store could not be written.
    Store,
    /// A server failed, or was not asked.
    Server,
    /// A file or table that might have held debug info was passed over, such as one of another build.
    IgnoredFile,
    /// The compiler named source files that it did not list, so some lines are unknown.
    UnknownLines,
    /// Some code has no usable unwind rows.
    PartialUnwindRows,
    /// Some types or fields could not be laid out.
    PartialTypes,
    /// Something else.
    Other,
    /// A file was over the budget, or its child failed, so it has names and no lines.
    OverBudget,
}

impl WarningKind {
    /// Its name in a log, such as `no_debug_info`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Something that makes answers fewer or poorer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{message}")]
#[non_exhaustive]
pub struct Warning {
    /// For programs.
    pub kind: WarningKind,
    /// For people: one line, which may hold text from the input.
    pub message: String,
}

impl Warning {
    /// A warning of this kind.
    pub fn new(kind: WarningKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}

/// How much a [`LogEntry`] matters. Later releases may add levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LogLevel {
    /// Work that was done, such as a build or a download.
    Info,
    /// A [`Warning`].
    Warning,
}

/// One line for a program's log.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display("{}", crate::text::printable(message))]
pub struct LogEntry<'a> {
    /// How much it matters.
    pub level: LogLevel,
    /// For programs: `built`, `fetched`, or [a warning's kind](crate::WarningKind::as_str).
    pub kind: &'static str,
    /// For people. It may hold text from an input, which `Display` makes [printable](crate::text::printable).
    pub message: &'a str,
}

/// A step of a build.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress {
    /// A stage begins.
    Stage {
        /// What it does, such as "reading DWARF". It is for people, and may change.
        name: &'static str,
        /// How many steps it has; 0 if they are not counted.
        steps: u64,
    },
    /// One step of the stage is done.
    Step,
}
