//! An ELF core of a kernel: `/proc/vmcore`, `/proc/kcore`, and what QEMU and `makedumpfile -E` write.

use super::vmcoreinfo;
use crate::files::fields::{Fields, LayoutError};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, Pod, pod};
use std::io::{Read, Seek};

pub const MAGIC: &[u8] = &elf::ELFMAG;
/// Each CPU has a few notes, of some kilobytes together.
const MAX_NOTES_SIZE: u64 = 64 << 20;

pub fn find_vmcoreinfo(mut fields: Fields<impl Read + Seek>) -> Result<Option<String>, LayoutError> {
    let header: FileHeader32<Endianness> = read_at(&mut fields, 0)?;
    if header.is_class_64() {
        search(read_at::<FileHeader64<_>>(&mut fields, 0)?, fields)
    } else {
        search(header, fields)
    }
}

fn read_at<T: Pod>(fields: &mut Fields<impl Read + Seek>, position: u64) -> Result<T, LayoutError> {
    fields.go_to(position)?;
    let bytes = fields.bytes(size_of::<T>() as u64)?;
    pod::from_bytes(&bytes).map(|(value, _)| *value).map_err(|()| fields.malformed("bytes are missing"))
}

fn search<H: FileHeader<Endian = Endianness>>(
    header: H,
    mut fields: Fields<impl Read + Seek>,
) -> Result<Option<String>, LayoutError> {
    let endian = header.endian().map_err(|error| fields.malformed(error))?;
    if header.e_type(endian) != elf::ET_CORE {
        let why = "it is an ELF file, but no crash dump; a vmlinux is the target, and not its layout";
        return Err(LayoutError::NoAddresses(why.into()));
    }
    let mut notes_size = 0;
    // A count of 0xffff stands for a larger one. Every writer lists the notes first.
    for number in 0..u64::from(header.e_phnum(endian)) {
        fields.part = "program headers";
        let position =
            fields.end_of(header.e_phoff(endian).into(), number * u64::from(header.e_phentsize(endian)))?;
        let segment: H::ProgramHeader = read_at(&mut fields, position)?;
        if segment.p_type(endian) != elf::PT_NOTE {
            continue;
        }
        fields.part = "notes";
        let (start, size) = segment.file_range(endian);
        notes_size = size.saturating_add(notes_size);
        if notes_size > MAX_NOTES_SIZE {
            return Err(LayoutError::TooLarge("a dump has at most 64 MiB of notes".into()));
        }
        fields.go_to(start)?;
        let bytes = fields.bytes(size)?;
        // The notes of a core are aligned to 4 bytes, whatever its class and its segment say.
        let notes = NoteIterator::<FileHeader32<_>>::new(endian, 4, &bytes)
            .map_err(|error| fields.malformed(error))?;
        for note in notes {
            let note = note.map_err(|error| fields.malformed(error))?;
            match note.name() {
                // An empty note ends the list.
                b"" => break,
                b"VMCOREINFO" => {
                    return vmcoreinfo::read(
                        &mut fields.within(note.desc().into()),
                        note.desc().len() as u64,
                    )
                    .map(Some);
                }
                elf::ELF_NOTE_CORE if note.n_type(endian) == elf::NT_AUXV => {
                    return Err(LayoutError::NoAddresses(
                        "it is the core of a process, and not of a kernel".into(),
                    ));
                }
                _ => {}
            }
        }
    }
    Ok(None)
}
