//! What a lookup gives, every place that matches a pattern, and every symbol.

use super::map::AddressMap;
use super::query::Search;
use foldhash::{HashMap, HashMapExt};
use std::ops::Range;
use std::sync::Arc;
use symidx_model::{
    AddressKind, Answer, Error, Indexed, LinkAddress, Miss, Module, Pattern, Place, Symbol, inlined_entries,
    line_starts,
};
use symidx_reader::{Frame, Section, Text};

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

/// One result of a [`Search`].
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

pub fn find_in<'a>(
    map: &dyn AddressMap,
    module: &'a Arc<Module>,
    search: Search<'_>,
) -> Result<Vec<Match<'a>>, symidx_reader::Error> {
    let describe = |kind, range: Range<u64>| Match {
        kind,
        start: Found::in_map(
            map,
            Place::within(module, Ok(LinkAddress(range.start))),
            AddressKind::Instruction,
        ),
        extent: range.end.wrapping_sub(range.start),
    };
    if search.probes {
        let site = |(address, kind, symbol): Site<'a>| {
            let mut site = describe(kind, address..address);
            site.start.answer.symbol = symbol.or(site.start.answer.symbol);
            site
        };
        return Ok(probe_sites(module, search)?.into_iter().map(site).collect());
    }
    let object = || module.indexed().map(Indexed::object);
    if let Some((file, line)) = search.source_line() {
        let ranges = object().into_iter().flat_map(|object| object.line_ranges(file.as_bytes(), line));
        return ranges.map(|range| Ok(describe(MatchKind::Line, range?))).collect();
    }

    let pattern = Pattern::new(search.pattern);
    let mut matches = Vec::new();
    let symbols = module.symbols_matching(&pattern)?;
    module.expect_addresses(symbols.len());
    for symbol in symbols {
        let kind = if symbol.is_code { MatchKind::Function } else { MatchKind::Data };
        let mut matched = describe(kind, symbol.start.0..symbol.start.0.saturating_add(symbol.extent));
        // The name that matched, which may not be the address's preferred one.
        matched.start.answer.symbol = Some(symbol);
        matched.start.answer.offset = Some(0);
        matches.push(matched);
    }
    let Some(object) = search.inlined.then(object).flatten() else { return Ok(matches) };
    // A name recurs at the same place in the index, so each is tested once.
    let mut verdicts = HashMap::new();
    let is_wanted = |name: Text<'_>| {
        let mut parts = name.parts().map(<[u8]>::as_ptr_range);
        let key: [_; 3] = std::array::from_fn(|_| parts.next());
        *verdicts.entry(key).or_insert_with(|| pattern.matches(&name.to_string()))
    };
    for site in object.inlined_sites(is_wanted) {
        let site = site?;
        matches
            .push(describe(MatchKind::Inlined { function: site.function, caller: site.caller }, site.range));
    }
    Ok(matches)
}

/// An address, and the symbol that matched there.
type Site<'a> = (u64, MatchKind<'a>, Option<Symbol<'a>>);

/// Whether a call of `function` enters the symbol `function.suffix`. It does not enter a part that was split off.
pub fn is_whole_copy(suffix: &str) -> bool {
    let is_known = |word| {
        matches!(word, "isra" | "constprop" | "lto_priv" | "llvm" | "__uniq" | "specialized" | "localalias")
    };
    suffix
        .split('.')
        .all(|word| is_known(word) || !word.is_empty() && word.bytes().all(|it| it.is_ascii_digit()))
}

