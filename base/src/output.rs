//! Writes a file so that readers see all of it or none.

use crate::error::{Cause, Error};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Starts the name of every temporary file, so that leftovers can be found.
const TEMPORARY_PREFIX: &str = ".symidx-tmp-";

/// Refuses an output that would destroy one of the inputs, or any ELF file, since a build finds inputs by itself too.
pub fn check_output<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Error> {
    let refuse = |why| Err(Cause::Refused(why).at(output));
    let real = output.canonicalize().ok();
    if real.is_some() && inputs.into_iter().any(|input| input.canonicalize().ok() == real) {
        return refuse("the output would replace the input");
    }
    if starts_with(output, b"\x7fELF") {
        return refuse("the output would replace an ELF file");
    }
    Ok(())
}

/// Replaces `path` with `bytes`. On failure an existing file is untouched.
///
/// `mode` is masked by the umask. A symbolic link is followed, and a device or
/// pipe is written to rather than replaced.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    replace(path, bytes, mode).map_err(|error| Cause::Io(error).at(path))
}

fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::metadata(folder)?;
    let mut builder = tempfile::Builder::new();
    // The error is cut down to its kind, since the temporary name means nothing to the user.
    let mut file = builder
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
        .map_err(|error| io::Error::from(error.kind()))?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}

/// Whether `path` is a regular file that starts with `magic`.
pub fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = Vec::new();
    let read = |file: File| file.take(magic.len() as u64).read_to_end(&mut start);
    path.is_file() && File::open(path).and_then(read).is_ok() && start == magic
}
