//! The table of a process's mappings.

use super::route::FileRoute;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use symidx_model::{BuildId, FileOffset, Inode, Segment};

/// How `/proc` and perf start the names of memory that has no file. Shared memory shows as a deleted one.
const ANONYMOUS: [&str; 6] = ["[", "//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "anon_inode:"];
/// The table is kept in runs of at most this many mappings.
const MAX_RUN: usize = 128;

/// What kind of thing is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BackingKind {
    /// A file.
    File,
    /// The vDSO. Its size, and whether it is above 4 GiB, tell its 32-bit and 64-bit images apart.
    Vdso(u64, bool),
    /// Memory, which may hold a JIT's code.
    Anonymous,
}

/// What is mapped, and all that is known of which file and which build that is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backing {
    /// Its kind.
    pub kind: BackingKind,
    /// Its name to the process.
    pub path: PathBuf,
    /// Whether it has that name no more. A memfd never had one.
    pub is_deleted: bool,
    /// Its build ID. In a recording that has the inode too, perf found the ID afterwards, by the path.
    pub build_id: Option<BuildId>,
    /// Its inode. With neither this nor a build ID, any file at its path is taken for it.
    pub inode: Option<Inode>,
}

impl Backing {
    /// What the kernel calls `name` in a mapping of `range`.
    pub fn new(name: &[u8], range: &Range<u64>, build_id: Option<BuildId>, inode: Option<Inode>) -> Self {
        let path = name.strip_suffix(b" (deleted)").unwrap_or(name);
        let has_no_file = path.is_empty() || ANONYMOUS.iter().any(|start| path.starts_with(start.as_bytes()));
        let kind = match path {
            b"[vdso]" => BackingKind::Vdso(range.end.wrapping_sub(range.start), range.start >> 32 != 0),
            _ if has_no_file && build_id.is_none() => BackingKind::Anonymous,
            _ => BackingKind::File,
        };
        Self { kind, path: OsStr::from_bytes(path).into(), is_deleted: path != name, build_id, inode }
    }

    /// Whether it is the `jit-PID.dump` that a JIT compiler maps, so that a profiler learns of it.
    pub fn is_jit_dump(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"jit-") && name.ends_with(b".dump")
    }
}

/// The start of an ELF file, as it was in memory.
#[derive(Debug)]
pub struct FirstPage {
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// The load segments that they list.
    pub segments: Vec<Segment>,
}

/// A [`Backing`], and what has been found of it here. Mappings that share one search for its file once.
#[derive(Debug, derive_more::Deref)]
pub struct MappedFile {
    id: u64,
    #[deref]
    backing: Backing,
    /// What stands for it, once a recording has given its build ID late.
    identified: OnceLock<Box<Self>>,
    /// In a recording, a time by which it had been mapped, if one is known.
    pub mapped_by: OnceLock<SystemTime>,
    /// In a recording, the offsets that its first mapping of code held.
    pub first_extent: OnceLock<Range<u64>>,
    /// In a core, the start of the file.
    pub first_page: OnceLock<Box<FirstPage>>,
    pub(crate) route: OnceLock<Option<Box<FileRoute>>>,
    /// In a live process, the ELF files in its mapping that `maps` does not name: members of a zip, or moved code.
    pub(crate) regions: OnceLock<Box<[Mapping]>>,
    /// In a live process, when its mapping was last known to be there.
    pub(crate) seen_at: AtomicU64,
}

impl From<Backing> for MappedFile {
    fn from(backing: Backing) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: COUNT.fetch_add(1, Relaxed),
            backing,
            identified: OnceLock::new(),
            mapped_by: OnceLock::new(),
            first_extent: OnceLock::new(),
            first_page: OnceLock::new(),
            route: OnceLock::new(),
            regions: OnceLock::new(),
            seen_at: 0.into(),
        }
    }
}

impl MappedFile {
    /// A number that no other has.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Gives a file its build ID, unless it has one, in every table that holds it.
    pub fn identify(&self, id: &BuildId) {
        if self.build_id.is_none() && self.kind != BackingKind::Anonymous {
            self.identified.get_or_init(|| Box::new(self.with_id(Some(id.clone()))));
        }
    }

    /// The same file with another build ID, of which nothing has been found yet.
    pub fn with_id(&self, build_id: Option<BuildId>) -> Self {
        Self {
            mapped_by: self.mapped_by.clone(),
            first_extent: self.first_extent.clone(),
            ..Backing { build_id, ..self.backing.clone() }.into()
        }
    }

    /// Itself, with any build ID that it has been [given](Self::identify).
    #[inline]
    pub fn latest(&self) -> &Self {
        self.identified.get().map_or(self, |identified| identified)
    }

    /// Its file, if that has been sought and found.
    pub(crate) fn known_route(&self) -> Option<&FileRoute> {
        self.route.get()?.as_deref()
    }

    pub(crate) fn known_regions(&self) -> &[Mapping] {
        self.regions.get().map_or(&[], |regions| regions)
    }
}

/// Addresses that hold a stretch of a file, or memory.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// The addresses.
    pub range: Range<u64>,
    /// Where the first of them is in the file.
    pub offset: u64,
    /// Whether they may be run.
    pub is_executable: bool,
    /// What is there.
    pub file: Arc<MappedFile>,
}

