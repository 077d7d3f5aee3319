//! A frame as a recording has it, and what a stack weighs.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use std::hash::{Hash, Hasher};
use symidx_symbolizer::AddressKind;

/// Distinct values, each known by its position.
pub type Numbered<T> = IndexSet<T, RandomState>;

pub fn number_of(texts: &mut Numbered<String>, text: &str) -> u32 {
    // An empty string may point nowhere, and glibc's `memcmp` then takes a hundred nanoseconds.
    if text.is_empty() && texts.first().is_some_and(String::is_empty) {
        return 0;
    }
    texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.into()).0) as u32
}

/// Where a frame is, as far as the recording says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    /// `changed_at` is when a module last came or went.
    Kernel { address: u64, changed_at: Option<u64> },
    /// `file` is the ID of one of the recording's files. In a JIT's memory, the offset is the address.
    File { file: u64, offset: u64 },
    /// In that file, at an address from a text, whose meaning only the whole text shows.
    Printed { file: u64, address: u64, form: Form },
    /// In that file or in the kernel, at an unknown address.
    SomewhereIn { file: Option<u64> },
    /// In no mapping.
    Nowhere,
    /// It stands for the callers that a stack has lost.
    Lost,
}

/// What a text says of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// It is an offset in the file.
    Offset,
    /// It is a run-time address.
    RunTime,
    /// It is in a call chain, where perf 6.1 prints offsets and later ones run-time addresses.
    Either,
    /// The same. If it is a run-time address, the text's mappings give it this offset.
    Mapped(u64),
}

/// What the recorder calls a frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RecordedName {
    pub function: RecordedCall,
    pub offset: Option<u64>,
    /// Innermost first.
    pub inlined: Vec<RecordedCall>,
    /// No index knows better: it is a BPF program's, or no address comes with it.
    pub is_final: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RecordedCall {
    pub name: String,
    /// Empty if unknown.
    pub file: String,
    pub line: u32,
    pub start_line: u32,
}

impl RecordedCall {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl RecordedName {
    pub fn settled(function: RecordedCall, inlined: Vec<RecordedCall>) -> Box<Self> {
        Box::new(Self { function, offset: None, inlined, is_final: true })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawFrame {
    pub site: Site,
    pub kind: AddressKind,
    pub recorded_name: Option<Box<RecordedName>>,
}

impl Hash for RawFrame {
    /// Every frame of every sample is hashed, and its place alone tells nearly all of them apart.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.site {
            Site::File { file, offset } => (file, offset).hash(state),
            Site::Kernel { address, changed_at } => (address, changed_at.unwrap_or(0)).hash(state),
            site => (site, &self.recorded_name).hash(state),
        }
    }
}

impl RawFrame {
    pub const LOST: Self = Self::at(Site::Lost, AddressKind::Instruction);
    pub const NOWHERE: Self = Self::at(Site::Nowhere, AddressKind::Instruction);

    pub const fn at(site: Site, kind: AddressKind) -> Self {
        Self { site, kind, recorded_name: None }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub samples: u64,
    /// How much of its event the samples stand for.
    pub period: u64,
}

impl Weight {
    pub fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
    }
}

/// A sample whose weight or whose outer frames a later record gives.
pub struct Unfinished {
    /// A command, an event, and then frames from the leaf.
    pub key: Vec<u32>,
    pub weight: Weight,
    pub thread: u32,
    /// If the process's part of its call chain is deferred.
    pub cookie: Option<u64>,
}
