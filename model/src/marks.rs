//! Where inlined calls and copies of source lines start, which is where a probe belongs.

use crate::pattern::Pattern;
use std::io::Read;
use symidx_format::calls::{Mark, read_marks};
use symidx_reader::{Calls, Error, MarkedFile, Part, Text};

const CORRUPT: Error = Error::Corrupt(Part::Calls);
/// Far more than the most used header of any program has.
const MAX_STREAM_SIZE: u64 = 256 << 20;

fn marks(calls: &Calls<'_>, file: &MarkedFile<'_>, mut visit: impl FnMut(u64, Mark)) -> Result<(), Error> {
    let mut stream = Vec::new();
    flate2::bufread::DeflateDecoder::new(file.stream)
        .take(MAX_STREAM_SIZE)
        .read_to_end(&mut stream)
        .or(Err(CORRUPT))?;
    read_marks(&stream).for_each(|(offset, mark)| visit(calls.base().wrapping_add(offset), mark));
    Ok(())
}

/// The first instruction of each inlined call of the functions that match, with that function, by address.
pub fn inlined_entries<'a>(calls: &Calls<'a>, pattern: &Pattern<'_>) -> Result<Vec<(u64, Text<'a>)>, Error> {
    let (mut entries, mut stored) = (Vec::new(), Vec::new());
    for file in calls.marked_files() {
        let file = file.ok_or(CORRUPT)?;
        let mut wanted = Vec::new();
        for (function, position) in file.functions.clone().zip(0..) {
            let name = calls.marked_function(function).ok_or(CORRUPT)?;
            stored.clear();
            name.append_to(&mut stored);
            wanted.extend(
                pattern.matches(&String::from_utf8_lossy(&stored)).then_some((Mark::Entry(position), name)),
            );
        }
        if !wanted.is_empty() {
            let name_of = |mark| wanted.binary_search_by_key(&mark, |it| it.0).ok().map(|at| wanted[at].1);
            marks(calls, &file, |address, mark| entries.extend(name_of(mark).map(|name| (address, name))))?;
        }
    }
    entries.sort_by_key(|entry| entry.0);
    entries.dedup();
    Ok(entries)
}

/// The first instruction of each copy of a line, in order. `path` is a whole one, or its last components.
pub fn line_starts(calls: &Calls<'_>, path: &[u8], line: u32) -> Result<Vec<u64>, Error> {
    let mut starts = Vec::new();
    for file in calls.marked_files() {
        if let Some(file) = Some(file.ok_or(CORRUPT)?).filter(|file| file.path.ends_with_path(path)) {
            marks(calls, &file, |address, mark| {
                starts.extend((mark == Mark::Line(line)).then_some(address))
            })?;
        }
    }
    starts.sort_unstable();
    starts.dedup();
    Ok(starts)
}
