//! The downloads for one index: which server is asked for what, and whether to trust the reply.

use super::download::Download;
use super::http::{Client, Failure, SpareClient};
use super::misses::Misses;
use super::servers::Servers;
use super::urls::redacted;
use crate::disk::folder::{INDEX_FILE, MAX_POINTER_SIZE, POINTER_FILE};
use crate::disk::{ByRelease, open_checked};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use symidx_base::sync::lock;
use symidx_builder::{Identity, Input};
use symidx_model::{BuildId, Indexed, Miss, Reason};

pub(crate) struct Session<'a> {
    servers: &'a Servers,
    scratch: &'a Path,
    /// Whether debuginfod servers are asked, or only those with ready indexes.
    wants_debug_info: bool,
    observer: Observer<'a>,
    client: Client,
    spare: &'a SpareClient,
    history: Mutex<History>,
}

/// Hears of each download: its URL without secrets, and its size, or `None` if it failed.
pub(crate) type Observer<'a> = Box<dyn Fn(&str, Option<u64>) + Sync + 'a>;

/// What the servers have answered so far, by their URLs.
#[derive(Default)]
struct History {
    /// Each server that failed, and how. It is not asked again.
    failures: Vec<(String, Miss)>,
    /// The servers that answered 403. They are still asked for other files.
    forbidding: Vec<String>,
    distrusts_cache: bool,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.spare.put_back(std::mem::take(&mut self.client));
    }
}

impl<'a> Session<'a> {
    /// Downloads go to `scratch`.
    pub fn new(
        servers: &'a Servers,
        spare: &'a SpareClient,
        scratch: &'a Path,
        wants_debug_info: bool,
        observer: Observer<'a>,
    ) -> Self {
        Self {
            servers,
            scratch,
            wants_debug_info,
            observer,
            client: spare.take(),
            spare,
            history: Mutex::default(),
        }
    }

    /// A ready index that holds `id`, checked whole.
    pub fn index(&self, id: &BuildId) -> Option<Indexed> {
        self.servers.index_urls.iter().find_map(|server| {
            let path = self.get(server, id, INDEX_FILE).or_else(|| {
                let pointer = fs::read_to_string(self.get(server, id, POINTER_FILE)?).ok()?;
                self.get(server, &pointer.trim().parse().ok()?, INDEX_FILE)
            })?;
            let checked = open_checked(&path)
                .map_err(|error| Reason::FetchError.because(error.cause))
                .and_then(|index| {
                    index
                        .sibling_with_id(id)
                        .ok_or(Reason::BuildIdMismatch.because("sent the index of another build"))
                });
            // The next download must not write through the mapping.
            let _ = fs::remove_file(path);
            checked.map_err(|miss| self.fail(server, &format!("build ID {id}"), miss)).ok()
        })
    }

    /// The build that each server's pointer for `wanted` names. A server is asked only if the last did not do.
    pub fn builds_of(&self, wanted: ByRelease<'_>) -> impl Iterator<Item = BuildId> {
        self.servers.index_urls.iter().filter_map(move |server| {
            // An object store reads `+` as a space.
            let place = format!("{}/{POINTER_FILE}", wanted.folder()?.replace('+', "%2B"));
            let subject = match wanted.module {
                Some(module) => format!("the module {module} of release {}", wanted.release),
                None => format!("release {}", wanted.release),
            };
            let path = self.get_to(server, &place, &subject, self.scratch.join(POINTER_FILE))?;
            fs::read_to_string(path).ok()?.trim().parse().ok()
        })
    }

    /// elfutils' cache may hold the very file that was found wanting.
    pub fn pass_over_cache(&self) {
        lock(&self.history).distrusts_cache = true;
    }

    pub fn debug_file(&self, id: &BuildId) -> Option<PathBuf> {
        self.debuginfod_file(id, "debuginfo")
    }

    pub fn executable(&self, id: &BuildId) -> Option<PathBuf> {
        self.debuginfod_file(id, "executable")
    }

