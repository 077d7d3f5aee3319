//! Every place that matches a pattern, and every symbol.

use super::found::{Found, Match, MatchKind};
use super::map::AddressMap;
use super::probes::{Site, probe_sites};
use super::query::Search;
use foldhash::{HashMap, HashMapExt};
use std::ops::Range;
use std::sync::Arc;
use symidx_model::{AddressKind, Error, Indexed, LinkAddress, Module, Pattern, Place};
use symidx_reader::Text;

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
