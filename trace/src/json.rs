//! The JSON that `decode` shares with the `symidx` command.

use serde::Serialize;
use std::borrow::Cow;
use std::fmt;
use symidx_symbolizer::internal::printable;
use symidx_symbolizer::{Frame, Text};

/// A string in JSON, whose numbers lose precision past 2^53 in many readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// A frame that owns its text.
#[allow(missing_docs, reason = "the fields are those of `Frame`")]
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FrameReport {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub start_line: Option<u32>,
}

impl FrameReport {
    /// `spell` writes out the function's name.
    pub fn of(frame: Frame<'_>, spell: impl FnOnce(Text<'_>) -> String) -> Self {
        Self {
            function: frame.function.map(spell),
            file: frame.file.map(|path| path.to_string()),
            line: frame.line,
            column: frame.column,
            start_line: frame.start_line,
        }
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

/// The same JSON, with the control characters that JSON allows unescaped written as `\uXXXX`.
pub fn terminal_safe_json(json: &str) -> Cow<'_, str> {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json.into();
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\x7f' && matches!(printable(c.encode_utf8(&mut [0; 4])), Cow::Owned(_)) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe.into()
}
