//! The arguments that ask for source text.

use anyhow::{Context, Result};
use std::path::PathBuf;
use symidx_symbolizer::source::SourceFolders;

#[derive(clap::Args)]
pub struct SourceFlags {
    /// Show each frame's line of source, reading only under DIR, or in that tarball or source package. It may be repeated
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    /// Also show N lines of source on each side
    #[arg(long, value_name = "N", requires = "source", value_parser = clap::value_parser!(u32).range(..=i64::from(SourceFolders::MAX_CONTEXT)))]
    context: Option<u32>,
}

impl SourceFlags {
    pub fn folders(&self) -> Result<Option<SourceFolders>> {
        let open = || SourceFolders::new(&self.source, self.context.unwrap_or(0)).context("--source");
        (!self.source.is_empty()).then(open).transpose()
    }
}
