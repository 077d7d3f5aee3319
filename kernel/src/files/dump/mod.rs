//! A kernel's crash dump, of which only the headers and VMCOREINFO are read.

use super::fields::{Fields, LayoutError};
use crate::layout::Layout;
use flattened::Flattened;
use std::io::{BufReader, Read, Seek};

mod elf;
mod flattened;
mod kdump;
#[cfg(test)]
mod tests;
mod vmcoreinfo;

/// Small, since what follows a header is memory, which is skipped.
const BUFFER_SIZE: usize = 512;

pub fn is_dump(start: &[u8]) -> bool {
    [elf::MAGIC, kdump::MAGIC, flattened::MAGIC].iter().any(|magic| start.starts_with(magic))
}

/// Adds the slide, the release and the build ID.
pub fn read(layout: &mut Layout, file: impl Read + Seek) -> Result<(), LayoutError> {
    let mut fields = Fields::new(BufReader::with_capacity(BUFFER_SIZE, file))?;
    let text = match fields.has_at(0, flattened::MAGIC)? {
        true => find_vmcoreinfo(Fields::new(Flattened::new(fields)?)?).map_err(flattened::uncover),
        false => find_vmcoreinfo(fields),
    };
    layout.merge(vmcoreinfo::parse(text?)?);
    Ok(())
}

fn find_vmcoreinfo(mut fields: Fields<impl Read + Seek>) -> Result<Option<String>, LayoutError> {
    if fields.has_at(0, elf::MAGIC)? {
        elf::find_vmcoreinfo(fields)
    } else if fields.has_at(0, kdump::MAGIC)? {
        kdump::find_vmcoreinfo(fields)
    } else {
        Err(LayoutError::Unsupported("a flattened file that holds neither an ELF nor a kdump dump".into()))
    }
}
