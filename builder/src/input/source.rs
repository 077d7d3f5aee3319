//! The text files of a tarball or a source package, read once and kept in a temporary file.

use super::package::{MAX_FILES, MAX_PATH_SIZE, damage, has_magic, read_package, with_expanded};
use crate::error::{At, Cause, Error};
use crate::input::file::Input;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

const TAR_BLOCK_SIZE: u64 = 512;
/// It keeps up with the decoder of xz, and leaves a third of a kernel's source.
const COMPRESSION_LEVEL: i32 = -1;

/// An archive of source. Paths are those within it, or within a tarball that it holds.
#[derive(Debug)]
pub struct SourceArchive {
    kept: File,
    files: BTreeMap<PathBuf, Range<u64>>,
    tops: Vec<PathBuf>,
}

struct Keeper {
    out: BufWriter<File>,
    written: u64,
    compressor: zstd::bulk::Compressor<'static>,
    max_file_size: u64,
    files: BTreeMap<PathBuf, Range<u64>>,
    tops: Vec<PathBuf>,
}

impl SourceArchive {
    /// Reads all of a tarball, a .deb or an .rpm. It leaves out binary files, and those of over `max_file_size` bytes.
    pub fn read(path: &Path, max_file_size: u64) -> Result<Self, Error> {
        let archive = Input::as_stored(&File::open(path).at(path)?, path.into())?;
        let mut keeper = Keeper {
            out: BufWriter::new(tempfile::tempfile().at(std::env::temp_dir().as_path())?),
            written: 0,
            compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL).at(path)?,
            max_file_size,
            files: BTreeMap::new(),
            tops: Vec::new(),
        };
        if has_magic(archive.bytes()) { keeper.add_package(&archive) } else { keeper.add_tarball(&archive) }?;
        let kept = keeper.out.into_inner().map_err(io::IntoInnerError::into_error).at(path)?;
        Ok(Self { kept, files: keeper.files, tops: keeper.tops })
    }

    /// The folders that may each be the top of a source tree.
    pub fn tops(&self) -> &[PathBuf] {
        &self.tops
    }

    /// Whether it has this file.
    pub fn is_file(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    /// Whether it has a file under this folder.
    pub fn is_dir(&self, path: &Path) -> bool {
        self.files
            .range(path.to_owned()..)
            .next()
            .is_some_and(|(file, _)| file != path && file.starts_with(path))
    }

    /// A file's contents.
    pub fn contents(&self, path: &Path) -> io::Result<Vec<u8>> {
        let part = self.files.get(path).ok_or(io::ErrorKind::NotFound)?;
        let mut compressed = vec![0; (part.end - part.start) as usize];
        self.kept.read_exact_at(&mut compressed, part.start)?;
        zstd::decode_all(&compressed[..])
    }
}

impl Keeper {
    fn add_package(&mut self, package: &Input) -> Result<(), Error> {
        let mut tarballs = Vec::new();
        let mut common = None;
        read_package(package, |path, size, contents| {
            let inner = path.strip_prefix(package.path()).unwrap_or(&path);
            let name = inner.file_name().unwrap_or_default().to_string_lossy();
            if name.contains(".tar.") || name.ends_with(".tar") || name.ends_with(".tgz") {
                let mut copy = tempfile::tempfile()?;
                io::copy(contents, &mut copy)?;
                tarballs.extend(
                    (!name.ends_with(".sign") && !name.ends_with(".asc") && size > 0).then_some((copy, path)),
                );
                Ok(())
            } else if inner.starts_with("usr/src") {
                self.add_file(inner, size, contents, &mut common)
            } else {
                Ok(())
            }
        })?;
        self.add_tops(common);
        tarballs
            .into_iter()
            .try_for_each(|(copy, path)| self.add_tarball(&Input::as_stored(&copy, path)?))?;
        match self.files.is_empty() {
            true => {
                Err(Cause::Refused("the package has no tarball, and no source under /usr/src")
                    .at(package.path()))
            }
            false => Ok(()),
        }
    }

    fn add_tarball(&mut self, tarball: &Input) -> Result<(), Error> {
        let mut common = None;
        let read = with_expanded(tarball, tarball.bytes(), |expanded| {
            let mut start = Vec::new();
            expanded.take(TAR_BLOCK_SIZE).read_to_end(&mut start).map_err(damage)?;
            if start.get(257..262) != Some(b"ustar") {
                return Err(Cause::Refused("not a folder, a tarball or a source package"));
            }
            for entry in tar::Archive::new(start.chain(expanded)).entries().map_err(damage)? {
                let mut entry = entry.map_err(damage)?;
                if entry.header().entry_type().is_file() {
                    let path = entry.path().map_err(damage)?.into_owned();
                    self.add_file(&path, entry.size(), &mut entry, &mut common).map_err(damage)?;
                }
            }
            Ok(())
        });
        self.add_tops(common);
        read.at(tarball.path())
    }

    /// `common` is the folder that holds all files of this archive so far.
    fn add_file(
        &mut self,
        path: &Path,
        size: u64,
        contents: &mut dyn Read,
        common: &mut Option<PathBuf>,
    ) -> io::Result<()> {
        if self.files.len() >= MAX_FILES || path.as_os_str().len() > MAX_PATH_SIZE {
            let limits =
                format!("an archive may have {MAX_FILES} files, with paths of {MAX_PATH_SIZE} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limits));
        }
        if size > self.max_file_size {
            return Ok(());
        }
        let mut text = Vec::with_capacity(size as usize);
        contents.read_to_end(&mut text)?;
        let is_utf16 = text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff");
        if !is_utf16 && text[..text.len().min(1024)].contains(&0) {
            return Ok(());
        }
        let path = PathBuf::from_iter(path.components().filter(|it| matches!(it, Component::Normal(_))));
        let common = common.get_or_insert_with(|| path.parent().unwrap_or(&path).into());
        while !path.starts_with(&common) && common.pop() {}
        let compressed = self.compressor.compress(&text)?;
        self.out.write_all(&compressed)?;
        let start = self.written;
        self.written += compressed.len() as u64;
        self.files.insert(path, start..self.written);
        Ok(())
    }

    fn add_tops(&mut self, common: Option<PathBuf>) {
        // A tarball's one folder, such as `linux-6.12`, is no part of the tree's paths.
        let is_top = |top: &&Path| !top.as_os_str().is_empty() || Some(*top) == common.as_deref();
        self.tops.extend(common.iter().flat_map(|it| it.ancestors()).filter(is_top).map(PathBuf::from));
    }
}
