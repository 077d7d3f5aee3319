//! The steps that every way of getting an index shares: lock, fetch and keep.

use crate::disk::{ADVICE, Candidates, Lock, Slot, StoreError, Stored, as_added, merged};
use crate::fetch::Session;
use crate::settings::{Indexer, Mode};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, io};
use symidx_base::{LogLevel, WarningKind};
use symidx_builder::{Built, Cause, Error};
use symidx_model::{BuildId, Indexed, Miss, Reason};

/// How long an incomplete index with lines stands before its debug file is downloaded again.
const REFETCH_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn build_miss(error: &Error) -> Miss {
    let reason = match &error.cause {
        Cause::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => Reason::PermissionDenied,
        Cause::Mismatch(_) => Reason::BuildIdMismatch,
        _ => Reason::MissingSymbols,
    };
    reason.because(error)
}

impl Indexer {
    /// Whether a download could give more than `old` has, and is not a repeat of a recent one.
    pub(crate) fn may_refetch(&self, old: &Stored) -> bool {
        if self.servers.miss_lifetime.is_zero() {
            return true;
        }
        let object = old.indexed.object();
        let age = fs::metadata(&old.path).ok().and_then(|file| file.modified().ok()?.elapsed().ok());
        // A server may be mended as soon as it may get a file that it lacked.
        let wait = if object.is_damaged() { self.servers.miss_lifetime } else { REFETCH_AFTER };
        let is_old = age.is_some_and(|age| age > wait);
        (!object.has_lines() && !object.is_damaged()) || (object.is_incomplete() && is_old)
    }

    /// Tells of damaged files, unless a sound index was there (`had_sound`) and makes up for them.
    pub(crate) fn warn_of_damage(&self, candidates: &Candidates, had_sound: bool, result: Option<&Indexed>) {
        // A bundle has more than what one file gives.
        let is_whole = |indexed: &Indexed| {
            let object = indexed.outline();
            let is_lone = indexed.outline_file().index().objects().len() == 1;
            indexed.is_complete() && !(is_lone && object.is_kernel())
        };
        let Some(damage) = candidates.damaged.first() else { return };
        if !result.is_some_and(is_whole) {
            self.warn(WarningKind::DamagedIndex, format_args!("{damage}; to get all of it back, {ADVICE}"));
        } else if !had_sound {
            self.warn(WarningKind::DamagedIndex, format_args!("{damage}; the index was made again"));
        }
    }

    /// Downloads go to the lock's scratch folder.
    pub(crate) fn session<'a>(&'a self, lock: Option<&'a Lock>) -> Option<Session<'a>> {
        self.session_in(lock?.scratch())
    }

    pub(crate) fn session_in<'a>(&'a self, scratch: &'a Path) -> Option<Session<'a>> {
        let on_download = |url: &str, size: Option<u64>| match size {
            None => _ = self.activity.failed_fetches.fetch_add(1, Relaxed),
            Some(size) => {
                self.activity.fetches.fetch_add(1, Relaxed);
                self.activity.fetched_bytes.fetch_add(size, Relaxed);
                self.log(LogLevel::Info, "fetched", format_args!("{url}: downloaded {size} bytes"));
            }
        };
        let wants_debug_info = self.mode != Mode::SymbolsOnly;
        self.may_fetch().then(|| {
            Session::new(
                &self.servers,
                &self.activity.spare_client,
                scratch,
                wants_debug_info,
                Box::new(on_download),
            )
        })
    }

    /// `None` if nothing can or will be stored.
    pub(crate) fn lock(&self, id: &BuildId) -> Option<Lock> {
        if self.mode == Mode::SymbolsOnly && !self.may_fetch() {
            return None;
        }
        let taken = match &self.haste {
            Some(haste) => {
                self.store.try_lock(id).inspect(|lock| _ = lock.is_none().then(|| haste.put_off()))
            }
            None => self.store.lock(id, &|holder| self.tell_of_wait(holder)).map(Some),
        };
        let warn = |error| {
            self.warn(
                WarningKind::Store,
                format_args!("cannot write the store, so no index is kept: {error}"),
            );
        };
        taken.map_err(warn).ok()?
    }

