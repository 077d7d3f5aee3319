use crate::output::write_output;
use crate::target::{DebugSearch, LayoutFlags};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use symidx_trace::pprof::{self, Options};

#[derive(clap::Args)]
pub struct Pprof {
    /// A pprof profile, compressed with gzip or not
    profile: PathBuf,
    /// Where to write the completed profile; it may be PROFILE
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Callers' addresses point after their calls: look up the calls
    #[arg(long)]
    return_address: bool,
    /// Keep functions' names mangled
    #[arg(long)]
    no_demangle: bool,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Also search DIR for debug info, before /usr/lib/debug
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

impl Pprof {
    pub fn run(self) -> Result<()> {
        let search = DebugSearch { debug_dir: self.debug_dir, ..DebugSearch::default() };
        let mut options = Options::new(search.indexer());
        options.layout = self.layout.read()?;
        options.return_addresses = self.return_address;
        options.demangle = !self.no_demangle;
        let complete = || pprof::symbolize(BufReader::new(File::open(&self.profile)?), &options);
        let completed = complete().with_context(|| self.profile.display().to_string())?;
        write_output(&self.output, &completed.bytes, completed.warnings)
    }
}
