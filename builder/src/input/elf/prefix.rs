//! Expands a section into a temporary file, whose pages the system can take back when memory is short.

use super::file::{Elf, Section};
use super::section_data::SectionStream;
use crate::input::Input;
use std::fs::File;
use std::io::Write;
use symidx_base::memory::file_size_limit;

/// Smaller sections are expanded in memory, if all of one is wanted.
const MIN_SPILLED: usize = 32 << 20;
const STEP: usize = 512 << 10;

/// The start of a section, which is expanded no further than it is asked for.
pub struct Prefix<'a> {
    source: Source<'a>,
    length: usize,
}

enum Source<'a> {
    InPlace(&'a [u8]),
    Compressed { stream: SectionStream<'a>, temporary: File, mapped: Input },
}

impl<'a> Prefix<'a> {
    pub fn open(file: &Elf<'a>, section: &Section<'a>) -> Option<Self> {
        let stream = SectionStream::open(file, section).ok()?;
        if !stream.is_compressed {
            return Some(Self { source: Source::InPlace(section.data), length: section.data.len() });
        }
        file_size_limit().is_none_or(|limit| stream.left <= limit).then_some(())?;
        // It has no name, so nothing is left behind however the process ends.
        let temporary = tempfile::tempfile().ok()?;
        temporary.set_len(stream.left as u64).ok()?;
        let mapped = Input::as_stored(&temporary, file.path.into()).ok()?;
        Some(Self { source: Source::Compressed { stream, temporary, mapped }, length: 0 })
    }

    /// All that is at hand so far.
    pub fn bytes(&self) -> &[u8] {
        &self.whole()[..self.length]
    }

    fn whole(&self) -> &[u8] {
        match &self.source {
            Source::InPlace(bytes) => bytes,
            Source::Compressed { mapped, .. } => mapped.bytes(),
        }
    }

    /// That of the whole section.
    pub fn size(&self) -> usize {
        self.whole().len()
    }

    /// How much has been decompressed.
    pub fn expanded_size(&self) -> usize {
        if matches!(self.source, Source::InPlace(_)) { 0 } else { self.length }
    }

    /// Makes it reach `length`, or the section's end. `None` if the section is damaged or the disk is full.
    pub fn grow(&mut self, length: usize) -> Option<()> {
        let Source::Compressed { stream, temporary, .. } = &mut self.source else { return Some(()) };
        let mut buffer = Vec::new();
        while self.length < length && stream.left > 0 {
            buffer.resize(stream.left.min(STEP), 0);
            stream.fill(&mut buffer)?;
            temporary.write_all(&buffer).ok()?;
            self.length += buffer.len();
            (stream.left > 0 || stream.has_ended_well()).then_some(())?;
        }
        Some(())
    }
}

/// `None` if the section is not large and compressed, or if anything fails. It is then for memory after all.
pub fn spill(file: &Elf<'_>, section: &Section<'_>) -> Option<Input> {
    SectionStream::open(file, section).ok().filter(|it| it.is_compressed && it.left >= MIN_SPILLED)?;
    let mut prefix = Prefix::open(file, section)?;
    prefix.grow(usize::MAX)?;
    if let Source::Compressed { mapped, .. } = prefix.source { Some(mapped) } else { None }
}
