//! Name to symbols.

use crate::{Error, Index, Object, Part, Symbol, Text};
use core::ops::Range;
use symidx_format::symbols::{PADDING_PREFIX, PAGE_LEN, Record};

/// A symbol's record, with its object and that object's position.
type Ranked<'a> = (usize, Object<'a>, Record);

fn own_symbol(found: Result<Ranked<'_>, Error>) -> Result<(usize, Symbol<'_>), Error> {
    let (position, object, record) = found?;
    Ok((position, object.symbol_of(&record)?))
}

impl<'a> Index<'a> {
    /// Every symbol called `name`, in any object, with the object's position.
    pub fn symbols_named<'i>(
        &'i self,
        name: &[u8],
    ) -> impl Iterator<Item = Result<(usize, Symbol<'i>), Error>> + use<'i, 'a> {
        self.named_among(name, 0..u32::MAX)
    }

    /// Every symbol whose name starts with `prefix`, in any object, with the object's position.
    ///
    /// They come by name. A kernel's `__pfx_` padding is left out.
    pub fn symbols_starting_with<'i>(
        &'i self,
        prefix: &[u8],
    ) -> impl Iterator<Item = Result<(usize, Symbol<'i>), Error>> + use<'i, 'a> {
        self.starting_among(prefix, 0..u32::MAX)
    }

    fn named_among<'i>(
        &'i self,
        name: &[u8],
        numbers: Range<u32>,
    ) -> impl Iterator<Item = Result<(usize, Symbol<'i>), Error>> + use<'i, 'a> {
        let ranks_of = |name: &[u8]| self.ranks_from(name, |found| found == *name);
        let padded = name.strip_prefix(PADDING_PREFIX).map_or(Ok(0..0), ranks_of);
        let paddings = self.records_among(padded, numbers.clone()).filter_map(|found| {
            let padding = found.and_then(|(position, object, record)| {
                Ok(object.padding_of(&record)?.map(|symbol| (position, symbol)))
            });
            padding.transpose()
        });
        self.records_among(ranks_of(name), numbers).map(own_symbol).chain(paddings)
    }

    fn starting_among<'i>(
        &'i self,
        prefix: &[u8],
        numbers: Range<u32>,
    ) -> impl Iterator<Item = Result<(usize, Symbol<'i>), Error>> + use<'i, 'a> {
        let ranks = self.ranks_from(prefix, |name| name.starts_with(prefix));
        self.records_among(ranks, numbers).map(own_symbol)
    }

    /// The records at `ranks` of those symbols whose numbers are among `numbers`.
    fn records_among(
        &self,
        ranks: Result<Range<u32>, Error>,
        numbers: Range<u32>,
    ) -> impl Iterator<Item = Result<Ranked<'_>, Error>> + use<'_, 'a> {
        let error = ranks.as_ref().err().copied();
        let is_wanted = move |&rank: &u32| self.name_order.get(rank).is_none_or(|[it]| numbers.contains(&it));
        let records = ranks.unwrap_or_default().filter(is_wanted).map(|rank| self.ranked_in_object(rank));
        error.map(Err).into_iter().chain(records)
    }

    /// The ranks from where `name` would stand, for as long as their names are wanted.
    fn ranks_from(&self, name: &[u8], is_wanted: impl Fn(Text<'a>) -> bool) -> Result<Range<u32>, Error> {
        let len = self.name_order.len();
        let first = self.partition(0..len, |found| found.compare(name).is_lt())?;
        // Most names have one symbol, and some have one in each of a thousand modules.
        let (mut wanted, mut step) = (first, 1u32);
        while let Some(ahead) = wanted.checked_add(step).filter(|&ahead| ahead <= len)
            && is_wanted(self.ranked_name(ahead - 1)?)
        {
            wanted = ahead;
            step = step.saturating_mul(2);
        }
        Ok(first..self.partition(wanted..wanted.saturating_add(step - 1).min(len), is_wanted)?)
    }

    /// The first of `ranks` whose name is not `is_before`.
    fn partition(&self, ranks: Range<u32>, is_before: impl Fn(Text<'a>) -> bool) -> Result<u32, Error> {
        let Range { start: mut low, end: mut high } = ranks;
        while low < high {
            let middle = low + (high - low) / 2;
            if is_before(self.ranked_name(middle)?) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    #[inline(always)]
    fn ranked(&self, rank: u32) -> Result<u32, Error> {
        self.name_order.get(rank).map(|[number]| number).ok_or(Error::Corrupt(Part::Symbols))
    }

    #[inline(always)]
    fn ranked_name(&self, rank: u32) -> Result<Text<'a>, Error> {
        let number = self.ranked(rank)?;
        self.text(self.symbol_page(number)?.name_at(self.symbols, number % PAGE_LEN))
    }

    fn ranked_in_object(&self, rank: u32) -> Result<Ranked<'_>, Error> {
        let number = self.ranked(rank)?;
        let record = self.symbol_record(number)?;
        let position = self.objects.partition_point(|object| object.symbols.range().end <= number);
        Ok((position, self.object(position).ok_or(Error::Corrupt(Part::Symbols))?, record))
    }
}

impl<'a> Object<'a> {
    /// This object's symbols called `name`, by address.
    pub fn symbols_named(&self, name: &[u8]) -> impl Iterator<Item = Result<Symbol<'a>, Error>> + use<'a> {
        self.index.named_among(name, self.record.symbols.range()).map(|found| Ok(found?.1))
    }

    /// This object's symbols whose names start with `prefix`, by name. A kernel's `__pfx_` padding is left out.
    pub fn symbols_starting_with(
        &self,
        prefix: &[u8],
    ) -> impl Iterator<Item = Result<Symbol<'a>, Error>> + use<'a> {
        self.index.starting_among(prefix, self.record.symbols.range()).map(|found| Ok(found?.1))
    }
}
