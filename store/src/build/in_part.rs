//! Answers the first addresses of a large file without indexing all of it.

use super::input::InputFile;
use crate::disk::Spent;
use crate::settings::{Indexer, LARGE_DEBUG_INFO, Mode};
use symidx_base::WarningKind;
use symidx_base::budget::Reservation;
use symidx_builder::{DebugInfo, Options, Partial, default_threads};
use symidx_model::{BuildId, Indexed, PartReader, Shortfall};
use symidx_reader::MappedIndex;

/// Under a memory budget, or in haste, no more than this many bytes of units are read. That takes about as long as
/// the largest build that a caller waits for.
const MAX_READ_SIZE: u64 = LARGE_DEBUG_INFO;
/// What is read is packed, and each unit's entries are mapped rather than copied.
const UNITS_MEMORY: u64 = MAX_READ_SIZE / 2;

struct Reader {
    partial: Partial,
    /// `None` if the whole index is being made anyway.
    spent: Option<Spent>,
    whole_cost: u64,
    _reservation: Option<Reservation>,
}

impl PartReader for Reader {
    fn index_at(&mut self, address: u64) -> Option<MappedIndex> {
        let is_worth_it =
            self.spent.as_ref().map_or(self.partial.cost() < self.whole_cost, |it| !it.is_as_whole());
        let bytes = is_worth_it.then(|| self.partial.index_at(address))??;
        if let Some(spent) = &mut self.spent {
            spent.raise_to((100 * self.partial.cost()).div_ceil(self.whole_cost));
        }
        MappedIndex::from_bytes(&bytes).ok()
    }
}

/// `None` if the file is to be indexed whole. `build` does that later, with the indexer that it is given.
pub fn open<E: std::fmt::Display>(
    indexer: &Indexer,
    id: &BuildId,
    input: &InputFile,
    options: &Options<'_>,
    build: impl Fn(&Indexer) -> Result<Indexed, E> + Send + Sync + 'static,
) -> Option<Indexed> {
    let budget = &indexer.budget;
    let spent = indexer.haste.is_none().then(|| indexer.store.spent_on(id));
    let is_spent = spent.as_ref().is_some_and(Spent::is_as_whole);
    (indexer.mode == Mode::InProcess && budget.partial_above < u64::MAX && !is_spent).then_some(())?;
    let DebugInfo { size, is_compressed, symbols_memory, .. } = DebugInfo::of(input, options).ok()?;
    (size > budget.partial_above && budget.max_debug_info.is_none_or(|most| size <= most)).then_some(())?;
    // To reach one unit, a large part of the file must be decompressed.
    (!is_compressed || indexer.haste.is_none()).then_some(())?;
    // An outline is encoded more simply than an index.
    let symbols_memory = symbols_memory / 3 * 2;
    let _reservation =
        indexer.reserve(symbols_memory + if is_compressed { size / 4 } else { UNITS_MEMORY })?;
    let mut options = options.clone();
    options.threads = Some(budget.max_threads.unwrap_or_else(default_threads).clamp(1, 2));
    let (mut partial, outline) = Partial::open(input.shared(), &options)?;
    let outline = Indexed::from_bytes(&outline).ok()?;
    if indexer.memory.is_some() || indexer.haste.is_some() {
        partial.limit_reads(MAX_READ_SIZE as usize);
    }
    if let Some(haste) = &indexer.haste {
        haste.put_off();
        let reader = Reader { whole_cost: partial.cost() + 3 * MAX_READ_SIZE, partial, spent, _reservation };
        let shortfall = Shortfall { debug_size: size, is_local: true, ..Shortfall::pending() };
        return Some(outline.in_the_interim(reader).with_shortfall(shortfall));
    }
    let indexer = indexer.for_whole_files();
    let file = input.shared();
    let make_whole = move || {
        // What is in it by now would be another build's.
        file.check_unchanged().map_err(|error| indexer.warn(WarningKind::Incomplete, error)).ok()?;
        let built = build(&indexer).map_err(|error| indexer.warn(WarningKind::Incomplete, error));
        built.ok()
    };
    Some(outline.in_part(Reader { partial, spent, whole_cost: size, _reservation }, make_whole))
}
