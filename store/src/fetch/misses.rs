//! Remembers which files a server lacked, as empty files in a folder that others may share.

use super::download::Download;
use super::http::Failure;
use super::servers::Servers;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How a marker's name ends. It starts with the hash of a request, in 16 hexadecimal digits.
const NOT_FOUND: &str = ".404.symidx-miss";
const FORBIDDEN: &str = ".403.symidx-miss";

pub struct Misses<'a> {
    folder: &'a Path,
    lifetime: Duration,
}

impl<'a> Misses<'a> {
    pub fn of(servers: &'a Servers) -> Option<Self> {
        Some(Self { folder: servers.miss_folder.as_ref()?, lifetime: servers.miss_lifetime })
    }

    /// The server's answer, if it is recent.
    pub fn recall(&self, download: &Download<'_>) -> Option<Failure> {
        [(NOT_FOUND, Failure::NotFound), (FORBIDDEN, Failure::Forbidden)]
            .into_iter()
            .find_map(|(ending, failure)| self.is_fresh(&self.marker(download, ending)).then_some(failure))
    }

    /// Failing to remember only costs a request later.
    pub fn remember(&self, download: &Download<'_>, failure: &Failure) {
        let ending = match failure {
            Failure::NotFound => NOT_FOUND,
            Failure::Forbidden => FORBIDDEN,
            Failure::Transient(_) | Failure::Final(_) => return,
        };
        self.forget_old();
        let _ =
            fs::create_dir_all(self.folder).and_then(|()| File::create_new(self.marker(download, ending)));
    }

    fn forget_old(&self) {
        for entry in fs::read_dir(self.folder).into_iter().flatten().flatten() {
            let is_marker = entry.file_name().to_str().is_some_and(is_marker_name)
                && entry.metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
            if is_marker && !self.is_fresh(&entry.path()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn marker(&self, download: &Download<'_>, ending: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        // Other headers may get another answer.
        (download.url, download.headers).hash(&mut hasher);
        self.folder.join(format!("{:016x}{ending}", hasher.finish()))
    }

    fn is_fresh(&self, marker: &Path) -> bool {
        let written = fs::metadata(marker).and_then(|marker| marker.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() < self.lifetime)
    }
}

fn is_marker_name(name: &str) -> bool {
    name.split_at_checked(16).is_some_and(|(hash, ending)| {
        hash.bytes().all(|byte| byte.is_ascii_hexdigit()) && [NOT_FOUND, FORBIDDEN].contains(&ending)
    })
}
