//! What is at a site.

use crate::decode::kernel::is_padding;
use symidx_symbolizer::report::{Hex, Report};
use symidx_symbolizer::{AddressKind, Answer, Error, Reason, Spelling};

#[derive(Clone, Debug)]
pub struct Description<'a> {
    /// Every place that it could be, or why it is none.
    pub places: Outcome<'a>,
    /// How the site was read. If that is unknown, the places are its instruction and its call.
    pub kind: Option<AddressKind>,
    /// The frames that tail calls have hidden between the frame before and this one, innermost first.
    pub tail_calls: Vec<Answer<'a>>,
    /// The frame before, if this one has shown which twin that is after it was written.
    pub callee: Option<Box<Answer<'a>>>,
}

pub type Outcome<'a> = Result<Vec<Answer<'a>>, Reason>;

impl<'a> Description<'a> {
    pub fn new(places: Outcome<'a>, kind: Option<AddressKind>) -> Self {
        Self { places, kind, tail_calls: Vec::new(), callee: None }
    }

    pub fn of(places: Vec<Answer<'a>>, kind: AddressKind) -> Self {
        Self::new(Ok(places), Some(kind))
    }

    /// A site that may be the instruction `own`, or the return from `call`.
    pub fn either(own: Self, call: Self) -> Self {
        let kind = own.kind.filter(|_| own.only().is_none() || call.only().is_none());
        Self::new(Ok([own.all(), call.all()].concat()), kind)
    }

    pub fn all(&self) -> &[Answer<'a>] {
        self.places.as_deref().unwrap_or_default()
    }

    /// Its place, unless it has none or several.
    pub fn only(&self) -> Option<&Answer<'a>> {
        if let [only] = self.all() { Some(only) } else { None }
    }

    /// Whether both give the same functions and lines.
    pub fn has_lines_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| it.all().iter().flat_map(|place| place.frames().flatten()));
        let line = |frame: symidx_symbolizer::Frame<'a>| (frame.function, frame.file, frame.line);
        own.map(line).eq(other.map(line))
    }

    /// `address` is the one that the text gave.
    pub fn report(&self, address: Option<u64>) -> Result<Report, Error> {
        let of_place = |place| {
            let mut report = Report::of_answer(place, Spelling::Demangled)?;
            report.location.address = None;
            Ok(report)
        };
        let mut report = self.only().map_or(Ok(Report::default()), of_place)?;
        if self.only().is_none() {
            report.reason = Some(*self.places.as_ref().err().unwrap_or(&Reason::Ambiguous));
            report.candidates = self.all().iter().map(of_place).collect::<Result<_, Error>>()?;
        }
        report.tail_calls = self.tail_calls.iter().map(of_place).collect::<Result<_, Error>>()?;
        report.location.address = address.map(Hex);
        Ok(report)
    }
}

/// Whether the kernel would name the module of `place`.
pub fn is_in_module(place: &Answer<'_>) -> bool {
    let object = place.module.and_then(|module| module.indexed()).map(|indexed| indexed.outline());
    place.module.is_none_or(|module| module.name() != "vmlinux")
        && object.is_none_or(|object| {
            object.is_relocatable() || !object.has_lines() && object.segments().next().is_none()
        })
}

/// Whether two places would be reported alike, as copies of one static function are.
pub fn is_alike(a: &Answer<'_>, b: &Answer<'_>) -> bool {
    let [own, other] = [a, b].map(|place| {
        let module = place.module.map(|module| (module.name(), module.build_id()));
        (module, place.symbol.map(|symbol| (symbol.name, symbol.size)), place.offset, place.reason)
    });
    own == other && a.frames().eq(b.frames())
}

/// Gives the symbol the one of its aliases that the kernel prints itself.
///
/// The index prefers padding to the mark at a section's start, and the kernel does not.
pub fn as_printed(mut place: Answer<'_>) -> Answer<'_> {
    if let Some(symbol) = place.symbol.as_mut().filter(|symbol| is_padding(symbol.name))
        && let Some(indexed) = place.module.and_then(|module| module.indexed())
    {
        let mut aliases = indexed.outline().symbols_at(symbol.start.0).flatten();
        let mark = aliases.find(|alias| alias.name == "_stext" || alias.name == "_sinittext");
        symbol.name = mark.map_or(symbol.name, |mark| mark.name);
    }
    place
}
