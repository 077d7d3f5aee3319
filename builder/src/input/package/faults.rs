//! What can be wrong with a package.

use crate::error::Cause;
use std::io;

pub fn truncated() -> Cause {
    Cause::Truncated("the rest of the package".into())
}

/// What an error in reading a package says of it.
pub fn damage(error: io::Error) -> Cause {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(),
        io::ErrorKind::FileTooLarge => Cause::TooLarge(error.to_string()),
        io::ErrorKind::StorageFull | io::ErrorKind::OutOfMemory => Cause::Io(error),
        _ => damaged(error),
    }
}

pub fn damaged(why: impl std::fmt::Display) -> Cause {
    Cause::Malformed(format!("damaged package: {why}"))
}
