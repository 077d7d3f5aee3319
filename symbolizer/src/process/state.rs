//! A process, live or recorded, and what has been found of its files.

use super::files::{Source, find_file, recorded_vdso};
use super::jit::{self, JitMap};
use super::mappings::{BackingKind, Mapping, Mappings};
use super::memory::loaded_file;
use super::procfs::Maps;
use super::regions::find_regions;
use super::route::FileRoute;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use symidx_base::Clock;
use symidx_base::rooted::Root;
use symidx_model::{Miss, Module, Provenance, Reason};
use symidx_store::FileOptions;

/// It holds no index and no open file.
// The alignment keeps the count of its `Arc`, which every call writes, off the lines that are read.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct Process {
    pub maps: Maps,
    /// `None` if it is live.
    pub provenance: Option<Arc<Provenance>>,
    pub(super) jit: Arc<JitMap>,
    /// If it is live, when `maps` was read.
    pub(super) read_at: u64,
    /// Whether the kernel has turned out not to describe single mappings.
    pub(super) lacks_queries: AtomicBool,
    /// In that case, what `stat` said just before `maps` was read.
    pub(super) fingerprint: Option<[u64; 5]>,
}

impl Process {
    pub(super) fn new(maps: Maps) -> Self {
        Self {
            maps,
            provenance: None,
            jit: Arc::default(),
            read_at: 0,
            lacks_queries: false.into(),
            fingerprint: None,
        }
    }

    pub fn recorded(provenance: Arc<Provenance>, pid: Option<u32>, mappings: Mappings) -> Self {
        Self { provenance: Some(provenance), ..Self::new(Maps::recorded(pid.unwrap_or(0), mappings)) }
    }

    fn route<'a>(&self, mapping: &'a Mapping) -> Option<&'a FileRoute> {
        let find = || find_file(&self.maps, self.provenance.as_deref(), mapping).map(Box::new);
        mapping.file.latest().route.get_or_init(find).as_deref()
    }

    /// Where the bytes of `mapping` can be had.
    pub fn source<'a>(&'a self, mapping: &'a Mapping) -> Result<Source<'a>, Miss> {
        let file = &mapping.file;
        let vdso = match (file.kind, &self.provenance) {
            (BackingKind::Anonymous, _) => return Err(Reason::MissingComponent.because("it has no file")),
            (BackingKind::Vdso(..), None) => Some(Source::Vdso(file.kind, Some((&self.maps, mapping)))),
            (BackingKind::Vdso(..), Some(recording)) => recorded_vdso(mapping, recording),
            (BackingKind::File, _) => None,
        };
        match (vdso.or_else(|| self.route(mapping).map(Source::File)), &self.provenance, file.inode) {
            (Some(source), ..) => Ok(source),
            (None, None, inode) => loaded_file(&self.maps, mapping).map(|(elf, id)| Source::Memory(elf, inode, id)),
            (None, Some(core), _) if core.is_core => Err(Reason::NoBuildId.because(match file.first_page.get() {
                Some(_) => "it has no build ID, and no file here is known to be the one that ran; give the folder of those files with --root, which may be /",
                None => "the core lacks its first page, which says which build it was; give the folder of the files that ran with --root, which may be /",
            })),
            (None, Some(_), None) => Err(Reason::NoBuildId.because("the file is not here, or has changed since, and no build ID was recorded")),
            (None, Some(_), Some(_)) => Err(Reason::NoBuildId.because(
                "no file here is known to be the one that ran; record with --buildid-mmap, or give that machine's or container's files with --root",
            )),
        }
    }

    /// Where to seek the debug info of `mapping`, which is also in the process's own mount namespace.
    pub fn file_options(&self, mapping: &Mapping) -> FileOptions {
        let is_through_proc =
            mapping.file.latest().known_route().is_some_and(|route| route.path.starts_with("/proc"));
        let has_root =
            mapping.file.kind == BackingKind::File && (self.provenance.is_none() || is_through_proc);
        let given = self.provenance.as_ref().and_then(|recording| recording.root.clone());
        let own = (has_root && !sees_our_files(&self.maps.folder)).then(|| self.maps.folder.join("root"));
        options_under(given.into_iter().chain(own), &mapping.file.path)
    }

    /// The ELF files in `mapping` that it does not name. Only a live process's memory shows them.
    pub fn regions<'a>(&self, mapping: &'a Mapping) -> &'a [Mapping] {
        if self.provenance.is_none()
            && mapping.file.regions.get().is_none()
            && let Some(regions) = find_regions(&self.maps, mapping, self.route(mapping))
        {
            let _ = mapping.file.regions.set(regions.into());
        }
        mapping.file.known_regions()
    }

    pub fn jit(&self, clock: &dyn Clock) -> Option<Arc<Module>> {
        self.jit.module(&self.maps, self.provenance.as_deref(), clock)
    }

    /// How to get names for the code in its anonymous memory, if there is a way.
    pub fn jit_advice(&self) -> Option<Miss> {
        jit::advice(&self.maps, self.provenance.is_some())
    }
}

/// Whether every path means the same to the process with this folder in `/proc` as it does to this one.
fn sees_our_files(folder: &Path) -> bool {
    let view = |folder: &Path| {
        let [root, mounts] = ["root", "ns/mnt"].map(|name| fs::metadata(folder.join(name)).ok());
        root.zip(mounts).map(|(root, mounts)| (root.dev(), root.ino(), mounts.ino()))
    };
    view(folder).is_some_and(|theirs| Some(theirs) == view("/proc/self".as_ref()))
}

/// Where debug info for `path` would be under `root`.
fn debug_dirs(root: &Path, path: &Path) -> [PathBuf; 4] {
    let folder = path.parent().unwrap_or(path);
    let (system, folder) = (root.join("usr/lib/debug"), folder.strip_prefix("/").unwrap_or(folder));
    [system.clone(), system.join(folder), root.join(folder).join(".debug"), root.join(folder)]
}

/// Where to seek the debug info of a file that is at `path` in each of these root folders.
pub fn options_under(
    roots: impl IntoIterator<Item = std::path::PathBuf>,
    path: &std::path::Path,
) -> FileOptions {
    let roots = Vec::from_iter(roots.into_iter().map(Root::new));
    let debug_dirs = roots.iter().flat_map(|root| debug_dirs(root.path(), path)).collect();
    FileOptions { debug_dirs, roots, ..FileOptions::default() }
}
