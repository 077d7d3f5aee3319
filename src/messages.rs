//! What goes to standard error: errors, warnings and progress.

use indicatif::{ProgressBar, ProgressStyle};
use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use symidx_base::sync::lock;
use symidx_builder::Progress;
use symidx_symbolizer::printable;

/// It draws only on a terminal.
static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// The tool that the command stands in for, if any.
static TOOL: OnceLock<String> = OnceLock::new();

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// A failure of which all that is to be said has been said.
#[derive(Debug)]
pub struct Reported;

impl Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("failed")
    }
}

impl std::error::Error for Reported {}

/// Signs errors with another tool's name, and drops warnings: they would land in its callers' reports.
pub fn stand_in_for(tool: String) {
    TOOL.get_or_init(|| tool);
}

/// Leaves only errors.
pub fn be_quiet() {
    IS_QUIET.store(true, Relaxed);
    BAR.get_or_init(ProgressBar::hidden);
}

pub fn note(message: impl Display) {
    if !IS_QUIET.load(Relaxed) {
        print(message);
    }
}

/// Prints one line, whatever the message's file names hold.
fn print(message: impl Display) {
    clear_progress();
    let program = TOOL.get().map_or("symidx", String::as_str);
    let _ = writeln!(io::stderr(), "{}", printable(&format!("{program}: {message}")));
}

/// Says each thing once.
pub fn warning(message: impl Display) {
    const MAX_REMEMBERED: usize = 4096;
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut said = lock(&SAID);
    if said.len() == MAX_REMEMBERED {
        said.clear();
    }
    if TOOL.get().is_none() && said.insert(message.to_string()) {
        note(format_args!("warning: {message}"));
    }
}

pub fn error(message: impl Display) {
    print(format_args!("error: {message}"));
}

pub fn show_progress(progress: Progress) {
    match progress {
        Progress::Stage { name, steps, .. } => start_stage(name, steps),
        Progress::Step => finish_step(),
        _ => {}
    }
}

pub fn start_stage(name: &'static str, steps: u64) {
    start_bar(name, if steps == 0 { "{msg}" } else { "{msg} {wide_bar} {pos}/{len}" }, steps);
}

/// Its steps are bytes. A `size` of 0 is unknown.
pub fn start_reading(size: u64) {
    start_bar(
        "reading",
        if size == 0 { "{bytes} {wide_msg}" } else { "{bar:20} {bytes}/{total_bytes} {wide_msg}" },
        size,
    );
}

fn start_bar(name: &'static str, template: &str, steps: u64) {
    let bar = BAR.get_or_init(ProgressBar::no_length);
    bar.reset();
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_length(steps);
    bar.set_message(name);
}

pub fn show_activity(activity: impl Display) {
    BAR.get().inspect(|bar| bar.set_message(activity.to_string()));
}

pub fn finish_step() {
    finish_steps(1);
}

pub fn finish_steps(count: u64) {
    BAR.get().inspect(|bar| bar.inc(count));
}

pub fn clear_progress() {
    BAR.get().inspect(|bar| bar.finish_and_clear());
}
