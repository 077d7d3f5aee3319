//! The headers, notes and symbols of a 64-bit ELF file. The `object` crate would need a heap.

use core::ffi::CStr;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const MAGIC: &[u8] = b"\x7fELF\x02\x01";
const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;

/// Structures for which any bytes are valid.
pub trait Plain: Copy {}
impl Plain for Elf64_Ehdr {}
impl Plain for Elf64_Phdr {}
impl Plain for Elf64_Shdr {}
impl Plain for Elf64_Sym {}

pub fn records<T: Plain>(bytes: &[u8]) -> impl Iterator<Item = T> + Clone {
    // SAFETY: each chunk has the size of one.
    bytes.chunks_exact(size_of::<T>()).map(|chunk| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() })
}

pub fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset as usize..)?.get(..size as usize)
}

pub fn header_of(bytes: &[u8]) -> Option<Elf64_Ehdr> {
    records(bytes).next().filter(|_| bytes.starts_with(MAGIC))
}

/// The build ID in a segment of notes that has this alignment.
pub fn build_id_in(mut notes: &[u8], alignment: u64) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    let alignment = if alignment == 8 { 8 } else { 4 };
    loop {
        let (fields, _) = notes.get(..12)?.as_chunks();
        let [name_size, size, kind] = [0, 1, 2].map(|at| u32::from_le_bytes(fields[at]) as usize);
        let start = (12 + name_size).next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..12 + name_size)? == b"GNU\0" {
            return notes.get(start..start + size);
        }
        notes = notes.get((start + size).next_multiple_of(alignment)..)?;
    }
}

/// The bytes of a whole file, read by its sections.
#[derive(Clone, Copy)]
pub struct ElfSections<'a>(pub &'a [u8]);

impl<'a> ElfSections<'a> {
    fn sections(self) -> impl Iterator<Item = Elf64_Shdr> + Clone + use<'a> {
        let size = |header: &Elf64_Ehdr| u64::from(header.e_shnum) * size_of::<Elf64_Shdr>() as u64;
        records(
            header_of(self.0)
                .and_then(|header| part(self.0, header.e_shoff, size(&header)))
                .unwrap_or_default(),
        )
    }

    /// A section's bytes, or none if they are not all there.
    pub fn contents(self, section: &Elf64_Shdr) -> &'a [u8] {
        part(self.0, section.sh_offset, section.sh_size).unwrap_or_default()
    }

    fn string(self, table: usize, offset: u32) -> Option<&'a [u8]> {
        let rest = self.contents(&self.sections().nth(table)?).get(offset as usize..)?;
        CStr::from_bytes_until_nul(rest).ok().map(CStr::to_bytes)
    }

    /// The header of the section with this name.
    pub fn section(self, name: &str) -> Option<Elf64_Shdr> {
        let names = header_of(self.0)?.e_shstrndx.into();
        self.sections().find(|it| self.string(names, it.sh_name) == Some(name.as_bytes()))
    }

    /// The function that its own symbols put at a link-time address.
    pub fn function_at(self, address: u64) -> Option<&'a [u8]> {
        const STT_FUNC: u8 = 2;
        let table = [SHT_SYMTAB, SHT_DYNSYM]
            .into_iter()
            .find_map(|kind| self.sections().find(|it| it.sh_type == kind))?;
        let covering = records(self.contents(&table)).filter(|it: &Elf64_Sym| {
            address.wrapping_sub(it.st_value) < it.st_size && it.st_info & 0xf == STT_FUNC && it.st_shndx != 0
        });
        let names = covering.filter_map(|it| self.string(table.sh_link as usize, it.st_name));
        // Of aliases, the plainest is the one that programs call.
        names.min_by_key(|name| (name.iter().take_while(|&&byte| byte == b'_').count(), name.len()))
    }
}
