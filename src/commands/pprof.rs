use crate::held_warnings::HeldWarnings;
use crate::output::{Format, Output, Readers, failure, output_path, print_warnings};
use crate::target::{DebugSearch, LayoutFlags};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use symidx_trace::pprof::{self, Callers, Options};

#[derive(clap::Args)]
pub struct Pprof {
    /// A pprof profile, compressed with gzip or not
    profile: PathBuf,
    /// Where to write the completed profile; it may be PROFILE
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Take every caller's address to point after its call, whatever the code before it is
    #[arg(long)]
    return_address: bool,
    /// Look callers' addresses up as they are
    #[arg(long, conflicts_with = "return_address")]
    exact_addresses: bool,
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
        // The completed profile has all that the input has, so it may take its place.
        let output =
            Output::new(output_path(&self.output), Format::Pprof, &self.layout.layout).map_err(failure)?;
        let search = DebugSearch { debug_dir: self.debug_dir, ..DebugSearch::default() };
        let mut options = Options::new(search.indexer());
        let held = HeldWarnings::of(&mut options.indexer);
        options.layout = self.layout.read()?;
        if self.return_address {
            options.callers = Callers::ReturnAddresses;
        } else if self.exact_addresses {
            options.callers = Callers::Exact;
        }
        options.demangle = !self.no_demangle;
        options.written_at =
            self.profile.metadata().ok().filter(|it| it.is_file()).and_then(|it| it.modified().ok());
        let complete = || pprof::symbolize(BufReader::new(File::open(&self.profile)?), &options);
        let completed = complete().with_context(|| self.profile.display().to_string())?;
        output.write(&completed.bytes, Readers::given(completed.reveals_slide)).map_err(failure)?;
        // The file's time stands in for the profile's, and must not make a later build look old enough.
        let is_file = self.output != Path::new("-") && self.output.is_file();
        if let Some(time) = options.written_at.filter(|_| is_file && !completed.has_time) {
            let _ = File::open(&self.output).and_then(|file| file.set_modified(time));
        }
        print_warnings([completed.warnings, held.summed_up()].concat());
        Ok(())
    }
}
