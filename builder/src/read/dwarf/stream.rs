//! Reads units as they are decompressed, and forgets each once it is read.
//!
//! This takes a sound file whose units keep to themselves: each has its own line program, and refers to no
//! other unit except the partial ones that dwz puts first. Any other file is [`Unstreamable`].

use super::flaws::Flaws;
use super::group::GroupReader;
use super::pieces::{Piece, Pieces, Unstreamable};
use super::sections::{DwarfSections, Reader};
use super::units::Units;
use crate::input::elf::{Elf, SectionStream};
use crate::model::packed::PackedCode;
use crate::options::Progress;
use foldhash::HashMap;
use gimli::{DebugInfo, DebugInfoOffset, RunTimeEndian, SectionId, UnitHeader, UnitSectionOffset};
use rayon::prelude::*;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The sections that are not loaded.
pub const STREAMED: [SectionId; 2] = [SectionId::DebugInfo, SectionId::DebugLine];

/// Only one thread can decompress. It stays this many bytes ahead, so that the others seldom wait.
const LEAD: usize = 6 << 20;
/// It cannot feed more threads than these, and each would take memory.
const MAX_THREADS_IF_COMPRESSED: usize = 4;
const STEPS: usize = 100;

/// What a unit gave.
type Read = (PackedCode, Flaws);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct UnitStream<'a> {
    endian: RunTimeEndian,
    is_compressed: bool,
    /// Of all that follows the partial units.
    pub size: usize,
    units: Mutex<Pieces<'a>>,
    ready: Mutex<Ready>,
    programs: Option<Mutex<Programs<'a>>>,
    has_failed: AtomicBool,
}

/// Units that wait for a thread.
#[derive(Default)]
struct Ready {
    pieces: VecDeque<Piece>,
    size: usize,
    is_last: bool,
}

struct Programs<'a> {
    pieces: Pieces<'a>,
    /// Those that came before their unit asked, by offset.
    early: HashMap<usize, Piece>,
}

impl Programs<'_> {
    fn take(&mut self, offset: usize) -> Result<Piece, Unstreamable> {
        while self.pieces.offset <= offset {
            let piece = self.pieces.next()?.ok_or(Unstreamable)?;
            self.early.insert(piece.offset, piece);
        }
        self.early.remove(&offset).ok_or(Unstreamable)
    }
}

impl<'a> UnitStream<'a> {
    /// Also returns the partial units at the start of `.debug_info`, which must be kept.
    pub fn open(file: &Elf<'a>, sections: &DwarfSections<'_>) -> Result<(Self, Vec<u8>), Unstreamable> {
        let endian = sections.endian;
        let [units, programs] = STREAMED.map(|id| {
            let stream = SectionStream::open(file, file.debug_section(id.name())?);
            Some(stream.map(|stream| Pieces::new(stream, endian)).map_err(|_| Unstreamable))
        });
        let (mut units, programs) = (units.ok_or(Unstreamable)??, programs.transpose()?);
        let (known, mut partial, mut ready) =
            (Units::new(sections.dwarf(), None), Vec::new(), Ready::default());
        while let Some(piece) = units.next()? {
            if !known
                .open(header_of(&piece, endian)?)
                .is_ok_and(|root| root.tag == gimli::DW_TAG_partial_unit)
            {
                ready.size = piece.len();
                ready.pieces = [piece].into();
                break;
            }
            partial.extend_from_slice(&piece);
        }
        let stream = Self {
            endian,
            is_compressed: units.is_compressed(),
            size: ready.size + units.left(),
            units: units.into(),
            ready: ready.into(),
            programs: programs.map(|pieces| Programs { pieces, early: HashMap::default() }.into()),
            has_failed: false.into(),
        };
        Ok((stream, partial))
    }

    /// One result for each unit, in file order.
    pub fn read_units(self, reader: GroupReader<'_, '_>) -> Result<Vec<Read>, Unstreamable> {
        reader.context.options.report(Progress::Stage { name: "reading DWARF", steps: STEPS as u64 });
        let most = if self.is_compressed { MAX_THREADS_IF_COMPRESSED } else { usize::MAX };
        let threads = (0..rayon::current_num_threads().min(most)).into_par_iter().with_max_len(1);
        let work = |_| self.work(reader).inspect_err(|_| self.has_failed.store(true, Relaxed));
        let mut results: Vec<_> =
            threads.map(work).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        // Only the end of a compressed section shows that it was sound.
        if let Some(programs) = &self.programs {
            let mut programs = lock(programs);
            while programs.pieces.next()?.is_some() {}
        }
        results.sort_unstable_by_key(|&(offset, _)| offset);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn work(&self, reader: GroupReader<'_, '_>) -> Result<Vec<(usize, Read)>, Unstreamable> {
        let mut results = Vec::new();
        while !self.has_failed.load(Relaxed)
            && let Some(piece) = self.next_unit()?
        {
            if let Some(root) = reader.open(header_of(&piece, self.endian)?).map_err(|_| Unstreamable)? {
                let take = |offset: usize| lock(self.programs.as_ref().ok_or(Unstreamable)?).take(offset);
                let program = root.line_program.map(|offset| take(offset.0)).transpose()?;
                let program = program.as_ref().map(|bytes| Reader::new(bytes, self.endian));
                results.push((piece.offset, reader.read(&[root], program)));
            }
            if reader.units.has_missed_unit() {
                return Err(Unstreamable);
            }
            let step = |offset: usize| offset as u64 * STEPS as u64 / reader.units.section_size() as u64;
            (step(piece.offset)..step(piece.offset + piece.len()))
                .for_each(|_| reader.context.options.report(Progress::Step));
        }
        Ok(results)
    }

    fn next_unit(&self) -> Result<Option<Piece>, Unstreamable> {
        // A copy is read best at once, from the cache of the core that made it.
        let lead = if self.is_compressed { LEAD } else { 0 };
        loop {
            let mut ready = lock(&self.ready);
            let idle = (ready.size < lead && !ready.is_last).then(|| self.units.try_lock().ok()).flatten();
            if idle.is_none() && (ready.is_last || !ready.pieces.is_empty()) {
                return Ok(ready.pieces.pop_front().inspect(|piece| ready.size -= piece.len()));
            }
            drop(ready);
            let mut units = idle.unwrap_or_else(|| lock(&self.units));
            let piece = units.next()?;
            let mut ready = lock(&self.ready);
            ready.is_last = piece.is_none();
            ready.size += piece.as_ref().map_or(0, |piece| piece.len());
            ready.pieces.extend(piece);
        }
    }
}

/// The header of the unit that is `piece`, which knows its true place in the section.
fn header_of(piece: &Piece, endian: RunTimeEndian) -> Result<UnitHeader<Reader<'_>>, Unstreamable> {
    let header =
        DebugInfo::new(piece, endian).header_from_offset(DebugInfoOffset(0)).map_err(|_| Unstreamable)?;
    Ok(UnitHeader::new(
        header.encoding(),
        header.unit_length(),
        header.type_(),
        header.debug_abbrev_offset(),
        SectionId::DebugInfo,
        UnitSectionOffset(piece.offset),
        Reader::new(&piece[header.root_offset().0..], endian),
    ))
}
