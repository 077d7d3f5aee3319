//! Lays sections out in a file, with its headers.

use crate::error::Error;
use crate::image::Image;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};
use object::{Endianness, elf};

pub struct File<'a> {
    pub encoder: Encoder<Endianness>,
    image: &'a Image<'a>,
    bytes: Vec<u8>,
    headers: Vec<SectionHeader>,
    names: Vec<u8>,
}

impl<'a> File<'a> {
    pub fn new(image: &'a Image<'a>) -> Self {
        let endian = if image.machine.is_big_endian { Endianness::Big } else { Endianness::Little };
        let encoder = Encoder::new(endian, image.machine.is_64, image.machine.number);
        let mut bytes = vec![0; encoder.file_header_size() as usize];
        for segment in &image.segments {
            let header = ProgramHeader {
                p_type: elf::PT_LOAD,
                p_flags: elf::ProgramFlags(segment.flags),
                p_offset: segment.file_offset,
                p_vaddr: segment.address,
                p_paddr: segment.address,
                p_filesz: 0,
                p_memsz: segment.end - segment.address,
                p_align: segment.alignment(),
            };
            encoder.program_header(&mut bytes, &header);
        }
        Self { encoder, image, bytes, headers: Vec::new(), names: vec![0] }
    }

    /// Appends a section, and returns its number.
    pub fn add(&mut self, name: &[u8], mut header: SectionHeader, contents: &[u8]) -> u32 {
        header.sh_name = self.names.len() as u32;
        self.names.extend(name.iter().chain(b"\0"));
        if header.sh_type != elf::SHT_NOBITS {
            header.sh_offset = self.align(header.sh_addralign);
            header.sh_size = contents.len() as u64;
            self.bytes.extend_from_slice(contents);
        }
        self.headers.push(header);
        self.headers.len() as u32
    }

    fn align(&mut self, alignment: u64) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment.max(1) as usize), 0);
        self.bytes.len() as u64
    }

    pub fn finish(mut self) -> Result<Vec<u8>, Error> {
        const NAMES: &[u8] = b".shstrtab";
        let (encoder, image) = (self.encoder, self.image);
        let shstrtab_index =
            self.add(NAMES, encoder.strtab_section_header(), &[&self.names, NAMES, b"\0"].concat());
        let layout = FileHeaderLayout {
            e_phoff: if image.segments.is_empty() { 0 } else { encoder.file_header_size() },
            segment_num: image.segments.len() as u32,
            e_shoff: self.align(encoder.address_size()),
            section_num: shstrtab_index + 1,
            shstrtab_index,
        };
        encoder.null_section_header(&mut self.bytes, &layout);
        self.headers.iter().for_each(|header| encoder.section_header(&mut self.bytes, header));
        let header = FileHeader {
            e_type: image.file_type,
            e_machine: image.machine.number,
            e_flags: image.machine.file_flags(),
            ..FileHeader::default()
        };
        let mut start = Vec::new();
        encoder.file_header(&mut start, &header, &layout).map_err(Error::unwritable)?;
        self.bytes[..start.len()].copy_from_slice(&start);
        Ok(self.bytes)
    }
}
