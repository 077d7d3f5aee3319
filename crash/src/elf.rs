//! An ELF file of this machine: as it is loaded, and as it is on disk.

use crate::eh_frame::UnwindInfo;
use crate::elf_bytes::{ElfSections, build_id_in, header_of, part, records};
use crate::machine::ARCHITECTURE;
use crate::system::{Map, memory};
use core::ffi::CStr;
use libc::{Elf64_Ehdr, Elf64_Phdr};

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
        let find = |segment: Elf64_Phdr| build_id_in(self.contents(&segment)?, segment.p_align);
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

    pub fn sections(&self) -> ElfSections<'_> {
        ElfSections(&self.0)
    }
}
