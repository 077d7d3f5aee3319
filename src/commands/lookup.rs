use crate::build_flags::DebugSearch;
use crate::messages;
use crate::report::{Report, Style, Whereabouts};
use crate::requests::serve;
use crate::target::{LayoutFlags, TARGET_HELP, Target, TargetName};
use anyhow::Result;
use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use symidx_symbolizer::internal::{Pattern, Place, Query, Space, Subject, SymbolOffset};
use symidx_symbolizer::kernel::{Kernel, Layout};
use symidx_symbolizer::{AddressKind, FileOffset, Miss, Module, Reason};

#[derive(clap::Args)]
pub struct Lookup {
    #[arg(help = TARGET_HELP, value_parser = TargetName::parser())]
    target: TargetName,
    /// A hex address, NAME, NAME+0xOFF or NAME+0xOFF/0xSIZE, perhaps with " [MODULE]" [default: lines of standard input]
    #[arg(value_name = "QUERY")]
    queries: Vec<String>,
    #[command(flatten)]
    style: Style,
    /// Take each query as a name, even one such as `add` that is also hex
    #[arg(long)]
    name: bool,
    /// Addresses point after a call: look up the call
    #[arg(long)]
    return_address: bool,
    /// Addresses are offsets into the ELF file
    #[arg(long, conflicts_with_all = ["section", "relative", "layout"])]
    file_offset: bool,
    /// Addresses are offsets into this module's --section
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// Addresses are offsets into this section [default with --module: .text]
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// Addresses are offsets from the kernel's _stext
    #[arg(long, conflicts_with_all = ["module", "section"])]
    relative: bool,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Answer for this moment of the layout's trace [default: its end]
    #[arg(long, value_name = "SECONDS", requires = "layout", value_parser = |text: &str| Layout::parse_time(text).ok_or("expected seconds"))]
    time: Option<u64>,
    #[command(flatten)]
    search: DebugSearch,
}

impl Lookup {
    pub fn run(self) -> Result<()> {
        let mut target = Target::open(&self.target, &self.search, self.layout.read()?)?;
        if let Target::Kernel(kernel) = &mut target {
            kernel.set_time(self.time);
        }
        let mut out = BufWriter::new(io::stdout().lock());
        let mut explained = HashSet::new();
        let mut answer = |text: &str, out: &mut BufWriter<_>| -> Result<()> {
            let answered = target.with_space(|space, kernel| self.answer(text, space, kernel));
            let (report, miss) =
                answered.unwrap_or_else(|miss| Ok((missed(text, miss.reason), Some(miss))))?;
            if let Some(miss) = miss.filter(|miss| explained.insert(miss.detail.clone())) {
                messages::warning(miss);
            }
            Ok(self.style.print(out, &report)?)
        };

        for query in &self.queries {
            answer(query, &mut out)?;
        }
        if self.queries.is_empty() {
            serve(&mut out, |line, out| answer(String::from_utf8_lossy(line).trim(), out))?;
        }
        Ok(out.flush()?)
    }

    fn kind(&self) -> AddressKind {
        if self.return_address { AddressKind::Return } else { AddressKind::Instruction }
    }

