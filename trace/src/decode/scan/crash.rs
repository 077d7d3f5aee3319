//! What a line of a program's crash holds, and the kinds of row that describe such lines.

use symidx_symbolizer::process::Mapping;

/// What an offset in a frame counts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// It is a link-time address.
    #[default]
    Link,
    /// The first page that is loaded.
    FirstPage,
    /// The start of the file.
    File,
}

/// What the frames of one printer point at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Printer {
    /// Return addresses, but for frame 0 and the one after a signal's trampoline.
    #[default]
    Unwinder,
    /// The same, and it names each trampoline.
    Debugger,
    /// Calls. It steps back from every address, even from one that a signal interrupted.
    Sanitizer,
    /// Calls, and instructions as they are.
    Android,
    /// The instruction that faulted.
    Fault,
    /// The instruction after a breakpoint.
    Breakpoint,
}

/// What a row's line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Frame(Printer, Origin),
    /// A frame that has its line already. It still shows where its file is loaded.
    FrameWithLine,
    /// The kernel's line about a process, which is a whole report.
    Killed(Printer),
    /// The start of a report. It may name the program.
    Start,
    Program,
    BuildId,
    Mapping,
    Code,
    /// It has something that only looks like a place in code.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CrashFrame {
    pub printer: Printer,
    pub number: Option<u64>,
    /// Its run-time address.
    pub address: Option<u64>,
    /// A path, or only a name.
    pub file: String,
    /// Hex digits, in lower case. A cut may have left only the first.
    pub build_id: String,
    pub has_whole_id: bool,
    pub name: String,
    pub offset_in_function: Option<u64>,
    pub offset: Option<(Origin, u64)>,
    /// The start and size of the mapping that it is in.
    pub mapping: Option<(u64, u64)>,
    pub needs_line: bool,
    /// Whether the line before it is a frame too.
    pub is_next: bool,
}

impl CrashFrame {
    /// Whether it is `other` with more of its line.
    pub fn completes(&self, other: &Self) -> bool {
        let amount = |it: &Self| (it.offset.is_some(), it.build_id.len(), it.has_whole_id, it.file.len());
        (self.number, self.address) == (other.number, other.address) && amount(self) > amount(other)
    }
}

#[derive(Clone, Debug)]
pub enum CrashFact {
    Start,
    Other,
    /// One that needs a line is also among the sites, in the same order.
    Frame(CrashFrame),
    /// The last frame again, with what was wrapped onto this line.
    Completed(CrashFrame),
    Program(String),
    BuildId {
        file: String,
        digits: String,
    },
    Mapping(Mapping),
    /// The bytes around a fault, and how many of them come before it.
    Code(Vec<u8>, usize),
}
