use crate::build_flags::{BuildFlags, check_output, write_output};
use anyhow::Result;
use std::path::PathBuf;
use symidx_builder::Input;
use symidx_symbolizer::index_symbol_list;

#[derive(clap::Args)]
pub struct Build {
    /// A program, library, module or debug file; it may be compressed
    #[arg(value_name = "ELF")]
    input: PathBuf,
    /// Where to write [default: the input's name plus .symidx, in this folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    flags: BuildFlags,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let output = self.output.unwrap_or_else(|| {
            [self.input.file_name().unwrap_or_default(), "symidx".as_ref()].join(".".as_ref()).into()
        });
        check_output(&output, [&self.input].into_iter().chain(&self.flags.search.debug_file))?;
        let input = Input::open(&self.input)?;
        if let Some(bytes) = index_symbol_list(&input)? {
            return write_output(&output, &bytes, &[]);
        }
        let built = symidx_builder::build(&input, &self.flags.options()?)?;
        write_output(&output, &built.bytes, &built.warnings)
    }
}
