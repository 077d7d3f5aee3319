use crate::messages;
use crate::output::{self, Output, failure, guard_stdout, output_path};
use crate::target::{DebugSearch, LayoutFlags, TARGET_HELP, target_parser};
use anyhow::{Context, Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::error::ErrorKind;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use symidx_export::{Tree, TreeKind, is_exported};
use symidx_symbolizer::{Part, PlacedSymbol, Space, Store, Target, printable};

mod debug;
mod types;
mod unwind;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Symbols by address, as `nm -n` prints them
    Nm,
    /// Unwind rows by address: START END CFA RA FP
    Unwind,
    /// Sizes and field offsets of types, as JSON
    Types,
    /// An ELF debug file with symbols, lines and inlined calls
    Debug,
    /// A folder of debug files by build ID, as /usr/lib/debug is
    DebugTree,
    /// A folder of debug files for a web server to give to debuginfod clients
    Debuginfod,
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(help = TARGET_HELP, value_parser = target_parser(), required_unless_present = "store")]
    target: Option<Target>,
    /// For debug-tree and debuginfod: export every index of the store, in place of a target
    #[arg(long, conflicts_with_all = ["target", "module", "debug_file", "debug_dir"])]
    store: bool,
    /// What to write
    #[arg(long)]
    format: Format,
    /// For debug: the file to write, or - for standard output. For debug-tree and debuginfod: the folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// For unwind: write one JSON object a row
    #[arg(long)]
    json: bool,
    /// For unwind: write the flat table for a BPF array map
    #[arg(long, conflicts_with = "json")]
    binary: bool,
    /// For types: write this one; may be repeated [default: all that the index holds]
    #[arg(long = "type", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    types: Vec<String>,
    /// For all but nm: use only this library or kernel module of the target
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
        match (&self.output, self.format) {
            (Some(output), Format::DebugTree) => {
                refuse_to_hide_servers(output)?;
                self.write_tree(&Tree::new(output, TreeKind::BuildId))
            }
            (Some(output), Format::Debuginfod) => self.write_tree(&Tree::new(output, TreeKind::Debuginfod)),
            (Some(output), _) => self.write_debug_file(output),
            (None, _) => self.print(),
        }
    }

    fn target(&self) -> Result<&Target> {
        self.target.as_ref().context("name a target")
    }

    fn write_debug_file(&self, output: &Path) -> Result<()> {
        let target = self.target()?;
        let input = if let Target::File(path) = target { Some(path) } else { None };
        let format = output::Format::DebugFile(is_exported);
        let output =
            Output::new(output_path(output), format, input.into_iter().chain(&self.search.debug_file));
        let output = output.map_err(failure)?;
        debug::write_file(&self.search.open(target, None)?, self.module.as_deref(), &output)
    }

    fn write_tree(&self, tree: &Tree) -> Result<()> {
        match &self.target {
            Some(target) => {
                debug::write_tree_of_target(&self.search.open(target, None)?, self.module.as_deref(), tree)
            }
            None => debug::write_tree_of_store(&Store::from_env(), tree),
        }
    }

    fn print(&self) -> Result<()> {
        let (target, mut out) = (self.target()?, BufWriter::new(io::stdout().lock()));
        let (symbolizer, options) = (self.search.symbolizer(), self.search.open_options(self.layout.read()?));
        let mut part = Part::default();
        part.module = self.module.clone();
        part.section = self.section.clone();
        match self.format {
            Format::Unwind => {
                let rows = symbolizer.unwind_rows(target, &options, &part)?;
                if options.layout.is_some() || *target == Target::Kernel {
                    guard_stdout(&symbolizer.open(target, &options)?)?;
                }
                messages::clear_progress();
                match (self.binary, self.json) {
                    (true, _) => out.write_all(&rows.flat_table()?)?,
                    (false, is_json) => unwind::write_lines(&rows, is_json, &mut out)?,
                }
            }
            Format::Types => {
                let indexed = symbolizer.types(target, &options, &part, &self.types)?;
                messages::clear_progress();
                types::write(&indexed, &self.types, &mut out)?;
            }
            _ => write_symbols(&self.search.open(target, options.layout)?, &mut out)?,
        }
        Ok(out.flush()?)
    }

    /// Exits as for any other wrong usage if a flag does not go with the format.
    fn check_usage(&self) {
        let (is_nm, is_unwind) = (self.format == Format::Nm, self.format == Format::Unwind);
        let is_tree = matches!(self.format, Format::DebugTree | Format::Debuginfod);
        let is_debug = is_tree || self.format == Format::Debug;
        let problems = [
            (self.store && !is_tree, "--store needs --format debug-tree or debuginfod"),
            (self.output.is_some() && !is_debug, "-o needs --format debug, debug-tree or debuginfod"),
            (
                is_tree && self.output.as_ref().is_none_or(|path| path == Path::new("-")),
                "this format needs -o FOLDER",
            ),
            (is_debug && self.output.is_none(), "--format debug needs -o FILE"),
            (
                is_debug && !self.layout.layout.is_empty(),
                "a debug file has link-time addresses, so it takes no --layout",
            ),
            (self.json && (is_nm || is_debug), "--json needs --format unwind or types"),
            (self.module.is_some() && is_nm, "--module needs --format unwind or types, or a debug format"),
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

/// Every tool looks in the system's debug folder before it asks a server.
fn refuse_to_hide_servers(folder: &Path) -> Result<()> {
    let is_system_folder = folder.canonicalize().unwrap_or(folder.into()) == Path::new("/usr/lib/debug");
    if is_system_folder && std::env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty()) {
        bail!(
            "{}: files there would hide the fuller ones of DEBUGINFOD_URLS; name another folder, or unset that",
            folder.display()
        );
    }
    Ok(())
}

fn write_symbols(space: &Space, out: &mut impl Write) -> Result<()> {
    space.require_symbols()?;
    guard_stdout(space)?;
    let symbols = space.symbols()?;
    if symbols.is_empty() {
        bail!(
            "no symbol has a known address; a kernel's layout must give its slide or its modules' addresses"
        );
    }
    for PlacedSymbol { address, kind, name, .. } in symbols {
        writeln!(out, "{address:016x} {kind} {}", printable(&name.to_string()))?;
    }
    Ok(())
}
