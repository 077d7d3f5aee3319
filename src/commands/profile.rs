use crate::held_warnings::HeldWarnings;
use crate::messages;
use crate::output::{self, Output, Readers, failure, output_path, print_warnings};
use crate::source_flags::SourceFlags;
use crate::target::{DebugSearch, LayoutFlags};
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_symbolizer::kernel::Layout;
use symidx_symbolizer::source::SourceReader;
use symidx_symbolizer::{Warning, WarningKind};
use symidx_trace::profile::{self, Options, Style, Weighing};

const DEFAULT_RECORDING: &str = "perf.data";

#[derive(clap::Args)]
pub struct Profile {
    /// perf.data, the text of `perf script` or bpftrace, folded stacks, or a pprof profile; - for standard input
    #[arg(default_value = DEFAULT_RECORDING)]
    recording: PathBuf,
    /// What to write [default: by the ending of -o, or else folded]
    #[arg(long)]
    format: Option<Format>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show what has changed since this recording, which may be of another build
    #[arg(long, value_name = "RECORDING")]
    base: Option<PathBuf>,
    /// Scale the base to the same total, to compare recordings of different lengths
    #[arg(long, requires = "base")]
    normalize: bool,
    /// Show the time for which threads waited, from sched:sched_switch or `perf record --off-cpu`
    #[arg(long, conflicts_with = "event")]
    off_cpu: bool,
    /// Add FILE:LINE to each frame; with --format top, a row for each line
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    source: SourceFlags,
    /// Keep C++ functions' parameters and template arguments
    #[arg(long)]
    full_names: bool,
    /// Hide inlined calls
    #[arg(long)]
    no_inline: bool,
    /// Start each stack from its innermost frame, to see who calls a function
    #[arg(long)]
    reverse: bool,
    /// The graph's title [default: the recording's name]
    #[arg(long)]
    title: Option<String>,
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
    /// Where the recorded machine's or container's files are, as for perf's --symfs
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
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
    /// A table of functions, with their self and total weights
    Top,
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

impl Format {
    /// `None` if the name is of no format, or of plain text.
    fn of_name(path: &Path) -> Result<Option<Self>> {
        let ending = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let inner = ending(path.file_stem().unwrap_or_default().as_ref());
        Ok(match (&*inner, &*ending(path)) {
            (_, "" | "txt" | "text" | "out" | "log") => None,
            (_, "folded" | "collapsed" | "stacks") => Some(Self::Folded),
            (_, "svg") => Some(Self::Flamegraph),
            (_, "pb" | "pprof" | "prof") => Some(Self::Pprof),
            (inner, "gz") if !["svg", "folded", "txt", "json", "html", "tar"].contains(&inner) => {
                Some(Self::Pprof)
            }
            _ => bail!(
                "{}: symidx writes no such format; end the name with .svg, .folded or .pb.gz, or give --format",
                path.display()
            ),
        })
    }
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

fn name_of(recording: &Path) -> String {
    if is_standard(recording) { "standard input".into() } else { recording.display().to_string() }
}

impl Profile {
    pub fn run(self) -> Result<()> {
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let mut sources = self.source.folders()?.map(SourceReader::new);
        let format = self.format(output, sources.is_some())?;
        let recordings = [&self.recording].into_iter().chain(&self.base);
        ensure!(
            recordings.clone().filter(|it| is_standard(it)).count() < 2,
            "only one recording can be standard input"
        );
        let inputs = recordings.map(|it| if is_standard(it) { Path::new("/dev/stdin") } else { it });
        let inputs = inputs.chain(self.layout.layout.iter().map(PathBuf::as_path));
        let written = if format == Format::Pprof { output::Format::Pprof } else { output::Format::Text };
        let output = Output::new(output_path(output), written, inputs).map_err(failure)?;

        let mut options = self.options()?;
        let held = HeldWarnings::of(&mut options.indexer);
        let profile = self.read(&self.recording, &options)?;
        let base = self
            .base
            .as_ref()
            .map(|path| self.read(path, &options).map(|base| (name_of(path), base)))
            .transpose()?;

        let mut style = Style::default();
        style.lines = self.lines || sources.is_some();
        style.full_names = self.full_names;
        style.reverse = self.reverse;
        let view = || {
            let Some((name, base)) = &base else { return Ok(profile.view(style)) };
            let mut view = profile.compared_with(base, style).context(name.clone())?;
            if self.normalize {
                view.normalize();
            }
            anyhow::Ok(view)
        };
        let write = |bytes: &[u8]| output.write(bytes, Readers::Usual);
        let written = match format {
            Format::Folded => {
                view().map(|view| output.write_text(Readers::Usual, |file| view.write_folded(file)))?
            }
            Format::Flamegraph => {
                let against = base.as_ref().map(|(name, _)| format!(" against {name}")).unwrap_or_default();
                write(
                    view()?
                        .flame_graph(&self.title.clone().unwrap_or(name_of(&self.recording) + &against))
                        .as_bytes(),
                )
            }
            Format::Top => write(view()?.top(sources.as_mut()).as_bytes()),
            Format::Pprof => write(&profile.to_pprof()?),
        };
        // What cost samples their names is said first.
        let mut warnings = profile.warnings().to_vec();
        if let Some((name, base)) = &base {
            if profile.measure().event.is_empty() != base.measure().event.is_empty() && !self.normalize {
                let doubt =
                    "only one recording says what its weights count; if the rates differ, give --normalize";
                warnings.push(Warning::new(WarningKind::Mismatch, doubt));
            }
            warnings.extend(
                base.warnings()
                    .iter()
                    .map(|it| Warning::new(it.kind, format_args!("{name}: {}", it.message))),
            );
        }
        warnings.extend(sources.iter_mut().flat_map(SourceReader::take_warnings));
        print_warnings([warnings, held.summed_up()].concat());
        // Exiting frees it sooner.
        std::mem::forget(profile);
        written.map_err(failure)
    }

