//! Where to put probes, so that each call of a function, or each run of a line, is one hit.

use super::found::MatchKind;
use super::query::Search;
use symidx_model::{Indexed, Module, Pattern, Symbol, inlined_entries, line_starts};
use symidx_reader::{Frame, Section};

/// An address, and the symbol that matched there.
pub type Site<'a> = (u64, MatchKind<'a>, Option<Symbol<'a>>);

/// Whether a call of `function` enters the symbol `function.suffix`. It does not enter a part that was split off.
pub fn is_whole_copy(suffix: &str) -> bool {
    let is_known = |word| {
        matches!(word, "isra" | "constprop" | "lto_priv" | "llvm" | "__uniq" | "specialized" | "localalias")
    };
    suffix
        .split('.')
        .all(|word| is_known(word) || !word.is_empty() && word.bytes().all(|it| it.is_ascii_digit()))
}

pub fn probe_sites<'a>(
    module: &'a Module,
    search: Search<'_>,
) -> Result<Vec<Site<'a>>, symidx_reader::Error> {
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
