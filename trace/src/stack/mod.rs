//! The stacks of all of a program's threads, from its core or while it runs.
//!
//! ```no_run
//! use symidx_symbolizer::{Config, Indexer, Symbolizer, Target};
//! use symidx_trace::stack::{Options, Threads};
//!
//! let mut indexer = Indexer::from_env();
//! indexer.wants_calls = true; // for the frames that tail calls have hidden
//! let symbolizer = Symbolizer::new(Config::for_scripts(indexer));
//! print!("{}", Threads::read(&symbolizer, &Target::parse("core")?, &Options::default())?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod signal;

mod walk;

mod report;

mod text;

mod naming;

mod core;
mod live;

pub use report::{Frame, FrameKind, Thread, Threads};

use naming::Namer;
use std::path::PathBuf;
use symidx_symbolizer::source::SourceFolders;
use symidx_symbolizer::{Error, Spelling, Symbolizer, Target};

/// How to read and write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where the files of a core's machine or container are.
    pub root: Option<PathBuf>,
    /// Give each frame its source text, from these folders.
    pub source: Option<SourceFolders>,
    /// How names are written; demangled by default.
    pub spelling: Spelling,
}

impl Default for Options {
    fn default() -> Self {
        Self { root: None, source: None, spelling: Spelling::Demangled }
    }
}

impl Threads {
    /// `target` is a core, which may be compressed, or a process.
    pub fn read(symbolizer: &Symbolizer, target: &Target, options: &Options) -> Result<Self, Error> {
        let symbolizer = &symbolizer.waiting();
        let mut namer = Namer::new(options.spelling, options.source.clone());
        let threads = match target {
            Target::File(path) => core::read(symbolizer, path, options.root.as_deref(), &mut namer)?,
            Target::Process(_) if options.root.is_some() => {
                return Err(Error::Unsuitable(
                    "a root is for a core; a process's own is found by itself".into(),
                ));
            }
            Target::Process(pid) => live::read(symbolizer, *pid, &mut namer)?,
            _ => return Err(Error::Unsuitable("only a program's core, or pid:N, has threads".into())),
        };
        Ok(Self { threads, warnings: namer.into_warnings() })
    }
}
