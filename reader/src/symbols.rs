//! Address to symbol.

use crate::prefetch::{CACHE_LINE, prefetch};
use crate::{Error, Index, Object, Part, Text};
use core::hint::select_unpredictable;
use core::ops::Range;
use symidx_format::symbols::{PAGE_LEN, Page, Record, flags};

/// An ELF symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, mangled.
    pub name: Text<'a>,
    /// Its link-time address.
    pub start: u64,
    /// Its size in the ELF; 0 if it has none, as with most assembly labels.
    pub size: u64,
    /// How many bytes it answers for: its size if it has one.
    pub extent: u64,
    /// Whether it names code rather than data.
    pub is_code: bool,
    /// Its visibility to the linker.
    pub binding: Binding,
    /// Whether its code is that of several functions, which [`Object::twins_at`] lists.
    pub is_folded: bool,
}

/// A symbol's visibility to the linker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Only its object file sees it.
    Local,
    /// Every object file sees it.
    Global,
    /// As global, but another definition may take its place.
    Weak,
}

const CORRUPT: Error = Error::Corrupt(Part::Symbols);

/// Addresses whose pages are sought together.
const GROUP: usize = 32;
/// How many addresses ahead a page's records are fetched.
const PAGES_AHEAD: usize = 3;

impl Index<'_> {
    #[inline]
    pub(crate) fn symbol_page(&self, number: u32) -> Result<&Page, Error> {
        self.symbol_pages.get((number / PAGE_LEN) as usize).ok_or(CORRUPT)
    }

    #[inline]
    pub(crate) fn symbol_record(&self, number: u32) -> Result<Record, Error> {
        Ok(self.symbol_page(number)?.record(self.symbols, number % PAGE_LEN))
    }

    #[inline]
    fn symbol_address(&self, number: u32) -> Result<u64, Error> {
        Ok(self.symbol_page(number)?.address_at(self.symbols, number % PAGE_LEN))
    }

    /// Starts loading a page's records, so that the steps of a search in it do not each wait for memory.
    #[inline(always)]
    fn prefetch_records(&self, page: &Page) {
        let (start, end) = (page.offset_of(0), page.offset_of(PAGE_LEN));
        for line in 0..6 {
            prefetch(self.symbols.as_ptr().wrapping_add(start.wrapping_add(line * CACHE_LINE).min(end)));
        }
    }
}

