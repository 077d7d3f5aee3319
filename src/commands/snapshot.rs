use crate::messages;
use anyhow::{Context, Result, bail};
use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use symidx_symbolizer::Store;
use symidx_symbolizer::kernel::Layout;

#[derive(clap::Args)]
pub struct Snapshot {
    /// Read a saved copy of proc and sys from this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Record offsets from _stext. Those of modules and BPF programs still narrow down the KASLR slide
    #[arg(long)]
    relative: bool,
    /// Leave out modules, BPF programs and trampolines. With --relative, this reveals nothing of the slide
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
        let mut layout = Layout::running(&self.root)?;
        if !self.all_names {
            layout.drop_indexed_names(&Store::from_env());
        }
        if self.no_modules {
            layout.drop_modules();
        }
        if self.relative {
            layout = layout.into_relative().context("kallsyms has no _stext")?;
            if layout.has_modules() {
                messages::warning(
                    "the offsets of modules, BPF programs and trampolines narrow down the KASLR slide; \
                     add --no-modules for a snapshot that reveals nothing of it",
                );
            }
        }
        let bytes = if self.binary { layout.to_binary()? } else { layout.to_json()? };
        match self.output.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => Ok(symidx_base::output::write_atomically(path, &bytes, 0o600)?),
            None if self.binary && io::stdout().is_terminal() => {
                bail!("not writing a binary snapshot to a terminal: use -o")
            }
            None => {
                // The shell made the file, if it is one, and did not know that it is secret.
                let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
                if out.metadata()?.is_file() && out.set_permissions(Permissions::from_mode(0o600)).is_err() {
                    messages::warning(
                        "could not make the output private, and a snapshot reveals the KASLR slide",
                    );
                }
                Ok(out.write_all(&bytes)?)
            }
        }
    }
}
