use crate::messages;
use crate::output::guard_stdout;
use crate::requests::serve_text;
use crate::source_flags::SourceFlags;
use crate::style::Style;
use crate::target::{DebugSearch, LayoutFlags, TARGET_HELP, target_parser};
use anyhow::Result;
use std::collections::HashSet;
use std::io::{self, StdoutLock, Write};
use symidx_symbolizer::kernel::Layout;
use symidx_symbolizer::report::{Printer, Report};
use symidx_symbolizer::source::SourceReader;
use symidx_symbolizer::{AddressKind, Origin, Query, Target};

const OUTPUT_BUFFER_SIZE: usize = 60 << 10;

#[derive(clap::Args)]
pub struct Lookup {
    #[arg(help = TARGET_HELP, value_parser = target_parser())]
    target: Target,
    /// A hex address, NAME, NAME+0xOFF or NAME+0xOFF/0xSIZE, perhaps with " [MODULE]" [default: lines of standard input]
    #[arg(value_name = "QUERY")]
    queries: Vec<String>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    source: SourceFlags,
    /// Take each query as a name, even one such as `add` that is also an address there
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
        let mut sources = self.source.folders()?.map(SourceReader::new);
        let (mut space, held) = self.search.open_holding(&self.target, self.layout.read()?, self.time)?;
        guard_stdout(&space)?;
        let mut last_module = std::ptr::null();
        let spelling = self.style.spelling();
        let mut printer = if self.style.json { Printer::json(spelling) } else { Printer::text(spelling) };
        let (mut printed, mut explained) = (Vec::new(), HashSet::new());
        let mut answer = |texts: &[&str], out: &mut StdoutLock<'_>| -> Result<()> {
            space.refresh();
            let queries: Vec<_> = texts.iter().map(|text| self.query(text)).collect();
            let mut write = |printed: &mut Vec<u8>| out.write_all(printed).map(|()| printed.clear());
            let outcome = space.lookup_each(&queries, |position, found, frames| -> Result<()> {
                if let Some(miss) = found.miss.as_ref().filter(|miss| explained.insert(miss.detail.clone())) {
                    messages::warning(miss);
                }
                if let Some(module) = found.answer.module.filter(|&it| !std::ptr::eq(it, last_module)) {
                    last_module = module;
                    held.release(module);
                }
                if let Some(sources) = &mut sources {
                    let mut report = Report::new(texts[position], found, spelling)?;
                    report.add_source(sources);
                    sources.take_warnings().into_iter().for_each(messages::warning);
                    self.style.print(&mut printed, &report)?;
                } else {
                    printer.print(texts[position], found, frames, &mut printed)?;
                }
                if printed.len() >= OUTPUT_BUFFER_SIZE {
                    write(&mut printed)?;
                }
                Ok(())
            });
            // The answers before an error are still good.
            write(&mut printed)?;
            outcome
        };

        let mut out = io::stdout().lock();
        if self.queries.is_empty() {
            serve_text(&mut out, answer)?;
        } else {
            answer(&Vec::from_iter(self.queries.iter().map(String::as_str)), &mut out)?;
        }
        // Exiting frees it sooner.
        std::mem::forget(space);
        Ok(out.flush()?)
    }

    fn query<'a>(&'a self, text: &'a str) -> Query<'a> {
        let mut query = Query::from(text);
        query.is_name = self.name;
        query.module = self.module.as_deref();
        query.kind = if self.return_address { AddressKind::Return } else { AddressKind::Instruction };
        query.origin = match &self.section {
            Some(section) => Origin::Section(section),
            None if self.file_offset => Origin::File,
            None if self.relative => Origin::Stext,
            None => Origin::Space,
        };
        query
    }
}
