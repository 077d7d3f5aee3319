//! Turns a recording into stacks of functions, with inlined calls.
//!
//! It reads `perf.data`, the text of `perf script`, and bpftrace's maps of stacks.
//!
//! ```no_run
//! use symidx_symbolizer::Indexer;
//! use symidx_trace::profile::{self, Options, Style};
//!
//! let profile = profile::read(std::fs::File::open("perf.data")?, &Options::new(Indexer::from_env()))?;
//! for (stack, weight) in profile.folded(Style::default()) {
//!     println!("{stack} {weight}");
//! }
//! # Ok::<(), profile::Error>(())
//! ```

// Each module uses only those in the groups above it.
mod error;
mod options;

mod events;

mod recording;

mod files;
mod losses;
mod model;

mod agreement;
mod perf_data;
mod text;

mod folded;
mod naming;
mod to_pprof;

pub use error::Error;
pub use folded::Style;
pub use model::{Measure, Profile};
pub use options::{Filter, Options, Weighing};

use files::Files;
use recording::Recording;
use std::fs::File;
use std::io::{Read, Seek};

/// Reads a recording from its start, and names its frames. `file` may be a pipe.
///
/// No sample is dropped for lack of names. [`Profile::warnings`] says what was missed.
pub fn read(mut file: File, options: &Options) -> Result<Profile, Error> {
    let stored = file.metadata().ok().filter(|file| file.is_file());
    let mut files = Files::new(options, stored.as_ref().and_then(|file| file.modified().ok()));
    let mut recording = Recording::new(&options.filter);
    if stored.is_some() {
        file.rewind()?;
    }
    let mut start = Vec::new();
    (&mut file).take(symidx_perf_data::PIPE_HEADER_SIZE).read_to_end(&mut start)?;
    if symidx_perf_data::is_perf_data(&start) {
        perf_data::read(&start, file, options, &mut files, &mut recording)?;
    } else {
        std::sync::Arc::make_mut(&mut files.provenance).has_names = true;
        text::read(options.watched(start.chain(file)), &mut files, &mut recording)?;
    }
    let shown = recording.finish()?;
    let measure = Measure {
        is_period: options.weighing.map_or(!shown.has_one_period, |it| it == Weighing::Period),
        event: shown.name,
        duration: recording.duration(),
    };
    Ok(Profile { measure, ..naming::name_frames(recording, files, options)? })
}
