//! Expands a large section into a temporary file, whose pages the system can take back when memory is short.

use super::file::{Elf, Section};
use super::section_data::SectionStream;
use crate::input::Input;
use std::io::Write;
use symidx_base::memory::file_size_limit;

/// Smaller sections are expanded in memory.
const MIN_SIZE: usize = 32 << 20;
const STEP: usize = 2 << 20;

/// `None` if the section is not large and compressed, or if anything fails. It is then for memory after all.
pub fn spill(file: &Elf<'_>, section: &Section<'_>) -> Option<Input> {
    let is_large = |stream: &SectionStream<'_>| stream.is_compressed && stream.left >= MIN_SIZE;
    let mut stream = SectionStream::open(file, section).ok().filter(is_large)?;
    file_size_limit().is_none_or(|limit| stream.left <= limit).then_some(())?;
    // It has no name, so nothing is left behind however the process ends.
    let mut temporary = tempfile::tempfile().ok()?;
    let mut buffer = vec![0; STEP];
    while stream.left > 0 {
        let chunk = &mut buffer[..stream.left.min(STEP)];
        stream.fill(chunk)?;
        temporary.write_all(chunk).ok()?;
    }
    stream.has_ended_well().then(|| Input::as_stored(&temporary, file.path.into()).ok())?
}
