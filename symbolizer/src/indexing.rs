//! Builds what the store lacks, once, however many processes ask.

use crate::indexer::is_complete;
use crate::store::{Lock, Stored, better_of};
use crate::{BuildId, Indexed, Indexer, Miss, Reason};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};
use symidx_builder::{Available, Cause, Error, Identity, Input, Options};
use symidx_reader::MappedIndex;

/// How a stored index relates to a file.
enum Verdict {
    Current(Indexed),
    /// It is of this build, but more may be known by now.
    Improvable(Indexed),
    /// There is none, or it is of other code with the same ID.
    Absent,
}

pub(crate) fn miss_of(error: &Error) -> Miss {
    let reason = match &error.cause {
        Cause::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => Reason::PermissionDenied,
        Cause::Mismatch(_) => Reason::BuildIdMismatch,
        _ => Reason::MissingSymbols,
    };
    reason.because(error)
}

impl Indexer {
    /// The index of an ELF file. It is built into the store unless a current one is there.
    ///
    /// If the store cannot be written, the index lives in memory, with a warning.
    pub fn by_file(&self, input: &Input, options: &Options<'_>) -> Result<Indexed, Error> {
        let mut options = options.clone();
        options.debug_dirs.extend(self.debug_dirs.iter().cloned());
        let identity = Identity::of(input)?;
        let Some(id) = BuildId::new(&identity.id) else { return self.build(input, &options) };
        if let Verdict::Current(indexed) = self.judge(&id, &identity, input, &options)? {
            return Ok(indexed);
        }
        let lock = self.lock(&id);
        let old = match self.judge(&id, &identity, input, &options)? {
            // Another process built it while this one waited.
            Verdict::Current(indexed) => return Ok(indexed),
            Verdict::Improvable(indexed) => Some(indexed),
            Verdict::Absent => None,
        };

        let available = Available::for_input(input, &options)?;
        #[cfg(feature = "fetch")]
        let session = lock
            .as_ref()
            .filter(|_| self.servers.is_configured())
            .map(|lock| self.servers.session(lock.scratch()));
        #[cfg(feature = "fetch")]
        let local = options.find_debug_file;
        #[cfg(feature = "fetch")]
        let find = |id: &[u8]| {
            local.and_then(|find| find(id)).or_else(|| session.as_ref()?.debug_file(&BuildId::new(id)?))
        };
        #[cfg(feature = "fetch")]
        if let Some(session) = &session {
            options.find_debug_file = Some(&find);
            if available.dwarf_file.is_none() {
                if let Some(ready) = session.index(&id).filter(|ready| ready.object().has_lines()) {
                    return Ok(self.keep_download(lock.as_ref(), old, ready));
                }
                options.debug_file = options.debug_file.or_else(|| session.debug_file(&id));
                session.failure().inspect(|miss| self.warn(miss));
            }
        }
        if let Some(old) = old.as_ref().filter(|old| {
            options.debug_file.is_none() && !could_improve(old, &identity, &available, input, &options)
        }) {
            return Ok(old.clone());
        }
        Ok(self.keep(lock.as_ref(), old, self.build(input, &options)?))
    }

