//! Address to symbol.

use crate::{Error, Index, Object, Part, Text};
use core::ops::Range;
use symidx_format::symbols::{PAGE_LEN, Record, flags};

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

impl Index<'_> {
    pub(crate) fn symbol_record(&self, number: u32) -> Result<Record, Error> {
        let page = self.symbol_pages.get((number / PAGE_LEN) as usize).ok_or(CORRUPT)?;
        Ok(page.record(self.symbols, number % PAGE_LEN))
    }
}

impl<'a> Object<'a> {
    /// The symbol that covers `address`.
    ///
    /// Of nested symbols it is the innermost. Of aliases it is the one the builder
    /// chose; [`symbols_at`](Self::symbols_at) lists the others.
    pub fn symbol(&self, address: u64) -> Result<Option<Symbol<'a>>, Error> {
        let numbers = self.symbol_numbers();
        let after = self.first_symbol_after(address);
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
        let records =
            (self.symbol_numbers().start..after).rev().map(move |number| object.index.symbol_record(number));
        let records =
            records.take_while(move |record| !matches!(record, Ok(record) if record.address != address));
        records.map(move |record| object.symbol_of(&record?)).chain(padding)
    }

    /// The lowest address above `address` at which a symbol starts.
    ///
    /// The kernel prints the distance to it as a function's size.
    pub fn next_symbol_start(&self, address: u64) -> Result<Option<u64>, Error> {
        let after = self.first_symbol_after(address);
        if !self.symbol_numbers().contains(&after) {
            return Ok(None);
        }
        let next = self.index.symbol_record(after)?.address;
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

    /// The numbers of this object's symbols that have a page.
    pub(crate) fn symbol_numbers(&self) -> Range<u32> {
        let claimed = self.record.symbols.range();
        let stored =
            u32::try_from(self.index.symbol_pages.len()).unwrap_or(u32::MAX).saturating_mul(PAGE_LEN);
        claimed.start.min(stored)..claimed.end.min(stored)
    }

    /// The number of the first symbol above `address`, or one past the last.
    fn first_symbol_after(&self, address: u64) -> u32 {
        let numbers = self.symbol_numbers();
        let page_numbers = (numbers.start / PAGE_LEN) as usize..numbers.end.div_ceil(PAGE_LEN) as usize;
        let pages = self.index.symbol_pages.get(page_numbers.clone()).unwrap_or_default();
        let Some(found) = pages.partition_point(|page| page.address.get() <= address).checked_sub(1) else {
            return numbers.start;
        };
        let first = (page_numbers.start + found) as u32 * PAGE_LEN;
        let len = numbers.end.saturating_sub(first).min(PAGE_LEN);
        let mut slot = 0;
        for step in [16, 8, 4, 2, 1] {
            if slot + step < len && pages[found].address_at(self.index.symbols, slot + step) <= address {
                slot += step;
            }
        }
        (first + slot + 1).min(numbers.end)
    }

    /// The `__pfx_` symbol covering `address`, which lies below the symbol `next`.
    fn padding_before(&self, next: u32, address: u64) -> Result<Option<Symbol<'a>>, Error> {
        let size = u64::from(self.record.padding_size.get());
        if size == 0 {
            return Ok(None);
        }
        for number in next..self.symbol_numbers().end {
            let record = self.index.symbol_record(number)?;
            if record.address.wrapping_sub(address) > size {
                break;
            }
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
        Ok(Some(Symbol { name, start, size, extent: size, ..padded }))
    }

    pub(crate) fn symbol_of(&self, record: &Record) -> Result<Symbol<'a>, Error> {
        let has = |flag: u8| record.flags & flag != 0;
        Ok(Symbol {
            name: self.index.text(record.name)?,
            start: record.address,
            size: if has(flags::UNSIZED) { 0 } else { record.extent },
            extent: record.extent,
            is_code: has(flags::CODE),
            binding: match (has(flags::WEAK), has(flags::GLOBAL)) {
                (true, _) => Binding::Weak,
                (false, true) => Binding::Global,
                (false, false) => Binding::Local,
            },
        })
    }
}
