//! What is at a site, and its spellings as text.

use super::warnings::Warnings;
use crate::json::{FrameReport, Hex};
use serde::Serialize;
use std::fmt::Write;
use symidx_symbolizer::internal::{printable, readable};
use symidx_symbolizer::{Answer, Reason, Symbol, Text};

/// Its JSON has the fields of `symidx lookup --json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Description {
    pub address: Option<Hex>,
    module: Option<String>,
    build_id: Option<String>,
    pub symbol: Option<String>,
    offset: Option<u64>,
    size: Option<u64>,
    frames: Vec<FrameReport>,
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    candidates: Vec<Description>,
    /// Whether the kernel would name the module.
    #[serde(skip)]
    is_in_module: bool,
}

impl Description {
    pub fn of(answer: &Answer<'_>, warnings: &Warnings) -> Self {
        let module = answer.module.map(|module| module.name()).filter(|name| !name.is_empty());
        let frames = answer.frames().filter_map(|frame| {
            let frame = frame
                .inspect_err(|error| {
                    warnings.say(&format!("the index of {}: {error}", module.unwrap_or("??")))
                })
                .ok()?;
            Some(FrameReport::of(frame, readable))
        });
        let object = answer.module.and_then(|module| module.indexed()).map(|indexed| indexed.object());
        Self {
            module: module.map(str::to_owned),
            build_id: answer.module.and_then(|module| module.build_id()).map(ToString::to_string),
            symbol: printed_name(answer).map(readable),
            offset: answer.offset,
            size: answer.symbol.and_then(|symbol| symbol.size),
            frames: frames.collect(),
            is_in_module: module != Some("vmlinux")
                && object.is_none_or(|object| {
                    object.is_relocatable() || !object.has_lines() && object.segments().next().is_none()
                }),
            ..Self::default()
        }
    }

    /// Keeps the name that the text gave, which may be an alias.
    pub fn named(self, symbol: &Symbol<'_>, offset: u64) -> Self {
        Self { symbol: Some(readable(symbol.name)), offset: Some(offset), size: symbol.size, ..self }
    }

    pub fn missed(reason: Reason) -> Self {
        Self { reason: Some(reason.as_str()), ..Self::default() }
    }

    pub fn ambiguous(candidates: Vec<Self>) -> Self {
        Self { candidates, ..Self::missed(Reason::Ambiguous) }
    }

    /// What to put in parentheses after a site; empty if there is nothing to add.
    pub fn note(&self, is_name_shown: bool, source_root: &str) -> String {
        if !self.candidates.is_empty() {
            return self.choices(source_root);
        }
        let has_lines = self.frames.iter().any(|frame| frame.file.is_some());
        let name = if is_name_shown { String::new() } else { self.name() };
        let note = match &self.frames[..] {
            _ if !has_lines => name,
            [only] if only.function == self.symbol && name.is_empty() => only.location(source_root),
            [only] if only.function == self.symbol => format!("{name} at {}", only.location(source_root)),
            frames => {
                let calls = frames
                    .iter()
                    .map(|frame| format!("{} at {}", frame.function(), frame.location(source_root)));
                let separator = if name.is_empty() { "" } else { ": " };
                format!("{name}{separator}{}", calls.collect::<Vec<_>>().join(", inlined in "))
            }
        };
        printable(&note).into_owned()
    }

    /// Where one end of a branch is, and in which function.
    pub fn as_branch_end(&self, source_root: &str) -> Option<(String, String)> {
        let frame = self.frames.first()?;
        let place = if frame.file.is_some() { frame.location(source_root) } else { self.name() };
        Some((printable(&place).into_owned(), printable(frame.function()).into_owned()))
    }

    /// `SYMBOL+0xOFFSET [MODULE]`.
    fn name(&self) -> String {
        let Some(mut name) = self.symbol.clone() else { return String::new() };
        if let Some(offset @ 1..) = self.offset {
            let _ = write!(name, "+{offset:#x}");
        }
        if let Some(module) = self.module.as_ref().filter(|_| self.is_in_module) {
            let _ = write!(name, " [{module}]");
        }
        name
    }

    fn choices(&self, source_root: &str) -> String {
        const MAX_SHOWN: usize = 4;
        let mut notes: Vec<_> =
            self.candidates.iter().map(|candidate| candidate.note(true, source_root)).collect();
        notes.sort();
        notes.dedup();
        // Copies of one static function from a header differ in nothing that is shown.
        if notes.len() == 1 {
            return notes.remove(0);
        }
        notes.retain(|note| !note.is_empty());
        if notes.len() > MAX_SHOWN {
            let more = notes.split_off(MAX_SHOWN).len();
            notes.push(format!("{more} more"));
        }
        format!("ambiguous: {}", notes.join("; or "))
    }
}

impl FrameReport {
    fn function(&self) -> &str {
        self.function.as_deref().unwrap_or("??")
    }

    fn location(&self, source_root: &str) -> String {
        let file = self.file.as_deref().unwrap_or("??");
        let in_tree = file.strip_prefix(source_root).filter(|_| !source_root.is_empty());
        let file = in_tree.map_or(file, |file| file.trim_start_matches("./"));
        self.line.map_or_else(|| format!("{file}:?"), |line| format!("{file}:{line}"))
    }
}

/// The name of an answer's symbol: of a kernel's aliases, the one that it prints itself.
///
/// The index prefers padding to the mark at a section's start, and the kernel does not.
fn printed_name<'a>(answer: &Answer<'a>) -> Option<Text<'a>> {
    let symbol = answer.symbol?;
    let object = answer.module?.indexed().map(|indexed| indexed.object()).filter(|_| is_padding(symbol.name));
    let mut aliases = object.into_iter().flat_map(|object| object.symbols_at(symbol.start.0).flatten());
    Some(
        aliases
            .find(|alias| alias.name == "_stext" || alias.name == "_sinittext")
            .map_or(symbol.name, |alias| alias.name),
    )
}

/// Whether it names the padding before a function.
pub fn is_padding(name: Text<'_>) -> bool {
    name.bytes().take(6).eq(*b"__pfx_")
}
