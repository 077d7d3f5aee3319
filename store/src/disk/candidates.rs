//! All that a store has under one build ID, and which of it to use.

use super::damage::Damage;
use super::fit::{are_of_one_program, fitted};
use super::folder::Stored;
use std::cmp::Reverse;
use std::path::Path;
use symidx_model::{ElfImage, Indexed, Miss, Reason};

#[derive(Default)]
pub(crate) struct Candidates {
    /// Folder by folder.
    pub sound: Vec<Stored>,
    pub damaged: Vec<Damage>,
}

/// Whether an earlier revision of the builder made it on first use.
pub(crate) fn is_outdated(indexed: &Indexed) -> bool {
    #[cfg(feature = "build")]
    let revision = symidx_builder::REVISION;
    #[cfg(not(feature = "build"))]
    let revision = 0;
    let index = indexed.file().index();
    index.is_made_on_first_use() && (0..revision).contains(&index.builder_revision())
}

/// Ranks indexes of one build by what they hold.
fn fullness(indexed: &Indexed) -> impl Ord + use<> {
    let object = indexed.object();
    (
        fullness_of_answers(indexed),
        object.has_unwind_rows(),
        object.has_types(),
        object.segments().next().is_some(),
    )
}

/// The same, less what one index can take over from another.
pub(super) fn fullness_of_answers(indexed: &Indexed) -> impl Ord + use<> {
    let object = indexed.object();
    let answers = [object.has_lines(), object.has_lines() || object.has_all_symbols()];
    let quality = [!is_outdated(indexed), !object.is_incomplete(), object.has_all_symbols()];
    let objects = indexed.file().index().objects().len();
    // An image alone must not hide the modules of its slim bundle.
    let breadth = (if object.is_kernel() { objects } else { 0 }, !object.is_slim(), objects);
    (answers, quality, breadth, object.has_columns())
}

/// Whether the index was made from a file with the name that `path` has.
pub(crate) fn is_named_as(indexed: &Indexed, path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy() == indexed.name())
}

impl Candidates {
    pub(super) fn add(&mut self, found: Result<Option<Stored>, Damage>) {
        match found {
            Ok(stored) => self.sound.extend(stored),
            Err(damage) => self.damaged.push(damage),
        }
    }

    /// The sound ones, best first for the file at `path`.
    pub fn ranked(&self, path: &Path) -> Vec<&Stored> {
        let mut ranked: Vec<_> = self.sound.iter().collect();
        ranked.sort_by_key(|stored| Reverse((fullness(&stored.indexed), is_named_as(&stored.indexed, path))));
        ranked
    }

    /// The fullest that is no rival. Of equals, the earliest folder's.
    pub fn main(&self) -> Option<&Stored> {
        self.ranked(Path::new("")).into_iter().find(|stored| !stored.is_rival())
    }

    /// The best that fits `image`, which was found at `path`.
    pub fn for_image(&self, image: &ElfImage<'_>, path: &Path) -> Option<Indexed> {
        self.ranked(path).into_iter().find_map(|stored| fitted(&stored.indexed, image))
    }

    /// The one for a file of which only the `path` is known, which may be empty.
    ///
    /// Of several programs with this ID, that is the one of the same name, or else the one that was added.
    pub fn for_name(&self, path: &Path) -> Result<Option<&Stored>, Miss> {
        let Some(main) = self.main().filter(|main| !is_named_as(&main.indexed, path)) else {
            return Ok(self.main());
        };
        // One of the same name is taken to be an earlier build of the main one.
        let mut others = self.ranked(path);
        others.retain(|other| {
            other.is_rival()
                && other.indexed.name() != main.indexed.name()
                && !are_of_one_program(&main.indexed, &other.indexed)
        });
        match (others.iter().find(|other| is_named_as(&other.indexed, path)), others.first()) {
            (Some(named), _) => Ok(Some(named)),
            (None, Some(other)) if main.indexed.file().index().is_made_on_first_use() => {
                Err(Reason::BuildIdMismatch.because(format_args!(
                    "{} and {} are different programs with one build ID; name the file, \
                     or run `symidx store add` on the one that the ID is to mean",
                    main.indexed.name(),
                    other.indexed.name()
                )))
            }
            _ => Ok(Some(main)),
        }
    }

    /// Puts the damage, which is the first cause, before what `miss` says.
    pub fn explain(&self, miss: Miss) -> Miss {
        match self.damaged.first() {
            Some(damage) => miss.reason.because(format_args!("{damage}; {miss}")),
            None => miss,
        }
    }
}
