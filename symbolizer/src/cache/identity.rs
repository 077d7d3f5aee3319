//! What a mapped file is called off this machine, and where it was seen, so that it can be indexed later.

use crate::process::{FileRoute, Mapping, Process};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use symidx_base::Lru;
use symidx_model::{
    AddressKind, BuildId, ElfFile, ElfImage, FileOffset, Indexed, LinkAddress, Normalized, Reason, Segment,
};
use symidx_store::{FileOptions, Store, fitted};

#[derive(Debug)]
pub(crate) struct FileIdentity {
    pub build_id: BuildId,
    /// Whether the store has all that there is to know of that build.
    pub has_complete_index: bool,
    segments: Vec<Segment>,
    /// The file offsets of its signal trampolines.
    trampolines: Vec<u64>,
    indexed: IndexedFile,
}

/// The file that the store means by the build ID.
#[derive(Debug)]
enum IndexedFile {
    /// This one, as far as is known.
    Same,
    /// The same program, with its code elsewhere in the file.
    Moved(Vec<Segment>),
    OtherProgram,
}

impl FileIdentity {
    pub fn new(build_id: BuildId, image: &ElfImage<'_>, path: &Path, store: &Store) -> Self {
        let stored = store.find(&build_id).map(|stored| stored.indexed);
        let has_complete_index = stored.as_ref().is_some_and(Indexed::is_complete);
        let indexed = match stored {
            Some(indexed) if fitted(&indexed, image).is_none() => IndexedFile::OtherProgram,
            Some(indexed) => match indexed.segments() {
                segments if segments.is_empty() || segments == image.segments => IndexedFile::Same,
                segments => IndexedFile::Moved(segments),
            },
            None => IndexedFile::Same,
        };
        let offset = |address| image.segments.iter().find_map(|segment| segment.offset_of(address));
        let trampolines = image.trampolines(path).into_iter().filter_map(offset).collect();
        Self { build_id, has_complete_index, segments: image.segments.clone(), trampolines, indexed }
    }

    pub fn starts_trampoline(&self, offset: FileOffset) -> bool {
        self.trampolines.contains(&offset.0)
    }

    /// Whether its offsets are given as they are in this very file.
    pub fn is_as_indexed(&self) -> bool {
        matches!(self.indexed, IndexedFile::Same)
    }

    /// The byte at `offset` in this file, as a machine with the same index will understand it.
    pub fn normalize(
        &self,
        offset: FileOffset,
        kind: AddressKind,
        path: Arc<Path>,
    ) -> Result<Normalized, Reason> {
        // A call may be the last instruction of its segment.
        let looked_up = self.segments.iter().find_map(|segment| segment.address_of(kind.adjust(offset.0)));
        let offset = match &self.indexed {
            IndexedFile::Same => offset,
            IndexedFile::Moved(segments) => {
                let moved =
                    looked_up.and_then(|address| segments.iter().find_map(|it| it.offset_of(address)));
                FileOffset(kind.restore(moved.ok_or(Reason::InvalidFileOffset)?))
            }
            IndexedFile::OtherProgram => return Err(Reason::BuildIdMismatch),
        };
        let link_address = looked_up.map(|address| LinkAddress(kind.restore(address)));
        Ok(Normalized { build_id: self.build_id.clone(), offset, link_address, kind, path, origin: None })
    }
}

const MAX_SEEN: usize = 4096;
const MAX_COMPARED_SIZE: u64 = 64 << 10;

/// Where a build was seen.
#[derive(Debug)]
pub struct SeenFile {
    /// For the vDSO, which has no file, a copy.
    file: Result<FileRoute, Arc<ElfFile>>,
    pub path: PathBuf,
    pub options: FileOptions,
}

impl SeenFile {
    pub fn new(process: &Process, mapping: &Mapping, elf: &Arc<ElfFile>) -> Self {
        let file = mapping.file.known_route().cloned().ok_or_else(|| elf.clone());
        Self { file, path: mapping.file.path.clone(), options: process.file_options(mapping) }
    }

    fn size(&self) -> u64 {
        self.file.as_ref().map_or(0, |route| route.extent().end - route.extent().start)
    }
}

/// Tells apart files that share a build ID, and whose offsets mean different things.
#[derive(Clone, Debug, PartialEq)]
struct Fingerprint(Vec<Segment>, Vec<Option<u32>>);

impl Fingerprint {
    fn of(image: &ElfImage<'_>) -> Self {
        let checksum = |code: &Segment| {
            Some(crc32fast::hash(&image.loaded_at(code.address, code.file_size.min(MAX_COMPARED_SIZE))?))
        };
        Self(image.segments.clone(), image.segments.iter().filter(|it| it.is_code()).map(checksum).collect())
    }
}

#[derive(Debug)]
pub struct SeenFiles {
    /// `None` for an ID that has stood for different files. Either might give the other's addresses wrong names.
    seen: Lru<BuildId, Option<(Fingerprint, Arc<SeenFile>)>>,
    /// `None` if no file is to be kept open.
    kept: Option<Lru<BuildId, Arc<ElfFile>>>,
}

impl SeenFiles {
    pub fn new(max_kept: usize) -> Self {
        Self { seen: Lru::new(MAX_SEEN), kept: (max_kept > 0).then(|| Lru::new(max_kept)) }
    }

    /// Returns whether what `id` leads to has changed.
    pub fn add(&self, id: &BuildId, image: &ElfImage<'_>, new: SeenFile, file: &Arc<ElfFile>) -> bool {
        let fingerprint = Fingerprint::of(image);
        let is_reachable = match self.seen.get(id) {
            None => false,
            Some(Some((known, old))) if known == fingerprint => {
                let is_reachable = self.open(id, &old).is_some();
                // A copy that is not stripped has more to give.
                if is_reachable && old.size() > new.size() {
                    return false;
                }
                is_reachable && old.size() == new.size()
            }
            Some(_) => return self.dispute(id),
        };
        self.kept.iter().filter(|_| new.file.is_ok()).for_each(|kept| kept.insert(id.clone(), file.clone()));
        self.seen.insert(id.clone(), Some((fingerprint, Arc::new(new))));
        !is_reachable
    }

    /// Leaves `id` to the store alone. Returns whether it led to a file.
    pub fn dispute(&self, id: &BuildId) -> bool {
        let was_known = self.get(id).is_some();
        self.seen.insert(id.clone(), None);
        self.release(id);
        was_known
    }

    pub fn get(&self, id: &BuildId) -> Option<Arc<SeenFile>> {
        self.seen.with(id, |seen| Some(seen.as_ref()?.1.clone()))?
    }

    /// The file, if it was kept or is still where it was.
    pub fn open(&self, id: &BuildId, seen_file: &SeenFile) -> Option<Arc<ElfFile>> {
        let route = match &seen_file.file {
            Ok(route) => route,
            Err(copy) => return Some(copy.clone()),
        };
        let file = self
            .kept
            .as_ref()
            .and_then(|kept| kept.get(id))
            .or_else(|| Some(route.open(&seen_file.path).ok()?.into()))?;
        // It may have been written over since.
        let image = file.image()?;
        let fingerprint = Fingerprint::of(&image);
        let is_same = self.seen.with(id, |seen| seen.as_ref().is_some_and(|seen| seen.0 == fingerprint))?;
        (is_same && image.build_id().is_none_or(|found| found == *id)).then(|| file.clone())
    }

    pub fn release(&self, id: &BuildId) {
        self.kept.iter().for_each(|kept| kept.remove(id));
    }

    pub fn kept_count(&self) -> usize {
        self.kept.as_ref().map_or(0, Lru::count)
    }
}
