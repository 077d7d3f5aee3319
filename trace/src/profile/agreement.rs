//! Text has no build IDs, so the names in it must show whether an index is of the build that was recorded.

use super::error::Error;
use super::files::Files;
use super::options::Options;
use super::recording::{Numbered, RawFrame, RecordedName, Site};
use symidx_kernel::{Kernel, Layout, Slide, select};
use symidx_symbolizer::{AddressKind, Place, Reason, Spelling, Warning, WarningKind};

/// Whether the recorder's name is that of the symbol at `place`.
pub fn agrees(place: Place<'_>, recorded_name: &RecordedName) -> bool {
    let answer = place.answer(0, AddressKind::Instruction);
    let (Some(module), Some(symbol)) = (answer.module, answer.symbol) else { return false };
    let bare = |name: &str| {
        name.split(['<', '(', '@']).next().unwrap_or_default().rsplit("::").next().map(str::to_owned)
    };
    let is_alias = || {
        module
            .symbols_named(&recorded_name.name)
            .is_ok_and(|all| all.iter().any(|it| it.start == symbol.start))
    };
    recorded_name.offset.is_none_or(|offset| answer.offset == Some(offset))
        && (bare(&module.spell(symbol.name, Spelling::Short)) == bare(&recorded_name.name) || is_alias())
}

/// An index is of another build if its frames' votes add up to less than 0. At 0, nothing is known.
///
/// Two builds share some places, and one build has some names that the recorder spells otherwise.
pub fn vote(place: Place<'_>, recorded_name: &RecordedName) -> i64 {
    if agrees(place, recorded_name) { 2 } else { -3 }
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
    recorded: Layout,
    frames: &Numbered<RawFrame>,
    files: &Files,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Result<Kernel, String>, Error> {
    let own_slide = recorded.slide.clone().filter(|_| options.layout.is_some());
    let (layout, doubt) = match select::for_recording(
        recorded,
        options.layout.as_ref(),
        &files.provenance,
        &options.kernel_root,
    ) {
        Ok(chosen) => chosen,
        Err(miss) if miss.reason == Reason::BuildIdMismatch => return Err(Error::Layout(miss)),
        Err(miss) => return Ok(Err(miss.detail)),
    };
    let kernel = Kernel::find(&layout, &options.indexer);
    if own_slide.is_some_and(|slide| is_placed_otherwise(&kernel, &slide) == Some(true)) {
        let why = "the layout is of another boot than the recording, whose kernel was loaded elsewhere";
        return Err(Error::Layout(Reason::BuildIdMismatch.because(why)));
    }
    let vote_of = |frame: &RawFrame| match (frame.site, &frame.recorded_name) {
        (Site::Kernel { address, changed_at }, Some(recorded_name)) if !recorded_name.is_final => {
            vote(kernel.locate(address, changed_at), recorded_name)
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
