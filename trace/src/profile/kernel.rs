//! Which kernel a recording is of.

use super::agreement::vote;
use super::error::Error;
use super::files::Files;
use super::options::Options;
use super::recording::{Numbered, RawFrame, Site};
use symidx_symbolizer::kernel::{Kernel, Layout, select};
use symidx_symbolizer::{Warning, WarningKind};

const UNKNOWN: &str = "the recording is not of the running kernel: pass a snapshot of its boot with --layout";
const OTHER_NAMES: &str =
    "the text's kernel has other names at its addresses than the layout's, so those of the text stand";

/// The inner error says why there is none.
pub fn find_kernel(
    recorded: Layout,
    frames: &Numbered<RawFrame>,
    files: &Files,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Result<Kernel, String>, Error> {
    let (layout, doubt) = match &options.layout {
        Some(given) => (select::with_given(recorded, given).map_err(Error::Layout)?, None),
        None => {
            match select::likeliest(recorded, files.recorded_at, &options.kernel_root, files.is_from_here) {
                Some(likeliest) => likeliest,
                None => return Ok(Err(UNKNOWN.into())),
            }
        }
    };
    let kernel = Kernel::find(&layout, &options.indexer);
    let vote_of = |frame: &RawFrame| match (frame.site, &frame.said) {
        (Site::Kernel { address, changed_at }, Some(said)) if !said.is_final => {
            vote(kernel.locate(address, changed_at), said)
        }
        _ => 0,
    };
    match frames.iter().map(vote_of).sum::<i64>() {
        ..0 => {
            warnings
                .extend(options.layout.as_ref().map(|_| Warning::new(WarningKind::Mismatch, OTHER_NAMES)));
            return Ok(Err(UNKNOWN.into()));
        }
        0 => warnings.extend(doubt),
        1.. => {}
    }
    Ok(Ok(kernel))
}
