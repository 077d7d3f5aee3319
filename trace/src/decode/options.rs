//! What a caller can ask of the decoder.

use std::path::PathBuf;
use symidx_symbolizer::source::SourceFolders;

/// How to read and write.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Write a JSON object for each line.
    pub json: bool,
    /// Keep the kernel's source folder in paths.
    pub full_paths: bool,
    /// The numbers in stacks and pointer fields are offsets from `_stext`.
    pub relative: bool,
    /// [`infer_slide`](super::Decoder::infer_slide) will be called, so the target is a kernel.
    pub infers_slide: bool,
    /// Show each frame's source text, from these folders.
    pub source: Option<SourceFolders>,
    /// Disassemble each `Code:` line.
    pub code: bool,
    /// Where the files of a crashed program's machine or container are.
    pub root: Option<PathBuf>,
    /// A saved `/proc/PID/maps`, for frames that have only a run-time address. [`open`](super::Decoder::open) reads it.
    pub maps: Option<PathBuf>,
}
