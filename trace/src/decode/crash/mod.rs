//! The frames of a program's crash, each of which names its own file.

use super::scan::{CrashFact, Scan};
use super::scout::{Position, Scout};
use super::warnings::Warnings;
use report::Report;
use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};
use symidx_symbolizer::process::Mappings;

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod files;
mod maps;

mod stack;

mod fit;

mod report;

pub use files::{Files, Only};
pub use maps::read_maps;
pub use stack::Verdict;

/// A report is judged in parts of this size.
const REACH: u64 = 4 << 20;
/// It has ended after this many lines that are no part of it.
const MAX_OTHER_LINES: usize = 200;

/// Reads each report to its end before any of it is decoded, since one frame may show that a file is of another build.
pub struct Crashes {
    pub files: Files,
    /// The user's, for every report.
    pub maps: Mappings,
    report: Report,
    scout: Scout,
    /// For the sites that are still to come.
    verdicts: VecDeque<Verdict>,
}

impl Crashes {
    pub fn new(files: Files) -> Self {
        let (maps, report, scout, verdicts) = Default::default();
        Self { files, maps, report, scout, verdicts }
    }

    #[inline]
    pub fn prepare<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        warnings: &Warnings,
    ) -> Result<(), E> {
        if at.scanner.scan.crash.is_empty() || self.scout.has_passed(at.piece) {
            return Ok(());
        }
        at.scanner.scan.crash.iter().for_each(|fact| self.report.add(fact));
        if !self.report.has_frames() {
            return Ok(());
        }
        let (report, mut other_lines) = (&mut self.report, 0);
        self.scout.search(at.input, (at.piece, at.scanner), REACH, &mut at.flush, |scan: &Scan, _| {
            other_lines = if scan.crash.is_empty() { other_lines + 1 } else { 0 };
            if other_lines > MAX_OTHER_LINES || scan.crash.iter().any(|fact| matches!(fact, CrashFact::Start))
            {
                return Break(());
            }
            scan.crash.iter().for_each(|fact| report.add(fact));
            Continue(())
        })?;
        self.verdicts = self.report.judge(&mut self.files, &self.maps, warnings).into();
        Ok(())
    }

    pub fn next_verdict(&mut self) -> Option<Verdict> {
        self.verdicts.pop_front()
    }
}
