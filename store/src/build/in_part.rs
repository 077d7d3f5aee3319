//! Answers the first addresses of a large file without indexing all of it.

use super::input::InputFile;
use crate::disk::Spent;
use crate::settings::{Indexer, Mode};
use symidx_base::WarningKind;
use symidx_builder::{DebugInfo, Options, Partial, default_threads};
use symidx_model::{BuildId, Indexed, PartReader};
use symidx_reader::MappedIndex;

struct Reader {
    partial: Partial,
    spent: Spent,
    whole_cost: u64,
}

impl PartReader for Reader {
    fn index_at(&mut self, address: u64) -> Option<MappedIndex> {
        let bytes = (!self.spent.is_as_whole()).then(|| self.partial.index_at(address))??;
        self.spent.raise_to((100 * self.partial.cost()).div_ceil(self.whole_cost));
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
    let spent = indexer.store.spent_on(id);
    (indexer.mode == Mode::InProcess && budget.partial_above < u64::MAX && !spent.is_as_whole())
        .then_some(())?;
    let size = DebugInfo::of(input, options).ok()?.size;
    (size > budget.partial_above && budget.max_debug_info.is_none_or(|most| size <= most)).then_some(())?;
    let mut options = options.clone();
    options.threads = Some(budget.max_threads.unwrap_or_else(default_threads).clamp(1, 2));
    let (partial, outline) = Partial::open(input.shared(), &options)?;
    let indexer = indexer.for_whole_files();
    let file = input.shared();
    let make_whole = move || {
        // What is in it by now would be another build's.
        file.check_unchanged().map_err(|error| indexer.warn(WarningKind::Incomplete, error)).ok()?;
        let built = build(&indexer).map_err(|error| indexer.warn(WarningKind::Incomplete, error));
        built.ok()
    };
    Some(Indexed::from_bytes(&outline).ok()?.in_part(Reader { partial, spent, whole_cost: size }, make_whole))
}
