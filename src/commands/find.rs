use crate::build_flags::DebugSearch;
use crate::messages;
use crate::report::{Style, Whereabouts};
use crate::target::{LayoutFlags, TARGET_HELP, Target, TargetName};
use anyhow::Result;
use serde::Serialize;
use std::collections::HashMap;
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;
use symidx_symbolizer::internal::{Pattern, Place, Space, printable};
use symidx_symbolizer::{AddressKind, LinkAddress, Module};
use symidx_trace::internal::{FrameReport, Hex};

#[derive(clap::Args)]
pub struct Find {
    #[arg(help = TARGET_HELP, value_parser = TargetName::parser())]
    target: TargetName,
    /// A name, a glob, or FILE:LINE with the path or its last components
    pattern: String,
    /// Also list where matching functions were inlined
    #[arg(long)]
    inlined: bool,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    search: DebugSearch,
}

#[derive(Serialize)]
struct Match {
    /// `function`, `data`, `inlined` or `line`.
    kind: &'static str,
    #[serde(flatten)]
    place: Whereabouts,
    /// Where the matching bytes stop.
    end: Option<Hex>,
    /// The inlined function.
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<FrameReport>,
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.place, self.kind)?;
        if let (Some(start), Some(end), "inlined" | "line") = (self.place.address, self.end, self.kind) {
            write!(f, ", {} bytes", end.0.wrapping_sub(start.0))?;
        }
        let call = self.function.as_ref().zip(self.caller.as_ref());
        call.map_or(Ok(()), |(function, caller)| write!(f, ": {} in {caller}", printable(function)))
    }
}

impl Find {
    pub fn run(self) -> Result<()> {
        let target = Target::open(&self.target, &self.search, self.layout.read()?)?;
        let mut out = BufWriter::new(io::stdout().lock());
        let mut count = 0;
        target.with_symbols(|space| {
            for module in space.modules() {
                for found in self.matches(space, module)? {
                    self.style.print(&mut out, &found)?;
                    count += 1;
                }
            }
            Ok(())
        })?;
        if count == 0 {
            let hint = if self.inlined || self.source_line().is_some() {
                ""
            } else {
                "; if it is always inlined, try --inlined"
            };
            messages::note(format_args!("nothing matches {}{hint}", self.pattern));
        }
        Ok(out.flush()?)
    }

    fn source_line(&self) -> Option<(&str, u32)> {
        let (file, line) = self.pattern.rsplit_once(':')?;
        Some((file.strip_prefix("./").unwrap_or(file), line.parse().ok()?))
    }

    fn matches(&self, space: &dyn Space, module: &Arc<Module>) -> Result<Vec<Match>> {
        let describe = |kind, range: Range<u64>| {
            let answer =
                Place::within(module, Ok(LinkAddress(range.start))).answer(0, AddressKind::Instruction);
            let place =
                Whereabouts::of(&answer, space.address_of(module, LinkAddress(range.start)), self.style);
            let end =
                place.address.map(|start| Hex(start.0.wrapping_add(range.end.wrapping_sub(range.start))));
            Match { kind, place, end, function: None, caller: None }
        };
        let object = module.indexed().map(|indexed| indexed.object());
        if let Some((file, line)) = self.source_line() {
            let ranges = object.into_iter().flat_map(|object| object.line_ranges(file.as_bytes(), line));
            return ranges.map(|range| Ok(describe("line", range?))).collect();
        }

        let pattern = Pattern::new(&self.pattern);
        let mut found = Vec::new();
        for (symbol, _) in
            module.symbols()?.into_iter().filter(|(symbol, _)| pattern.matches(&symbol.name.to_string()))
        {
            let mut matched = describe(
                if symbol.is_code { "function" } else { "data" },
                symbol.start.0..symbol.start.0.saturating_add(symbol.extent),
            );
            // The name that matched, which may not be the address's preferred one.
            matched.place = Whereabouts {
                symbol: Some(self.style.name(symbol.name)),
                offset: Some(0),
                size: symbol.size,
                ..matched.place
            };
            found.push(matched);
        }
        // A name recurs at the same place in the index, so each is tested once.
        let mut verdicts = HashMap::new();
        let is_wanted = |name: symidx_reader::Text<'_>| {
            let key: Vec<_> = name.parts().map(<[u8]>::as_ptr_range).collect();
            *verdicts.entry(key).or_insert_with(|| pattern.matches(&name.to_string()))
        };
        for site in object
            .filter(|_| self.inlined)
            .map(|object| object.inlined_sites(is_wanted))
            .into_iter()
            .flatten()
        {
            let site = site?;
            let (function, caller) =
                (Some(self.style.name(site.function)), Some(self.style.frame(site.caller)));
            found.push(Match { function, caller, ..describe("inlined", site.range) });
        }
        Ok(found)
    }
}
