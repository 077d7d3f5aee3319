//! `find --probe`: each site as its tracer takes it, and what the user must know to trust the hits.

use crate::messages;
use crate::style::Style;
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use symidx_base::output::starts_with;
use symidx_builder::{Input, indirect_functions};
use symidx_symbolizer::report::{Probe, Tracer};
use symidx_symbolizer::{Match, MatchKind, Module, Search, Space, Target};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ProbeKind {
    /// Lines for tracefs's kprobe_events
    Kprobe,
    /// Lines for tracefs's uprobe_events
    Uprobe,
    /// Attach points for bpftrace
    Bpftrace,
}

pub struct Probes<'a> {
    pub target: &'a Target,
    pub pattern: &'a str,
    pub style: &'a Style,
}

impl Probes<'_> {
    pub fn print(&self, space: &Space, search: Search<'_>, kind: ProbeKind) -> Result<()> {
        let tracer = match kind {
            ProbeKind::Kprobe => Tracer::Kprobe,
            ProbeKind::Uprobe => Tracer::Uprobe,
            ProbeKind::Bpftrace => Tracer::Bpftrace,
        };
        let sites = space.find(search).collect::<Result<Vec<_>, _>>()?;
        if self.lacks_inlined_calls(space, search)? {
            let how = if sites.is_empty() { "always" } else { "also" };
            messages::warning(format_args!("{} is {how} inlined; --inlined adds those calls", self.pattern));
        } else if sites.is_empty() {
            messages::note(format_args!("nothing matches {}", self.pattern));
        }
        let (mut out, mut warnings, mut count) = (BufWriter::new(io::stdout().lock()), BTreeSet::new(), 0);
        let mut indirect = BTreeMap::new();
        for (site, probe) in sites.iter().filter_map(|site| Some((site, Probe::at(site)?))) {
            let name = site.start.answer.module.map_or("", Module::name);
            let path = self.path_of(name);
            if !site.start.answer.folded().is_empty() {
                warnings.insert(
                    "the linker folded other functions into a site's code, so their calls hit it too".into(),
                );
            }
            let indirect = indirect.entry(path.clone()).or_insert_with(|| {
                let is_program = path.is_absolute() && !probe.is_in_kernel();
                let input = is_program.then(|| Input::open(&path).ok()).flatten();
                input.map(|it| indirect_functions(&it)).unwrap_or_default()
            });
            let is_resolver = matches!(site.kind, MatchKind::Function)
                && site.start.answer.link_address.is_some_and(|it| indirect.contains(&it.0));
            let line = match is_resolver {
                true => {
                    Err("it is an indirect function, which only picks the one that calls run; probe that one"
                        .into())
                }
                false => probe.line(tracer, space, self.pattern, &path),
            };
            match line {
                _ if self.style.json && !is_resolver => {
                    self.style.print(&mut out, &probe.report(self.style.spelling()))?
                }
                Ok(line) => {
                    if !probe.is_in_kernel() && path.is_relative() {
                        warnings.insert(format!(
                            "the index does not say where {name} is; put its path in place of that name"
                        ));
                    }
                    writeln!(out, "{line}")?;
                }
                Err(why) => {
                    let place = probe.report(self.style.spelling()).location;
                    ensure!(
                        count > 0 || !std::ptr::eq(site, &sites[sites.len() - 1]),
                        "no probe at {place}: {why}"
                    );
                    warnings.insert(format!("sites are left out: {why}"));
                    continue;
                }
            }
            count += 1;
        }
        warnings.into_iter().for_each(messages::warning);
        Ok(out.flush()?)
    }

    /// Whether `--inlined` would add sites, whose lack would go unnoticed in a count. Fails if the index cannot give those asked for.
    fn lacks_inlined_calls(&self, space: &Space, search: Search<'_>) -> Result<bool> {
        let objects =
            || space.modules().iter().filter_map(|module| Some((module, module.indexed()?.object())));
        let lacking = objects().find(|(_, object)| object.has_lines() && !object.has_calls());
        let needs_calls = search.inlined || search.source_line().is_some();
        let advice = "give the file that has the debug info, or an index that was built with --calls";
        if needs_calls {
            let name = space.modules().first().map_or("", |module| module.name());
            ensure!(objects().any(|it| it.1.has_calls()), "the index of {name} has no calls; {advice}");
            lacking.iter().for_each(|it| {
                messages::warning(format_args!(
                    "the index of {} has no calls, so sites may be missing; {advice}",
                    it.0.name()
                ))
            });
            return Ok(false);
        }
        let mut wider = search;
        wider.inlined = true;
        wider.probes = lacking.is_none();
        let is_inlined = |it: &Match<'_>| matches!(it.kind, MatchKind::Inlined { .. });
        Ok(space.find(wider).flatten().any(|it| is_inlined(&it)))
    }

    /// Where the file of the module `name` is, as far as the target says.
    fn path_of(&self, name: &str) -> PathBuf {
        match self.target {
            Target::File(path) if starts_with(path, b"\x7fELF") => {
                std::path::absolute(path).unwrap_or(path.clone())
            }
            Target::Process(pid) if name.starts_with('/') => format!("/proc/{pid}/root{name}").into(),
            _ => name.into(),
        }
    }
}
