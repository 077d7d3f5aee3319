use crate::output::{Format, Output, Readers, failure, output_path};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use symidx_symbolizer::Store;
use symidx_symbolizer::kernel::Layout;

#[derive(clap::Args)]
pub struct Snapshot {
    /// Read a saved copy of proc and sys from this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Record offsets from _stext, and no modules, so that nothing reveals the KASLR slide
    #[arg(long)]
    relative: bool,
    /// With --relative: keep modules, BPF programs and trampolines, whose offsets give most of the slide away
    #[arg(long, requires = "relative", conflicts_with = "no_modules")]
    with_modules: bool,
    /// Leave out modules, BPF programs and trampolines
    #[arg(long)]
    no_modules: bool,
    /// Write the compact form instead of JSON
    #[arg(long)]
    binary: bool,
    /// Keep all of kallsyms' names, for use without a bundle
    #[arg(long)]
    all_names: bool,
    /// Where to write, with mode 0600 [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Snapshot {
    pub fn run(self) -> Result<()> {
        let path = output_path(self.output.as_deref().unwrap_or(Path::new("-")));
        let inputs = ["proc/kallsyms", "proc/modules", "proc/version"].map(|name| self.root.join(name));
        let output = Output::new(path, Format::Snapshot, inputs).map_err(failure)?;
        let mut layout = Layout::running(&self.root)?;
        if !self.all_names {
            layout.drop_indexed_names(&Store::from_env());
        }
        if self.no_modules || self.relative && !self.with_modules {
            layout.drop_modules();
        }
        if self.relative {
            layout = layout.into_relative().context("kallsyms has no _stext")?;
        }
        let bytes = if self.binary { layout.to_binary()? } else { layout.to_json()? };
        output.write(&bytes, Readers::Owner).map_err(failure)
    }
}
