//! From a demangled name to its symbols. An index orders only the mangled ones.

use crate::pattern::{MANGLED_STARTS, without_parameters};
use crate::spelling::Spelling;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use symidx_reader::{Error, Object};

#[derive(Debug, Default)]
pub(crate) struct DemangledNames {
    was_asked: AtomicBool,
    /// The hash of each spelling, with and without its parameters, and its symbol's address. Sorted.
    table: OnceLock<Result<Vec<(u64, u64)>, Error>>,
}

fn hash(name: &str) -> u64 {
    foldhash::fast::FixedState::default().hash_one(name)
}

impl DemangledNames {
    /// The addresses at which a symbol may be called `name`.
    ///
    /// `None` the first time, since one name is found sooner by a scan that demangles only likely symbols.
    pub fn addresses(&self, object: Object<'_>, name: &str) -> Result<Option<Vec<u64>>, Error> {
        if !self.was_asked.swap(true, Ordering::Relaxed) {
            return Ok(None);
        }
        let table = self.table.get_or_init(|| make_table(object)).as_ref().map_err(|error| *error)?;
        let wanted = hash(name);
        let from = &table[table.partition_point(|&(hash, _)| hash < wanted)..];
        Ok(Some(from.iter().take_while(|&&(hash, _)| hash == wanted).map(|&(_, address)| address).collect()))
    }
}

fn make_table(object: Object<'_>) -> Result<Vec<(u64, u64)>, Error> {
    let mut table = Vec::new();
    let mut stored = Vec::new();
    let mut spelled = String::new();
    for symbol in MANGLED_STARTS.iter().flat_map(|start| object.symbols_starting_with(start.as_bytes())) {
        let symbol = symbol?;
        stored.clear();
        spelled.clear();
        symbol.name.append_to(&mut stored);
        if str::from_utf8(&stored).is_ok_and(|name| Spelling::READABLE.append_changed(name, &mut spelled)) {
            let forms = [Some(&*spelled), without_parameters(&spelled)];
            table.extend(forms.into_iter().flatten().map(|form| (hash(form), symbol.start)));
        }
    }
    table.sort_unstable();
    table.dedup();
    Ok(table)
}
