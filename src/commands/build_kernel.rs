use crate::build_flags::BuildFlags;
use crate::output::{failure, output_path, print_warnings};
use anyhow::{Result, bail};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(mut_arg("debug_file", |arg| arg.hide(true)))]
pub struct BuildKernel {
    /// A kernel build tree, or its debug packages: .deb, .ddeb or .rpm files, or unpacked ones
    #[arg(required = true, value_name = "ROOT|PACKAGE")]
    roots: Vec<PathBuf>,
    /// Where to write [default: kernel.symidx]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave a bad module out, with a warning
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    flags: BuildFlags,
}

impl BuildKernel {
    pub fn run(self) -> Result<()> {
        if self.flags.search.debug_file.is_some() {
            bail!("a kernel has many debug files: use --debug-dir");
        }
        let mut options = self.flags.options()?;
        options.keep_going = self.keep_going;
        let output = self.output.as_deref().map(output_path);
        print_warnings(symidx_store::build_kernel(&self.roots, output, &options).map_err(failure)?.1);
        Ok(())
    }
}
