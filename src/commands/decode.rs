use crate::messages;
use crate::source_flags::SourceFlags;
use crate::target::{DebugSearch, LayoutFlags, root_folder, target_parser};
use anyhow::{Context, Result, anyhow};
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::PathBuf;
use symidx_base::output::make_private;
use symidx_symbolizer::{Error, ModuleFiles, Target};
use symidx_trace::decode::{Decoder, Input, Options, StreamError};

#[derive(clap::Args)]
pub struct Decode {
    /// An index, an ELF file, build-id:HEX, pid:N or kernel [default: the files, or the kernel, that the text names]
    #[arg(value_parser = target_parser())]
    target: Option<Target>,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Recover the KASLR slide from the function pointers in the text, which is read twice
    #[arg(long)]
    infer_slide: bool,
    /// Numbers in stacks and pointer fields are offsets from the kernel's _stext
    #[arg(long, conflicts_with = "infer_slide")]
    relative: bool,
    /// Seek kernel modules under DIR first, such as out-of-tree ones; may be repeated
    #[arg(long, value_name = "DIR")]
    modules: Vec<PathBuf>,
    /// A saved /proc/PID/maps, for a program's frames that have only a run-time address
    #[arg(long, value_name = "FILE")]
    maps: Option<PathBuf>,
    /// Where the files of the crashed program's machine or container are
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Keep the kernel's source folder in paths
    #[arg(long)]
    full_paths: bool,
    #[command(flatten)]
    source: SourceFlags,
    /// Disassemble each Code: line, and mark the trapping instruction
    #[arg(long)]
    code: bool,
    /// Print one JSON object for each line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: DebugSearch,
}

impl Decode {
    pub fn run(self) -> Result<()> {
        let mut options = Options::default();
        options.json = self.json;
        options.full_paths = self.full_paths;
        options.relative = self.relative;
        options.infers_slide = self.infer_slide;
        options.source = self.source.folders()?;
        options.code = self.code;
        options.maps = self.maps.clone();
        options.root = root_folder(self.root.as_deref())?;
        let open = self.search.open_options(self.layout.read()?);
        let (mut indexer, held) = self.search.indexer_for(self.target.as_ref());
        indexer.module_files = ModuleFiles::under(&self.modules)?;
        let decoder = Decoder::open(self.target.as_ref(), open, indexer, options);
        messages::clear_progress();
        let mut decoder = decoder.map_err(|error| match (error, &self.target) {
            // A TARGET that is no program or index is most likely the log.
            (Error::Unsuitable(why), Some(Target::File(_))) => {
                anyhow!("{why}; a log to decode goes on standard input")
            }
            (error, _) => error.into(),
        })?;
        if matches!(self.target, Some(Target::Process(_))) {
            decoder.on_use(move |module| held.release(module));
        }
        self.filter(decoder)
    }

    fn filter(&self, mut decoder: Decoder) -> Result<()> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned().context("standard input")?);
        let mut is_stored = file.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        let mut inferred = Ok(());
        if self.infer_slide {
            if !is_stored {
                file = spool(file)?;
                is_stored = true;
            }
            let start = file.stream_position()?;
            inferred = decoder.infer_slide(Input::stored(file.try_clone()?)?).context("standard input")?.map(
                |found| {
                    messages::note(format_args!(
                        "inferred the slide {:#x} from {} distinct function pointers",
                        found.slide, found.pointers
                    ));
                },
            );
            file.seek(io::SeekFrom::Start(start))?;
        }
        let input = if is_stored { Input::stored(file) } else { Input::live(file) }?;
        // Standard output's own buffer would search every block for its last line end.
        let mut out = File::from(io::stdout().as_fd().try_clone_to_owned().context("standard output")?);
        // A run-time address beside its name gives the slide away.
        if (self.infer_slide || !self.layout.layout.is_empty() || self.target == Some(Target::Kernel))
            && !self.relative
        {
            make_private(&out).map_err(|cause| cause.at("standard output"))?;
        }
        let summary = decoder.run(input, &mut out).map_err(|error| match error {
            StreamError::Read(error) => anyhow!(error).context("standard input"),
            StreamError::Write(error) => anyhow!(error).context("standard output"),
            error => error.into(),
        })?;
        if !summary.has_decoded && !summary.has_warned && inferred.is_ok() {
            let target = if self.target.is_some() {
                "the target"
            } else {
                "a kernel, and no crash's frame that lacks its line; for a program's addresses, give it as TARGET"
            };
            messages::warning(format_args!("nothing was decoded: the text has no place in {target}"));
        }
        // The text has been passed on regardless, since a pipe cannot be read again.
        inferred.context("cannot infer the slide")
    }
}

/// Copies a pipe to a file that has no name, and so cannot be left behind.
fn spool(mut pipe: File) -> Result<File> {
    let mut copy = || -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut pipe, &mut file)?;
        file.rewind()?;
        Ok(file)
    };
    copy().with_context(|| format!("cannot keep standard input in {}", std::env::temp_dir().display()))
}
