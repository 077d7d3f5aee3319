//! Where an index may go, and writing it so that readers see all of it or none.

use crate::error::{At, Error};
use crate::input::starts_with;
use crate::options::Options;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Starts the name of every temporary file, so that leftovers can be found.
const TEMPORARY_PREFIX: &str = ".symidx-tmp-";

/// Why what was asked for will not be written, though no file is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{}: {why}", path.display())]
pub struct Refusal {
    path: PathBuf,
    why: &'static str,
}

/// The input's name plus `.symidx`, in the current folder.
pub fn default_output(input: &Path) -> PathBuf {
    [input.file_name().unwrap_or_default(), "symidx".as_ref()].join(".".as_ref()).into()
}

/// Refuses an output that would destroy one of the inputs, or any ELF file, since a build finds inputs by itself too.
pub fn check_output<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Refusal> {
    let refuse = |why| Err(Refusal { path: output.into(), why });
    let real = output.canonicalize().ok();
    if real.is_some() && inputs.into_iter().any(|input| input.canonicalize().ok() == real) {
        return refuse("the output would replace the input");
    }
    if starts_with(output, b"\x7fELF") {
        return refuse("the output would replace an ELF file");
    }
    Ok(())
}

/// Refuses options that ask more of the symbol list at `path` than its index can have.
pub fn check_list_options(path: &Path, options: &Options<'_>) -> Result<(), Refusal> {
    if options.unwind || !options.types.is_empty() {
        let why = "a list of symbols has no unwind info or types; give an ELF file";
        return Err(Refusal { path: path.into(), why });
    }
    Ok(())
}

/// Replaces `path` with `bytes`. On failure an existing file is untouched.
///
/// `mode` is masked by the umask. A symbolic link is followed, and a device or
/// pipe is written to rather than replaced.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes).at(path);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::metadata(folder).at(path)?;
    let mut builder = tempfile::Builder::new();
    // The error is cut down to its kind, since the temporary name means nothing to the user.
    let mut file = builder
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
        .map_err(|error| std::io::Error::from(error.kind()))
        .at(path)?;
    file.as_file_mut().write_all(bytes).at(path)?;
    file.as_file().sync_all().at(path)?;
    file.persist(&target).map_err(|failure| failure.error).at(path)?;
    Ok(())
}