    fn judge(
        &self,
        id: &BuildId,
        identity: &Identity,
        input: &Input,
        options: &Options<'_>,
    ) -> Result<Verdict, Error> {
        let Some(Stored { indexed, path }) = self.store.find(id) else { return Ok(Verdict::Absent) };
        let object = indexed.object();
        let code = object.sections().flatten().filter(|section| section.executable);
        let code: Vec<_> =
            code.map(|section| section.address..section.address.saturating_add(section.size)).collect();
        if !identity.code.is_empty() && !identity.is_relocatable && code != identity.code {
            return Ok(Verdict::Absent);
        }
        // An ID that a hash of the code or a linker flag gave can outlive an edit of the source.
        let may_be_stale = identity.is_content_id || changed_since(input.path(), &path);
        if is_complete(&indexed) && !may_be_stale {
            return Ok(Verdict::Current(indexed));
        }

        let available = Available::for_input(input, options)?;
        let is_comparable = if object.has_lines() {
            available.dwarf_file.is_some()
        } else {
            available.has_symtab && available.dwarf_file.is_none()
        };
        // A bundle is never replaced by an index of one of its objects.
        if is_comparable
            && available.digest != object.debug_digest()
            && indexed.file().index().objects().len() == 1
        {
            return Ok(Verdict::Absent);
        }
        if may_be_stale && !identity.is_content_id {
            // Spares the next lookup the comparison.
            let _ = fs::File::open(&path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        }
        if could_improve(&indexed, identity, &available, input, options)
            || (!is_complete(&indexed) && self.has_servers())
        {
            return Ok(Verdict::Improvable(indexed));
        }
        if !object.has_lines() && available.dwarf_file.is_none() {
            self.warn(format_args!(
                "{}: no debug info, so names only; {}",
                input.path().display(),
                available.advice
            ));
        }
        if object.is_incomplete() {
            self.warn(format_args!(
                "{}: part of its debug info is missing; `symidx build` says which",
                input.path().display()
            ));
        }
        Ok(Verdict::Current(indexed))
    }

    /// Seeks a better index than `old` by build ID alone: in the debug folders, then on the servers.
    pub(crate) fn improve_by_build_id(&self, id: &BuildId, old: Option<Indexed>) -> Result<Indexed, Miss> {
        let mut options = Options::default();
        options.debug_dirs.clone_from(&self.debug_dirs);
        let has_lines = |old: &Option<Indexed>| old.as_ref().is_some_and(|old| old.object().has_lines());
        let paths = options.build_id_paths(id.as_bytes());
        let mut debug_file = paths.iter().find(|path| !has_lines(&old) && is_build(path, id)).cloned();
        if debug_file.is_none() && !self.has_servers() {
            let tried = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
            return old.ok_or_else(|| {
                Reason::MissingSymbols.because(format_args!("{}; also looked for {tried}", self.absent(id)))
            });
        }
        let lock = self.lock(id);
        #[allow(unused_mut, reason = "fetching changes it")]
        let mut old = self.store.find(id).map(|stored| stored.indexed).or(old);
        if let Some(done) = old.as_ref().filter(|old| is_complete(old)) {
            return Ok(done.clone());
        }
        debug_file = debug_file.filter(|_| !has_lines(&old));
        #[allow(unused_mut, reason = "fetching changes them")]
        let (mut executable, mut failure): (Option<PathBuf>, Option<Miss>) = (None, None);

        #[cfg(feature = "fetch")]
        let session = lock
            .as_ref()
            .filter(|_| self.servers.is_configured())
            .map(|lock| self.servers.session(lock.scratch()));
        #[cfg(feature = "fetch")]
        let find = |id: &[u8]| session.as_ref()?.debug_file(&BuildId::new(id)?);
        #[cfg(feature = "fetch")]
        if let Some(session) = &session {
            options.find_debug_file = Some(&find);
            if let Some(ready) = (!has_lines(&old)).then(|| session.index(id)).flatten() {
                let kept = self.keep_download(lock.as_ref(), old, ready);
                if is_complete(&kept) {
                    return Ok(kept);
                }
                old = Some(kept);
            }
            if !has_lines(&old) {
                debug_file = debug_file.or_else(|| session.debug_file(id));
            }
            let has_segments = old.as_ref().is_some_and(|old| old.object().segments().next().is_some());
            if !has_segments && (debug_file.is_some() || old.is_some() || session.failure().is_none()) {
                executable = session.executable(id);
            }
            // Without an index, the failure is the answer rather than a warning.
            let has_any = old.is_some() || debug_file.is_some() || executable.is_some();
            session.failure().filter(|_| has_any).inspect(|miss| self.warn(miss));
            failure = Some(session.failure().unwrap_or_else(|| session.not_found(id)));
        }

        let Some(main) = executable.or_else(|| debug_file.take()) else {
            return old.ok_or_else(|| failure.unwrap_or_else(|| self.absent(id)));
        };
        options.debug_file = debug_file;
        match Input::open(main).and_then(|input| self.build(&input, &options)) {
            Ok(new) => Ok(self.keep(lock.as_ref(), old, new)),
            Err(error) => old.ok_or_else(|| {
                failure
                    .filter(|miss| miss.reason != Reason::MissingSymbols)
                    .unwrap_or_else(|| miss_of(&error))
            }),
        }
    }

    fn has_servers(&self) -> bool {
        #[cfg(feature = "fetch")]
        return self.servers.is_configured();
        #[cfg(not(feature = "fetch"))]
        false
    }

    fn lock(&self, id: &BuildId) -> Option<Lock> {
        self.store
            .lock(id)
            .map_err(|error| self.warn(format_args!("cannot write the store, so no index is kept: {error}")))
            .ok()
    }

    fn build(&self, input: &Input, options: &Options<'_>) -> Result<Indexed, Error> {
        let built = symidx_builder::build(input, options)?;
        built.warnings.iter().for_each(|warning| self.warn(warning));
        let index = MappedIndex::from_bytes(&built.bytes)
            .map_err(|error| Cause::Io(io::Error::other(error)).at(input.path()))?;
        Ok(Indexed::new(index))
    }

    /// Stores the better of `old` and `new`, and returns it.
    fn keep(&self, lock: Option<&Lock>, old: Option<Indexed>, new: Indexed) -> Indexed {
        let best = match old {
            Some(old) => match better_of(&old, new) {
                Some(better) => better,
                None => return old,
            },
            None => new,
        };
        match lock.map(|lock| lock.install(&best)) {
            Some(Ok(stored)) => return stored.indexed,
            Some(Err(error)) => {
                self.warn(format_args!("cannot write the store, so no index is kept: {error}"))
            }
            None => {}
        }
        best
    }

    /// As [`keep`](Self::keep), for an object that may have come in a bundle.
    #[cfg(feature = "fetch")]
    fn keep_download(&self, lock: Option<&Lock>, old: Option<Indexed>, ready: Indexed) -> Indexed {
        let Some(bundle) = ready.siblings().next().filter(|first| first.build_id() != ready.build_id())
        else {
            return self.keep(lock, old, ready);
        };
        // A module's lock is always taken before its bundle's, so they cannot deadlock.
        let stored = self.store.insert(bundle).map_err(|error| self.warn(error)).ok();
        stored.and_then(|stored| stored.indexed.sibling_with_id(&ready.build_id()?)).unwrap_or(ready)
    }
}

/// Whether building from what is available now would give more than `old` holds.
fn could_improve(
    old: &Indexed,
    identity: &Identity,
    available: &Available,
    input: &Input,
    options: &Options<'_>,
) -> bool {
    let object = old.object();
    let lacks_segments =
        object.segments().next().is_none() && !identity.is_debug_only && !identity.is_relocatable;
    let has_new_dwarf =
        available.dwarf_file.is_some() && !object.has_lines() && available.digest != object.debug_digest();
    lacks_segments
        || has_new_dwarf
        || (object.is_incomplete() && Available::is_whole(input, options).unwrap_or(false))
        || (available.has_symtab && !object.has_all_symbols())
}

pub(crate) fn is_build(path: &Path, id: &BuildId) -> bool {
    Input::open(path)
        .and_then(|input| Identity::of(&input))
        .is_ok_and(|identity| identity.id == id.as_bytes())
}

fn changed_since(file: &Path, index: &Path) -> bool {
    let (Ok(file), Ok(index)) = (fs::metadata(file), fs::metadata(index)) else { return false };
    (file.ctime(), file.ctime_nsec()) >= (index.mtime(), index.mtime_nsec())
}
