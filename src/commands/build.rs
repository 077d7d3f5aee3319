use crate::build_flags::BuildFlags;
use crate::output::{check_output, write_output};
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use std::path::PathBuf;
use symidx_builder::Input;
use symidx_builder::internal::{check_list_options, default_output};
use symidx_symbolizer::kernel::index_symbol_list;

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
        let output = self.output.unwrap_or_else(|| default_output(&self.input));
        check_output(&output, [&self.input].into_iter().chain(&self.flags.search.debug_file))?;
        let input = Input::open(&self.input)?;
        let mut options = self.flags.options()?;
        (options.unwind, options.types) = (self.unwind, self.types);
        options.keep_going = self.keep_going;
        if let Some(bytes) = index_symbol_list(&input)? {
            check_list_options(&self.input, &options)?;
            return write_output(&output, &bytes, []);
        }
        let built = symidx_builder::build(&input, &options)?;
        write_output(&output, &built.bytes, built.typed_warnings.iter().map(Into::into))
    }
}
