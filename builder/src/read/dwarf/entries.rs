//! Finds the entries of a unit that describe code. They are few, so its speed lies in passing over the rest.

use super::sections::Reader;
use gimli::{
    Abbreviation, AttributeSpecification, AttributeValue, EntriesRaw, Reader as _, Unit, UnitOffset,
    constants as dw,
};

/// Abbreviations with higher numbers are not remembered. Compilers number them densely.
const MAX_REMEMBERED: usize = 1 << 14;

/// What to do with the entries that share an abbreviation.
#[derive(Clone, Copy)]
enum Plan<'u> {
    /// A function or an inlined call, with addresses; or in C, a function that has lost them. On request, a call site.
    Code,
    /// Skip `before` bytes, then these attributes, whose sizes vary, then `after` bytes.
    Skip { before: usize, varying: &'u [AttributeSpecification], after: usize },
    /// Nothing below it has code: go to its sibling, which the attribute at `position` names.
    SkipTree { position: usize, before: Option<usize> },
}

/// For entries of a fixed size and without code, all that there is to do. It takes no branch.
#[derive(Clone, Copy, PartialEq)]
struct Stride {
    size: u8,
    descent: i8,
}

const NO_STRIDE: Stride = Stride { size: u8::MAX, descent: 0 };

/// A function or an inlined call.
pub struct CodeEntry<'u> {
    pub offset: UnitOffset,
    pub abbreviation: &'u Abbreviation,
    /// At its attributes.
    pub raw: EntriesRaw<'u, Reader<'u>>,
    pub depth: isize,
    /// The least depth since the one before. That one's children have ended if this is not below it.
    pub least_depth: isize,
}

pub struct CodeEntries<'u> {
    unit: &'u Unit<Reader<'u>>,
    is_c: bool,
    wants_calls: bool,
    /// From the root on.
    whole: Reader<'u>,
    position: usize,
    depth: isize,
    /// By the abbreviation's number. 0 ends a list of children.
    strides: Vec<Stride>,
    plans: Vec<Option<(Plan<'u>, &'u Abbreviation)>>,
}

impl<'u> CodeEntries<'u> {
    pub fn new(unit: &'u Unit<Reader<'u>>, wants_calls: bool) -> gimli::Result<Self> {
        let root = unit.header.root_offset();
        let is_c = matches!(
            unit.entry(root)?.attr_value(dw::DW_AT_language),
            Some(AttributeValue::Language(
                dw::DW_LANG_C89 | dw::DW_LANG_C | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17
            ))
        );
        let (whole, strides) = (unit.header.range_from(root..)?, vec![Stride { size: 0, descent: -1 }]);
        Ok(Self { unit, is_c, wants_calls, whole, position: 0, depth: 0, strides, plans: Vec::new() })
    }

