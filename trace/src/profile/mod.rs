//! Turns a recording into stacks of functions, with inlined calls, and those into flame graphs and tables.
//!
//! It reads `perf.data`, the text of `perf script`, bpftrace's maps of stacks, folded stacks and pprof's profiles.
//!
//! ```no_run
//! use symidx_symbolizer::Indexer;
//! use symidx_trace::profile::{self, Options, Style};
//!
//! let profile = profile::read_path("perf.data".as_ref(), &Options::new(Indexer::from_env()))?;
//! for (stack, weight) in profile.folded(Style::default()) {
//!     println!("{stack} {weight}");
//! }
//! std::fs::write("app.svg", profile.view(Style::default()).flame_graph("My app"))?;
//! # Ok::<(), profile::Error>(())
//! ```

// Each module uses only those in the groups above it.
mod error;
mod frame;
mod options;
mod spelling;

mod deferred;
mod events;
mod stacks;
mod waits;

mod recording;

mod files;
mod losses;
mod model;

mod agreement;
mod calls;
mod from_pprof;
mod perf_data;
mod text;
mod view;

mod comparison;
mod flame_graph;
mod folded;
mod input;
mod placing;
mod to_pprof;
mod top;

mod linking;

mod naming;

pub use error::Error;
pub use model::{Measure, Profile};
pub use options::{Filter, Options, Weighing};
pub use view::{Style, View};

use files::Files;
use recording::Recording;
use std::fs::File;
use std::path::Path;
use std::time::SystemTime;
use symidx_perf_data::Input;

/// Reads a recording from its start, and names its frames. `file` may be a pipe, and may be compressed.
///
/// No sample is dropped for lack of names. [`Profile::warnings`] says what was missed.
pub fn read(file: File, options: &Options) -> Result<Profile, Error> {
    let stored = file.metadata().ok().filter(|file| file.is_file());
    let written_at = stored.and_then(|file| file.modified().ok());
    read_with(options, written_at, |files, recording| input::read(file, options, files, recording))
}

/// As [`read`], but `path` may also be the folder that `perf record --threads` writes.
pub fn read_path(path: &Path, options: &Options) -> Result<Profile, Error> {
    if !path.is_dir() {
        return read(File::open(path)?, options);
    }
    let written_at = path.join("data").metadata().and_then(|file| file.modified()).ok();
    read_with(options, written_at, |files, recording| {
        perf_data::read(Input::Folder(path), options, files, recording)
    })
}

fn read_with(
    options: &Options,
    written_at: Option<SystemTime>,
    fill: impl FnOnce(&mut Files, &mut Recording) -> Result<(), Error>,
) -> Result<Profile, Error> {
    let mut files = Files::new(options, written_at);
    let mut recording = Recording::new(options);
    fill(&mut files, &mut recording)?;
    files.finish();
    let shown = recording.finish()?;
    let measure = Measure::new(shown, options.weighing, recording.duration());
    Ok(Profile { measure, ..naming::name_frames(recording, files, options)? })
}
