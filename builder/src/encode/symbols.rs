//! The symbol table, and its order by name.

use super::strings::{self, MIN_TASK};
use crate::model::names::{Name, NameList};
use crate::model::{Binding, Folding, Symbol, Symbols};
use rayon::prelude::*;
use symidx_base::memory::large_vector;
use symidx_format::records::{Span, TextRef};
use symidx_format::symbols::{PADDING_PREFIX, PAGE_LEN, Page, Record, flags};
use symidx_format::table;

#[derive(Default)]
pub struct SymbolTable {
    /// Each object's records, whose names are filled in last.
    objects: Vec<Vec<(Record, Name)>>,
    pages: u32,
}

impl SymbolTable {
    /// Returns the object's symbol numbers and its padding size.
    pub fn add(&mut self, symbols: &Symbols, mut rename: impl FnMut(Name) -> Name) -> (Span, u32) {
        let mut records: Vec<(Record, Name)> = large_vector(symbols.list.len());
        let mut padding_size = None;
        let mut padded = None;
        // Symbols that a later one may end inside: each one's position and end.
        let mut open: Vec<(usize, u64)> = Vec::new();
        // Each takes two cache misses.
        let indexes = (0..symbols.list.len()).into_par_iter().with_min_len(MIN_TASK);
        let targets: Vec<_> =
            indexes.map(|index| padding_target(symbols, index).map(|it| it as u32)).collect();
        for (index, symbol) in symbols.list.iter().enumerate() {
            let size = u32::try_from(symbol.extent)
                .ok()
                .filter(|&size| padding_size.is_none_or(|common| common == size));
            if let Some(target) = targets[index].filter(|_| size.is_some()) {
                padded = Some(target as usize);
                padding_size = size;
                continue;
            }
            let end = symbol.range().end;
            while open.pop_if(|&mut (_, outer_end)| outer_end <= end).is_some() {}
            let record = Record {
                address: symbol.address,
                extent: symbol.extent,
                outer: open.last().map_or(0, |&(position, _)| (records.len() - position) as u32),
                flags: flags_of(symbol) | if padded == Some(index) { flags::PADDED } else { 0 },
                name: TextRef::default(),
            };
            open.push((records.len(), end));
            records.push((record, rename(symbol.name)));
        }
        let span = Span { first: (self.pages * PAGE_LEN).into(), count: (records.len() as u32).into() };
        self.pages += span.count.get().div_ceil(PAGE_LEN);
        self.objects.push(records);
        (span, padding_size.unwrap_or(0))
    }

    fn pages(&self) -> impl Iterator<Item = &[(Record, Name)]> {
        self.objects.iter().flat_map(|records| records.chunks(PAGE_LEN as usize))
    }

    /// The name order section, given every name in byte order.
    pub fn name_order(&self, sorted: &[Name]) -> Vec<u8> {
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().zip(0u32..).for_each(|(name, rank)| ranks[name.index()] = rank);
        let mut order = Vec::new();
        for (page, first) in self.pages().zip((0u32..).step_by(PAGE_LEN as usize)) {
            order.extend(page.iter().zip(first..).map(|((_, name), number)| (ranks[name.index()], number)));
        }
        order.sort_unstable();
        table::write(&order.into_iter().map(|(_, number)| [number]).collect::<Vec<_>>())
    }

    /// The same for one object, without an order of all names.
    pub fn own_name_order(&self, names: &NameList) -> Vec<u8> {
        let records = self.objects.first().map_or(&[][..], |records| records);
        let order = strings::order_by(records.len(), |number| names.get(records[number as usize].1));
        table::write(&order.map(|number| [number]).collect::<Vec<_>>())
    }

    /// The symbol pages and symbols sections.
    pub fn finish(&self, text: impl Fn(Name) -> TextRef) -> (Vec<Page>, Vec<u8>) {
        let (mut data, mut records) = (Vec::new(), Vec::new());
        let pages = self.pages().map(|page| {
            records.clear();
            records.extend(page.iter().map(|&(record, name)| Record { name: text(name), ..record }));
            Page::write(&records, &mut data)
        });
        (pages.collect(), data)
    }
}

fn flags_of(symbol: &Symbol) -> u8 {
    let binding = match symbol.binding {
        Binding::Local => 0,
        Binding::Global => flags::GLOBAL,
        Binding::Weak => flags::WEAK,
    };
    let folding = match symbol.folding {
        Folding::None => 0,
        Folding::Alias => flags::FOLDED,
        Folding::Twin => flags::FOLDED | flags::TWIN,
    };
    binding
        | folding
        | if symbol.is_code { flags::CODE } else { 0 }
        | if symbol.is_sized { 0 } else { flags::UNSIZED }
}

/// If the symbol at `index` is a `__pfx_` symbol that a flag can stand for, the symbol to flag.
fn padding_target(symbols: &Symbols, index: usize) -> Option<usize> {
    let padding = &symbols.list[index];
    let name = symbols.names.get(padding.name).strip_prefix(PADDING_PREFIX)?;
    // A section's start marker may share the address. Only the winner is folded.
    let following = symbols.list[index + 1..].iter().take_while(|next| next.address == padding.range().end);
    let mut following = following.zip(index + 1..);
    let (target, position) = following.find(|(next, _)| symbols.names.get(next.name) == name)?;
    (padding.is_sized && padding.is_code && target.is_code && !name.starts_with(PADDING_PREFIX))
        .then_some(position)
}
