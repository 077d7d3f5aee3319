//! A package's files, as each kind of package shows them.

use crate::error::Cause;
use crate::input::decompress::MAX_DECOMPRESSED_SIZE;
use std::io::Read;
use std::path::Path;

/// A package's file may be this large, as a decompressed one may.
pub const MAX_FILE_SIZE: u64 = MAX_DECOMPRESSED_SIZE;
/// Linux's own limit.
pub const MAX_PATH_SIZE: usize = 4096;
pub const MAX_FILES: usize = 1 << 20;

/// Gets a regular file's path in the package, its size and its contents. It need not read them.
pub type Visitor<'a> = dyn FnMut(&Path, u64, &mut dyn Read) -> Result<(), Cause> + 'a;