fn probe_sites<'a>(module: &'a Module, search: Search<'_>) -> Result<Vec<Site<'a>>, symidx_reader::Error> {
    let Some(object) = module.indexed().map(Indexed::object) else { return Ok(Vec::new()) };
    let calls = object.calls().filter(|_| object.has_calls());
    let (pattern, mut sites) = (Pattern::new(search.pattern), Vec::new());
    if let Some((file, line)) = search.source_line() {
        let starts = calls.map(|calls| line_starts(&calls, file.as_bytes(), line)).transpose()?;
        sites.extend(starts.into_iter().flatten().map(|address| (address, MatchKind::Line, None)));
    } else {
        let is_entered = |symbol: &Symbol<'_>| {
            let name = symbol.name.to_string();
            let is_part = name.split('.').skip(1).any(|word| matches!(word, "cold" | "part"));
            symbol.is_code
                && !is_part
                && !name.ends_with("@plt")
                && !name.starts_with("__pfx_")
                && !name.starts_with("__cfi_")
        };
        let mut copies = module.symbols_matching(&Pattern::new(&format!("{}.*", search.pattern)))?;
        copies.retain(|it| {
            it.name.to_string().split_once('.').is_some_and(|(_, suffix)| is_whole_copy(suffix))
        });
        let symbols = module.symbols_matching(&pattern)?.into_iter().chain(copies).filter(is_entered);
        sites.extend(symbols.map(|symbol| (symbol.start.0, MatchKind::Function, Some(symbol))));
        let entries =
            calls.filter(|_| search.inlined).map(|calls| inlined_entries(&calls, &pattern)).transpose()?;
        for (address, function) in entries.into_iter().flatten() {
            let frames = object.frames(address).collect::<Result<Vec<_>, _>>()?;
            // A call's first instruction may be the caller's, or another call's.
            let own = frames.iter().position(|frame| frame.function == Some(function));
            let caller = own.and_then(|own| frames.get(own + 1)).copied().unwrap_or_else(|| {
                let mut outer = Frame::default();
                outer.function = frames.last().and_then(|it| it.function);
                outer
            });
            sites.push((address, MatchKind::Inlined { function, caller }, None));
        }
    }
    // A deleting destructor calls the plain one.
    let is_deleting = |site: &Site<'_>| {
        site.2.is_some_and(|it| it.name.starts_with(b"_Z") && it.name.to_string().ends_with("D0Ev"))
    };
    if !sites.iter().all(is_deleting) {
        sites.retain(|site| !is_deleting(site));
    }
    if object.is_kernel() {
        // A kernel refuses a probe in code that it has freed. Code without a symbol is of a weak function that lost.
        let is_freed = |it: &Section<'_>| it.name.starts_with(b".init") || it.name.starts_with(b".exit");
        let freed = Vec::from_iter(object.sections().flatten().filter(is_freed));
        sites.retain(|&(at, ..)| {
            !freed.iter().any(|it| it.contains(at)) && matches!(object.symbol(at), Ok(Some(_)))
        });
    }
    sites.sort_by_key(|site| site.0);
    sites.dedup_by_key(|site| site.0);
    Ok(sites)
}

/// A symbol at its address in a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlacedSymbol<'a> {
    /// Its address. In a lone kernel module, its offset in its section.
    pub address: u64,
    /// Its type, as `nm` prints it.
    pub kind: char,
    /// Its name, mangled.
    pub name: Text<'a>,
}

pub fn list_symbols(map: &dyn AddressMap) -> Result<Vec<PlacedSymbol<'_>>, Error> {
    let mut placed = Vec::new();
    let is_alone = map.modules().len() == 1;
    for module in map.modules() {
        // Readers of nm's format keep the first name at an address.
        for (symbol, kind) in module.typed_symbols().map_err(|cause| module.damaged(cause))?.into_iter().rev()
        {
            let in_section =
                || module.section_offset(symbol.start).filter(|_| is_alone).map(|(_, offset)| offset);
            let address = map.visible_address_of(module, symbol.start).or_else(in_section);
            placed.extend(address.map(|address| PlacedSymbol {
                address,
                kind: kind.into(),
                name: symbol.name,
            }));
        }
    }
    placed.sort_by_key(|symbol| symbol.address);
    Ok(placed)
}
