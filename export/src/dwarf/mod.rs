//! An object's rows as DWARF.
//!
//! It is version 4, which old tools read, and in which all tools agree on how files are numbered.
//! An index does not know the original's units, so each unit here is a stretch of one section's code.

mod names;
mod output;
mod paths;
mod stretch;
mod unit;

pub use output::DebugSection;

use crate::error::Error;
use crate::image::Image;
use gimli::write::{Sections, StringTable};
use stretch::Stretch;
use symidx_format::limits::MAX_DEPTH;
use symidx_reader::Part;

/// A unit ends at the first function after this many rows. Readers parse a whole unit for one address,
/// while each unit must repeat the files and inline functions that it uses.
const UNIT_ROWS: usize = 8192;

/// The sections that are not empty, with their names.
pub fn write(image: &Image<'_>) -> Result<Vec<(&'static str, DebugSection)>, Error> {
    const CORRUPT: Error = Error::Index(symidx_reader::Error::Corrupt(Part::Rows));
    let mut writer = unit::UnitWriter {
        image,
        sections: Sections::new(DebugSection::new(image.machine)),
        aranges: DebugSection::new(image.machine),
        strings: StringTable::default(),
        namer: names::Namer::default(),
        root: paths::common_root(image.object)?,
    };
    let functions = image.symbols.iter().filter(|symbol| symbol.is_code && symbol.size > 0);
    let mut function_starts = functions.map(|symbol| symbol.start).peekable();
    let (mut stretch, mut frames, mut end) = (Stretch::default(), Vec::new(), 0);
    for row in image.object.rows() {
        let row = row?;
        frames.clear();
        for frame in row.frames.take(MAX_DEPTH) {
            frames.push(frame?);
        }
        frames.reverse();
        let mut range = row.range;
        if range.start < end || range.end < range.start || frames.is_empty() {
            return Err(CORRUPT);
        }
        end = range.end;
        // Only code at the end of one section and the start of the next takes two turns.
        while !range.is_empty() {
            let section = image.sections_up_to(range.start).next().ok_or(CORRUPT)?;
            let section_end = Some(image.sections[section].end).filter(|&end| end > range.start);
            let piece = range.start..section_end.map_or(range.end, |end| end.min(range.end));
            while function_starts.next_if(|&start| start < piece.start).is_some() {}
            let is_new_function =
                function_starts.peek() == Some(&piece.start) || !stretch.continues(piece.start, &frames[0]);
            if section != stretch.section || (is_new_function && stretch.rows.len() >= UNIT_ROWS) {
                writer.write(&std::mem::take(&mut stretch)).map_err(Error::unwritable)?;
                stretch.section = section;
            }
            range.start = piece.end;
            stretch.add(piece, &frames, is_new_function);
        }
    }
    writer.write(&stretch).map_err(Error::unwritable)?;
    let folded =
        image.symbols.chunk_by(|a, b| a.start == b.start).filter(|group| group.iter().any(|it| it.is_folded));
    let twins: Vec<_> =
        folded.flat_map(|group| image.object.twins_at(group[0].start)).collect::<Result<_, _>>()?;
    writer.write_twins(&twins).map_err(Error::unwritable)?;

    let unit::UnitWriter { mut sections, aranges, strings, .. } = writer;
    strings.write(&mut sections.debug_str).map_err(Error::unwritable)?;
    let all = [
        (".debug_aranges", aranges),
        (".debug_info", sections.debug_info.0),
        (".debug_abbrev", sections.debug_abbrev.0),
        (".debug_line", sections.debug_line.0),
        (".debug_str", sections.debug_str.0),
        (".debug_ranges", sections.debug_ranges.0),
    ];
    Ok(all.into_iter().filter(|(_, section)| !section.bytes.is_empty()).collect())
}
