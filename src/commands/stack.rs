use crate::held_warnings::HeldWarnings;
use crate::messages;
use crate::source_flags::SourceFlags;
use crate::style::{Style, print_json};
use crate::target::{DebugSearch, root_folder, target_parser};
use anyhow::Result;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use symidx_symbolizer::{Config, Symbolizer, Target};
use symidx_trace::stack::{Options, Threads};

#[derive(clap::Args)]
pub struct Stack {
    /// A program's core, which may be compressed, or - for one on standard input; or pid:N
    #[arg(value_name = "CORE|pid:N", value_parser = target_parser())]
    target: Target,
    /// Where the files of the core's machine or container are
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    source: SourceFlags,
    /// Also search DIR for debug info, before /usr/lib/debug
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

impl Stack {
    pub fn run(self) -> Result<()> {
        let mut options = Options::default();
        options.root = root_folder(self.root.as_deref())?;
        options.source = self.source.folders()?;
        options.spelling = self.style.spelling();
        let target = match self.target {
            Target::File(path) if path == Path::new("-") => Target::File("/dev/stdin".into()),
            Target::File(path)
                if !path.exists() && path.to_str().is_some_and(|it| it.parse::<u32>().is_ok()) =>
            {
                anyhow::bail!("{0}: no such file; for a process, write pid:{0}", path.display())
            }
            target => target,
        };
        let mut indexer = DebugSearch { debug_dir: self.debug_dir, debug_file: None }.indexer();
        indexer.wants_calls = true;
        let held = HeldWarnings::of(&mut indexer);
        let read = Threads::read(&Symbolizer::new(Config::for_scripts(indexer)), &target, &options);
        messages::clear_progress();
        let read = read?;
        held.summed_up().iter().chain(&read.warnings).for_each(messages::warning);
        let mut out = BufWriter::new(io::stdout().lock());
        if self.style.json {
            read.threads.iter().try_for_each(|thread| print_json(&mut out, thread))?;
        } else {
            write!(out, "{read}")?;
        }
        Ok(out.flush()?)
    }
}
