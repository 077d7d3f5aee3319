//! The arguments that name a target, and say where it was loaded and where its debug info is.

use crate::held_warnings::HeldWarnings;
use crate::messages;
use anyhow::{Context, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_symbolizer::kernel::Layout;
use symidx_symbolizer::{Config, Indexer, LogLevel, OpenOptions, Space, Symbolizer, Target};

pub const TARGET_HELP: &str = "An index, an ELF file, build-id:HEX, pid:N or kernel";

pub fn target_parser() -> impl TypedValueParser<Value = Target> {
    OsStringValueParser::new().try_map(Target::parse)
}

/// The folder that `--root` names.
pub fn root_folder(root: Option<&Path>) -> Result<Option<PathBuf>> {
    root.map(|root| symidx_base::rooted::folder(root).with_context(|| format!("--root {}", root.display())))
        .transpose()
}

#[derive(clap::Args, Default)]
pub struct LayoutFlags {
    /// Where the kernel was loaded: a snapshot, log, trace, trace.dat, perf.data, vmcore or kallsyms file, SYMBOL=ADDRESS or [MODULE]=ADDRESS
    #[arg(long, value_name = "FILE")]
    pub layout: Vec<PathBuf>,
}

impl LayoutFlags {
    pub fn read(&self) -> Result<Option<Layout>> {
        let mut layout = Layout::default();
        for path in &self.layout {
            layout.read_source(path).with_context(|| path.display().to_string())?;
        }
        Ok((!self.layout.is_empty()).then_some(layout))
    }
}

#[derive(clap::Args, Default)]
pub struct DebugSearch {
    /// The input's separate debug file
    #[arg(long, value_name = "FILE")]
    pub debug_file: Option<PathBuf>,
    /// Also search DIR for debug info, before /usr/lib/debug
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
}

impl DebugSearch {
    pub fn indexer(&self) -> Indexer {
        let mut indexer = Indexer::from_env();
        indexer.debug_dirs.clone_from(&self.debug_dir);
        indexer.on_log = Some(Arc::new(|entry| {
            if entry.level == LogLevel::Warning {
                messages::warning(entry.message);
            }
        }));
        indexer
    }

    pub fn symbolizer(&self) -> Symbolizer {
        Symbolizer::new(Config::for_scripts(self.indexer()))
    }

    pub fn open_options(&self, layout: Option<Layout>) -> OpenOptions {
        let mut options = OpenOptions::default();
        options.layout = layout;
        options.debug_file = self.debug_file.clone();
        options.on_progress = Some(Arc::new(messages::show_progress));
        options
    }

    pub fn build_options(&self) -> symidx_builder::Options<'static> {
        let mut options = symidx_builder::Options::default();
        options.debug_file.clone_from(&self.debug_file);
        options.debug_dirs.clone_from(&self.debug_dir);
        options.progress = Some(&messages::show_progress);
        options
    }

    /// The indexer for `target`. A process has many files, and what is wrong with one is held back until it matters.
    pub fn indexer_for(&self, target: Option<&Target>) -> (Indexer, HeldWarnings) {
        let mut indexer = self.indexer();
        let held = matches!(target, Some(Target::Process(_))).then(|| HeldWarnings::of(&mut indexer));
        (indexer, held.unwrap_or_default())
    }

    /// `time` is a moment on the layout's clock.
    pub fn open_holding(
        &self,
        target: &Target,
        layout: Option<Layout>,
        time: Option<u64>,
    ) -> Result<(Space, HeldWarnings)> {
        let (indexer, held) = self.indexer_for(Some(target));
        Ok((self.open_with(indexer, target, layout, time)?, held))
    }

    pub fn open(&self, target: &Target, layout: Option<Layout>) -> Result<Space> {
        self.open_with(self.indexer(), target, layout, None)
    }

    pub fn open_with(
        &self,
        indexer: Indexer,
        target: &Target,
        layout: Option<Layout>,
        time: Option<u64>,
    ) -> Result<Space> {
        let mut options = self.open_options(layout);
        options.time = time;
        let space = Symbolizer::new(Config::for_scripts(indexer)).open(target, &options);
        messages::clear_progress();
        Ok(space?)
    }
}
