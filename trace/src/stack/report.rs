//! What is known of each thread.

use serde::Serialize;
use std::sync::Arc;
use symidx_symbolizer::Warning;
use symidx_symbolizer::report::{Hex, Report};

/// A program's threads. `Display` gives the text of `symidx stack`, in which equal stacks are grouped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Threads {
    /// The one that crashed comes first, and then the others by their IDs.
    pub threads: Vec<Thread>,
    /// Why some frames have no names, or no source text.
    pub warnings: Vec<Warning>,
}

/// One thread. As JSON, it is a line of `symidx stack --json`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// Its ID.
    pub tid: u32,
    /// Its name. A core has only that of the main thread.
    pub name: Option<String>,
    /// The signal that it died of.
    pub signal: Option<u32>,
    /// The address whose use caused that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault_address: Option<Hex>,
    /// Whether the stack ends before the outermost frame.
    pub truncated: bool,
    /// Why, and what would finish it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_truncated: Option<String>,
    /// Innermost first. Equal frames are shared.
    pub stack: Vec<Arc<Frame>>,
}

/// What is at one address of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Frame {
    /// What the address points at.
    pub kind: FrameKind,
    /// Whether it is in the kernel. It then has no address, which would reveal where the kernel is loaded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kernel: bool,
    /// If only a frame pointer led to it, why there was no better way. Frames may then be missing before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// Its function, its line and the calls that are inlined there.
    #[serde(flatten)]
    pub report: Report,
}

/// What a frame's address points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FrameKind {
    /// The instruction that was about to run, or that a signal interrupted.
    Instruction,
    /// The one after a call.
    Return,
    /// A jump to another function. The frame is not on the stack, but only this call can have led to the frame before it.
    TailCall,
}
