use crate::build_flags::DebugSearch;
use crate::messages;
use crate::target::{self, LayoutFlags, Target, TargetName};
use anyhow::{Context, Result, anyhow, bail};
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use symidx_symbolizer::internal::FileSpace;
use symidx_symbolizer::kernel::{Layout, Slide};
use symidx_symbolizer::{Indexed, Module};
use symidx_trace::decode::{Decoder, Input, Options, StreamError};

#[derive(clap::Args)]
pub struct Decode {
    /// An index, an ELF file, build-id:HEX, pid:N or kernel [default: the kernel that the text or the layout names]
    #[arg(value_parser = TargetName::parser())]
    target: Option<TargetName>,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Recover the KASLR slide from the function pointers in the text, which is read twice
    #[arg(long)]
    infer_slide: bool,
    /// Numbers in stacks and pointer fields are offsets from the kernel's _stext
    #[arg(long, conflicts_with = "infer_slide")]
    relative: bool,
    /// Keep the kernel's source folder in paths
    #[arg(long)]
    full_paths: bool,
    /// Print one JSON object for each line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: DebugSearch,
}

impl Decode {
    pub fn run(self) -> Result<()> {
        let mut options = Options::default();
        (options.json, options.full_paths, options.relative) = (self.json, self.full_paths, self.relative);
        let indexer = target::indexer(&self.search);
        let layout = self.layout.read()?;
        let is_for_kernel = layout.is_some() || self.infer_slide || self.relative;

        let (bundle, layout) = match &self.target {
            None => (None, layout),
            Some(TargetName::Kernel) => self.running_kernel(layout)?,
            Some(TargetName::File(path)) => {
                let hint = |error| anyhow::anyhow!("{error:#}; a log to decode goes on standard input");
                (Some(target::open_file(path, &self.search).map_err(hint)?), layout)
            }
            Some(TargetName::BuildId(id)) => (Some(indexer.by_build_id(id)?), layout),
            Some(TargetName::Process(_)) if is_for_kernel => {
                bail!("--layout, --infer-slide and --relative describe a kernel, and the target is a process")
            }
            Some(process) => {
                return Target::open(process, &self.search, None)?.with_space(|space, _| {
                    self.filter(Decoder::for_space(space, indexer.on_warning, options))
                })?;
            }
        };
        match bundle {
            Some(program) if !is_for_kernel && !needs_layout(&program) => {
                let space = FileSpace::from(Arc::new(Module::from(program)));
                self.filter(Decoder::for_space(&space, indexer.on_warning, options))
            }
            bundle => self.filter(Decoder::for_kernel(bundle, layout.unwrap_or_default(), indexer, options)),
        }
    }

    /// The running kernel's bundle, and its layout unless another is given.
    fn running_kernel(&self, given: Option<Layout>) -> Result<(Option<Indexed>, Option<Layout>)> {
        let Some(mut layout) = given else {
            return Ok((None, Some(Layout::from_root(Path::new("/")))));
        };
        let target = Target::open(&TargetName::Kernel, &self.search, Some(layout.clone()))?;
        let (bundle, stext) = target.with_space(|_, kernel| {
            (
                kernel.and_then(|kernel| kernel.image().indexed().cloned()),
                kernel.and_then(|kernel| kernel.stext()),
            )
        })?;
        // `last_boot_info` may place the last boot against this one.
        if let (Some(delta), Some(stext)) = (layout.text_delta, stext) {
            layout.slide = Some(Slide::Symbol("_stext".into(), stext.wrapping_add_signed(delta)));
        }
        Ok((bundle, Some(layout)))
    }

    fn filter(&self, mut decoder: Decoder<'_>) -> Result<()> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned().context("standard input")?);
        let mut is_stored = file.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        let mut inferred = Ok(());
        if self.infer_slide {
            if !is_stored {
                (file, is_stored) = (spool(file)?, true);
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
        decoder.run(input, &mut out).map_err(|error| match error {
            StreamError::Read(error) => anyhow!(error).context("standard input"),
            StreamError::Write(error) => anyhow!(error).context("standard output"),
            error => error.into(),
        })?;
        // The text has been passed on regardless, since a pipe cannot be read again.
        inferred.context("cannot infer the slide")
    }
}

/// Whether it is a kernel or module at link-time addresses. An index of saved kallsyms is at run-time ones.
fn needs_layout(indexed: &Indexed) -> bool {
    let is_kallsyms = indexed.siblings().nth(1).is_some_and(|module| !module.object().is_relocatable());
    let object = indexed.object();
    !is_kallsyms
        && (object.is_kernel() || object.is_relocatable() || object.symbols_named(b"_stext").next().is_some())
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
