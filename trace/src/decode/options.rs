//! What a caller can ask of the decoder.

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
}
