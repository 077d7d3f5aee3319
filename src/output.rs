//! Writing the file that `-o` names.

use crate::messages;
use anyhow::Result;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use symidx_base::output::{STDOUT, make_private};
use symidx_base::{Cause, Error};
use symidx_symbolizer::{Space, Warning, WarningKind};

pub use symidx_base::output::{Format, Output, Readers};

/// `-` stands for standard output.
pub fn output_path(path: &Path) -> PathBuf {
    if path == Path::new("-") { STDOUT.into() } else { path.into() }
}

/// Lets a closed pipe be seen for what it is.
pub fn failure(error: Error) -> anyhow::Error {
    match error.cause {
        Cause::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe => cause.into(),
        _ if error.path == Path::new(STDOUT) => error.cause.at("standard output").into(),
        _ => error.into(),
    }
}

/// If standard output is a file, and is to get a kernel's run-time addresses, makes it private.
pub fn guard_stdout(space: &Space) -> Result<()> {
    if space.reveals_slide() {
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        make_private(&out).map_err(|cause| failure(cause.at(STDOUT)))?;
    }
    Ok(())
}

pub fn print_warnings(warnings: impl IntoIterator<Item = Warning>) {
    const MAX_WARNINGS: usize = 20;
    messages::clear_progress();
    // Each module that was left out is named, however many there are.
    let (left_out, others): (Vec<_>, Vec<_>) =
        warnings.into_iter().partition(|warning| warning.kind == WarningKind::LeftOut);
    left_out.iter().chain(others.iter().take(MAX_WARNINGS)).for_each(messages::warning);
    if others.len() > MAX_WARNINGS {
        messages::warning(format_args!("and {} more", others.len() - MAX_WARNINGS));
    }
}
