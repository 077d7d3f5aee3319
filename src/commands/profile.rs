use crate::held_warnings::HeldWarnings;
use crate::output::{self, Output, Readers, failure, output_path, print_warnings};
use crate::target::{DebugSearch, LayoutFlags};
use crate::{flame_graph, messages};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_symbolizer::kernel::Layout;
use symidx_trace::profile::{self, Options, Style, Weighing};

#[derive(clap::Args)]
pub struct Profile {
    /// perf.data, the text of `perf script`, or bpftrace's maps of stacks; - for standard input
    recording: PathBuf,
    /// What to write [default: by the ending of -o, or else folded]
    #[arg(long)]
    format: Option<Format>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add FILE:LINE to each frame
    #[arg(long)]
    lines: bool,
    /// Keep C++ functions' parameters and template arguments
    #[arg(long)]
    full_names: bool,
    /// Show this event, or this map of bpftrace's; may be repeated for those that count the same [default: the first]
    #[arg(short, long, value_name = "NAME")]
    event: Vec<String>,
    /// What a stack weighs [default: period, or samples if all have one period]
    #[arg(long)]
    weight: Option<Weight>,
    /// Only the samples of these processes or threads
    #[arg(short, long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only the samples of threads with these names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    comm: Vec<String>,
    /// Only the samples between these seconds, as `perf script` prints them; either may be left out
    #[arg(long, value_name = "START,END", value_parser = parse_time)]
    time: Option<RangeInclusive<u64>>,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Also search DIR for debug info, before /usr/lib/debug
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each distinct stack
    Folded,
    /// An SVG file, with zoom and search
    Flamegraph,
    /// pprof's protobuf, compressed with gzip
    Pprof,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Weight {
    /// How much of the event its samples stand for
    Period,
    /// How many samples it has
    Samples,
}

fn parse_time(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let bound = |text: &str, default| {
        if text.trim().is_empty() { Some(default) } else { Layout::parse_time(text.trim()) }
    };
    let range = text.split_once(',').and_then(|(start, end)| Some(bound(start, 0)?..=bound(end, u64::MAX)?));
    range.filter(|range| !range.is_empty()).ok_or("expected seconds, such as 1041.5,1043")
}

impl Profile {
    pub fn run(self) -> Result<()> {
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let format = self.format.unwrap_or(match output.extension().and_then(|it| it.to_str()) {
            Some("svg") => Format::Flamegraph,
            Some("gz" | "pb" | "pprof") => Format::Pprof,
            _ => Format::Folded,
        });
        if format != Format::Folded && output == Path::new("-") && io::stdout().is_terminal() {
            bail!("not writing that to a terminal: use -o");
        }
        let recording =
            if self.recording == Path::new("-") { Path::new("/dev/stdin") } else { &self.recording };
        let inputs = [recording].into_iter().chain(self.layout.layout.iter().map(PathBuf::as_path));
        let written = if format == Format::Pprof { output::Format::Pprof } else { output::Format::Text };
        let output = Output::new(output_path(output), written, inputs).map_err(failure)?;

        let mut options = Options::new(
            DebugSearch { debug_dir: self.debug_dir.clone(), ..DebugSearch::default() }.indexer(),
        );
        let held = HeldWarnings::of(&mut options.indexer);
        options.layout = self.layout.read()?;
        options.weighing = self.weight.map(|weight| match weight {
            Weight::Period => Weighing::Period,
            Weight::Samples => Weighing::Samples,
        });
        options.filter.events = self.event.clone();
        options.filter.pids = self.pid.clone();
        options.filter.commands = self.comm.clone();
        options.filter.time = self.time.clone();
        options.on_read = Some(Arc::new(messages::finish_steps));
        let name = if self.recording == Path::new("-") {
            "standard input".into()
        } else {
            self.recording.display().to_string()
        };
        let read = self.open().and_then(|file| Ok(profile::read(file, &options)?));
        messages::clear_progress();
        let profile = read.context(name.clone())?;

        let mut style = Style::default();
        style.lines = self.lines;
        style.full_names = self.full_names;
        let bytes = match format {
            Format::Folded => {
                let mut text = Vec::new();
                profile.folded(style).try_for_each(|(stack, weight)| writeln!(text, "{stack} {weight}"))?;
                text
            }
            Format::Flamegraph => flame_graph::draw(&profile, style, &name)?,
            Format::Pprof => profile.to_pprof()?,
        };
        let written = output.write(&bytes, Readers::Usual);
        // What cost samples their names is said first.
        print_warnings([profile.warnings(), &held.summed_up()].concat());
        written.map_err(failure)
    }

    fn open(&self) -> Result<File> {
        let file = match self.recording == Path::new("-") {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(&self.recording)?,
        };
        let found = file.metadata()?;
        if found.is_dir() {
            bail!("a folder; for one from `perf record --threads`, give `perf script`'s text instead");
        }
        messages::start_reading(found.len());
        Ok(file)
    }
}
