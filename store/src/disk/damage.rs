//! The one rule for whether a stored index may be used.
//!
//! An index is sound if it opens, passes its checksums and holds the build that it is filed under.
//! Any other counts as absent, so that it is built or fetched again, and is reported as [`Damage`].

use super::fit::fitted;
use super::seal;
use std::fs::{self, File, FileTimes, Metadata};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fmt, io};
use symidx_base::{Cause, Error, FileKey};
use symidx_model::{BuildId, ElfImage, Indexed};
use symidx_reader::{MappedIndex, OpenError};

/// A file in a store that cannot be used.
#[derive(Debug)]
pub(crate) struct Damage {
    pub path: PathBuf,
    pub cause: OpenError,
}

/// How much of an index is read to check it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// Every byte.
    Everything,
    /// Every byte, unless the file is large and has a [seal](seal).
    UnlessSealed,
    /// The same, for a caller that will use it. A large file that passes is sealed.
    AndSeal,
    /// Only its header, for a caller that will not look anything up.
    Header,
}

impl Damage {
    pub(super) fn new(path: &Path, what: impl fmt::Display) -> Self {
        let cause = io::Error::new(io::ErrorKind::InvalidData, what.to_string());
        Self { path: path.to_owned(), cause: OpenError::Io(cause) }
    }

    /// False for a file that another user, or a later release, may be able to read.
    pub fn is_certain(&self) -> bool {
        use symidx_reader::Error::{UnknownRequiredSection, UnknownVersion};
        match &self.cause {
            OpenError::Format(error) => !matches!(error, UnknownVersion(_) | UnknownRequiredSection(_)),
            OpenError::Io(error) => error.kind() == io::ErrorKind::InvalidData,
            _ => false,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot use {}: {}", self.path.display(), self.cause)
    }
}

/// The object `id` of the index at `path`; `None` if there is no such file.
pub(super) fn open_sound(path: &Path, id: &BuildId, check: Check) -> Result<Option<Indexed>, Damage> {
    let Ok(found) = fs::metadata(path) else { return Ok(None) };
    let damage = |cause| Damage { path: path.to_owned(), cause };
    let (index, file) = match open_stored_file(path, &found, check == Check::AndSeal) {
        Err(OpenError::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(damage)?,
    };
    let is_trusted = match check {
        Check::Everything => false,
        Check::UnlessSealed | Check::AndSeal => seal::is_sealed(&file),
        Check::Header => true,
    };
    if !is_trusted {
        index.verify().map_err(|error| damage(OpenError::Format(error)))?;
        seal::remember(&file);
        if check == Check::AndSeal {
            seal::put_on(path, &file);
        }
    }
    index.sibling_with_id(id).map(Some).ok_or_else(|| Damage::new(path, "it is the index of another build"))
}

/// A file's access time says when it was last used, however its file system is mounted. Listing or checking it is no use.
fn open_stored_file(path: &Path, found: &Metadata, is_use: bool) -> Result<(Indexed, Metadata), OpenError> {
    const PRECISION: Duration = Duration::from_secs(60);
    let open = || {
        // Opening a FIFO would wait for a writer.
        found
            .is_file()
            .then_some(())
            .ok_or(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"))?;
        // That flag is only for the file's owner.
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOATIME)
            .open(path)
            .or_else(|_| File::open(path))?;
        if is_use && found.accessed()?.max(found.modified()?).elapsed().is_ok_and(|age| age > PRECISION) {
            let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        }
        Ok((file.metadata()?, file))
    };
    let (found, file) = open().map_err(OpenError::Io)?;
    Ok((Indexed::new(MappedIndex::from_file(&file)?), found))
}

/// Opens an index that is in no store, unless it is damaged. `store` remembers that a large one is sound.
pub(super) fn open_named(path: &Path, store: Option<&Path>) -> Result<Indexed, OpenError> {
    let file = fs::metadata(path).map_err(OpenError::Io)?;
    let index = Indexed::new(MappedIndex::open_unchecked(path)?);
    let is_same = fs::metadata(path).is_ok_and(|now| FileKey::from(&now) == FileKey::from(&file));
    let receipt = store.filter(|_| is_same).and_then(|store| seal::Receipt::of(store, &file));
    if !receipt.as_ref().is_some_and(seal::Receipt::exists) {
        index.verify().map_err(OpenError::Format)?;
        receipt.iter().for_each(seal::Receipt::write);
    }
    Ok(index)
}

/// The index that `image` carries, or why it cannot be used. `store` remembers that a large one is sound.
pub(crate) fn open_embedded(image: &ElfImage<'_>, store: Option<&Path>) -> Option<Result<Indexed, String>> {
    let check = |(index, file): (MappedIndex, Option<Metadata>)| {
        // A program that carries its index needs no store, so none is made for this.
        let file = file.filter(|_| index.bytes().len() as u64 > seal::ALWAYS_CHECKED_SIZE);
        let receipt = store
            .filter(|it| it.is_dir())
            .zip(file.as_ref())
            .and_then(|(store, file)| seal::Receipt::of(store, file));
        if !file.as_ref().is_some_and(seal::is_remembered)
            && !receipt.as_ref().is_some_and(seal::Receipt::exists)
        {
            index.verify().map_err(OpenError::Format)?;
            file.iter().for_each(seal::remember);
            receipt.iter().for_each(seal::Receipt::write);
        }
        Ok(Indexed::new(index))
    };
    let opened = image.embedded_index()?.and_then(check).map_err(|error| error.to_string());
    Some(opened.and_then(|index| {
        let has_id = image.build_id().is_none_or(|id| index.build_id() == Some(id));
        fitted(&index, image).filter(|_| has_id).ok_or_else(|| "it is the index of another build".into())
    }))
}

/// Opens an index and checks every byte of it against its checksums.
pub fn open_checked(path: &Path) -> Result<Indexed, Error> {
    Indexed::open(path).map_err(|error| Cause::Malformed(error.to_string()).at(path))
}