    fn debuginfod_file(&self, id: &BuildId, kind: &str) -> Option<PathBuf> {
        if !self.wants_debug_info {
            return None;
        }
        let id_of = |path: &Path| {
            Input::open(path).and_then(|input| Identity::of(&input)).map(|identity| identity.id)
        };
        let cache = self.servers.debuginfod_cache.as_ref().filter(|_| !lock(&self.history).distrusts_cache);
        let cached = cache.map(|cache| cache.join(id.to_string()).join(kind));
        if let Some(cached) = cached.filter(|cached| id_of(cached).is_ok_and(|found| found == id.as_bytes()))
        {
            return Some(cached);
        }
        self.servers.debuginfod_urls.iter().find_map(|server| {
            let path = self.get(server, id, kind)?;
            let miss = match id_of(&path) {
                Ok(found) if found == id.as_bytes() => return Some(path),
                Ok(_) => Reason::BuildIdMismatch.because("sent a file of another build"),
                Err(error) => Reason::FetchError.because(format_args!("sent a bad file: {}", error.cause)),
            };
            self.fail(server, &format!("build ID {id}"), miss);
            None
        })
    }

    fn get(&self, server: &str, id: &BuildId, file: &str) -> Option<PathBuf> {
        // The builder names an object for its file, and the ID is all that is known of it.
        let name = if file == "executable" { id.to_string() } else { format!("{id}.{file}") };
        self.get_to(
            server,
            &format!("buildid/{id}/{file}"),
            &format!("build ID {id}"),
            self.scratch.join(name),
        )
    }

    /// Downloads what `server` has at `place` to `path`. `subject` names it in a message.
    fn get_to(&self, server: &str, place: &str, subject: &str, path: PathBuf) -> Option<PathBuf> {
        if lock(&self.history).failures.iter().any(|(failed, _)| failed == server) {
            return None;
        }
        let url = format!("{}/{place}", server.strip_suffix("/buildid").unwrap_or(server));
        let file = place.rsplit('/').next().unwrap_or_default();
        let is_from_store = [INDEX_FILE, POINTER_FILE].contains(&file);
        let download = Download {
            servers: self.servers,
            client: &self.client,
            url: &url,
            headers: if is_from_store { &[] } else { &self.servers.headers },
            max_size: if file == POINTER_FILE { MAX_POINTER_SIZE } else { self.servers.max_size },
            is_from_store,
        };
        match self.download(server, &download, &path) {
            Ok(()) => {
                (self.observer)(&redacted(&url), Some(fs::metadata(&path).map_or(0, |file| file.len())));
                return Some(path);
            }
            Err(Failure::NotFound) => {}
            Err(Failure::Forbidden) => lock(&self.history).forbidding.push(server.into()),
            Err(Failure::Transient(why) | Failure::Final(why)) => {
                self.fail(server, subject, Reason::FetchError.because(why))
            }
        }
        None
    }

    /// Downloads a file, unless the server may not be asked or lacked it a moment ago.
    fn download(&self, server: &str, download: &Download<'_>, path: &Path) -> Result<(), Failure> {
        if self.servers.signed_only.iter().any(|url| url == server) {
            let why = "skipped, because `ima:enforcing` demands signatures that symidx cannot check";
            return Err(Failure::Final(why.into()));
        }
        let Some(misses) = Misses::of(self.servers) else { return download.save_as(path) };
        if let Some(failure) = misses.recall(download) {
            return Err(failure);
        }
        download.save_as(path).inspect_err(|failure| misses.remember(download, failure))
    }

    fn fail(&self, server: &str, subject: &str, miss: Miss) {
        let miss = miss.reason.because(format_args!("{}, asked for {subject}: {miss}", redacted(server)));
        (self.observer)(&redacted(server), None);
        lock(&self.history).failures.push((server.into(), miss));
    }

    /// Every failure other than "not found", with the reason of the first.
    pub fn failure(&self) -> Option<Miss> {
        let failures = &lock(&self.history).failures;
        let reason = failures.first()?.1.reason;
        let details = failures.iter().map(|(_, miss)| miss.to_string());
        Some(
            reason
                .because(details.chain(self.servers.headers_problem.clone()).collect::<Vec<_>>().join("; ")),
        )
    }

    pub fn not_found(&self, id: &BuildId) -> Miss {
        let forbidding = &lock(&self.history).forbidding;
        let describe = |url: &String| {
            let note = " (HTTP status 403: either the file is missing or access is denied)";
            format!("{}{}", redacted(url), if forbidding.contains(url) { note } else { "" })
        };
        let debuginfod = self.servers.debuginfod_urls.iter().filter(|_| self.wants_debug_info);
        let servers: Vec<_> = self.servers.index_urls.iter().chain(debuginfod).map(describe).collect();
        let advice = "install its debug package, or run `symidx store add` on its file";
        Reason::MissingSymbols.because(format_args!(
            "build ID {id} is in no store and not at {}; {}",
            servers.join(", "),
            self.servers.headers_problem.as_deref().unwrap_or(advice)
        ))
    }
}
