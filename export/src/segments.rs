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
    let sections: Vec<_> = sections.iter().filter(|section| section.size > 0).collect();
    let end_of = |section: &Section<'_>| section.address.saturating_add(section.size);
    // A linker that keeps code apart from constants goes to a new page each time, and one that does not, only by chance.
    let is_code_mixed = sections.iter().zip(sections.iter().skip(1)).any(|(a, b)| {
        (!a.writable && !b.writable && a.executable != b.executable)
            && end_of(a).checked_next_multiple_of(b.alignment) == Some(b.address)
            && !b.address.is_multiple_of(SMALLEST_PAGE)
    });
    let runs = sections.chunk_by(|a, b| {
        a.address <= b.address && a.writable == b.writable && (is_code_mixed || a.executable == b.executable)
    });
    let segments = runs.enumerate().map(|(number, run)| {
        // The first one starts with the file's headers.
        let address = run[0].address - if number == 0 { run[0].address % SMALLEST_PAGE } else { 0 };
        let is_code = run.iter().any(|section| section.executable);
        Segment {
            address,
            end: run.iter().map(|section| end_of(section)).fold(address, u64::max),
            file_offset: address % SMALLEST_PAGE,
            flags: elf::PF_R.0
                | (u32::from(run[0].writable) * elf::PF_W.0)
                | (u32::from(is_code) * elf::PF_X.0),
        }
    });
    segments.collect()
}
