//! Text has no build IDs, so the names in it must show whether an index is of the build that was recorded.

use super::error::Error;
use super::files::Files;
use super::frame::{Numbered, RawFrame, RecordedName, Site};
use super::options::Options;
use super::spelling::spell;
use symidx_kernel::{Kernel, Layout, Slide, select};
use symidx_symbolizer::{LinkAddress, Module, Place, Reason, Spelling, Symbol, Text, Warning, WarningKind};

/// What a recorder's name shows of the index that a frame was placed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Agrees,
    /// The index has no name there.
    Unknown,
    /// It has another name there, and that one nowhere. The recorder may have had more names for one function.
    Differs,
    /// It has that name elsewhere.
    Contradicts,
}

impl Finding {
    /// An index is of another build if its frames' votes add up to less than 0. At 0, nothing is known.
    pub fn vote(self) -> i64 {
        match self {
            Self::Agrees => 2,
            Self::Unknown => 0,
            Self::Differs | Self::Contradicts => -3,
        }
    }
}

/// The part of a name that all tools spell alike: `fill` of `Box<int>::fill(long) [clone .cold]`.
fn own_word(short: &str) -> &str {
    let last = short.trim_end_matches("::{{closure}}").rsplit("::").next().unwrap_or(short);
    last.split(['<', '@', '{'])
        .next()
        .unwrap_or(last)
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

/// The symbols that the recorder may have meant by `name`.
pub fn symbols_called<'a>(module: &'a Module, name: &str) -> Vec<Symbol<'a>> {
    let plain = module.symbols_named(name.split('@').next().unwrap_or(name)).unwrap_or_default();
    // perf prints a C++ function without its parameters, so it may look like a plain one.
    if plain.is_empty() {
        return module.symbols_demangled_as(name).unwrap_or_default();
    }
    plain
}

/// Whether the recorder's name is that of a symbol at `link`.
pub fn agrees(module: &Module, link: u64, recorded: &RecordedName) -> bool {
    let start = match recorded.offset {
        Some(offset) => link.checked_sub(offset),
        None => module.symbol(LinkAddress(link)).ok().flatten().map(|symbol| symbol.start.0),
    };
    let Some(start) = start else { return false };
    let names: Vec<Text<'_>> = match module.indexed() {
        Some(indexed) => indexed.object().symbols_at(start).flatten().map(|symbol| symbol.name).collect(),
        None => module
            .symbol(LinkAddress(start))
            .into_iter()
            .flatten()
            .filter(|it| it.start.0 == start)
            .map(|it| it.name)
            .collect(),
    };
    let name = &*recorded.function.name;
    let is_alias = || module.symbols_named(name).is_ok_and(|all| all.iter().any(|it| it.start.0 == start));
    let is_spelled_otherwise = || {
        let [short, _] = spell(name);
        names.iter().any(|&own| own_word(&module.spell(own, Spelling::Short)) == own_word(&short))
    };
    !names.is_empty() && (names.iter().any(|own| *own == name) || is_spelled_otherwise() || is_alias())
}

pub fn compare(place: Place<'_>, recorded: &RecordedName) -> Finding {
    let Some((module, link)) = place.linked() else { return Finding::Differs };
    if agrees(module, link.0, recorded) {
        return Finding::Agrees;
    }
    let own = module.symbol(link).ok().flatten();
    // perf takes a PLT's stubs for parts of `_init`, or names them in the wrong order.
    let is_stub = |name: &str| name.ends_with("@plt") || name == "_init";
    if is_stub(&recorded.function.name) || own.is_some_and(|own| is_stub(&own.name.to_string())) {
        Finding::Unknown
    } else if symbols_called(module, &recorded.function.name).iter().any(|symbol| symbol.is_code) {
        Finding::Contradicts
    } else if own.is_some() {
        Finding::Differs
    } else {
        Finding::Unknown
    }
}

const UNKNOWN: &str = "the recording is not of the running kernel: pass a snapshot of its boot with --layout";
const OTHER_NAMES: &str =
    "the text's kernel has other names at its addresses than the layout's, so those of the text stand";

/// `None` if the two cannot be compared.
fn is_placed_otherwise(kernel: &Kernel, slide: &Slide) -> Option<bool> {
    let Slide::Symbol(name, address) = slide else { return None };
    let link = |name| Some(kernel.image().symbols_named(name).ok()?.first()?.start.0);
    let stext = kernel.stext().filter(|&stext| stext != 0)?;
    Some(address.wrapping_sub(stext) != link(name)?.wrapping_sub(link("_stext")?))
}

/// The recording's kernel, unless the recorder's names contradict it. The inner error says why there is none.
pub fn find_kernel(
    (recorded, running): (Layout, Option<Layout>),
    frames: &Numbered<RawFrame>,
    files: &Files,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Result<Kernel, String>, Error> {
    let own_slide = recorded.slide.clone().filter(|_| options.layout.is_some());
    let (layout, doubt) = match select::for_recording_with(
        recorded,
        options.layout.as_ref(),
        &files.provenance,
        &options.kernel_root,
        running,
    ) {
        Ok(chosen) => chosen,
        Err(miss) if miss.reason == Reason::BuildIdMismatch => return Err(Error::Layout(miss)),
        Err(miss) => return Ok(Err(miss.detail)),
    };
    let kernel = Kernel::find(&layout, &options.indexer.for_whole_files());
    if own_slide.is_some_and(|slide| is_placed_otherwise(&kernel, &slide) == Some(true)) {
        let why = "the layout is of another boot than the recording, whose kernel was loaded elsewhere";
        return Err(Error::Layout(Reason::BuildIdMismatch.because(why)));
    }
    let vote_of = |frame: &RawFrame| match (frame.site, &frame.recorded_name) {
        (Site::Kernel { address, changed_at }, Some(recorded_name)) if !recorded_name.is_final => {
            compare(kernel.locate(address, changed_at), recorded_name).vote()
        }
        _ => 0,
    };
    match frames.iter().map(vote_of).sum::<i64>() {
        ..0 => {
            warnings
                .extend(options.layout.as_ref().map(|_| Warning::new(WarningKind::Mismatch, OTHER_NAMES)));
            Ok(Err(UNKNOWN.into()))
        }
        0 => Ok(doubt.map_or(Ok(kernel), |doubt| Err(doubt.detail))),
        1.. => Ok(Ok(kernel)),
    }
}
