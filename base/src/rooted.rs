//! Paths under a folder that stands for a container's root, or another machine's. No link and no `..` leads out of it.

use rustix::fs::{FileType, Mode, OFlags, fstat, open, openat, readlinkat};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// As in the kernel.
const MAX_LINKS: usize = 40;
/// A debug file, its dwz file and a package of split DWARF, with room for one that is not the right one.
const MAX_HELD: usize = 4;
/// Such a descriptor does not open the file, so a device or a FIFO comes to no harm.
const AS_PATH: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A folder that stands for `/`. The paths that it takes and gives start with its own.
#[derive(Clone, Debug)]
pub struct Root {
    path: PathBuf,
    hold: Option<Arc<Hold>>,
}

#[derive(Debug)]
struct Hold {
    folder: OwnedFd,
    /// With the paths that they were sought by.
    files: [OnceLock<(PathBuf, Found)>; MAX_HELD],
}

/// What a path led to.
#[derive(Clone, Debug)]
pub struct Found {
    /// A path to it without links.
    pub real_path: PathBuf,
    handle: Arc<OwnedFd>,
}

fn route_to(handle: &OwnedFd, process: &Path) -> PathBuf {
    Path::new("/proc").join(process).join(format!("fd/{}", handle.as_raw_fd()))
}

impl Found {
    /// A path that leads to it for as long as this lives, even if it is deleted.
    pub fn route(&self) -> PathBuf {
        route_to(&self.handle, "self".as_ref())
    }
}

impl Root {
    /// It opens nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), hold: None }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A copy that holds the folder open, and the first files that are found in it. They then outlast the container.
    pub fn held(&self) -> Self {
        Self::held_through(&self.path, &self.path)
    }

    fn held_through(path: &Path, route: &Path) -> Self {
        let folder = open(route, AS_PATH, Mode::empty()).ok();
        Self {
            path: path.into(),
            hold: folder.map(|folder| Hold { folder, files: Default::default() }.into()),
        }
    }

    /// What `path` leads to. `None` if it does not start with the root's.
    pub fn find(&self, path: &Path) -> Option<io::Result<Found>> {
        let within = path.strip_prefix(&self.path).ok()?;
        let Some(hold) = &self.hold else {
            let folder = open(&self.path, AS_PATH, Mode::empty()).map_err(io::Error::from);
            return Some(folder.and_then(|folder| self.walk(&folder, within)));
        };
        if let Some((_, held)) =
            hold.files.iter().filter_map(OnceLock::get).find(|(sought, _)| sought == path)
        {
            return Some(Ok(held.clone()));
        }
        Some(self.walk(&hold.folder, within).inspect(|found| hold.add(path, found)))
    }

    /// Each step starts from the last one's descriptor, so a link that is swapped in meanwhile is seen as one.
    fn walk(&self, folder: &OwnedFd, path: &Path) -> io::Result<Found> {
        let steps = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let mut taken = Vec::<(OsString, OwnedFd)>::new();
        let (mut left, mut links) = (steps(path), 0);
        while let Some(step) = left.pop() {
            match step.as_encoded_bytes() {
                b"/" => taken.clear(),
                b"." => {}
                b".." => drop(taken.pop()),
                _ => {
                    let here = taken.last().map_or(folder, |(_, handle)| handle);
                    let next = openat(here, &step, AS_PATH | OFlags::NOFOLLOW, Mode::empty())?;
                    if FileType::from_raw_mode(fstat(&next)?.st_mode) != FileType::Symlink {
                        taken.push((step, next));
                        continue;
                    } else if links == MAX_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    links += 1;
                    left.extend(steps(OsString::from_vec(readlinkat(&next, "", [])?.into_bytes()).as_ref()));
                }
            }
        }
        let real_path = self.path.join(PathBuf::from_iter(taken.iter().map(|(name, _)| name)));
        let handle = taken.pop().map_or_else(|| folder.try_clone(), |(_, handle)| Ok(handle))?;
        Ok(Found { real_path, handle: handle.into() })
    }

    /// The paths from which a child process can [make it again](Self::from_routes), with all that it holds.
    pub fn routes(&self) -> Vec<PathBuf> {
        let mut routes = vec![self.path.clone()];
        if let Some((hold, process)) = self.hold.as_ref().zip(std::fs::read_link("/proc/self").ok()) {
            routes.push(route_to(&hold.folder, &process));
            for (sought, found) in hold.files.iter().filter_map(OnceLock::get) {
                routes.extend([sought.clone(), found.real_path.clone(), route_to(&found.handle, &process)]);
            }
        }
        routes
    }

    /// `None` if there are none.
    pub fn from_routes(routes: &[PathBuf]) -> Option<Self> {
        let (path, rest) = routes.split_first()?;
        let root = Self::held_through(path, rest.first().unwrap_or(path));
        for [sought, real_path, route] in rest.get(1..).unwrap_or_default().as_chunks().0 {
            if let Some((hold, handle)) = root.hold.as_ref().zip(open(route, AS_PATH, Mode::empty()).ok()) {
                hold.add(sought, &Found { real_path: real_path.clone(), handle: handle.into() });
            }
        }
        Some(root)
    }
}

impl Hold {
    fn add(&self, sought: &Path, found: &Found) {
        self.files.iter().any(|slot| slot.set((sought.into(), found.clone())).is_ok());
    }
}

/// Where `path` leads if `root` is `/`. `None` if nothing is there.
pub fn resolve(root: &Path, path: &Path) -> Option<PathBuf> {
    Some(Root::new(root).find(&root.join(path.strip_prefix("/").unwrap_or(path)))?.ok()?.real_path)
}

/// The real path of a folder that the user has named as a root.
pub fn folder(root: &Path) -> std::io::Result<PathBuf> {
    root.join(".").canonicalize()
}

#[cfg(test)]
mod tests {
    use super::{Root, resolve};
    use std::fs;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_and_dots_stay_within() {
        let root = tempfile::tempdir().unwrap();
        ["usr/lib/a", "etc/b", "usr/c"]
            .iter()
            .for_each(|it| fs::create_dir_all(root.path().join(it)).unwrap());
        for (link, target) in
            [("lib", "/usr/lib"), ("up", "../../etc"), ("circle", "/circle"), ("out", "/proc")]
        {
            symlink(target, root.path().join(link)).unwrap();
        }
        let found = ["/lib/a", "/../up/./b", "lib/../c", "/circle", "/out"]
            .map(|it| resolve(root.path(), it.as_ref()));
        let expected = [Some("usr/lib/a"), Some("etc/b"), Some("usr/c"), None, None];
        assert_eq!(found, expected.map(|it| it.map(|it| root.path().join(it))));
    }

    #[test]
    fn what_is_held_outlasts_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (root, path) = (Root::new(folder.path()).held(), folder.path().join("a"));
        fs::write(&path, "text").unwrap();
        root.find(&path).unwrap().unwrap();
        drop(folder);
        for root in [&root, &Root::from_routes(&root.routes()).unwrap()] {
            assert_eq!(fs::read(root.find(&path).unwrap().unwrap().route()).unwrap(), b"text");
        }
    }
}
