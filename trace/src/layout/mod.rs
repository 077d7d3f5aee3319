//! Kernel layouts from tracers' own files and crash dumps, beside those that [`Layout`] reads itself.

mod dump;
mod error;
mod fields;
mod trace_dat;

pub use error::Error;

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;
use symidx_symbolizer::kernel::Layout;

/// Adds what `--layout` takes: a crash dump, trace-cmd's `trace.dat`, with the feature `profile` a `perf.data`,
/// or any source of [`Layout::read_source`].
///
/// The first three must be regular files. An error leaves `layout` as it was, and leaves naming `source` to
/// the caller.
pub fn read_source(layout: &mut Layout, source: &Path) -> Result<(), Error> {
    match open_regular(source) {
        Some((start, file)) if start.starts_with(trace_dat::MAGIC) => {
            trace_dat::read(layout, BufReader::new(file))
        }
        Some((start, file)) if dump::is_dump(&start) => dump::read(layout, file),
        #[cfg(feature = "profile")]
        Some((start, file)) if crate::profile::is_perf_data(&start) => {
            layout.merge(crate::profile::read_layout(&start, file)?);
            Ok(())
        }
        _ => Ok(layout.read_source(source)?),
    }
}

/// A regular file, and its first bytes. If it cannot be read, [`Layout::read_source`] will say why.
fn open_regular(source: &Path) -> Option<(Vec<u8>, File)> {
    // A pipe would lose what is read here. So would the likes of `trace_pipe`, whose size is given as 0.
    fs::metadata(source).ok().filter(|metadata| metadata.is_file() && metadata.len() > 0)?;
    let (file, mut start) = (File::open(source).ok()?, Vec::new());
    (&file).take(16).read_to_end(&mut start).ok()?;
    Some((start, file))
}
