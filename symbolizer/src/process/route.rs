//! A way to open one version of a file, which holds no descriptor.

use std::fs::{self, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use symidx_base::FileKey;
use symidx_model::ElfFile;

#[derive(Clone, Debug)]
pub(crate) struct FileRoute {
    pub key: FileKey,
    pub path: PathBuf,
    /// The mapping's entry in `map_files`, and what it led to, if `path` is another.
    pub link: Option<(PathBuf, Option<PathBuf>)>,
    /// For a member of a zip file, that file's own name and the member's offsets in it.
    pub member: Option<(PathBuf, Range<u64>)>,
}

impl FileRoute {
    /// The regular file at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Option<Self> {
        let path = path.into();
        let file = fs::metadata(&path).ok().filter(Metadata::is_file)?;
        Some(Self { key: (&file).into(), path, link: None, member: None })
    }

    /// The offsets that it takes up in the file on disk.
    pub fn extent(&self) -> Range<u64> {
        self.member.as_ref().map_or(0..self.key.size, |(_, offsets)| offsets.clone())
    }

    /// Whether the process still has this file in the same mapping. It costs one
    /// or two system calls, where reading `maps` again costs one for each page of text.
    pub fn is_current(&self) -> bool {
        let is_linked = self
            .link
            .as_ref()
            .is_none_or(|(link, target)| target.is_some() && fs::read_link(link).ok() == *target);
        is_linked && fs::metadata(&self.path).is_ok_and(|file| FileKey::from(&file) == self.key)
    }

    /// A route through `/proc` ends with its process, after which the file's own `name` may still lead to it.
    pub fn open(&self, name: &Path) -> io::Result<ElfFile> {
        let name = self.member.as_ref().map_or(name, |(zip, _)| zip);
        let file = self.key.open(&self.path).or_else(|error| {
            let same = Self::at(name).filter(|file| file.key == self.key).ok_or(error)?;
            same.key.open(name)
        })?;
        Ok(ElfFile::File(file, self.member.as_ref().map(|(_, offsets)| offsets.clone())))
    }
}
