//! Searches that read every row, since the format has no reverse tables.

use crate::frames::Fallback;
use crate::{Error, Frame, Frames, Object, Part, Text};
use core::ops::Range;
use symidx_format::block::{Block, Site, WINDOW_BITS, WINDOW_SIZE};

/// A run of addresses that share their frames. Runs end at every 512-byte boundary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The addresses.
    pub range: Range<u64>,
    /// Their frames.
    pub frames: Frames<'a>,
}

/// A run of code that was inlined from a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlinedSite<'a> {
    /// The code's addresses.
    pub range: Range<u64>,
    /// The inlined function.
    pub function: Text<'a>,
    /// The function that called it, and where.
    pub caller: Frame<'a>,
}

impl<'a> Object<'a> {
    /// Every row, by address.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'a>, Error>> + use<'a> {
        let object = *self;
        let regions = self.record.regions.of(self.index.regions).unwrap_or_default();
        // Regions of a sound file share no windows, so this bound only stops a corrupt one.
        let windows = regions.iter().flat_map(move |region| {
            let entries = object.index.windows.get(region.windows.first.get() as usize..).unwrap_or_default();
            let starts = (0..).map(|window: u64| region.address.get().wrapping_add(window << WINDOW_BITS));
            starts.zip(entries.windows(2)).take(region.windows.count.get() as usize)
        });
        windows.take(self.index.windows.len()).flat_map(move |(start, entries)| {
            let bytes = entries.first_chunk().map(|entries| object.block_bytes(entries)).unwrap_or_default();
            let (block, is_sound) = object.block(bytes);
            let error = (!is_sound && !bytes.is_empty()).then_some(Err(Error::Corrupt(Part::Rows)));
            error
                .into_iter()
                .chain(is_sound.then(|| object.rows_of(block, start)).into_iter().flatten().map(Ok))
        })
    }

    fn rows_of(self, block: Block<'a>, window: u64) -> impl Iterator<Item = Row<'a>> {
        let mut rows = block.rows().peekable();
        let with_ends = core::iter::from_fn(move || {
            let (start, site) = rows.next()?;
            let end = rows.peek().map_or(WINDOW_SIZE, |&(end, _)| end.into());
            Some((window.saturating_add(start.into())..window.saturating_add(end), site))
        });
        with_ends.filter(|(_, site): &(_, Site)| site.scope != 0).map(move |(range, site)| Row {
            range,
            frames: Frames { object: self, block, site, fallback: Fallback::Nothing },
        })
    }

    /// Where functions whose name `is_wanted` were inlined, by address.
    ///
    /// Code that they inlined in turn counts as theirs. Where several wanted
    /// functions nest, the outermost is given.
    pub fn inlined_sites<F: FnMut(Text<'a>) -> bool>(
        &self,
        mut is_wanted: F,
    ) -> impl Iterator<Item = Result<InlinedSite<'a>, Error>> + use<'a, F> {
        let mut site_in = move |row: Row<'a>| {
            let (mut callee, mut site) = (None, None);
            for frame in row.frames {
                let caller = frame?;
                if let Some(function) = callee.filter(|&name| is_wanted(name)) {
                    site = Some((row.range.clone(), (function, caller)));
                }
                callee = caller.function;
            }
            Ok(site)
        };
        let sites = self.rows().filter_map(move |row| row.and_then(&mut site_in).transpose());
        join_adjacent(sites)
            .map(|site| site.map(|(range, (function, caller))| InlinedSite { range, function, caller }))
    }

    /// The code of one source line, by address, with what it inlines.
    ///
    /// `file` is a whole path or its last components, such as `fs/open.c`.
    pub fn line_ranges<'f>(
        &self,
        file: &'f [u8],
        line: u32,
    ) -> impl Iterator<Item = Result<Range<u64>, Error>> + use<'a, 'f> {
        let on_line = move |row: Row<'a>| {
            for frame in row.frames {
                let frame = frame?;
                if frame.line == Some(line) && frame.file.is_some_and(|path| path.ends_with_path(file)) {
                    return Ok(Some((row.range, ())));
                }
            }
            Ok(None)
        };
        let ranges = self.rows().filter_map(move |row| row.and_then(on_line).transpose());
        join_adjacent(ranges).map(|found| found.map(|(range, ())| range))
    }
}

impl Text<'_> {
    /// Whether this path's last whole components are `suffix`.
    pub fn ends_with_path(&self, suffix: &[u8]) -> bool {
        let mut bytes = self.bytes().rev();
        suffix.iter().rev().all(|&byte| bytes.next() == Some(byte))
            && (suffix.starts_with(b"/") || matches!(bytes.next(), None | Some(b'/')))
    }
}

/// Joins ranges that touch and carry equal values.
fn join_adjacent<T: PartialEq>(
    items: impl Iterator<Item = Result<(Range<u64>, T), Error>>,
) -> impl Iterator<Item = Result<(Range<u64>, T), Error>> {
    let mut items = items.peekable();
    core::iter::from_fn(move || {
        let mut item = items.next()?;
        if let Ok((range, value)) = &mut item {
            while let Some(Ok((next, _))) = items.next_if(
                |next| matches!(next, Ok((next, other)) if next.start == range.end && other == value),
            ) {
                range.end = next.end;
            }
        }
        Some(item)
    })
}
