//! What cost part of the answers, gathered from all units into one warning of each kind.

use crate::error::Error;
use crate::warning::{WarningKind, Warnings};

/// One example is kept for each unit or line program.
#[derive(Default)]
pub struct Flaws {
    pub bad_file_indexes: Vec<String>,
    pub missing_split_units: Vec<String>,
    pub damage: Vec<Error>,
}

impl From<Error> for Flaws {
    fn from(damage: Error) -> Self {
        Self { damage: vec![damage], ..Self::default() }
    }
}

impl Flaws {
    pub fn is_empty(&self) -> bool {
        self.bad_file_indexes.is_empty() && self.missing_split_units.is_empty() && self.damage.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.bad_file_indexes.extend(other.bad_file_indexes);
        self.missing_split_units.extend(other.missing_split_units);
        self.damage.extend(other.damage);
    }

    pub fn report(self, warnings: &mut Warnings<'_>) -> Result<(), Error> {
        let others = self.damage.len().saturating_sub(1);
        if let Some(first) = self.damage.into_iter().next() {
            let parts = match others {
                0 => "that part of its debug info is".to_owned(),
                _ => format!("that part of its debug info and {others} more are"),
            };
            warnings.damage(first, format_args!("{parts} left out"))?;
        }
        if let Some(example) = self.bad_file_indexes.first() {
            let count = self.bad_file_indexes.len();
            warnings.add(
                WarningKind::UnknownLines,
                format_args!("a file index is out of range in {count} of its units ({example}): those lines are unknown"),
            );
        }
        if let Some(example) = self.missing_split_units.first() {
            let count = self.missing_split_units.len();
            warnings.add(
                WarningKind::Incomplete,
                format_args!(
                    "the split DWARF of {count} of its units is missing or stale ({example}): they have no inlined calls; \
                     put the .dwo files or a .dwp beside it, or pass --debug-dir"
                ),
            );
        }
        Ok(())
    }
}
