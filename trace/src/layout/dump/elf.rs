//! An ELF core of a kernel: `/proc/vmcore`, `/proc/kcore`, and what QEMU and `makedumpfile -E` write.

use super::vmcoreinfo;
use crate::layout::error::Error;
use crate::layout::fields::Fields;
use std::io::{Read, Seek};
use std::ops::Range;

pub const MAGIC: &[u8] = b"\x7fELF";
const ET_CORE: u64 = 4;
const PT_NOTE: u64 = 4;
const NT_AUXV: u64 = 6;
const NOTE_HEADER_SIZE: u64 = 12;
/// Each CPU has a few.
const MAX_NOTES: u32 = 1 << 20;

struct Core<R> {
    fields: Fields<R>,
    is_64_bit: bool,
    notes_seen: u32,
}

pub fn find_vmcoreinfo(mut fields: Fields<impl Read + Seek>) -> Result<Option<String>, Error> {
    let is_64_bit = fields.number_at::<1>(4)? == 2;
    fields.is_big_endian = fields.number_at::<1>(5)? == 2;
    if fields.number_at::<2>(16)? != ET_CORE {
        let why = "it is an ELF file, but no crash dump; a vmlinux is the target, and not its layout";
        return Err(Error::NoAddresses(why.into()));
    }
    let mut core = Core { fields, is_64_bit, notes_seen: 0 };
    let table = core.word_at(0, [28, 32])?;
    let entry_size = core.fields.number_at::<2>(if is_64_bit { 54 } else { 42 })?;
    // A count of 0xffff stands for a larger one. Every writer lists the notes first.
    for number in 0..core.fields.number::<2>()? {
        core.fields.part = "program headers";
        let entry = core.fields.end_of(table, number * entry_size)?;
        if core.fields.number_at::<4>(entry)? == PT_NOTE {
            let (start, size) = (core.word_at(entry, [4, 8])?, core.word_at(entry, [16, 32])?);
            if let Some(text) = core.search_notes(start..start.saturating_add(size))? {
                return Ok(Some(text));
            }
        }
    }
    Ok(None)
}

impl<R: Read + Seek> Core<R> {
    /// The address-sized field that is this far into `record` in a 32-bit file, and in a 64-bit one.
    fn word_at(&mut self, record: u64, [narrow, wide]: [u64; 2]) -> Result<u64, Error> {
        match self.is_64_bit {
            true => self.fields.number_at::<8>(record.saturating_add(wide)),
            false => self.fields.number_at::<4>(record.saturating_add(narrow)),
        }
    }

    fn search_notes(&mut self, mut rest: Range<u64>) -> Result<Option<String>, Error> {
        let fields = &mut self.fields;
        fields.part = "notes";
        while rest.end - rest.start >= NOTE_HEADER_SIZE {
            self.notes_seen += 1;
            if self.notes_seen > MAX_NOTES {
                return Err(Error::TooLarge(format!("a dump has at most {MAX_NOTES} notes")));
            }
            let name_size = fields.number_at::<4>(rest.start)?;
            let (size, kind, name) = (fields.number::<4>()?, fields.number::<4>()?, fields.position());
            // An empty note ends the list.
            if name_size == 0 {
                break;
            }
            let body = fields.end_of(name, name_size.next_multiple_of(4))?;
            if fields.end_of(body, size)? > rest.end {
                return Err(fields.malformed("a note runs past its segment"));
            }
            let mut is_named = |wanted: &[u8]| match name_size == wanted.len() as u64 {
                true => fields.has_at(name, wanted),
                false => Ok(false),
            };
            if is_named(b"VMCOREINFO\0")? {
                fields.go_to(body)?;
                return vmcoreinfo::read(fields, size).map(Some);
            }
            if kind == NT_AUXV && is_named(b"CORE\0")? {
                return Err(Error::NoAddresses("it is the core of a process, and not of a kernel".into()));
            }
            rest.start = (body + size).saturating_add(size.wrapping_neg() % 4).min(rest.end);
        }
        Ok(None)
    }
}
