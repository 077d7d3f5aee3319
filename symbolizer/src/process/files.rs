//! Reaches the very file that a process mapped, wherever its name now leads.

use super::{Backing, Mapping, Maps, build_id_of, miss_of};
use crate::{BuildId, Miss, Reason};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// One version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileKey {
    device: u64,
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl From<&Metadata> for FileKey {
    fn from(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

/// A way to open a mapped file.
#[derive(Clone, Debug)]
pub(crate) struct MappedFile {
    pub key: FileKey,
    route: PathBuf,
    /// The mapping's entry in `map_files`, and what it led to, if the route is another.
    link: Option<(PathBuf, Option<PathBuf>)>,
}

impl MappedFile {
    /// Whether the process still has this file in the same mapping. It costs one
    /// or two system calls, where reading `maps` again costs one for each page of text.
    pub fn is_current(&self) -> bool {
        let is_linked = self
            .link
            .as_ref()
            .is_none_or(|(link, target)| target.is_some() && fs::read_link(link).ok() == *target);
        is_linked && fs::metadata(&self.route).is_ok_and(|file| FileKey::from(&file) == self.key)
    }

    pub fn open(&self) -> io::Result<File> {
        let file = File::open(&self.route)?;
        if FileKey::from(&file.metadata()?).inode == self.key.inode {
            Ok(file)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }
}

impl Maps {
    /// `path`, as the process sees it.
    pub fn in_root(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.pid)).join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn reach(&self, mapping: &Mapping) -> Option<MappedFile> {
        let Backing::File { path, inode, .. } = &mapping.backing else { return None };
        // Following this link takes CAP_SYS_ADMIN, but it reaches even a deleted file.
        let link = PathBuf::from(format!(
            "/proc/{}/map_files/{:x}-{:x}",
            self.pid, mapping.range.start, mapping.range.end
        ));
        if let Ok(file) = fs::metadata(&link) {
            return file.is_file().then(|| MappedFile { key: (&file).into(), route: link, link: None });
        }
        [self.in_root(path), path.clone(), format!("/proc/{}/exe", self.pid).into()].into_iter().find_map(
            |route| {
                let file = fs::metadata(&route).ok().filter(|file| file.is_file() && file.ino() == *inode)?;
                Some(MappedFile {
                    key: (&file).into(),
                    route,
                    link: Some((link.clone(), fs::read_link(&link).ok())),
                })
            },
        )
    }

    fn memory(&self) -> Result<File, Miss> {
        File::open(format!("/proc/{}/mem", self.pid)).map_err(|error| miss_of(self.pid, &error))
    }

    /// For a file that is out of reach, the build ID in the process's own copy of its header.
    pub fn build_id_in_memory(&self, position: usize) -> Result<BuildId, Miss> {
        let memory = self.memory()?;
        let id = self
            .file_start(position)
            .and_then(|start| build_id_of(&memory, start.range.start).ok().flatten());
        id.ok_or_else(|| match Self::read(self.pid) {
            Ok(_) => Reason::MissingComponent
                .because("the mapped file is deleted or out of reach, and has no build ID"),
            Err(exited) => exited,
        })
    }

    /// The contents of a mapping that has no file.
    pub fn contents(&self, mapping: &Mapping) -> Result<Vec<u8>, Miss> {
        const MAX_VDSO_SIZE: u64 = 1 << 20;
        let mut bytes = vec![0; (mapping.range.end - mapping.range.start).min(MAX_VDSO_SIZE) as usize];
        self.memory()?
            .read_exact_at(&mut bytes, mapping.range.start)
            .map_err(|error| miss_of(self.pid, &error))?;
        Ok(bytes)
    }
}
