use crate::build_flags::DebugSearch;
use crate::target::{LayoutFlags, TARGET_HELP, Target, TargetName};
use anyhow::{Result, bail};
use std::io::{self, BufWriter, Write};
use symidx_symbolizer::{Space, printable};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Symbols by address, as `nm -n` prints them
    Nm,
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(help = TARGET_HELP, value_parser = TargetName::parser())]
    target: TargetName,
    /// What to write
    #[arg(long)]
    format: Format,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    search: DebugSearch,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let target = Target::open(&self.target, &self.search, self.layout.read()?)?;
        let mut out = BufWriter::new(io::stdout().lock());
        target.with_symbols(|space| match self.format {
            Format::Nm => write_symbols(space, &mut out),
        })?;
        Ok(out.flush()?)
    }
}

fn write_symbols(space: &dyn Space, out: &mut impl Write) -> Result<()> {
    let mut lines = Vec::new();
    for module in space.modules() {
        // Readers of nm's format keep the first name at an address.
        for (symbol, kind) in module.symbols()?.into_iter().rev() {
            let is_alone = space.modules().len() == 1;
            let in_section =
                || module.section_offset(symbol.start).filter(|_| is_alone).map(|(_, offset)| offset);
            // Freed init code may lie under another module now.
            let is_visible = |address: &u64| {
                space.locate(*address).module.is_some_and(|found| found.name() == module.name())
            };
            let address = space.address_of(module, symbol.start).filter(is_visible).or_else(in_section);
            lines.extend(address.map(|address| (address, char::from(kind), symbol.name)));
        }
    }
    if lines.is_empty() {
        bail!(
            "no symbol has a known address; a kernel's layout must give its slide or its modules' addresses"
        );
    }
    lines.sort_by_key(|&(address, ..)| address);
    for (address, kind, name) in lines {
        writeln!(out, "{address:016x} {kind} {}", printable(&name.to_string()))?;
    }
    Ok(())
}
