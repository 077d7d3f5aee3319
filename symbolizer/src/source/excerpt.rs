//! A few lines of a source file.

use std::fmt;
use symidx_base::text::printable;

const TAB_STOP: usize = 8;

/// A frame's line of source, among its neighbours. `Display` gives numbered lines, each after a line end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "json", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Excerpt {
    /// The file that was read, relative to its folder.
    pub path: String,
    /// The number of the frame's own line.
    pub line: u32,
    /// That line and those around it, in order.
    pub lines: Vec<SourceLine>,
}

/// One line of an [`Excerpt`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "json", derive(serde::Serialize))]
#[non_exhaustive]
pub struct SourceLine {
    /// Its number, from 1.
    pub line: u32,
    /// Its text without the line end, and not escaped. A very long one is cut, and then ends in `...`.
    pub text: String,
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for SourceLine { line, text } in &self.lines {
            let mark = if *line == self.line { '>' } else { ' ' };
            let row = format!("      {mark}{line:6} | {}", with_spaces(text));
            write!(f, "\n{}", row.trim_end())?;
        }
        Ok(())
    }
}

/// After a margin, tabs would no longer line up.
fn with_spaces(text: &str) -> String {
    let mut pieces = text.split('\t').map(printable);
    let mut spaced = pieces.next().unwrap_or_default().into_owned();
    for piece in pieces {
        spaced.extend(std::iter::repeat_n(' ', TAB_STOP - spaced.chars().count() % TAB_STOP));
        spaced += &piece;
    }
    spaced
}