impl Mapping {
    /// Where `address` is in the file.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.range.start))
    }

    /// The same in the ELF image, which may have been found to be a member of that file.
    #[inline]
    pub(crate) fn elf_offset(&self, address: u64) -> FileOffset {
        let start = self.file.latest().known_route().map_or(0, |route| route.extent().start);
        FileOffset(self.offset_of(address).wrapping_sub(start))
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (&self.range, self.offset, self.is_executable) == (&other.range, other.offset, other.is_executable)
            && self.file.backing == other.file.backing
    }

    /// Its part within `range`, if it has any.
    pub(crate) fn within(&self, range: &Range<u64>) -> Option<Self> {
        let range = self.range.start.max(range.start)..self.range.end.min(range.end);
        (!range.is_empty()).then(|| Self { offset: self.offset_of(range.start), range, ..self.clone() })
    }
}

/// A process's mappings, by address. A clone, as for a `fork`, shares all that neither changes.
#[derive(Clone, Debug, Default)]
pub struct Mappings {
    /// None is empty.
    runs: Arc<Vec<Arc<[Mapping]>>>,
}

impl Mappings {
    /// `sorted` has no overlaps.
    pub(crate) fn from_sorted(sorted: &[Mapping]) -> Self {
        Self { runs: Arc::new(sorted.chunks(MAX_RUN).map(Arc::from).collect()) }
    }

    /// Adds a mapping, which replaces what it overlaps, as `mmap` does.
    pub fn insert(&mut self, new: Mapping) {
        if new.range.is_empty() {
            return;
        }
        let first = self.seek(new.range.start).0.min(self.runs.len().saturating_sub(1));
        let touched = first..(self.seek(new.range.end).0 + 1).min(self.runs.len());
        let old = || self.runs[touched.clone()].iter().flat_map(|run| run.iter());
        let mut merged: Vec<_> = old().filter_map(|old| old.within(&(0..new.range.start))).collect();
        let rest = new.range.end..u64::MAX;
        merged.push(new);
        merged.extend(old().filter_map(|old| old.within(&rest)));
        let size = merged.len().div_ceil(merged.len().div_ceil(MAX_RUN));
        Arc::make_mut(&mut self.runs).splice(touched, merged.chunks(size).map(Arc::from));
    }

    /// The run, and the position in it, of the first mapping that ends after `address`.
    #[inline]
    fn seek(&self, address: u64) -> (usize, usize) {
        let run = self.runs.partition_point(|run| run[run.len() - 1].range.end <= address);
        (run, self.runs.get(run).map_or(0, |run| run.partition_point(|mapping| mapping.range.end <= address)))
    }

    /// The mapping that holds `address`.
    #[inline]
    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let (run, position) = self.seek(address);
        Some(&self.runs.get(run)?[position]).filter(|mapping| mapping.range.start <= address)
    }

    /// The mappings that end after `address`, in order.
    pub fn from(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        let (run, position) = self.seek(address);
        self.runs[run..].iter().flat_map(|run| run.iter()).skip(position)
    }

    /// The others, nearest first.
    pub(crate) fn before(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        let (run, position) = self.seek(address);
        let in_run = self.runs.get(run).map_or(&[][..], |run| &run[..position]);
        self.runs[..run].iter().flat_map(|run| run.iter()).chain(in_run).rev()
    }

    /// The mapping of the file whose `.bss` the anonymous `mapping` may be.
    pub(crate) fn file_before_zeroed(&self, mapping: &Mapping) -> Option<&Mapping> {
        let is_zeroed = mapping.file.kind == BackingKind::Anonymous && !mapping.is_executable;
        self.at(mapping.range.start.checked_sub(1).filter(|_| is_zeroed)?)
            .filter(|it| it.file.kind == BackingKind::File)
    }
}

#[cfg(test)]
mod tests {
    use super::{Backing, BackingKind, Mapping, Mappings};
    use std::sync::Arc;

    #[test]
    fn a_table_agrees_with_a_list_of_pages_and_leaves_its_clones_alone() {
        const PAGES: u64 = 3000;
        let mut state = 1u64;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) % limit
        };
        let mut table = Mappings::default();
        let mut pages = vec![None; PAGES as usize];
        let mut forks = Vec::new();
        for round in 0..2000 {
            let start = below(PAGES);
            let range = start..PAGES.min(start + below(if round % 500 == 499 { 900 } else { 5 }));
            let file = Arc::new(Backing::new(b"/a", &range, None, None).into());
            let mapping = Mapping { range, offset: round, is_executable: true, file };
            mapping
                .range
                .clone()
                .for_each(|page| pages[page as usize] = Some((mapping.file.id(), round + page - start)));
            table.insert(mapping);
            forks.extend((round % 99 == 0).then(|| (table.clone(), pages.clone())));
        }
        assert!(table.runs.len() > 3);
        for (table, pages) in forks {
            let found = (0..PAGES).map(|page| table.at(page).map(|it| (it.file.id(), it.offset_of(page))));
            assert!(found.eq(pages));
            let mut around: Vec<_> = table.before(PAGES / 2).collect();
            around.reverse();
            around.extend(table.from(PAGES / 2));
            assert!(around.iter().map(|it| &it.range).eq(table.from(0).map(|it| &it.range)));
        }
    }

    #[test]
    fn memory_without_a_file_is_told_from_files() {
        let kind = |name: &str| Backing::new(name.as_bytes(), &(0..8), None, None).kind;
        assert_eq!(kind("[vdso]"), BackingKind::Vdso(8, false));
        for name in ["", "[heap]", "//anon", "/dev/zero (deleted)"] {
            assert_eq!(kind(name), BackingKind::Anonymous, "{name}");
        }
        assert_eq!(kind("/memfd:code (deleted)"), BackingKind::File);
    }
}
