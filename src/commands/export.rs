mod mappings;
mod source;
mod types;
mod unwind;

use crate::build_flags::DebugSearch;
use crate::target::{LayoutFlags, TARGET_HELP, Target, TargetName};
use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::error::ErrorKind;
use std::io::{self, BufWriter, IsTerminal, Write};
use symidx_symbolizer::internal::{Space, printable};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Symbols by address, as `nm -n` prints them
    Nm,
    /// Unwind rows by address: START END CFA RA FP
    Unwind,
    /// Sizes and field offsets of types, as JSON
    Types,
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(help = TARGET_HELP, value_parser = TargetName::parser())]
    target: TargetName,
    /// What to write
    #[arg(long)]
    format: Format,
    /// For unwind: write one JSON object a row
    #[arg(long)]
    json: bool,
    /// For unwind: write the flat table for a BPF array map
    #[arg(long, conflicts_with = "json")]
    binary: bool,
    /// For types: write this one; may be repeated [default: all that the index holds]
    #[arg(long = "type", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    types: Vec<String>,
    /// For unwind and types: use only this library or kernel module of the target
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// For unwind: the section of a relocatable file to give offsets into [default: .text]
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    search: DebugSearch,
}

impl Export {
    pub fn run(self) -> Result<()> {
        self.check_usage();
        let mut out = BufWriter::new(io::stdout().lock());
        match self.format {
            Format::Nm => Target::open(&self.target, &self.search, self.layout.read()?)?
                .with_symbols(|space| write_symbols(space, &mut out))?,
            Format::Unwind => unwind::write(&self, &mut out)?,
            Format::Types => types::write(&self, &mut out)?,
        }
        Ok(out.flush()?)
    }

    /// Exits as for any other wrong usage if a flag does not go with the format.
    fn check_usage(&self) {
        let (is_nm, is_unwind) = (self.format == Format::Nm, self.format == Format::Unwind);
        let problems = [
            (self.json && is_nm, "--json needs --format unwind or types"),
            (self.module.is_some() && is_nm, "--module needs --format unwind or types"),
            (self.binary && !is_unwind, "--binary needs --format unwind"),
            (self.section.is_some() && !is_unwind, "--section needs --format unwind"),
            (!self.types.is_empty() && self.format != Format::Types, "--type needs --format types"),
            (
                self.binary && io::stdout().is_terminal(),
                "--binary is not for a terminal; redirect it to a file",
            ),
        ];
        if let Some((_, problem)) = problems.iter().find(|(is_wrong, _)| *is_wrong) {
            clap::Error::raw(ErrorKind::ArgumentConflict, format!("{problem}\n")).exit();
        }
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