    /// The report, and what the user should know of a miss.
    fn answer(
        &self,
        text: &str,
        space: &dyn Space,
        kernel: Option<&Kernel>,
    ) -> Result<(Report, Option<Miss>)> {
        let Some(query) = Query::parse(text, self.name) else {
            return Ok((missed(text, Reason::InvalidQuery), None));
        };
        let kind = self.kind();
        let (place, address, candidates) = match query.subject {
            Subject::Address(address) => {
                let candidates = kernel.map(|kernel| kernel.claimants(kind.adjust(address), self.time));
                (
                    self.locate(kind.adjust(address), query.module, space, kernel),
                    Some(address),
                    candidates.unwrap_or_default(),
                )
            }
            Subject::Symbol(wanted) => {
                let (place, candidates) =
                    resolve(wanted, query.module.or(self.module.as_deref()), space, kind)?;
                (place, None, candidates)
            }
        };
        let address_of = |place: Place<'_>| {
            Some(
                space
                    .address_of(place.module?, place.address.ok()?)?
                    .wrapping_add(self.return_address.into()),
            )
        };
        let shown = if self.file_offset { address_of(place) } else { address.or_else(|| address_of(place)) };
        let answer = place.answer(shown.unwrap_or(0), kind);
        let mut report = Report::of(text, &answer, shown, self.style)?;
        if answer.reason == Some(Reason::Ambiguous) {
            let describe =
                |place: Place<'_>| Whereabouts::of(&place.answer(0, kind), address_of(place), self.style);
            report.candidates = candidates.into_iter().map(describe).collect();
        }
        let miss =
            kernel.and_then(Kernel::unavailable).into_iter().chain(answer.module.and_then(Module::miss));
        if answer.reason == Some(Reason::MissingComponent)
            && self.file_offset
            && answer.module.is_some_and(|module| module.indexed().is_some())
        {
            static ONCE: std::sync::Once = std::sync::Once::new();
            ONCE.call_once(|| messages::warning("the index has no load segments, which only the executable has: build it from that, with --debug-file"));
        }
        Ok((report, miss.rev().find(|miss| Some(miss.reason) == answer.reason).cloned()))
    }

    fn locate<'a>(
        &self,
        address: u64,
        bracketed: Option<&str>,
        space: &'a dyn Space,
        kernel: Option<&Kernel>,
    ) -> Place<'a> {
        let named = |name: &str| {
            let mut modules = space.modules().iter().filter(|module| module.is_named(name));
            modules.clone().find(|module| module.miss().is_none()).or_else(|| modules.next())
        };
        // A bracketed module that is not loaded anywhere can only be meant as with --module.
        let is_unloaded = |module: &&Arc<Module>| {
            kernel.is_none() && module.indexed().is_some_and(|indexed| indexed.object().is_relocatable())
        };
        let module = match (&self.module, bracketed.and_then(named).filter(is_unloaded)) {
            (_, Some(module)) => Some(module),
            (Some(name), None) => named(name),
            (None, None) if self.file_offset || self.section.is_some() => space.modules().first(),
            (None, None) if self.relative => {
                let stext = || {
                    space
                        .modules()
                        .first()?
                        .symbols_named("_stext")
                        .ok()?
                        .first()
                        .map(|symbol| symbol.start.0)
                };
                let unknown =
                    kernel.and_then(Kernel::unavailable).map_or(Reason::MissingComponent, |miss| miss.reason);
                return kernel
                    .map_or_else(stext, Kernel::stext)
                    .map_or(Place::nowhere(unknown), |stext| space.locate(stext.wrapping_add(address)));
            }
            (None, None) => return space.locate(address),
        };
        match module {
            Some(module) if self.file_offset => {
                Place::within(module, module.address_of_file_offset(FileOffset(address)))
            }
            Some(module) => Place::within(
                module,
                module.address_in_section(self.section.as_deref().unwrap_or(".text"), address),
            ),
            None => Place::nowhere(Reason::MissingSymbols),
        }
    }
}

/// The place that a name means, and every place that it could.
fn resolve<'a>(
    wanted: SymbolOffset<'_>,
    module: Option<&str>,
    space: &'a dyn Space,
    kind: AddressKind,
) -> Result<(Place<'a>, Vec<Place<'a>>)> {
    let mut resolved = space.resolve(wanted, module, kind)?;
    if resolved.candidates.is_empty() && (wanted.name.contains("::") || wanted.name.contains('(')) {
        let pattern = Pattern::new(wanted.name);
        let mut names = std::collections::BTreeSet::new();
        for module in space.modules() {
            names.extend(
                module
                    .symbols()?
                    .iter()
                    .map(|(symbol, _)| symbol.name.to_string())
                    .filter(|name| pattern.matches(name)),
            );
        }
        for name in names.iter().filter(|name| !name.contains(".cold")) {
            resolved
                .candidates
                .extend(space.resolve(SymbolOffset { name, ..wanted }, module, kind)?.candidates);
        }
        // A constructor has several names for one address.
        resolved.candidates.dedup_by(|a, b| Arc::ptr_eq(a.module, b.module) && a.address == b.address);
    }
    Ok((
        resolved.place(),
        resolved
            .candidates
            .iter()
            .map(|candidate| Place::within(candidate.module, Ok(candidate.address)))
            .collect(),
    ))
}

fn missed(query: &str, reason: Reason) -> Report {
    Report { query: query.into(), reason: Some(reason.as_str()), ..Report::default() }
}
