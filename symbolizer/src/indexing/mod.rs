//! Builds what the store lacks, once, however many processes ask.

#[cfg(not(feature = "fetch"))]
mod no_fetch;
mod verdict;

use crate::indexer::is_complete;
use crate::store::{Lock, better_of};
use crate::{BuildId, Indexed, Indexer, Miss, Reason, open_build};
use std::io;
use std::path::PathBuf;
use symidx_builder::internal::{Available, Identity};
use symidx_builder::{Cause, Error, Input, Options};
use verdict::{Verdict, could_improve};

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
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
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
        let session = self.session(lock.as_ref());
        let local = options.find_debug_file;
        let find = |id: &[u8]| {
            local.and_then(|find| find(id)).or_else(|| session.as_ref()?.debug_file(&BuildId::new(id)?))
        };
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
            self.warn_of_gaps(old, input, &available);
            return Ok(old.clone());
        }
        Ok(self.keep(lock.as_ref(), old, self.build(input, &options)?))
    }

    /// Seeks a better index than `old` by build ID alone: in the debug folders, then on the servers.
    pub(crate) fn improve_by_build_id(&self, id: &BuildId, old: Option<Indexed>) -> Result<Indexed, Miss> {
        let mut options = Options::default();
        options.debug_dirs.clone_from(&self.debug_dirs);
        let has_lines = |old: &Option<Indexed>| old.as_ref().is_some_and(|old| old.object().has_lines());
        let paths = options.build_id_paths(id.as_bytes());
        let mut debug_file =
            paths.iter().find(|path| !has_lines(&old) && open_build(path, id).is_some()).cloned();
        if debug_file.is_none() && !self.has_servers() {
            let tried = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
            return old.ok_or_else(|| {
                Reason::MissingSymbols.because(format_args!("{}; also looked for {tried}", self.absent(id)))
            });
        }
        let lock = self.lock(id);
        let mut old = self.store.find(id).map(|stored| stored.indexed).or(old);
        if let Some(done) = old.as_ref().filter(|old| is_complete(old)) {
            return Ok(done.clone());
        }
        debug_file = debug_file.filter(|_| !has_lines(&old));
        let (mut executable, mut failure): (Option<PathBuf>, Option<Miss>) = (None, None);

        let session = self.session(lock.as_ref());
        let find = |id: &[u8]| session.as_ref()?.debug_file(&BuildId::new(id)?);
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

    fn lock(&self, id: &BuildId) -> Option<Lock> {
        self.store
            .lock(id)
            .map_err(|error| self.warn(format_args!("cannot write the store, so no index is kept: {error}")))
            .ok()
    }

    pub(crate) fn build(&self, input: &Input, options: &Options<'_>) -> Result<Indexed, Error> {
        let built = symidx_builder::build(input, options)?;
        built.warnings.iter().for_each(|warning| self.warn(warning));
        Indexed::from_bytes(&built.bytes).map_err(|error| Cause::Io(io::Error::other(error)).at(input.path()))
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
    fn keep_download(&self, lock: Option<&Lock>, old: Option<Indexed>, ready: Indexed) -> Indexed {
        if ready.first_sibling().build_id() == ready.build_id() {
            return self.keep(lock, old, ready);
        }
        // A module's lock is always taken before its bundle's, so they cannot deadlock.
        let stored = self.store.insert(ready.clone()).map_err(|error| self.warn(error));
        stored.map_or(ready, |stored| stored.indexed)
    }
}
