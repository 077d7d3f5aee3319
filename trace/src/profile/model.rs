//! A recording with names.

use super::recording::{Numbered, Weight};
use symidx_symbolizer::Warning;

/// A recording's distinct stacks, with names.
#[derive(Debug, Default)]
pub struct Profile {
    pub(super) strings: Numbered<String>,
    pub(super) modules: Numbered<ModuleName>,
    pub(super) locations: Vec<Location>,
    pub(super) stacks: Vec<Stack>,
    pub(super) warnings: Vec<Warning>,
}

/// A position in the profile's strings. The first is empty.
pub type Text = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleName {
    pub path: Text,
    pub build_id: Text,
}

/// One address, and the calls there.
#[derive(Debug, Default)]
pub struct Location {
    pub module: usize,
    /// A file offset, or a link-time address in the kernel; 0 if unknown.
    pub address: u64,
    pub is_kernel: bool,
    /// Innermost first. There is at least one.
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    pub short_name: Text,
    pub full_name: Text,
    pub mangled_name: Text,
    pub file: Text,
    pub line: u32,
    pub column: u32,
    pub start_line: u32,
    pub is_inlined: bool,
}

#[derive(Debug)]
pub struct Stack {
    pub command: Text,
    pub event: Text,
    /// Leaf first.
    pub locations: Box<[u32]>,
    pub weight: Weight,
}

impl Profile {
    /// How many samples it has.
    pub fn samples(&self) -> u64 {
        self.stacks.iter().fold(0, |sum, stack| sum.saturating_add(stack.weight.samples))
    }

    /// What was missed and how to get it, with the largest loss first. They hold text from the recording.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(super) fn intern(&mut self, text: &str) -> Text {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0) as Text
    }

    pub(super) fn text(&self, text: Text) -> &str {
        &self.strings[text as usize]
    }
}