    fn format(&self, output: &Path, has_source: bool) -> Result<Format> {
        let named = if self.format.is_some() { self.format } else { Format::of_name(output)? };
        let format = named.unwrap_or(if has_source { Format::Top } else { Format::Folded });
        let is_text = matches!(format, Format::Folded | Format::Top);
        ensure!(
            is_text || !is_standard(output) || !io::stdout().is_terminal(),
            "not writing that to a terminal: use -o"
        );
        ensure!(!has_source || format == Format::Top, "--source is for --format top");
        ensure!(self.title.is_none() || format == Format::Flamegraph, "--title is for a flame graph");
        ensure!(
            !self.reverse || matches!(format, Format::Flamegraph | Format::Folded),
            "--reverse is for a flame graph or folded stacks"
        );
        ensure!(
            self.base.is_none() || format != Format::Pprof,
            "--base is not for pprof, which has its own -diff_base"
        );
        Ok(format)
    }

    fn options(&self) -> Result<Options> {
        let search = DebugSearch { debug_dir: self.debug_dir.clone(), ..DebugSearch::default() };
        let mut options = Options::new(search.indexer());
        options.layout = self.layout.read()?;
        options.root = crate::target::root_folder(self.root.as_deref())?;
        options.off_cpu = self.off_cpu;
        options.weighing = self.weight.map(|weight| match weight {
            Weight::Period => Weighing::Period,
            Weight::Samples => Weighing::Samples,
        });
        options.filter.events = self.event.clone();
        options.filter.pids = self.pid.clone();
        options.filter.commands = self.comm.clone();
        options.filter.time = self.time.clone();
        options.on_read = Some(Arc::new(messages::finish_steps));
        Ok(options)
    }

    fn read(&self, path: &Path, options: &Options) -> Result<profile::Profile> {
        let read = || {
            if is_standard(path) {
                let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
                messages::start_reading(file.metadata()?.len());
                return profile::read(file, options);
            }
            let found = path.metadata()?;
            messages::start_reading(if found.is_file() { found.len() } else { 0 });
            profile::read_path(path, options)
        };
        let read = read();
        messages::clear_progress();
        if read.is_err() && path == Path::new(DEFAULT_RECORDING) && !path.exists() {
            bail!("no {DEFAULT_RECORDING} here: name a recording, or - for standard input");
        }
        let mut profile = read.context(name_of(path))?;
        if self.no_inline {
            profile.hide_inlined_calls();
        }
        Ok(profile)
    }
}
