//! An ELF file of this machine: as it is loaded, and as it is on disk.

use crate::eh_frame::UnwindInfo;
use crate::machine::ARCHITECTURE;
use crate::system::{Map, memory};
use core::ffi::CStr;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const MAGIC: &[u8] = b"\x7fELF\x02\x01";
const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;

/// Structures for which any bytes are valid.
trait Plain: Copy {}
impl Plain for Elf64_Ehdr {}
impl Plain for Elf64_Phdr {}
impl Plain for Elf64_Shdr {}
impl Plain for Elf64_Sym {}

fn records<T: Plain>(bytes: &[u8]) -> impl Iterator<Item = T> + Clone {
    // SAFETY: each chunk has the size of one.
    bytes.chunks_exact(size_of::<T>()).map(|chunk| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() })
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset as usize..)?.get(..size as usize)
}

fn header_of(bytes: &[u8]) -> Option<Elf64_Ehdr> {
    records(bytes).next().filter(|_| bytes.starts_with(MAGIC))
}

fn size_of_segments(count: u64) -> u64 {
    count * size_of::<Elf64_Phdr>() as u64
}

/// A file in this process's memory.
#[derive(Clone, Copy)]
pub struct Loaded {
    /// What is added to a link-time address.
    pub bias: u64,
    segments: &'static [u8],
}

impl Loaded {
    /// The one whose first byte is at `address`.
    pub fn at(address: u64) -> Option<Self> {
        let header = header_of(memory(address, size_of::<Elf64_Ehdr>() as u64)?)?;
        let segments = memory(address.checked_add(header.e_phoff)?, size_of_segments(header.e_phnum.into()))?;
        let first = Self { bias: 0, segments }.segments(libc::PT_LOAD).next()?;
        Some(Self { bias: address.wrapping_sub(first.p_vaddr.wrapping_sub(first.p_offset)), segments })
    }

    /// The program.
    pub fn program() -> Option<Self> {
        // SAFETY: it only reads what the kernel passed.
        let [address, count] = [libc::AT_PHDR, libc::AT_PHNUM].map(|kind| unsafe { libc::getauxval(kind) });
        let program = Self { bias: 0, segments: memory(address, size_of_segments(count))? };
        match program.segments(libc::PT_PHDR).next() {
            Some(own) => Some(Self { bias: address.wrapping_sub(own.p_vaddr), ..program }),
            None => Self::at(address.checked_sub(size_of::<Elf64_Ehdr>() as u64)?),
        }
    }

    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Elf64_Phdr> + use<> {
        records(self.segments).filter(move |it: &Elf64_Phdr| it.p_type == kind)
    }

    pub fn contents(&self, segment: &Elf64_Phdr) -> Option<&'static [u8]> {
        memory(segment.p_vaddr.wrapping_add(self.bias), segment.p_filesz)
    }

    /// The segment that has this run-time address.
    fn segment_at(&self, address: u64) -> Option<Elf64_Phdr> {
        self.segments(libc::PT_LOAD)
            .find(|it| address.wrapping_sub(self.bias).wrapping_sub(it.p_vaddr) < it.p_memsz)
    }

    pub fn file_offset_of(&self, address: u64) -> Option<u64> {
        self.segment_at(address)
            .map(|it| address.wrapping_sub(self.bias).wrapping_sub(it.p_vaddr).wrapping_add(it.p_offset))
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(|it| it.p_flags & libc::PF_X != 0)
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &'static [u8] {
        const NT_GNU_BUILD_ID: usize = 3;
        let find = |segment: Elf64_Phdr| {
            let (mut notes, alignment) = (self.contents(&segment)?, if segment.p_align == 8 { 8 } else { 4 });
            loop {
                let (fields, _) = notes.get(..12)?.as_chunks();
                let [name_size, size, kind] = [0, 1, 2].map(|at| u32::from_le_bytes(fields[at]) as usize);
                let start = (12 + name_size).next_multiple_of(alignment);
                if kind == NT_GNU_BUILD_ID && notes.get(12..12 + name_size)? == b"GNU\0" {
                    return notes.get(start..start + size);
                }
                notes = notes.get((start + size).next_multiple_of(alignment)..)?;
            }
        };
        self.segments(libc::PT_NOTE).find_map(find).filter(|id| id.len() <= 64).unwrap_or_default()
    }

    /// The unwind info in the segment that has this run-time address.
    pub fn unwind_info(&self, address: u64) -> Option<UnwindInfo<'static>> {
        let segment = self.segment_at(address)?;
        let address = segment.p_vaddr.wrapping_add(self.bias);
        Some(UnwindInfo { architecture: ARCHITECTURE, address, bytes: self.contents(&segment)? })
    }
}

/// A file on disk, which is known to be the one that is loaded.
pub struct File(Map);

impl File {
    /// An upgrade may have put another build at that path.
    pub fn open(path: &CStr, loaded: &Loaded) -> Option<Self> {
        let map = Map::of_file(path)?;
        let header = header_of(&map)?;
        let is_same = |segment: Elf64_Phdr| {
            // Embedding changes the file's header.
            let skipped = (size_of::<Elf64_Ehdr>() as u64).saturating_sub(segment.p_offset) as usize;
            let sides = [part(&map, segment.p_offset, segment.p_filesz), loaded.contents(&segment)];
            let [stored, in_memory] = sides.map(|bytes| bytes?.get(skipped..));
            stored.is_some() && stored == in_memory
        };
        let is_build = part(&map, header.e_phoff, size_of_segments(header.e_phnum.into()))?
            == loaded.segments
            && match loaded.build_id() {
                [] => loaded.segments(libc::PT_LOAD).filter(|it| it.p_flags & libc::PF_X != 0).all(is_same),
                id => loaded
                    .segments(libc::PT_NOTE)
                    .filter(|it| {
                        loaded.contents(it).is_some_and(|notes| notes.as_ptr_range().contains(&id.as_ptr()))
                    })
                    .all(is_same),
            };
        is_build.then_some(Self(map))
    }

    fn sections(&self) -> impl Iterator<Item = Elf64_Shdr> + Clone {
        let size = |header: &Elf64_Ehdr| u64::from(header.e_shnum) * size_of::<Elf64_Shdr>() as u64;
        records(
            header_of(&self.0)
                .and_then(|header| part(&self.0, header.e_shoff, size(&header)))
                .unwrap_or_default(),
        )
    }

    pub fn contents(&self, section: &Elf64_Shdr) -> &[u8] {
        part(&self.0, section.sh_offset, section.sh_size).unwrap_or_default()
    }

    fn string(&self, table: usize, offset: u32) -> Option<&[u8]> {
        let rest = self.contents(&self.sections().nth(table)?).get(offset as usize..)?;
        CStr::from_bytes_until_nul(rest).ok().map(CStr::to_bytes)
    }

    pub fn section(&self, name: &str) -> Option<Elf64_Shdr> {
        let names = header_of(&self.0)?.e_shstrndx.into();
        self.sections().find(|it| self.string(names, it.sh_name) == Some(name.as_bytes()))
    }

    /// The function that its own symbols put at a link-time address.
    pub fn function_at(&self, address: u64) -> Option<&[u8]> {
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
