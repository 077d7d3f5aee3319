//! The frames of a program's crash, each of which names its own file.

use super::scan::{CrashFact, Scan};
use super::scout::{Position, Scout};
use super::warnings::Warnings;
use report::Report;
use std::collections::VecDeque;
use std::io::Read;
use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;
use symidx_base::Cause;
use symidx_base::text::{decode_text, lines};
use symidx_symbolizer::Error;
use symidx_symbolizer::process::{Mappings, parse_mapping};

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod calls;
mod files;

mod stack;

mod fit;

mod report;

pub use files::{Files, Only};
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

/// Reads a saved `/proc/PID/maps` or `smaps`.
pub fn read_maps(path: &Path) -> Result<Mappings, Error> {
    const MAX_SIZE: u64 = 256 << 20;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Cause::Io(error).at(path))? as u64 > MAX_SIZE {
        return Err(Cause::TooLarge("a list of mappings has at most 256 MiB".into()).at(path).into());
    }
    let mut maps = Mappings::default();
    for line in lines(&decode_text(&bytes)) {
        // An editor or a mail program may have changed the blanks between the columns, but hardly those in a path.
        let mut rest = line.trim();
        let mut column = || {
            let (column, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            rest = after.trim_start();
            column
        };
        let columns = [(); 5].map(|()| column()).join(" ");
        parse_mapping(format!("{columns} {rest}").as_bytes()).into_iter().for_each(|it| maps.insert(it));
    }
    if maps.from(0).next().is_none() {
        return Err(Cause::Refused("it has no line of a /proc/PID/maps").at(path).into());
    }
    Ok(maps)
}
