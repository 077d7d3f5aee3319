//! Cuts rows into windows, and packs a block for each.

use super::functions::Numbering;
use super::span::append;
use crate::error::Cause;
use crate::model::{Code, NO_SCOPE, Object, Row};
use foldhash::HashMap;
use rayon::prelude::*;
use std::ops::Range;
use symidx_base::memory::reserve_sparingly;
use symidx_format::block::{self, Contents, Inlined, Place, WINDOW_BITS, WINDOW_SIZE};
use symidx_format::limits::{MAX_WINDOW_SCOPES, MAX_WINDOWS};
use symidx_format::records::{Region, Span, Window};

/// A longer run of empty windows starts a new region.
const MAX_EMPTY_WINDOWS: u64 = 256;
const WINDOWS_PER_TASK: usize = 256;

#[derive(Default)]
pub struct Blocks {
    regions: Vec<Region>,
    windows: Vec<Window>,
    bytes: Vec<u8>,
}

impl Blocks {
    /// Returns the object's regions, and those of its twins.
    pub fn add(&mut self, object: &Object, numbering: &Numbering) -> Result<[Span; 2], Cause> {
        let Object { code, calls, .. } = object;
        Ok([self.add_rows(&code.rows, code, numbering)?, self.add_rows(&calls.twin_rows, code, numbering)?])
    }

    fn add_rows(&mut self, rows: &[Row], code: &Code, numbering: &Numbering) -> Result<Span, Cause> {
        let regions = window_ranges(rows);
        let count: u64 = regions.iter().map(|region| region.end - region.start).sum();
        if count + self.windows.len() as u64 > MAX_WINDOWS {
            return Err(Cause::TooLarge(format!("over {} GiB of code", (MAX_WINDOWS * WINDOW_SIZE) >> 30)));
        }
        let mut first = self.windows.len() as u32;
        let records = regions.iter().map(|region| {
            let count = (region.end - region.start) as u32;
            first += count;
            Region {
                address: (region.start << WINDOW_BITS).into(),
                windows: Span { first: (first - count).into(), count: count.into() },
            }
        });
        let span = append(&mut self.regions, records);

        let windows: Vec<u64> = regions.into_iter().flatten().collect();
        let packed: Vec<_> = windows
            .par_chunks(WINDOWS_PER_TASK)
            .map(|windows| pack(rows, code, numbering, windows))
            .collect();
        reserve_sparingly(&mut self.bytes, packed.iter().flatten().map(|(_, bytes)| bytes.len()).sum());
        for task in packed {
            let (starts, bytes) = task?;
            self.windows
                .extend(starts.into_iter().map(|start| Window::new((self.bytes.len() + start) as u32)));
            self.bytes.extend(bytes);
        }
        Ok(span)
    }

    /// The regions, windows and blocks sections.
    pub fn finish(mut self) -> (Vec<Region>, Vec<Window>, Vec<u8>) {
        self.windows.push(Window::new(self.bytes.len() as u32));
        (self.regions, self.windows, self.bytes)
    }
}

/// The runs of windows that hold rows, as window numbers.
fn window_ranges(rows: &[Row]) -> Vec<Range<u64>> {
    let mut regions: Vec<Range<u64>> = Vec::new();
    for row in rows {
        let windows = row.start >> WINDOW_BITS..((row.end - 1) >> WINDOW_BITS) + 1;
        match regions.last_mut() {
            Some(last) if windows.start <= last.end + MAX_EMPTY_WINDOWS => last.end = windows.end,
            _ => regions.push(windows),
        }
    }
    regions
}

/// The blocks of `windows`, and where each starts.
fn pack(
    rows: &[Row],
    code: &Code,
    numbering: &Numbering,
    windows: &[u64],
) -> Result<(Vec<usize>, Vec<u8>), Cause> {
    let (mut starts, mut bytes) = (Vec::new(), Vec::new());
    let mut packer =
        Packer { code, numbering, contents: Contents::default(), local_scopes: HashMap::default() };
    let mut rows = &rows[rows.partition_point(|row| row.end <= windows[0] << WINDOW_BITS)..];
    for window in windows {
        let base = window << WINDOW_BITS;
        rows = &rows[rows.iter().take_while(|row| row.end <= base).count()..];
        starts.push(bytes.len());
        packer.fill(rows, base);
        if packer.contents.inlined.len() > MAX_WINDOW_SCOPES {
            return Err(Cause::TooLarge(format!(
                "over {MAX_WINDOW_SCOPES} inlined calls in the code at {base:#x}"
            )));
        }
        if !packer.contents.rows.is_empty() {
            packer.contents.write(numbering.widths, &mut bytes);
        }
    }
    bytes.shrink_to_fit();
    Ok((starts, bytes))
}

/// Marks an inlined scope's number until the count of outer scopes is known.
const INLINED: u32 = 1 << 31;

struct Packer<'a> {
    code: &'a Code,
    numbering: &'a Numbering,
    contents: Contents,
    local_scopes: HashMap<u32, u32>,
}

impl Packer<'_> {
    /// Takes those of `rows` that start before the end of the window at `base`.
    fn fill(&mut self, rows: &[Row], base: u64) {
        self.contents.clear();
        self.local_scopes.clear();
        let mut covered = None;
        let mut previous = (NO_SCOPE, 0);
        for row in rows {
            let start = row.start.saturating_sub(base).min(WINDOW_SIZE);
            if let Some(gap) = covered.take().filter(|&end| end < start) {
                self.add_gap(gap);
            }
            if start == WINDOW_SIZE {
                break;
            }
            if previous.0 != row.scope {
                previous = (row.scope, self.local_scope(row.scope));
            }
            let function = self.code.scopes[row.scope as usize].function;
            let place = self.numbering.place(previous.1, function, row.location);
            self.contents.rows.push(block::Row { start: start as u32, place });
            covered = Some(row.end - base);
        }
        if let Some(gap) = covered.filter(|&end| end < WINDOW_SIZE) {
            self.add_gap(gap);
        }

        let Contents { rows, outer, inlined, .. } = &mut self.contents;
        let places = rows
            .iter_mut()
            .map(|row| &mut row.place)
            .chain(inlined.iter_mut().map(|inlined| &mut inlined.call));
        places
            .filter(|place| place.scope & INLINED != 0)
            .for_each(|place| place.scope = place.scope - INLINED + outer.len() as u32);
    }

    fn add_gap(&mut self, start: u64) {
        self.contents.rows.push(block::Row { start: start as u32, place: Place::default() });
    }

    /// Recurses at most `MAX_DEPTH` deep.
    fn local_scope(&mut self, index: u32) -> u32 {
        if let Some(&local) = self.local_scopes.get(&index) {
            return local;
        }
        let scope = self.code.scopes[index as usize];
        let function = self.numbering.function(scope.function);
        let local = if scope.parent == NO_SCOPE {
            self.contents.outer.push(function);
            self.contents.outer.len() as u32
        } else {
            let caller = self.code.scopes[scope.parent as usize].function;
            let call = self.numbering.place(self.local_scope(scope.parent), caller, scope.call);
            self.contents.inlined.push(Inlined { function, call });
            self.contents.inlined.len() as u32 | INLINED
        };
        self.local_scopes.insert(index, local);
        local
    }
}
