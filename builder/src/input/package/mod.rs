//! Reads the files of a .deb or an .rpm, one after another.

mod deb;
mod faults;
mod files;
mod payload;
mod rpm;
mod rpm_header;

use super::file::Input;
use crate::error::{At, Cause, Error};
pub(super) use faults::damage;
use faults::truncated;
use files::MAX_FILE_SIZE;
pub(super) use files::{MAX_FILES, MAX_PATH_SIZE};
pub(super) use payload::with_expanded;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

/// Whether `path` is a package. One that was cut within its first bytes is known by its name.
pub fn is_package(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = |start: &mut Vec<u8>| File::open(path)?.take(deb::MAGIC.len() as u64).read_to_end(start);
    let is_named =
        path.extension().is_some_and(|it| ["deb", "ddeb", "udeb", "rpm"].iter().any(|kind| it == *kind));
    path.is_file()
        && read(&mut start).is_ok()
        && (has_magic(&start) || is_named && !start.starts_with(super::file::ELF_MAGIC))
}

pub(super) fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(deb::MAGIC) || bytes.starts_with(rpm::MAGIC)
}

/// Shows `visit` each regular file of `package`, under the package's path followed by the file's own.
///
/// Damage may show only at the end, so the files count only if this succeeds.
pub fn read_package(
    package: &Input,
    mut visit: impl FnMut(PathBuf, u64, &mut dyn Read) -> io::Result<()>,
) -> Result<(), Error> {
    let mut count = 0;
    let mut checked = |inner: &Path, size: u64, contents: &mut dyn Read| {
        count += 1;
        if count > MAX_FILES || inner.as_os_str().len() > MAX_PATH_SIZE {
            let limits = format!("a package may have {MAX_FILES} files, with paths of {MAX_PATH_SIZE} bytes");
            return Err(Cause::TooLarge(limits));
        }
        if size > MAX_FILE_SIZE {
            return Err(Cause::TooLarge(format!("it holds a file of over {} GiB", MAX_FILE_SIZE >> 30)));
        }
        let names = inner.components().filter(|component| matches!(component, Component::Normal(_)));
        let mut contents = contents.take(size);
        visit(package.path().join(PathBuf::from_iter(names)), size, &mut contents).map_err(damage)?;
        io::copy(&mut contents, &mut io::sink()).map_err(damage)?;
        if contents.limit() == 0 { Ok(()) } else { Err(truncated()) }
    };
    match package.bytes() {
        bytes if bytes.starts_with(deb::MAGIC) => deb::read(package, &mut checked),
        bytes if bytes.starts_with(rpm::MAGIC) => rpm::read(package, &mut checked),
        bytes if deb::MAGIC.starts_with(bytes) || rpm::MAGIC.starts_with(bytes) => Err(truncated()),
        _ => Err(Cause::malformed("not a .deb or an .rpm package; did its download fail?")),
    }
    .at(package.path())
}
