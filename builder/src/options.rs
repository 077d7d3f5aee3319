//! What a caller can ask of a build, and hears of its progress.

use crate::unpacked::Unpacked;
use std::io;
use std::path::{Path, PathBuf};
use symidx_base::rooted::{Found, Root};

pub use symidx_base::Progress;

pub(crate) const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// How to build an index.
///
/// ```
/// use symidx_builder::{Options, PathMap, Progress};
///
/// let show = |progress| {
///     if let Progress::Stage { name, .. } = progress {
///         eprintln!("{name}");
///     }
/// };
/// let mut options = Options::default();
/// options.unwind = true;
/// options.types.push("struct task_struct".into());
/// options.path_maps.push(PathMap::new("/build/app-1.0", "/usr/src/app"));
/// options.progress = Some(&show);
/// ```
#[derive(Clone, Default, derive_more::Debug)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Leave columns out, for a smaller index.
    pub no_columns: bool,
    /// Leave out columns, and the data symbols that a kernel's layout does not need.
    pub slim: bool,
    /// Picks one of several kernels by its `uname -r`. It also names a kernel or module that does not record one.
    pub release: Option<String>,
    /// Add unwind rows. Kernel bundles have none.
    pub unwind: bool,
    /// Add call sites and tail calls, and where inlined calls and statements start.
    pub calls: bool,
    /// Add the layouts of these types, each `[KEYWORD] NAME[@FILE[:LINE]]`. Kernel bundles have none.
    pub types: Vec<String>,
    /// The input's separate debug file. It must match the input.
    pub debug_file: Option<PathBuf>,
    /// The input's package of split DWARF, if it is not `NAME.dwp` beside the input.
    pub dwp: Option<PathBuf>,
    /// Folders to search for debug info, before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
    /// Folders that stand for a container's `/`. No link that is met under one leads out of it.
    pub roots: Vec<Root>,
    /// Changes to source paths. The first that applies is used.
    pub path_maps: Vec<PathMap>,
    /// Index what can be read of a damaged file, and warn of the rest, instead of failing.
    ///
    /// The index is then marked incomplete. A kernel bundle leaves out a module that is of no use.
    pub keep_going: bool,
    /// Record that a lookup makes this index because it found none. Implies [`keep_going`](Self::keep_going).
    pub first_use: bool,
    /// Told how the build advances, from any thread.
    #[debug(skip)]
    pub progress: Option<&'a (dyn Fn(Progress) + Sync)>,
    /// Given a build ID, finds a debug file that no folder has.
    #[debug(skip)]
    pub find_debug_file: Option<&'a DebugFileFinder<'a>>,
    /// Use this many threads of its own, which end with the build, and not the current rayon pool.
    /// 0 gives one for each CPU. A build then also works in the child of a `fork`.
    pub threads: Option<usize>,
    /// Leave the file's name out, so that the index is the same whatever the file is called.
    pub no_name: bool,
    pub(crate) symbols_only: bool,
    pub(crate) skips_dwarf: bool,
    #[debug(skip)]
    pub(crate) unpacked: Option<&'a Unpacked>,
}

/// The type of [`Options::find_debug_file`].
pub type DebugFileFinder<'a> = dyn Fn(&[u8]) -> Option<PathBuf> + Sync + 'a;

/// Replaces the first whole components of source paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathMap {
    from: Vec<u8>,
    to: Vec<u8>,
}

impl PathMap {
    /// Maps `from/x` to `to/x`, or to `x` if `to` is empty.
    pub fn new(from: impl Into<Vec<u8>>, to: impl Into<Vec<u8>>) -> Self {
        let (mut from, mut to) = (from.into(), to.into());
        for folder in [&mut from, &mut to] {
            if folder.last().is_some_and(|&last| last != b'/') {
                folder.push(b'/');
            }
        }
        Self { from, to }
    }

    /// Whether `path` has the prefix that is to go, and cannot be a result of this map.
    pub fn is_due_for(&self, path: &[u8]) -> bool {
        path.starts_with(&self.from) && !(self.to.starts_with(&self.from) && path.starts_with(&self.to))
    }
}

impl Options<'_> {
    pub(crate) fn report(&self, progress: Progress) {
        if let Some(report) = self.progress {
            report(progress);
        }
    }

    /// What reading a file needs of them, without what they borrow.
    pub(crate) fn detached(&self) -> Options<'static> {
        let Self { no_columns, slim, release, dwp, debug_dirs, roots, path_maps, first_use, threads, .. } =
            self.clone();
        Options {
            no_columns,
            slim,
            release,
            dwp,
            debug_dirs,
            roots,
            path_maps,
            first_use,
            threads,
            ..Options::default()
        }
    }

    /// Applies [`path_maps`](Self::path_maps) to a source path.
    pub fn map_path(&self, path: &mut Vec<u8>) {
        if let Some(map) = self.path_maps.iter().find(|map| path.starts_with(&map.from)) {
            let slashes = path[map.from.len()..].iter().take_while(|&&byte| byte == b'/').count();
            path.splice(..map.from.len() + slashes, map.to.iter().copied());
        }
    }

    /// What `path` leads to, if it is under one of the roots.
    pub(crate) fn find_in_roots(&self, path: &Path) -> Option<io::Result<Found>> {
        let holders = self.roots.iter().filter(|root| path.starts_with(root.path()));
        holders.max_by_key(|root| root.path().as_os_str().len())?.find(path)
    }

    pub(crate) fn tolerates_damage(&self) -> bool {
        self.keep_going || self.first_use
    }

    pub(crate) fn all_debug_dirs(&self) -> impl Iterator<Item = &Path> {
        self.debug_dirs.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_DEBUG_DIR)])
    }

    /// Where the debug folders would keep the debug file of this build ID.
    pub fn build_id_paths(&self, id: &[u8]) -> Vec<PathBuf> {
        let Some((first, rest)) = id.split_first() else { return Vec::new() };
        let name = format!(".build-id/{first:02x}/{}.debug", hex::encode(rest));
        self.all_debug_dirs().map(|dir| dir.join(&name)).collect()
    }

    pub(crate) fn keeps_columns(&self) -> bool {
        !self.no_columns && !self.slim
    }

    pub(crate) fn column(&self, column: u64) -> u16 {
        if self.keeps_columns() { column.try_into().unwrap_or(0) } else { 0 }
    }
}
