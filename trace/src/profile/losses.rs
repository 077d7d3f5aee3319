//! Sums up which samples have frames without names, in one warning for each cause.

use super::frame::{Numbered, Weight};
use foldhash::HashMap;
use std::cmp::Reverse;
use symidx_base::text::some_file_names;
use symidx_symbolizer::{Warning, WarningKind};

/// The outermost frame of a stack that has lost its callers.
pub const LOST: &str = "[truncated]";
const MAX_NAMED: usize = 4;

/// A cause, in one file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Loss {
    cause: u32,
    path: u32,
}

#[derive(Default)]
pub struct Losses {
    causes: Numbered<String>,
    paths: Numbered<String>,
    /// By cause.
    affected: Vec<Affected>,
}

#[derive(Default)]
struct Affected {
    samples: u64,
    by_path: HashMap<u32, u64>,
}

impl Losses {
    pub fn number(&mut self, path: String, cause: String) -> Loss {
        let loss = Loss {
            cause: self.causes.insert_full(cause).0 as u32,
            path: self.paths.insert_full(path).0 as u32,
        };
        self.affected.resize_with(self.causes.len(), Affected::default);
        loss
    }

    /// Counts a stack, given its distinct losses.
    pub fn add(&mut self, losses: &[Loss], weight: Weight) {
        for (position, loss) in losses.iter().enumerate() {
            let Affected { samples, by_path } = &mut self.affected[loss.cause as usize];
            let in_path = by_path.entry(loss.path).or_default();
            *in_path = in_path.saturating_add(weight.samples);
            if losses[..position].iter().all(|earlier| earlier.cause != loss.cause) {
                *samples = samples.saturating_add(weight.samples);
            }
        }
    }

    /// The costliest first.
    pub fn warnings(&self, total: u64) -> impl Iterator<Item = Warning> {
        let mut all = Vec::from_iter(self.causes.iter().zip(&self.affected));
        all.sort_by_key(|(_, affected)| Reverse(affected.samples));
        all.into_iter().map(move |(cause, affected)| {
            let (samples, files) = (affected.samples, self.files(affected));
            let what = if files == LOST { "start at" } else { "have a frame without a name in" };
            let message = format_args!("{samples} of {total} samples {what} {files}: {cause}");
            Warning::new(WarningKind::MissingIndex, message)
        })
    }

    fn files(&self, affected: &Affected) -> String {
        let mut paths = Vec::from_iter(
            affected.by_path.iter().map(|(&path, &samples)| (Reverse(samples), &self.paths[path as usize])),
        );
        paths.sort();
        if let [(_, only)] = paths[..] {
            return only.clone();
        }
        some_file_names(paths.iter().map(|(_, path)| path.as_str()), MAX_NAMED)
    }
}
