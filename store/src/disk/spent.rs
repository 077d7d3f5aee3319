//! What partial reads of a build have cost, across runs. Failing to note that only puts the whole index off.

use super::folder::children;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use symidx_model::BuildId;

const FOLDER: &str = ".spent";
/// A build that is asked about less often than this is not worth an index.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A file with one byte for each hundredth of a whole build's cost, so that processes can add to it at once.
pub struct Spent {
    path: Option<PathBuf>,
    /// In percent: before this run, and in it.
    earlier: u64,
    own: u64,
}

impl Spent {
    pub fn on(id: &BuildId, store: Option<&Path>) -> Self {
        let path = store.map(|store| store.join(FOLDER).join(id.to_string()));
        let earlier = path.as_ref().and_then(|path| fs::metadata(path).ok()).map_or(0, |file| file.len());
        Self { path, earlier, own: 0 }
    }

    pub fn is_as_whole(&self) -> bool {
        self.earlier + self.own >= 100
    }

    /// Says that this run has spent that many `percent` in all.
    pub fn raise_to(&mut self, percent: u64) {
        let added = percent.min(100).saturating_sub(self.own);
        let Some((path, folder)) = self.path.as_ref().and_then(|path| Some((path, path.parent()?))) else {
            return self.own += added;
        };
        if added > 0 && self.earlier + self.own == 0 {
            let age = |path: &PathBuf| fs::metadata(path).ok()?.modified().ok()?.elapsed().ok();
            children(folder)
                .iter()
                .filter(|it| age(it) > Some(LIFETIME))
                .for_each(|it| _ = fs::remove_file(it));
            let _ = fs::create_dir_all(folder);
        }
        if added > 0
            && let Ok(mut file) = File::options().append(true).create(true).open(path)
        {
            let _ = file.write_all(&[b'.'; 100][..added as usize]);
        }
        self.own += added;
    }

    /// For when the store has the index.
    pub fn forget(self) {
        if let Some(path) = self.path.filter(|path| fs::remove_file(path).is_ok()) {
            let _ = path.parent().map(fs::remove_dir);
        }
    }
}
