use crate::messages;
use crate::output::{guard_stdout, print_warnings};
use crate::style::Style;
use crate::target::{DebugSearch, LayoutFlags, TARGET_HELP, target_parser};
use anyhow::Result;
use probes::{ProbeKind, Probes};
use std::io::{self, BufWriter, Write};
use symidx_symbolizer::report::MatchReport;
use symidx_symbolizer::{Search, Target};

mod probes;

#[derive(clap::Args)]
pub struct Find {
    #[arg(help = TARGET_HELP, value_parser = target_parser())]
    target: Target,
    /// A name, a glob, or FILE:LINE with the path or its last components
    pattern: String,
    /// Also list where matching functions were inlined
    #[arg(long)]
    inlined: bool,
    /// Print one site for each call, or for each copy of the line, as that tracer takes it
    #[arg(long, value_name = "KIND")]
    probe: Option<ProbeKind>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    search: DebugSearch,
}

impl Find {
    pub fn run(self) -> Result<()> {
        let (mut indexer, held) = self.search.indexer_for(Some(&self.target));
        indexer.wants_calls = self.probe.is_some();
        let space = self.search.open_with(indexer, &self.target, self.layout.read()?, None)?;
        guard_stdout(&space)?;
        space.require_symbols()?;
        let mut search = Search::from(&*self.pattern);
        search.inlined = self.inlined;
        if let Some(kind) = self.probe {
            search.probes = true;
            let probes = Probes { target: &self.target, pattern: &self.pattern, style: &self.style };
            return probes.print(&space, search, kind);
        }

        let mut out = BufWriter::new(io::stdout().lock());
        let mut matches = space.find(search).peekable();
        if matches.peek().is_none() {
            let may_be_inlined = !self.inlined && search.source_line().is_none();
            let hint = if may_be_inlined { "; if it is always inlined, try --inlined" } else { "" };
            messages::note(format_args!("nothing matches {}{hint}", self.pattern));
            print_warnings(held.summed_up());
        }
        for matched in matches {
            let matched = matched?;
            matched.start.answer.module.into_iter().for_each(|module| held.release(module));
            self.style.print(&mut out, &MatchReport::new(&matched, self.style.spelling()))?;
        }
        Ok(out.flush()?)
    }
}
