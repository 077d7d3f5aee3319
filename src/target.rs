//! What TARGET and `--layout` name.

use crate::build_flags::DebugSearch;
use crate::messages;
use anyhow::{Context, Result, anyhow, bail};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_builder::Input;
use symidx_reader::OpenError;
use symidx_symbolizer::internal::{FileSpace, Space, index_symbol_list};
use symidx_symbolizer::kernel::{Kernel, Layout};
use symidx_symbolizer::{BuildId, Config, Indexed, Indexer, Miss, Module, Symbolizer};

pub const TARGET_HELP: &str = "An index, an ELF file, build-id:HEX, pid:N or kernel";

#[derive(Clone, Debug)]
pub enum TargetName {
    File(PathBuf),
    BuildId(BuildId),
    Process(u32),
    Kernel,
}

impl TargetName {
    pub fn parser() -> impl clap::builder::TypedValueParser<Value = Self> {
        clap::builder::TypedValueParser::try_map(
            clap::builder::OsStringValueParser::new(),
            |name: OsString| {
                let text = name.to_str().unwrap_or_default();
                Ok::<_, anyhow::Error>(match text.split_once(':') {
                    Some(("build-id", hex)) => Self::BuildId(hex.parse()?),
                    Some(("pid", pid)) => Self::Process(pid.parse().context("a PID is a number")?),
                    _ if text == "kernel" => Self::Kernel,
                    _ => Self::File(name.into()),
                })
            },
        )
    }
}

#[derive(clap::Args, Default)]
pub struct LayoutFlags {
    /// Where the kernel was loaded: a snapshot, log, trace or kallsyms file, SYMBOL=ADDRESS or [MODULE]=ADDRESS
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

pub fn indexer(search: &DebugSearch) -> Indexer {
    let mut indexer = Indexer::from_env();
    indexer.debug_dirs.clone_from(&search.debug_dir);
    indexer.on_warning = Some(Arc::new(|warning| messages::warning(warning)));
    indexer
}

/// Opens an index, or indexes an ELF file or a symbol list.
pub fn open_file(path: &Path, search: &DebugSearch) -> Result<Indexed> {
    match Indexed::open(path) {
        Ok(index) => return Ok(index),
        // Files under /proc cannot be mapped; any other failure will recur below.
        Err(OpenError::Format(symidx_reader::Error::NotAnIndex) | OpenError::Io(_)) => {}
        Err(error) => bail!("{}: {error}", path.display()),
    }
    let input = Input::open(path)?;
    if let Some(bytes) = index_symbol_list(&input)? {
        return Ok(Indexed::from_bytes(&bytes)?);
    }
    let indexed = indexer(search).by_file(&input, &search.options());
    messages::clear_progress();
    indexed.map_err(|error| match error.cause {
        symidx_builder::Cause::NotElf => {
            anyhow!("{}: not an ELF file or a symidx index", error.path.display())
        }
        _ => error.into(),
    })
}

pub enum Target {
    File(FileSpace),
    Kernel(Kernel),
    RunningKernel(Symbolizer),
    Process(Symbolizer, u32),
}

impl Target {
    pub fn open(name: &TargetName, search: &DebugSearch, layout: Option<Layout>) -> Result<Self> {
        let indexer = indexer(search);
        let symbolizer = || Symbolizer::new(Config::new(indexer.clone()));
        Ok(match (name, layout) {
            (TargetName::Process(_), Some(_)) => {
                bail!("--layout describes a kernel, and the target is a process")
            }
            (TargetName::Process(pid), None) => Self::Process(symbolizer(), *pid),
            (TargetName::Kernel, None) => Self::RunningKernel(symbolizer()),
            (TargetName::Kernel, Some(layout)) => {
                Self::Kernel(Kernel::find(&with_running_kernel(layout), &indexer))
            }
            (TargetName::BuildId(id), None) => Self::File(symbolizer().module(id).into()),
            (TargetName::BuildId(id), Some(layout)) => {
                Self::Kernel(Kernel::of_found(&layout, indexer.by_build_id(id), &indexer))
            }
            (TargetName::File(path), None) => {
                Self::File(Arc::new(Module::from(open_file(path, search)?)).into())
            }
            (TargetName::File(path), Some(layout)) => {
                Self::Kernel(Kernel::new(&layout, open_file(path, search)?, &indexer))
            }
        })
    }

    /// Calls `query` with the target as it is now. `Err` if it is a process that cannot be read.
    pub fn with_space<T>(&self, query: impl FnOnce(&dyn Space, Option<&Kernel>) -> T) -> Result<T, Miss> {
        Ok(match self {
            Self::File(space) => query(space, None),
            Self::Kernel(kernel) => query(kernel, Some(kernel)),
            Self::RunningKernel(symbolizer) => {
                let kernel = symbolizer.kernel();
                query(&*kernel, Some(&kernel))
            }
            Self::Process(symbolizer, pid) => query(&symbolizer.process(*pid)?, None),
        })
    }

    /// As [`with_space`](Self::with_space), for commands that have nothing to say without symbols.
    pub fn with_symbols<T>(&self, query: impl FnOnce(&dyn Space) -> Result<T>) -> Result<T> {
        self.with_space(|space, kernel| {
            let all_missing = space.modules().iter().all(|module| module.miss().is_some());
            match space.modules().first().and_then(|module| module.miss()).filter(|_| all_missing) {
                Some(miss) => Err(kernel.and_then(Kernel::unavailable).unwrap_or(miss).clone().into()),
                None => query(space),
            }
        })?
    }
}

/// A layout that does not say which kernel it is of is of the running one.
fn with_running_kernel(mut layout: Layout) -> Layout {
    if layout.build_id.is_none() && layout.release.is_none() {
        let running = Layout::from_root(Path::new("/"));
        (layout.build_id, layout.release) = (running.build_id, running.release);
        // The addresses may be of another boot, unless they are given against this one.
        if layout.text_delta.is_some() && layout.slide.is_none() {
            (layout.slide, layout.unavailable) = (running.slide, running.unavailable);
        }
    }
    layout
}
