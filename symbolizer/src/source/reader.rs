//! Excerpts for one frame after another.

use super::excerpt::Excerpt;
use super::file::{Likeness, SourceFile};
use super::folders::{Located, SourceFolders};
use std::collections::{HashMap, HashSet};
use std::fmt;
use symidx_base::{Warning, WarningKind};

/// Past this many bytes, all files are forgotten.
const MAX_KEPT: usize = 64 << 20;
/// With a wrong folder, every file would get one.
const MAX_WARNINGS: usize = 10;

/// Reads source for [`Report::add_source`](crate::report::Report::add_source), and remembers the files.
pub struct SourceReader {
    folders: SourceFolders,
    /// By the path that the index has.
    files: HashMap<String, Result<(Located, SourceFile), String>>,
    kept: usize,
    warned: HashSet<String>,
    warnings: Vec<Warning>,
}

/// What an index says of a frame.
#[derive(Clone, Copy, Debug)]
pub struct SourcePlace<'a> {
    /// Its function's name, demangled.
    pub function: &'a str,
    /// Its file's path, as it was compiled.
    pub file: &'a str,
    /// Its line.
    pub line: u32,
    /// The line that declares its function.
    pub start_line: Option<u32>,
}

impl fmt::Debug for SourceReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceReader").field("folders", &self.folders).finish_non_exhaustive()
    }
}

impl SourceReader {
    /// It reads nothing yet.
    pub fn new(folders: SourceFolders) -> Self {
        Self { folders, files: HashMap::new(), kept: 0, warned: HashSet::new(), warnings: Vec::new() }
    }

    /// Why frames have had no source since the last call. A file is named once, and only the first few are.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings)
    }

    /// The frame's line, unless its file is missing or of another version.
    pub fn excerpt(&mut self, place: &SourcePlace<'_>) -> Option<Excerpt> {
        self.load(place.file);
        let (kind, why) = match &self.files[place.file] {
            Err(why) => (WarningKind::LeftOut, why.clone()),
            Ok((located, file)) => match objection(place, located, file) {
                Some(why) => (WarningKind::Mismatch, why),
                None => {
                    let line = place.line;
                    let context = self.folders.context;
                    let lines = file.lines(line.saturating_sub(context)..=line.saturating_add(context));
                    return Some(Excerpt { path: located.path.clone(), line, lines });
                }
            },
        };
        if self.warned.len() < MAX_WARNINGS && self.warned.insert(place.file.into()) {
            let last = if self.warned.len() == MAX_WARNINGS { "; further files are not named" } else { "" };
            self.warnings.push(Warning::new(kind, format_args!("no source for {}: {why}{last}", place.file)));
        }
        None
    }

    fn load(&mut self, recorded: &str) {
        if self.files.contains_key(recorded) {
            return;
        }
        if self.kept > MAX_KEPT {
            (self.files, self.kept) = Default::default();
        }
        let loaded = self.folders.locate(recorded).map_err(String::from).and_then(|located| {
            let bytes = located.read().map_err(|error| error.to_string())?;
            Ok((located, SourceFile::new(&bytes)))
        });
        self.kept +=
            recorded.len() + size_of_val(&loaded) + loaded.as_ref().map_or(0, |(_, file)| file.size());
        self.files.insert(recorded.into(), loaded);
    }
}

/// Why `file` is not what the code was compiled from, if that shows.
fn objection(place: &SourcePlace<'_>, located: &Located, file: &SourceFile) -> Option<String> {
    let SourcePlace { function, line, start_line, .. } = place;
    let path = &located.path;
    match file.likeness(function, *start_line) {
        Likeness::Unknown if located.is_doubtful => {
            Some(format!("{path} lacks {function}, and may be another file of that name"))
        }
        Likeness::Moved => Some(format!(
            "{path} is of another version: {function} is not on line {}",
            start_line.unwrap_or(*line)
        )),
        _ if file.line(*line).is_none() => {
            Some(format!("{path} is of another version: it has no line {line}"))
        }
        _ => None,
    }
}
