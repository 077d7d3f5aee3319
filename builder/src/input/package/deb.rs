//! A .deb is an `ar` archive. Its member `data.tar`, which is usually compressed, holds the files.

use super::faults::{damage, damaged, truncated};
use super::files::Visitor;
use super::payload::with_expanded;
use crate::error::Cause;
use crate::input::file::Input;
use object::read::archive::ArchiveFile;

pub const MAGIC: &[u8] = b"!<arch>\ndebian-binary";

pub fn read(package: &Input, visit: &mut Visitor<'_>) -> Result<(), Cause> {
    with_expanded(package, data_of(package.bytes())?, |data| {
        for entry in tar::Archive::new(data).entries().map_err(damage)? {
            let mut entry = entry.map_err(damage)?;
            if entry.header().entry_type().is_file() {
                let path = entry.path().map_err(damage)?.into_owned();
                visit(&path, entry.size(), &mut entry)?;
            }
        }
        Ok(())
    })
}

fn data_of(bytes: &[u8]) -> Result<&[u8], Cause> {
    let unreadable = |error| damaged(format_args!("it is truncated, or a header is wrong ({error})"));
    for member in ArchiveFile::parse(bytes).map_err(unreadable)?.members() {
        let member = member.map_err(unreadable)?;
        if member.name().starts_with(b"data.tar") {
            return member.data(bytes).map_err(|_| truncated());
        }
    }
    Err(truncated())
}
