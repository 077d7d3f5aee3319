//! Adds functions, inlined calls and source lines to kernel logs, to programs' crashes and to the text of
//! ftrace, perf, bpftrace and babeltrace2. Every byte of the input is kept, except that UTF-16 becomes UTF-8.
//!
//! ```
//! use symidx_symbolizer::{Indexer, Store, kernel::Layout};
//! use symidx_trace::decode::{Decoder, Input, Options};
//!
//! // Saved kallsyms gives names. Lines take the kernel's bundle, given here or found in the store.
//! let mut layout = Layout::default();
//! layout.read_text("ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\n")?;
//! let decoder = Decoder::for_kernel(None, layout, Indexer::new(Store::empty()), Options::default());
//!
//! let mut decoded = Vec::new();
//! decoder.run(Input::stored(&b"call_site=0xffffffff81000110\n"[..])?, &mut decoded)?;
//! assert!(String::from_utf8(decoded)?.contains("vfs_read+0x10"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use answerer::Answerer;
use bare_stacks::BareStacks;
use code::Lister;
use crash::{Crashes, Files, Only};
use input::Piece;
use kernel::Boot;
use lookahead::Lookahead;
use render::{Appendix, Decoded, JsonLines, Writer};
use resolve::Traced;
use scan::{Fact, Role, Scanner};
use scout::Position;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use symidx_kernel::{Layout, select};
use symidx_model::is_kernel_address;
use symidx_symbolizer::{Config, Error, Indexed, Indexer, Module, OpenOptions, Space, Symbolizer, Target};
use warnings::Warnings;

mod answerer;
mod bare_stacks;
mod code;
mod crash;
mod input;
mod kernel;
mod lookahead;
mod options;
mod render;
mod resolve;
mod scan;
mod scout;
mod warnings;

pub use input::Input;
pub use kernel::{InferError, Inferred};
pub use options::Options;

/// More distinct function pointers than this add nothing to an inference.
const MAX_POINTERS: usize = 1 << 16;

/// Why decoding stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The input failed. What came before was written.
    #[error("cannot read the input: {0}")]
    Read(io::Error),
    /// The output failed.
    #[error("cannot write the output: {0}")]
    Write(io::Error),
}

/// What came of a whole stream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Whether any place in it was found.
    pub has_decoded: bool,
    /// Whether a warning said why some place was not.
    pub has_warned: bool,
}

/// Decodes one stream, in bounded memory.
#[derive(derive_more::Debug)]
pub struct Decoder {
    #[debug(skip)]
    answerer: Answerer,
}

impl Decoder {
    /// For text from a kernel. Without a `bundle`, the one that the layout or the text names is sought in the store.
    pub fn for_kernel(bundle: Option<Indexed>, layout: Layout, indexer: Indexer, options: Options) -> Self {
        Self::new(Traced::Kernel(Box::new(Boot::new(bundle, layout, indexer.clone()))), indexer, options)
    }

    /// For text whose addresses are those of `space`: a program's file, or a process. `indexer` passes warnings on.
    ///
    /// The file of a kernel or a module is taken as by [`for_kernel`](Self::for_kernel), since the text's
    /// addresses are run-time ones.
    pub fn for_space(space: Space, indexer: Indexer, options: Options) -> Self {
        let space = Arc::new(space);
        // Listing a process's modules would index them all.
        let only = match space.mappings() {
            Some(_) => Some(Only::Process(space.clone())),
            None => match space.modules().first().and_then(|module| module.indexed()).cloned() {
                Some(bundle) if needs_layout(&bundle) => {
                    return Self::for_kernel(Some(bundle), Layout::default(), indexer, options);
                }
                file => file.map(|indexed| Only::File(indexed, None)),
            },
        };
        let mut decoder =
            Self::new(Traced::Program(Box::new(resolve::Program::new(space))), indexer, options);
        decoder.answerer.crashes.files.only = only;
        decoder
    }

    /// As `symidx decode` does for its TARGET. Without one, the kernel is that which the layout or the text names.
    pub fn open(
        target: Option<&Target>,
        mut open: OpenOptions,
        indexer: Indexer,
        options: Options,
    ) -> Result<Self, Error> {
        let symbolizer = Symbolizer::new(Config::for_scripts(indexer.clone()));
        let maps = options.maps.as_deref().map(crash::read_maps).transpose()?.unwrap_or_default();
        let mut layout = open.layout.take();
        let is_for_kernel = layout.is_some() || options.infers_slide || options.relative;
        let index = match target {
            None => None,
            Some(Target::Kernel) => {
                let find = |layout: &Layout| {
                    select::find_bundle(layout, &indexer, select::Reach::Servers, |id| {
                        indexer.by_build_id(id)
                    })
                };
                layout = Some(select::or_running(layout, Path::new("/"), find));
                None
            }
            Some(Target::File(path)) => Some(symbolizer.open_in_part(path, &open)?),
            Some(Target::BuildId(id)) => Some(indexer.by_build_id(id)?),
            Some(_) if is_for_kernel => {
                let why = "a layout, an inferred slide and relative addresses describe a kernel, and the target is a process";
                return Err(Error::Unsuitable(why.into()));
            }
            Some(process) => {
                let space = symbolizer.open(process, &open)?;
                space.unavailable().cloned().map_or(Ok(()), Err)?;
                let mut decoder = Self::for_space(space, indexer, options);
                decoder.answerer.crashes.maps = maps;
                return Ok(decoder);
            }
        };
        let mut decoder = match index {
            Some(file) if !is_for_kernel => Self::for_space(file.into(), indexer, options),
            bundle => Self::for_kernel(bundle, layout.unwrap_or_default(), indexer, options),
        };
        if let (Traced::Program(program), Some(Target::File(path))) = (&mut decoder.answerer.traced, target) {
            program.set_path(path);
        }
        let crashes = &mut decoder.answerer.crashes;
        if let (Some(Only::File(_, own)), Some(Target::File(path))) = (&mut crashes.files.only, target) {
            *own = Some(path.clone());
        }
        crashes.maps = maps;
        Ok(decoder)
    }

