//! Telling a file's kind by its first bytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Whether `path` is a regular file that starts with `magic`.
pub fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = Vec::new();
    let read = |file: File| file.take(magic.len() as u64).read_to_end(&mut start);
    path.is_file() && File::open(path).and_then(read).is_ok() && start == magic
}
