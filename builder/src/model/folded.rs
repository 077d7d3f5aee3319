//! Tells functions that a linker or a compiler folded into one from the aliases of a single function.
//!
//! A mangled name says which function it is of. A plain one is a function's own only if the DWARF defines that function.

use super::symbols::{Folding, Symbol, Symbols, source_name};
use foldhash::{HashMap, HashSet};
use std::borrow::Cow;
use std::sync::Mutex;
use symidx_base::sync::lock;
use symidx_base::text::is_mangled;

/// The plain names that share their code with another, and which of them the DWARF has defined.
#[derive(Default)]
pub struct Suspects<'a> {
    by_name: HashMap<&'a [u8], Vec<(u64, u64)>>,
    addresses: HashSet<u64>,
    sizes: HashSet<u64>,
    defined: Mutex<HashSet<(u64, Vec<u8>)>>,
    /// The sequences of lines that start at them, each by its address and its first line.
    sequences: Mutex<HashSet<(u64, u32)>>,
}

/// The suspects that one unit defines.
#[derive(Default)]
pub struct Definitions {
    /// Those whose code went to the linker.
    pub linked: Vec<(u64, Vec<u8>)>,
    /// Those for which the compiler wrote none.
    pub unlinked: Vec<(u64, Vec<u8>)>,
}

fn is_function(symbol: &&Symbol) -> bool {
    symbol.is_code && symbol.is_sized
}

impl<'a> Suspects<'a> {
    pub fn among(symbols: &'a Symbols) -> Self {
        let mut suspects = Self::default();
        for group in symbols.list.chunk_by(|a, b| a.address == b.address) {
            let functions = group.iter().filter(is_function);
            for symbol in functions.clone().filter(|_| functions.clone().nth(1).is_some()) {
                let name = symbols.names.get(symbol.name);
                if !is_mangled(name) {
                    suspects
                        .by_name
                        .entry(source_name(name))
                        .or_default()
                        .push((symbol.address, symbol.extent));
                    suspects.addresses.insert(symbol.address);
                    suspects.sizes.insert(symbol.extent);
                }
            }
        }
        suspects
    }

    /// Whether a function at `address` could be one of them.
    pub fn may_be_at(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }

    /// Whether a function that has lost its address could be. It may have kept its size.
    pub fn may_have_size(&self, size: Option<u64>) -> bool {
        size.map_or(!self.sizes.is_empty(), |size| self.sizes.contains(&size))
    }

    /// Each of them that a definition of the function `name` could be of, by its address and its name.
    pub fn fitting(
        &self,
        name: &[u8],
        address: Option<u64>,
        size: Option<u64>,
    ) -> impl Iterator<Item = (u64, Vec<u8>)> {
        let name = source_name(name);
        let fits = move |it: &&(u64, u64)| {
            address.is_none_or(|at| at == it.0) && size.is_none_or(|size| size == it.1)
        };
        self.by_name
            .get(name)
            .into_iter()
            .flatten()
            .filter(fits)
            .map(move |(address, _)| (*address, name.into()))
    }

    /// Notes what one unit defines.
    pub fn define(&self, unit: Definitions, has_code: bool, is_assembly: bool) {
        let Definitions { mut linked, mut unlinked } = unit;
        let mut addresses = HashSet::default();
        // An assembler defines a function for every name, aliases too.
        linked.retain(|(address, _)| addresses.insert(*address) || !is_assembly);
        // gcc folds within a unit, so any other is a weak function that was overridden. Under LTO, the code is elsewhere.
        unlinked.retain(|(address, _)| !has_code || addresses.contains(address));
        if !linked.is_empty() || !unlinked.is_empty() {
            lock(&self.defined).extend(linked.into_iter().chain(unlinked));
        }
    }

    /// Notes that a sequence of lines starts at `address`.
    pub fn start_lines(&self, address: u64, first_line: u32) {
        if self.may_be_at(address) {
            lock(&self.sequences).insert((address, first_line));
        }
    }

    pub fn into_defined(self) -> HashSet<(u64, Vec<u8>)> {
        let mut defined = std::mem::take(&mut *lock(&self.defined));
        // Line tables alone show that functions were folded, and not which names are theirs.
        let mut counts = HashMap::<u64, [usize; 2]>::default();
        lock(&self.sequences).iter().for_each(|(address, _)| counts.entry(*address).or_default()[0] += 1);
        defined.iter().for_each(|(address, _)| counts.entry(*address).or_default()[1] += 1);
        for (name, places) in &self.by_name {
            let folded = places.iter().filter(|(address, _)| {
                counts.get(address).is_some_and(|&[sequences, names]| sequences > 1 && names < 2)
            });
            defined.extend(folded.map(|(address, _)| (*address, name.to_vec())));
        }
        defined
    }
}

/// What all the symbols of one function have in common. `None` for one that is only ever an alias.
pub fn function_of(name: &[u8]) -> Option<Cow<'_, [u8]>> {
    // A thunk that needs no adjustment, and a clone for transactional memory.
    if name.starts_with(b"_ZT") || name.starts_with(b"_ZGT") {
        return None;
    }
    // Each instance of a generic function of Rust has its own hash.
    if let Some((path, [b'1', b'7', b'h', .., b'E'])) = name.split_last_chunk::<20>() {
        return Some(path.into());
    }
    // The complete and the base forms of a constructor or a destructor.
    let mut name = Cow::from(name);
    for at in 1..name.len() {
        if matches!(name[at - 1..=at], [b'C' | b'D' | b'I', b'1']) {
            name.to_mut()[at] = b'2';
        }
    }
    Some(name)
}

/// Marks the symbols at each address that has several functions.
pub fn mark(symbols: &mut Symbols, defined: &HashSet<(u64, Vec<u8>)>) {
    let Symbols { names, list } = symbols;
    for group in list.chunk_by_mut(|a, b| a.address == b.address).filter(|group| group.len() > 1) {
        let mut twins = HashMap::<_, (&[u8], usize)>::default();
        for (position, symbol) in group.iter().enumerate().filter(|(_, symbol)| is_function(symbol)) {
            let name = source_name(names.get(symbol.name));
            let function = match is_mangled(name) {
                true => function_of(name),
                false => defined.contains(&(symbol.address, name.into())).then_some(name.into()),
            };
            // The DWARF names a constructor by its base form, which is the greater.
            if let Some(best) = function.map(|function| twins.entry(function).or_default()) {
                *best = (name, position).max(*best);
            }
        }
        if twins.len() > 1 {
            group.iter_mut().for_each(|symbol| symbol.folding = Folding::Alias);
            twins.into_values().for_each(|(_, position)| group[position].folding = Folding::Twin);
        }
    }
}
