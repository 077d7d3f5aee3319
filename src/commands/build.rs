use crate::build_flags::BuildFlags;
use crate::output::{failure, output_path, print_warnings};
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Build {
    /// A program, library, module or debug file; it may be compressed
    #[arg(value_name = "ELF")]
    input: PathBuf,
    /// Where to write [default: the input's name plus .symidx, in this folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add unwind rows, from .eh_frame and .debug_frame (x86-64 and aarch64)
    #[arg(long)]
    unwind: bool,
    /// Add a type's size and field offsets: NAME, 'struct NAME' or NAME@FILE; may be repeated
    #[arg(long = "type", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    types: Vec<String>,
    /// Index what can be read of a damaged file, with a warning for the rest
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    flags: BuildFlags,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let mut options = self.flags.options()?;
        options.unwind = self.unwind;
        options.types = self.types;
        options.keep_going = self.keep_going;
        let output = self.output.as_deref().map(output_path);
        print_warnings(symidx_store::build_file(&self.input, output, &options).map_err(failure)?.1);
        Ok(())
    }
}
