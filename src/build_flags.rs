//! Flags that the commands which build indexes share.

use crate::target::DebugSearch;
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStringExt;
use symidx_builder::{Options, PathMap};

#[derive(clap::Args)]
pub struct PathFlags {
    /// Remove PREFIX from the source paths that start with it
    #[arg(long, value_name = "PREFIX")]
    strip_prefix: Vec<OsString>,
    /// Replace the prefix FROM of source paths with TO
    #[arg(long, value_name = "FROM=TO", value_parser = parse_map)]
    remap_path: Vec<PathMap>,
}

fn parse_map(text: &str) -> Result<PathMap, &'static str> {
    text.split_once('=').map(|(from, to)| PathMap::new(from, to)).ok_or("expected FROM=TO")
}

impl PathFlags {
    pub fn maps(&self) -> Vec<PathMap> {
        let stripped = self.strip_prefix.iter().map(|prefix| PathMap::new(prefix.clone().into_vec(), ""));
        self.remap_path.iter().cloned().chain(stripped).collect()
    }
}

#[derive(clap::Args)]
pub struct BuildFlags {
    #[command(flatten)]
    pub search: DebugSearch,
    #[command(flatten)]
    paths: PathFlags,
    /// Leave columns out, for a smaller index
    #[arg(long)]
    no_columns: bool,
    /// Leave out columns and most data symbols, for the smallest index
    #[arg(long)]
    slim: bool,
    /// Add calls, for the frames that tail calls hide and for `find --probe`
    #[arg(long)]
    calls: bool,
    /// Pick the kernel with this `uname -r`, or name a kernel or module that does not record one
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    release: Option<String>,
    /// Use N threads [default: one for each CPU]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl BuildFlags {
    /// Also sizes the thread pool.
    pub fn options(&self) -> Result<Options<'static>> {
        const MAX_THREADS: usize = 256;
        if let Some(jobs) = self.jobs {
            symidx_builder::start_threads(jobs.get().min(MAX_THREADS));
        }
        let mut options = self.search.build_options();
        options.no_columns = self.no_columns;
        options.calls = self.calls;
        options.slim = self.slim;
        options.release.clone_from(&self.release);
        options.path_maps = self.paths.maps();
        Ok(options)
    }
}
