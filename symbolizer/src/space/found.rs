//! What a lookup or a search gives.

use super::map::AddressMap;
use symidx_model::{AddressKind, Answer, Miss, Place};
use symidx_reader::{Frame, Text};

/// The outcome of one [`Query`](crate::Query).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found<'a> {
    /// What is there, or the reason why nothing is.
    pub answer: Answer<'a>,
    /// Its address. `None` if the space gives it none, as for a name in a module that is not loaded.
    pub address: Option<u64>,
    /// Where it has no address, the section that holds it and the offset in that.
    pub in_section: Option<(Text<'a>, u64)>,
    /// If it is ambiguous, each place that it could be.
    pub candidates: Vec<Found<'a>>,
    /// If it is a miss that the user can mend, what went wrong and what to do.
    pub miss: Option<Miss>,
    /// In a [stack](crate::Space::read_as_stack), the frames that tail calls have hidden before the next, innermost first.
    pub tail_calls: Vec<Answer<'a>>,
}

impl<'a> Found<'a> {
    /// `answer` is for `address`, or for 0 if there is none.
    #[inline]
    pub(crate) fn of(answer: Answer<'a>, address: Option<u64>, kind: AddressKind) -> Self {
        let linked = answer.module.zip(answer.link_address).filter(|_| address.is_none());
        let in_section = linked.and_then(|(module, link)| module.section_offset(link));
        let in_section = in_section.map(|(name, offset)| (name, kind.restore(offset)));
        Self { answer, address, in_section, candidates: Vec::new(), miss: None, tail_calls: Vec::new() }
    }

    /// What is at `place`, with the address that `map` gives it.
    pub(crate) fn in_map(map: &dyn AddressMap, place: Place<'a>, kind: AddressKind) -> Self {
        let address = map.address_at(place, kind);
        Self::of(place.answer(address.unwrap_or(0), kind), address, kind)
    }
}

/// One result of a [`Search`](crate::Search).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Match<'a> {
    /// What matched.
    pub kind: MatchKind<'a>,
    /// What is at its first byte.
    pub start: Found<'a>,
    /// How many bytes it covers. The site of a probe covers none.
    pub extent: u64,
}

/// What a [`Match`] is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum MatchKind<'a> {
    /// A function's symbol.
    Function,
    /// A variable's symbol.
    Data,
    /// The code of a source line, with what it inlines.
    Line,
    /// A run of code that was inlined.
    #[non_exhaustive]
    Inlined {
        /// The inlined function's name, mangled.
        function: Text<'a>,
        /// The call.
        caller: Frame<'a>,
    },
}