    /// The caller must read the entry's attributes, and then call [`pass`](Self::pass).
    #[inline]
    pub fn next(&mut self) -> gimli::Result<Option<CodeEntry<'u>>> {
        let mut least_depth = self.depth;
        loop {
            least_depth = least_depth.min(self.stride());
            if self.position == self.whole.len() {
                return Ok(None);
            }
            let (offset, mut input) = (self.offset(), self.rest()?);
            let number = input.read_uleb128()?;
            self.position = self.whole.len() - input.len();
            if number == 0 {
                self.depth -= 1;
                least_depth = least_depth.min(self.depth);
                continue;
            }
            let (plan, abbreviation) = match self.plans.get(number as usize) {
                Some(&Some(known)) => known,
                _ => self.learn(number)?,
            };
            let depth = self.depth;
            self.depth += isize::from(abbreviation.has_children());
            match plan {
                Plan::Code => {
                    return Ok(Some(CodeEntry {
                        offset,
                        abbreviation,
                        raw: self.raw()?,
                        depth,
                        least_depth,
                    }));
                }
                Plan::Skip { before, varying, after } => {
                    self.position += before;
                    self.skip(varying)?;
                    self.position += after;
                }
                Plan::SkipTree { position, before } => {
                    self.skip_tree(abbreviation.attributes(), position, before)?
                }
            }
        }
    }

    /// Goes on from where `raw` has got to.
    #[inline]
    pub fn pass(&mut self, raw: &EntriesRaw<'_, Reader<'u>>) {
        self.position = raw.next_offset().0 - self.unit.header.root_offset().0;
    }

    /// Passes over entries for as long as they have strides, and returns the least depth on the way.
    #[inline]
    fn stride(&mut self) -> isize {
        let (bytes, mut position, mut depth, mut least) =
            (self.whole.slice(), self.position, self.depth, self.depth);
        while let Some(&[first, second]) = bytes.get(position..).and_then(<[u8]>::first_chunk) {
            // A number of three bytes comes out as too high to have a stride.
            let is_long = usize::from(first >> 7);
            let number = usize::from(first & 0x7f) | usize::from(second) << 7 & is_long.wrapping_neg();
            let Some(stride) = self.strides.get(number).filter(|stride| stride.size != NO_STRIDE.size) else {
                break;
            };
            position += 1 + is_long + usize::from(stride.size);
            depth += isize::from(stride.descent);
            least = least.min(depth);
        }
        self.position = position;
        self.depth = depth;
        least
    }

    #[inline]
    fn offset(&self) -> UnitOffset {
        UnitOffset(self.unit.header.root_offset().0 + self.position)
    }

    #[inline]
    fn rest(&self) -> gimli::Result<Reader<'u>> {
        let mut rest = self.whole;
        rest.skip(self.position).map(|()| rest)
    }

    #[inline]
    fn raw(&self) -> gimli::Result<EntriesRaw<'u, Reader<'u>>> {
        Ok(EntriesRaw::new(self.rest()?, self.unit.encoding(), &self.unit.abbreviations, self.offset()))
    }

    #[inline]
    fn skip(&mut self, attributes: &[AttributeSpecification]) -> gimli::Result<()> {
        let mut raw = self.raw()?;
        raw.skip_attributes(attributes)?;
        self.pass(&raw);
        Ok(())
    }

    #[inline]
    fn skip_tree(
        &mut self,
        attributes: &[AttributeSpecification],
        position: usize,
        before: Option<usize>,
    ) -> gimli::Result<()> {
        match before {
            Some(size) => self.position += size,
            None => self.skip(&attributes[..position])?,
        }
        let mut raw = self.raw()?;
        let sibling = raw.read_attribute_inline(attributes[position])?.raw_value();
        self.pass(&raw);
        let root = self.unit.header.root_offset().0;
        match sibling {
            AttributeValue::UnitRef(sibling)
                if sibling > self.offset() && sibling.0 - root <= self.whole.len() =>
            {
                self.position = sibling.0 - root;
                self.depth -= 1;
                Ok(())
            }
            _ => self.skip(&attributes[position + 1..]),
        }
    }

    #[cold]
    fn learn(&mut self, number: u64) -> gimli::Result<(Plan<'u>, &'u Abbreviation)> {
        let abbreviation =
            self.unit.abbreviations.get(number).ok_or(gimli::Error::InvalidAbbreviationCode(number))?;
        let plan = self.plan(abbreviation);
        if let Some(number) = usize::try_from(number).ok().filter(|&number| number < MAX_REMEMBERED) {
            self.plans.resize(self.plans.len().max(number + 1), None);
            self.strides.resize(self.plans.len(), NO_STRIDE);
            self.plans[number] = Some((plan, abbreviation));
            if let Plan::Skip { before, varying: [], .. } = plan
                && let Ok(size) = before.try_into()
            {
                self.strides[number] = Stride { size, descent: abbreviation.has_children().into() };
            }
        }
        Ok((plan, abbreviation))
    }

    fn plan(&self, abbreviation: &'u Abbreviation) -> Plan<'u> {
        let specs = abbreviation.attributes();
        let position = |name| specs.iter().position(|spec| spec.name() == name);
        let holds_no_code = match abbreviation.tag() {
            dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine
                if position(dw::DW_AT_low_pc).or(position(dw::DW_AT_ranges)).is_some() =>
            {
                return Plan::Code;
            }
            dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site if self.wants_calls => return Plan::Code,
            // gcc leaves such an entry of a function that it has folded into another.
            dw::DW_TAG_subprogram
                if self.is_c && position(dw::DW_AT_declaration).or(position(dw::DW_AT_inline)).is_none() =>
            {
                return Plan::Code;
            }
            // gcc defines the methods of local classes and lambdas inside the class.
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type => self.is_c,
            dw::DW_TAG_subprogram => self.is_c && position(dw::DW_AT_declaration).is_some(),
            dw::DW_TAG_array_type
            | dw::DW_TAG_subroutine_type
            | dw::DW_TAG_call_site
            | dw::DW_TAG_GNU_call_site => true,
            _ => false,
        };
        let size = |spec: &AttributeSpecification| spec.size(&self.unit.header);
        if let Some(position) =
            position(dw::DW_AT_sibling).filter(|_| holds_no_code && abbreviation.has_children())
        {
            return Plan::SkipTree { position, before: specs[..position].iter().map(size).sum() };
        }
        let add = |(count, sum), size| (count + 1, sum + size);
        let (first, before) = specs.iter().map_while(size).fold((0, 0), add);
        let (last, after) = specs[first..].iter().rev().map_while(size).fold((0, 0), add);
        Plan::Skip { before, varying: &specs[first..specs.len() - last], after }
    }
}