    fn new(traced: Traced, indexer: Indexer, options: Options) -> Self {
        let crashes = Crashes::new(Files::new(indexer.clone(), options.root.clone()));
        Self { answerer: Answerer::new(traced, options, crashes, Warnings::new(indexer)) }
    }

    /// Has `tell` hear of the module of each new answer.
    pub fn on_use(&mut self, tell: impl Fn(&Module) + Send + 'static) {
        self.answerer.warnings.on_use = Some(Box::new(tell));
    }

    /// Reads all of `input` to find the slide, which [`run`](Self::run) then uses.
    pub fn infer_slide(&mut self, mut input: Input) -> io::Result<Result<Inferred, InferError>> {
        let Traced::Kernel(boot) = &mut self.answerer.traced else { return Ok(Err(InferError::NoKernel)) };
        let (mut scanner, mut piece, mut pointers) = (Scanner::default(), Piece::default(), BTreeSet::new());
        loop {
            piece = match input.piece_after(&piece) {
                Some(next) => next,
                None if input.read_on(piece.line.end) => continue,
                None => break,
            };
            scanner.read(input.bytes(&piece.range));
            for fact in &scanner.scan.facts {
                if let Fact::Boot(identity) | Fact::Identity(identity) = fact {
                    boot.identify(identity, &self.answerer.warnings);
                }
            }
            if pointers.len() < MAX_POINTERS {
                let fields = scanner.scan.sites.iter().filter(|site| site.role == Role::Function);
                pointers.extend(
                    fields.filter_map(|site| site.address).filter(|&address| is_kernel_address(address)),
                );
            }
        }
        input.finish()?;
        boot.placed().warn_of_mismatch(&self.answerer.warnings);
        Ok(kernel::infer(boot.placed().kernel.image(), &pointers)
            .inspect(|found| boot.give_slide(found.slide)))
    }

    /// Copies `input` to `out`, with notes. `out` is flushed before every wait for a live input.
    pub fn run(self, mut input: Input, out: &mut impl Write) -> Result<Summary, StreamError> {
        let mut writer = Writer::new(out);
        let (mut answerer, mut lookahead, mut json) =
            (self.answerer, Lookahead::default(), JsonLines::default());
        let (mut scanner, mut piece) = (Scanner::default(), Piece::default());
        let mut bare_stacks = BareStacks::default();
        let mut lister = answerer.options.code.then(Lister::default);
        let mut appendix =
            (answerer.options.code || answerer.options.source.is_some()).then(Appendix::default);
        loop {
            let Some(next) = input.piece_after(&piece) else {
                if input.is_live() {
                    writer.flush().map_err(StreamError::Write)?;
                }
                if input.read_on(piece.line.end) { continue } else { break }
            };
            piece = next;
            scanner.read(input.bytes(&piece.range));
            let mut at = Position {
                input: &mut input,
                piece: &piece,
                scanner: &scanner,
                flush: || writer.flush().map_err(StreamError::Write),
            };
            lookahead.prepare(&mut at, &mut answerer)?;
            answerer.crashes.prepare(&mut at, &answerer.warnings)?;
            let is_stack_own = bare_stacks.is_own(&mut at, &answerer.traced)?;
            let listing = match &mut lister {
                Some(lister) => lister.read(&mut at, &answerer.traced, &answerer.warnings)?,
                None => None,
            };

            let (raw, line) = (input.bytes(&piece.range), input.bytes(&piece.line));
            answerer.answer(&scanner.scan, scanner.text(raw), is_stack_own);
            answerer.has_decoded |= listing.is_some();
            let decoded = Decoded {
                raw,
                scanner: &scanner,
                notes: &answerer.notes,
                sites: &answerer.sites,
                branches: &answerer.branches,
            };
            if answerer.options.json {
                json.add(&decoded, listing.as_ref());
                if piece.range.end == piece.line.end {
                    json.write(line, &mut writer.draft.text);
                }
            } else {
                decoded.write_text(line, &mut writer.draft);
                if let Some(appendix) = &mut appendix {
                    appendix.add(&decoded, listing.as_ref());
                    appendix.write(raw, piece.range.end == piece.line.end, &mut writer.draft.text);
                }
            }
            writer.pass_on(&answerer.warnings).map_err(StreamError::Write)?;
        }
        writer.flush().map_err(StreamError::Write)?;
        writer.tell_of_damage(&answerer.warnings);
        input.finish().map_err(StreamError::Read)?;
        Ok(Summary { has_decoded: answerer.has_decoded, has_warned: answerer.warnings.has_said_any() })
    }
}

/// Whether it is a kernel or module at link-time addresses. An index of saved kallsyms is at run-time ones.
fn needs_layout(indexed: &Indexed) -> bool {
    let is_kallsyms = indexed.siblings().nth(1).is_some_and(|module| !module.outline().is_relocatable());
    let object = indexed.outline();
    !is_kallsyms
        && (object.is_kernel() || object.is_relocatable() || object.symbols_named(b"_stext").next().is_some())
}