    pub(crate) fn tell_of_wait(&self, holder: &str) {
        self.warn(WarningKind::Store, format_args!("waiting for {holder}, which is making the same index"));
    }

    /// Puts into the store what a user has added.
    pub(crate) fn insert(&self, index: Indexed) -> Result<Indexed, StoreError> {
        let old = index.build_id().and_then(|id| self.store.find(&id));
        let index = old.and_then(|old| self.joined(&old.indexed, &index)).map_or(index, as_added);
        Ok(self.store.insert_as(index, false, &|holder| self.tell_of_wait(holder))?.indexed)
    }

    /// Opens what the builder made, and passes its warnings on.
    pub(crate) fn adopt(&self, built: &Built, path: &Path) -> Result<Indexed, Error> {
        built.warnings.iter().for_each(|warning| self.warn(warning.kind, warning));
        Indexed::from_bytes(&built.bytes).map_err(|error| Cause::Io(io::Error::other(error)).at(path))
    }

    /// One index with all that both have, if one is of a debug file alone and the other of its program.
    fn joined(&self, old: &Indexed, new: &Indexed) -> Option<Indexed> {
        let (of_debug_file, of_program) = if old.object().has_lines() { (old, new) } else { (new, old) };
        let is_pair = !of_debug_file.is_complete()
            && of_debug_file.object().has_lines()
            && !of_program.object().has_lines();
        // Fresh checksums must not bless damaged bytes.
        (is_pair && old.verify().and(new.verify()).is_ok()).then_some(())?;
        let threads = self.budget.max_threads.unwrap_or(0);
        let bytes = symidx_builder::join(of_debug_file.file().bytes(), of_program.file().bytes(), threads)?;
        merged(of_program, merged(of_debug_file, Indexed::from_bytes(&bytes).ok()?)?)
    }

    /// Stores the better of `old` and `new`, and returns it.
    pub(crate) fn keep(
        &self,
        lock: Option<&Lock>,
        slot: Slot,
        old: Option<Indexed>,
        new: Indexed,
    ) -> Indexed {
        if new.shortfall().is_some() {
            return old.filter(|old| old.object().has_lines()).unwrap_or(new);
        }
        let best = match old {
            Some(old) => match self.joined(&old, &new).or_else(|| merged(&old, new)) {
                Some(better) => better,
                None => return old,
            },
            None => new,
        };
        // Once stored, it would pass for all that the servers have.
        let is_provisional = self.haste.as_ref().is_some_and(|it| it.spares_servers) && !best.is_complete();
        match lock.filter(|_| !is_provisional).map(|lock| lock.install(&best, slot)) {
            Some(Ok(stored)) => {
                if stored.is_cached() {
                    self.store.trim_cache(&stored.indexed);
                }
                return stored.indexed;
            }
            Some(Err(error)) => self.warn(
                WarningKind::Store,
                format_args!("cannot write the store, so no index is kept: {error}"),
            ),
            None => {}
        }
        best
    }

    /// As [`keep`](Self::keep), for an object that may have come in a bundle.
    pub(crate) fn keep_download(
        &self,
        lock: Option<&Lock>,
        slot: Slot,
        old: Option<Indexed>,
        ready: Indexed,
    ) -> Indexed {
        if ready.first_sibling().build_id() == ready.build_id() {
            let cached = lock.filter(|lock| slot == Slot::Main && !lock.is_pinned());
            let kept = self.keep(lock, slot, old, as_added(ready));
            if let Some(lock) = cached {
                lock.set_fetched(true);
                self.store.trim_cache(&kept);
            }
            return kept;
        }
        // A module's lock is always taken before its bundle's, so they cannot deadlock.
        let stored = self
            .store
            .insert_as(ready.clone(), true, &|holder| self.tell_of_wait(holder))
            .map_err(|error| self.warn(WarningKind::Store, error));
        stored.map_or(ready, |stored| stored.indexed)
    }
}
