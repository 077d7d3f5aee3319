use crate::build_flags::BuildFlags;
use crate::output::{failure, output_path, print_warnings};
use anyhow::Result;
use std::path::PathBuf;
use symidx_store::Store;

#[derive(clap::Args)]
pub struct Embed {
    /// A program or a shared library
    #[arg(value_name = "ELF")]
    input: PathBuf,
    /// Write a copy, and leave the input as it is
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Drop the debug info and the symbol table. Without -o, they are then gone
    #[arg(long)]
    strip: bool,
    /// Add unwind rows, for readers that cannot read .eh_frame (x86-64 and aarch64)
    #[arg(long)]
    unwind: bool,
    #[command(flatten)]
    flags: BuildFlags,
}

impl Embed {
    pub fn run(self) -> Result<()> {
        let mut options = self.flags.options()?;
        options.unwind = self.unwind;
        let output = self.output.as_deref().map(output_path);
        let warnings = symidx_store::embed(&self.input, output, self.strip, &Store::from_env(), &options);
        print_warnings(warnings.map_err(failure)?);
        Ok(())
    }
}
