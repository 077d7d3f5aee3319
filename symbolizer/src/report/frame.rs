//! One frame in a report.

use crate::source::{Excerpt, SourcePlace, SourceReader};
use std::fmt;
use symidx_base::text::printable;
use symidx_model::{Answer, Spelling};
use symidx_reader::{Frame, Text};

/// A [`Frame`] that owns its text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "json", derive(serde::Serialize))]
#[non_exhaustive]
pub struct FrameReport {
    /// The function's name.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The address's line in the innermost frame; in the others, the line of the inlined call.
    pub line: Option<u32>,
    /// The column on that line, from 1.
    pub column: Option<u32>,
    /// The line on which the function is declared.
    pub start_line: Option<u32>,
    /// The text of its line, after [`add_source`](super::Report::add_source) has found it.
    #[cfg_attr(feature = "json", serde(skip_serializing_if = "Option::is_none"))]
    pub source: Option<Excerpt>,
}

/// One of `answer`'s names. Its module remembers only those that take demangling.
pub(super) fn spell(name: Text<'_>, answer: &Answer<'_>, spelling: Spelling) -> String {
    match answer.module.filter(|_| spelling.may_change(name)) {
        Some(module) => String::from(&*module.spell(name, spelling)),
        None => spelling.spell(name),
    }
}

impl FrameReport {
    pub(super) fn new(frame: Frame<'_>, answer: &Answer<'_>, spelling: Spelling) -> Self {
        Self {
            function: frame.function.map(|name| spell(name, answer, spelling)),
            file: frame.file.map(|path| Spelling::Mangled.spell(path)),
            line: frame.line,
            column: frame.column,
            start_line: frame.start_line,
            source: None,
        }
    }

    pub(super) fn add_source(&mut self, reader: &mut SourceReader) {
        let (Some(file), Some(line)) = (&self.file, self.line) else { return };
        let function = self.function.as_deref().unwrap_or("??");
        self.source = reader.excerpt(&SourcePlace { function, file, line, start_line: self.start_line });
    }
}

impl fmt::Display for FrameReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(self.function.as_deref().unwrap_or("??")))?;
        let Some(file) = &self.file else { return Ok(()) };
        write!(f, " at {}", printable(file))?;
        self.line.into_iter().chain(self.line.and(self.column)).try_for_each(|number| write!(f, ":{number}"))
    }
}
