//! The load segments of a debug file.
//!
//! elfutils lines a debug file up with its program by where the first segment of each ends.

use object::elf;
use symidx_reader::{Object, Section};

const SMALLEST_PAGE: u64 = 0x1000;

#[derive(Clone, Copy)]
pub struct Segment {
    pub address: u64,
    pub end: u64,
    pub file_offset: u64,
    pub flags: u32,
}

impl Segment {
    pub fn alignment(&self) -> u64 {
        if self.address.wrapping_sub(self.file_offset).is_multiple_of(SMALLEST_PAGE) {
            SMALLEST_PAGE
        } else {
            1
        }
    }
}

pub fn recorded(object: Object<'_>) -> Vec<Segment> {
    let segments = object.segments().map(|segment| Segment {
        address: segment.address,
        end: segment.address.saturating_add(segment.memory_size),
        file_offset: segment.file_offset,
        flags: segment.flags,
    });
    segments.collect()
}

/// For an index that was made from a debug file alone: the segments that linkers make of such sections.
pub fn inferred(sections: &[Section<'_>]) -> Vec<Segment> {
    let mut segments: Vec<Segment> = Vec::new();
    let mut previous_flags = 0;
    for section in sections.iter().filter(|section| section.size > 0) {
        let end = section.address.saturating_add(section.size);
        let flags = elf::PF_R.0
            | (u32::from(section.writable) * elf::PF_W.0)
            | (u32::from(section.executable) * elf::PF_X.0);
        let continues = |last: &&mut Segment| {
            // Code and constants share a segment unless the linker went to a new page between them.
            let is_packed = last.end.checked_next_multiple_of(section.alignment) == Some(section.address)
                && !section.address.is_multiple_of(SMALLEST_PAGE);
            let is_alike = (flags ^ previous_flags) & elf::PF_W.0 == 0;
            section.address >= last.address && (flags == previous_flags || (is_alike && is_packed))
        };
        match segments.last_mut().filter(continues) {
            Some(last) => (last.end, last.flags) = (last.end.max(end), last.flags | flags),
            None => {
                // The first one starts with the file's headers.
                let headers = if segments.is_empty() { section.address % SMALLEST_PAGE } else { 0 };
                let address = section.address - headers;
                segments.push(Segment { address, end, file_offset: address % SMALLEST_PAGE, flags });
            }
        }
        previous_flags = flags;
    }
    segments
}