impl<'a> Object<'a> {
    /// The symbol that covers `address`.
    ///
    /// Of nested symbols it is the innermost. Of aliases it is the one the builder
    /// chose; [`symbols_at`](Self::symbols_at) lists the others.
    pub fn symbol(&self, address: u64) -> Result<Option<Symbol<'a>>, Error> {
        self.symbol_before(self.first_symbol_after(address), address)
    }

    /// Calls `visit` with the position and the [`symbol`](Self::symbol) of each address, in order.
    ///
    /// It is faster than a call for each, since the searches overlap.
    pub fn symbols_batch(
        &self,
        addresses: &[u64],
        mut visit: impl FnMut(usize, Result<Option<Symbol<'a>>, Error>),
    ) {
        let pages = self.pages();
        for (group, first) in addresses.chunks(GROUP).zip((0..).step_by(GROUP)) {
            // One binary search for each address, all in step.
            let (mut found, mut left) = ([0; GROUP], pages.len());
            while left > 1 {
                let half = left / 2;
                for (found, &address) in found.iter_mut().zip(group) {
                    let is_above = pages.get(*found + half).is_some_and(|page| page.address.get() <= address);
                    // A choice between two values would be compiled to a branch here.
                    *found += half & usize::from(is_above).wrapping_neg();
                }
                left -= half;
            }
            let found = &found[..group.len()];
            let fetch = |slot: usize| {
                if let Some(page) = found.get(slot).and_then(|&page| pages.get(page)) {
                    self.index.prefetch_records(page);
                }
            };
            (0..PAGES_AHEAD).for_each(fetch);
            let mut afters = [0; GROUP];
            for (slot, (after, &address)) in afters.iter_mut().zip(group).enumerate() {
                fetch(slot + PAGES_AHEAD);
                *after = self.first_in_page_after(found[slot], address);
            }
            for (slot, (&after, &address)) in afters.iter().zip(group).enumerate() {
                visit(first + slot, self.symbol_before(after, address));
            }
        }
    }

    /// The symbol that covers `address`, where `after` is the number of the first one above it.
    #[inline]
    fn symbol_before(&self, after: u32, address: u64) -> Result<Option<Symbol<'a>>, Error> {
        let numbers = self.symbol_numbers();
        if let Some(padding) = self.padding_before(after, address)? {
            return Ok(Some(padding));
        }
        let mut candidate = after.checked_sub(1);
        while let Some(number) = candidate.filter(|number| numbers.contains(number)) {
            let record = self.index.symbol_record(number)?;
            if address.wrapping_sub(record.address) < record.extent {
                return self.symbol_of(&record).map(Some);
            }
            candidate = number.checked_sub(record.outer).filter(|_| record.outer != 0);
        }
        Ok(None)
    }

    /// Every symbol that starts at `address`. The preferred name comes first.
    pub fn symbols_at(&self, address: u64) -> impl Iterator<Item = Result<Symbol<'a>, Error>> + use<'a> {
        let object = *self;
        let after = self.first_symbol_after(address);
        let padding = self.padding_before(after, address).transpose();
        let padding = padding.filter(|symbol| !matches!(symbol, Ok(symbol) if symbol.start != address));
        self.records_at(after, address).map(move |record| object.symbol_of(&record?)).chain(padding)
    }

    /// The functions that a linker or a compiler folded into the one at `address`: a symbol for each.
    pub fn twins_at(&self, address: u64) -> impl Iterator<Item = Result<Symbol<'a>, Error>> + use<'a> {
        let object = *self;
        let records = self.records_at(self.first_symbol_after(address), address);
        let twins = records.filter(|record| !matches!(record, Ok(record) if record.flags & flags::TWIN == 0));
        twins.map(move |record| object.symbol_of(&record?))
    }

    /// `after` is the number of the first symbol above `address`.
    fn records_at(&self, after: u32, address: u64) -> impl Iterator<Item = Result<Record, Error>> + use<'a> {
        let index = self.index;
        let records =
            (self.symbol_numbers().start..after).rev().map(move |number| index.symbol_record(number));
        records.take_while(move |record| !matches!(record, Ok(record) if record.address != address))
    }

    /// The lowest address above `address` at which a symbol starts.
    ///
    /// The kernel prints the distance to it as a function's size.
    pub fn next_symbol_start(&self, address: u64) -> Result<Option<u64>, Error> {
        let after = self.first_symbol_after(address);
        if !self.symbol_numbers().contains(&after) {
            return Ok(None);
        }
        let next = self.index.symbol_address(after)?;
        let padding = self.padding_before(after, next.wrapping_sub(1))?;
        Ok(Some(padding.map(|padding| padding.start).filter(|&start| start > address).unwrap_or(next)))
    }

    /// Every symbol, by address, except that a `__pfx_` symbol comes just before
    /// the one it pads. Among aliases the preferred name comes last.
    pub fn symbols(&self) -> impl Iterator<Item = Result<Symbol<'a>, Error>> + use<'a> {
        let object = *self;
        self.symbol_numbers().flat_map(move |number| {
            let record = object.index.symbol_record(number);
            let padding = record.and_then(|record| object.padding_of(&record)).transpose();
            padding.into_iter().chain([record.and_then(|record| object.symbol_of(&record))])
        })
    }

    /// The symbol at this position among those that are stored, which a kernel's `__pfx_` padding is not.
    #[inline]
    pub fn nth_symbol(&self, position: u32) -> Option<Result<Symbol<'a>, Error>> {
        let number = self.symbol_numbers().nth(position as usize)?;
        Some(self.index.symbol_record(number).and_then(|record| self.symbol_of(&record)))
    }

    /// The numbers of this object's symbols that have a page.
    #[inline]
    pub(crate) fn symbol_numbers(&self) -> Range<u32> {
        let claimed = self.record.symbols.range();
        let stored =
            u32::try_from(self.index.symbol_pages.len()).unwrap_or(u32::MAX).saturating_mul(PAGE_LEN);
        claimed.start.min(stored)..claimed.end.min(stored)
    }

    #[inline]
    fn pages(&self) -> &'a [Page] {
        let numbers = self.symbol_numbers();
        let pages = (numbers.start / PAGE_LEN) as usize..numbers.end.div_ceil(PAGE_LEN) as usize;
        self.index.symbol_pages.get(pages).unwrap_or_default()
    }

    /// The number of the first symbol above `address`, or one past the last.
    fn first_symbol_after(&self, address: u64) -> u32 {
        let pages = self.pages();
        let found = pages.partition_point(|page| page.address.get() <= address).saturating_sub(1);
        pages.get(found).inspect(|page| self.index.prefetch_records(page));
        self.first_in_page_after(found, address)
    }

    /// The same, given the last of the object's pages that does not start above `address`, or else its first.
    #[inline(always)]
    fn first_in_page_after(&self, found: usize, address: u64) -> u32 {
        let numbers = self.symbol_numbers();
        let Some(page) = self.pages().get(found).filter(|page| page.address.get() <= address) else {
            return numbers.start;
        };
        let first = (numbers.start / PAGE_LEN + found as u32) * PAGE_LEN;
        let len = numbers.end.saturating_sub(first).min(PAGE_LEN);
        let mut slot = 0;
        for step in [16, 8, 4, 2, 1] {
            let is_above =
                (slot + step < len) & (page.address_at(self.index.symbols, slot + step) <= address);
            slot = select_unpredictable(is_above, slot + step, slot);
        }
        (first + slot + 1).min(numbers.end)
    }

    /// The `__pfx_` symbol covering `address`, which lies below the symbol `next`.
    #[inline]
    fn padding_before(&self, next: u32, address: u64) -> Result<Option<Symbol<'a>>, Error> {
        let size = u64::from(self.record.padding_size.get());
        if size == 0 {
            return Ok(None);
        }
        for number in next..self.symbol_numbers().end {
            if self.index.symbol_address(number)?.wrapping_sub(address) > size {
                break;
            }
            let record = self.index.symbol_record(number)?;
            if record.flags & flags::PADDED != 0 {
                // A label inside the padding would have kept the builder from folding it.
                return self.padding_of(&record);
            }
        }
        Ok(None)
    }

    pub(crate) fn padding_of(&self, record: &Record) -> Result<Option<Symbol<'a>>, Error> {
        if record.flags & flags::PADDED == 0 {
            return Ok(None);
        }
        let size = u64::from(self.record.padding_size.get());
        let padded = self.symbol_of(record)?;
        let name = padded.name.of_padding();
        let start = padded.start.checked_sub(size).ok_or(CORRUPT)?;
        Ok(Some(Symbol { name, start, size, extent: size, is_folded: false, ..padded }))
    }

    #[inline]
    pub(crate) fn symbol_of(&self, record: &Record) -> Result<Symbol<'a>, Error> {
        let has = |flag: u8| record.flags & flag != 0;
        Ok(Symbol {
            name: self.index.text(record.name)?,
            start: record.address,
            size: if has(flags::UNSIZED) { 0 } else { record.extent },
            extent: record.extent,
            is_code: has(flags::CODE),
            is_folded: has(flags::FOLDED),
            binding: match (has(flags::WEAK), has(flags::GLOBAL)) {
                (true, _) => Binding::Weak,
                (false, true) => Binding::Global,
                (false, false) => Binding::Local,
            },
        })
    }
}
