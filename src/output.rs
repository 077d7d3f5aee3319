//! Writing the file that `-o` names.

use crate::messages;
use anyhow::{Context, Result, bail};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use symidx_symbolizer::{Warning, WarningKind};

pub use symidx_base::output::check_output;

/// Writes a finished file, or for `-` standard output, with its warnings.
pub fn write_output(output: &Path, bytes: &[u8], warnings: impl IntoIterator<Item = Warning>) -> Result<()> {
    if output != Path::new("-") {
        symidx_base::output::write_atomically(output, bytes, 0o666)?;
    } else if io::stdout().is_terminal() {
        bail!("not writing a binary file to a terminal");
    } else {
        io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()).context("standard output")?;
    }
    print_warnings(warnings);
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
