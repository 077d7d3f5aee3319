//! A layout from whatever a user names as one.

use super::Layout;
use crate::{Miss, Reason};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The kallsyms of a kernel with every module loaded has under 30 MB.
const MAX_SIZE: u64 = 256 << 20;

impl Layout {
    /// Adds a snapshot, a file that [`read_text`](Self::read_text) takes, a folder with
    /// a saved `proc` and `sys`, or such text itself, as in `SYMBOL=ADDRESS`.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn read_source(&mut self, source: &Path) -> Result<(), Miss> {
        if source.is_dir() {
            let saved = Self::from_root(source);
            if let Some(miss) = saved.unavailable {
                return Err(miss);
            }
            self.merge(saved);
            return Ok(());
        }
        let is_inline =
            |text: &&str| !source.exists() && (text.contains('=') || text.contains("Kernel Offset:"));
        if let Some(text) = source.to_str().filter(is_inline) {
            return self.read_text(text);
        }
        let mut bytes = Vec::new();
        let read = File::open(source).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
        if read.map_err(|error| Reason::MissingComponent.because(error))? as u64 > MAX_SIZE {
            return Err(Reason::MissingComponent.because("too large: a layout has at most 256 MiB"));
        }
        if !Self::is_snapshot(&bytes) {
            return self.read_text(&String::from_utf8_lossy(&bytes));
        }
        self.merge(Self::from_snapshot(&bytes).map_err(|error| Reason::MissingComponent.because(error))?);
        Ok(())
    }
}
