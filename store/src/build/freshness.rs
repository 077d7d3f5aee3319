//! Which of the indexes under a file's build ID is of that file, and whether it still serves.

use super::input::InputFile;
use crate::disk::fit;
use crate::disk::{Candidates, Stored, is_outdated, written_at};
use std::cell::OnceCell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use symidx_builder::{Available, Cause, Error, Identity, Options};
use symidx_model::{ElfBytes, ElfImage};

/// The debug info of a file up to this size is always compared. A larger one's would slow every start.
const ALWAYS_COMPARED_SIZE: usize = 8 << 20;

/// An ELF file that wants an index.
pub struct LocalFile<'a> {
    pub input: &'a InputFile,
    pub options: &'a Options<'a>,
    pub identity: Identity,
    pub image: ElfImage<'a>,
    available: OnceCell<Available>,
}

/// A store's candidates, as they relate to a file.
pub struct Matches {
    /// The best index of this very file.
    pub own: Option<Stored>,
    /// Those of other files with its ID.
    pub others: Vec<Stored>,
    pub candidates: Candidates,
}

impl<'a> LocalFile<'a> {
    pub fn new(input: &'a InputFile, options: &'a Options<'a>) -> Result<Self, Error> {
        let identity = Identity::of(input)?;
        let image = ElfImage::parse(ElfBytes::Slice(input.bytes()));
        let image = image.ok_or_else(|| Cause::NotElf.at(input.path()))?;
        Ok(Self { input, options, identity, image, available: OnceCell::new() })
    }

    /// Its debug info, which is sought only if it is needed.
    pub fn available(&self) -> Result<&Available, Error> {
        if let Some(available) = self.available.get() {
            return Ok(available);
        }
        let available = Available::for_input(self.input, self.options)?;
        Ok(self.available.get_or_init(|| available))
    }

    pub fn compare(&self, candidates: Candidates) -> Result<Matches, Error> {
        let is_contested = candidates.sound.iter().any(Stored::is_rival);
        let mut own = None;
        let mut others = Vec::new();
        let mut ranked = candidates.ranked(self.input.path());
        ranked.sort_by_key(|it| self.options.calls && !it.indexed.object().has_calls());
        for stored in ranked {
            if self.is_indexed_by(stored, is_contested)? {
                own.get_or_insert_with(|| stored.clone());
            } else {
                others.push(stored.clone());
            }
        }
        Ok(Matches { own, others, candidates })
    }

    fn is_indexed_by(&self, Stored { indexed, path }: &Stored, is_contested: bool) -> Result<bool, Error> {
        if !fit::has_code_of(indexed, &self.image) {
            return Ok(false);
        }
        // An ID that a hash of the code or a linker flag gave can outlive an edit of the source.
        let has_changed = changed_since(self.input.path(), path);
        let is_cheap = self.identity.has_dwarf && self.input.bytes().len() <= ALWAYS_COMPARED_SIZE;
        let is_doubted = self.identity.is_content_id || has_changed || is_contested || is_cheap;
        if !is_doubted && fit::has_names_of(indexed, &self.image) {
            return Ok(true);
        }

        let available = self.available()?;
        let object = indexed.object();
        let is_comparable = if available.is_export {
            // It is no evidence against an index, which may well hold more.
            false
        } else if object.has_lines() {
            available.dwarf_file.is_some()
        } else {
            object.has_all_symbols() && available.has_symtab && available.dwarf_file.is_none()
        };
        // A bundle is never passed over for an index of one of its objects.
        let is_own = available.digest == object.debug_digest()
            || indexed.file().index().objects().len() > 1
            || (!is_comparable && fit::has_names_of(indexed, &self.image));
        if is_own && has_changed && !self.identity.is_content_id && !is_cheap && !object.is_damaged() {
            // Spares the next lookup the comparison.
            let _ = fs::File::open(path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        }
        Ok(is_own)
    }

    /// Whether building with `options` would give more than `old` holds, or give it better.
    pub fn could_improve(
        &self,
        Stored { indexed: old, path }: &Stored,
        options: &Options<'_>,
    ) -> Result<bool, Error> {
        let object = old.object();
        let lacks_calls = options.calls && object.has_lines() && !object.has_calls() && !object.is_damaged();
        if lacks_calls && self.available()?.dwarf_file.is_some() {
            return Ok(true);
        } else if old.is_complete() && !is_outdated(old) {
            return Ok(false);
        }
        let available = self.available()?;
        let has_dwarf = available.dwarf_file.is_some();
        let is_same_input = available.digest == object.debug_digest();
        let has_segments = !self.identity.is_debug_only && !self.image.segments.is_empty();
        if (has_segments && object.segments().next().is_none())
            || (is_outdated(old) && (is_same_input || has_dwarf))
        {
            return Ok(true);
        }
        // The same damage would give the same index, and a repair need not change the digest.
        if object.is_damaged() && options.first_use {
            let mut inputs = available.dwarf_file.iter().map(AsRef::as_ref).chain([self.input.path()]);
            let may_be_repaired =
                (has_dwarf || is_same_input) && inputs.any(|input| changed_since(input, path));
            return Ok(may_be_repaired || (has_dwarf && !is_same_input));
        }
        Ok((has_dwarf && !object.has_lines() && !is_same_input)
            || (object.is_incomplete() && Available::is_whole(self.input, options).unwrap_or(false))
            || (available.has_symtab && !object.has_all_symbols()))
    }
}

fn changed_since(file: &Path, index: &Path) -> bool {
    let (Ok(file), Ok(index)) = (fs::metadata(file), fs::metadata(index)) else { return false };
    (file.ctime(), file.ctime_nsec()) >= written_at(&index)
}
