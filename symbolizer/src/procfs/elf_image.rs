//! Just enough ELF to tell which program a file is, so that an agent which only reads links no ELF parser.

use crate::model::{BuildId, Segment};
use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const ET_REL: u64 = 1;
const PT_LOAD: u64 = 1;
const PT_NOTE: u64 = 4;
const SHT_SYMTAB: u64 = 2;
const SHT_NOBITS: u64 = 8;
const SHF_ALLOC_AND_EXECINSTR: u64 = 6;
const STT_FUNC: u64 = 2;

const MAX_READ: u64 = 4 << 20;
const MAX_NOTES_SIZE: u64 = 1 << 16;
const MAX_NAME_SIZE: u64 = 1024;
/// A symbol table of up to this many entries is read whole. Of a larger one, `SYMBOLS_SAMPLED` are read.
const SYMBOLS_READ_WHOLE: u64 = 4096;
const SYMBOLS_SAMPLED: u64 = 128;

/// A field's offset and size in a 32-bit file, then in a 64-bit one.
type Field = [(usize, usize); 2];

/// Where an ELF image is.
#[derive(Clone, Copy)]
pub(crate) enum ElfBytes<'a> {
    Slice(&'a [u8]),
    /// From this offset in a file.
    File(&'a File, u64),
    /// Loaded in a process's memory, with its header at this address.
    Memory(&'a File, u64),
}

impl<'a> ElfBytes<'a> {
    fn read(self, offset: u64, size: u64) -> Option<Cow<'a, [u8]>> {
        let size = (size <= MAX_READ).then_some(size as usize)?;
        match self {
            Self::Slice(bytes) => Some(bytes.get(offset.try_into().ok()?..)?.get(..size)?.into()),
            Self::File(file, start) | Self::Memory(file, start) => {
                let mut bytes = vec![0; size];
                file.read_exact_at(&mut bytes, start.checked_add(offset)?).ok()?;
                Some(bytes.into())
            }
        }
    }
}

/// An ELF file of any class and byte order. Only its headers have been read.
pub(crate) struct ElfImage<'a> {
    bytes: ElfBytes<'a>,
    header: Cow<'a, [u8]>,
    pub segments: Vec<Segment>,
    notes: Vec<Segment>,
}

struct Section {
    kind: u64,
    flags: u64,
    address: u64,
    offset: u64,
    size: u64,
    link: u64,
}

impl Section {
    fn is_code(&self) -> bool {
        self.flags & SHF_ALLOC_AND_EXECINSTR == SHF_ALLOC_AND_EXECINSTR && self.size > 0
    }
}

impl<'a> ElfImage<'a> {
    /// `None` if there is no ELF header.
    pub fn parse(bytes: ElfBytes<'a>) -> Option<Self> {
        let header = bytes.read(0, 64).filter(|header| header.starts_with(b"\x7fELF"))?;
        let mut image = Self { bytes, header, segments: Vec::new(), notes: Vec::new() };
        let entries = image.table([(28, 4), (32, 8)], [(42, 2), (54, 2)], [(44, 2), (56, 2)], |entry| {
            let field = |field| image.field(entry, field);
            let segment = Segment {
                file_offset: field([(4, 4), (8, 8)])?,
                address: field([(8, 4), (16, 8)])?,
                file_size: field([(16, 4), (32, 8)])?,
                memory_size: field([(20, 4), (40, 8)])?,
                flags: field([(24, 4), (4, 4)])? as u32,
            };
            Some((field([(0, 4); 2])?, segment))
        });
        for (kind, segment) in entries {
            match kind {
                PT_LOAD => image.segments.push(segment),
                PT_NOTE => image.notes.push(segment),
                _ => {}
            }
        }
        Some(image)
    }

    fn is_64_bit(&self) -> bool {
        self.header[4] == 2
    }

    fn field(&self, record: &[u8], field: Field) -> Option<u64> {
        let (offset, size) = field[usize::from(self.is_64_bit())];
        let bytes = record.get(offset..offset + size)?.iter();
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        let is_big_endian = self.header[5] == 2;
        Some(if is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    }

    /// The entries of the table that these fields of the header describe; none if it cannot be read.
    fn table<T>(
        &self,
        offset: Field,
        size: Field,
        count: Field,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Vec<T> {
        let [offset, size, count] = [offset, size, count].map(|it| self.field(&self.header, it).unwrap_or(0));
        let table = self.bytes.read(offset, size * count).unwrap_or_default();
        table.chunks(size.max(1) as usize).map_while(parse).collect()
    }

    /// Loading leaves the section table behind.
    fn sections(&self) -> Vec<Section> {
        if matches!(self.bytes, ElfBytes::Memory(..)) {
            return Vec::new();
        }
        self.table([(32, 4), (40, 8)], [(46, 2), (58, 2)], [(48, 2), (60, 2)], |entry| {
            let field = |field| self.field(entry, field);
            Some(Section {
                kind: field([(4, 4); 2])?,
                flags: field([(8, 4), (8, 8)])?,
                address: field([(12, 4), (16, 8)])?,
                offset: field([(16, 4), (24, 8)])?,
                size: field([(20, 4), (32, 8)])?,
                link: field([(24, 4), (40, 4)])?,
            })
        })
    }

    pub fn is_relocatable(&self) -> bool {
        self.field(&self.header, [(16, 2); 2]) == Some(ET_REL)
    }

    /// Whether it is a debug file, with the code cut out.
    pub fn is_debug_only(&self) -> bool {
        let code: Vec<_> = self.sections().into_iter().filter(Section::is_code).collect();
        !code.is_empty() && code.iter().all(|section| section.kind == SHT_NOBITS)
    }

    pub fn build_id(&self) -> Option<BuildId> {
        self.notes.iter().find_map(|notes| {
            let size = notes.file_size.min(MAX_NOTES_SIZE);
            BuildId::from_notes(&match self.bytes {
                ElfBytes::Memory(..) => self.loaded_at(notes.address, size)?,
                _ => self.bytes.read(notes.file_offset, size)?,
            })
        })
    }

    /// The bytes that are linked at `address`.
    pub fn loaded_at(&self, address: u64, size: u64) -> Option<Cow<'a, [u8]>> {
        let offset = self.segments.iter().find_map(|segment| segment.offset_of(address))?;
        match self.bytes {
            ElfBytes::Memory(..) => {
                let header = self.segments[0].address.wrapping_sub(self.segments[0].file_offset);
                self.bytes.read(address.wrapping_sub(header), size)
            }
            _ => self.bytes.read(offset, size),
        }
    }

    /// The link-time addresses of the sections that hold code.
    pub fn code_sections(&self) -> Vec<Range<u64>> {
        let code = self.sections().into_iter().filter(Section::is_code);
        code.map(|section| section.address..section.address.saturating_add(section.size)).collect()
    }

    /// The addresses and names of the functions in `.symtab`, or of some of them if it is large.
    pub fn some_functions(&self) -> Vec<(u64, Vec<u8>)> {
        let sections = self.sections();
        let symbols = sections.iter().find(|section| section.kind == SHT_SYMTAB);
        let Some((symbols, names)) = symbols.and_then(|it| Some((it, sections.get(it.link as usize)?)))
        else {
            return Vec::new();
        };
        let entry_size = if self.is_64_bit() { 24 } else { 16 };
        let function = |number: u64| {
            let entry = self.bytes.read(symbols.offset.checked_add(number * entry_size)?, entry_size)?;
            let field = |field| self.field(&entry, field);
            if field([(12, 1), (4, 1)])? & 0xf != STT_FUNC || field([(14, 2), (6, 2)])? == 0 {
                return None;
            }
            let start = field([(0, 4); 2])?;
            let size = names.size.checked_sub(start)?.min(MAX_NAME_SIZE);
            let text = self.bytes.read(names.offset.checked_add(start)?, size)?;
            let name = &text[..text.iter().position(|&byte| byte == 0)?];
            Some((field([(4, 4), (8, 8)])?, name.to_vec()))
        };
        let count = symbols.size / entry_size;
        let step = if count <= SYMBOLS_READ_WHOLE { 1 } else { count / SYMBOLS_SAMPLED };
        (0..count).step_by(step.try_into().unwrap_or(usize::MAX)).filter_map(function).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{ElfBytes, ElfImage};
    use symidx_test_support::Sandbox;

    fn library() -> (Sandbox, Vec<u8>) {
        let sandbox = Sandbox::default();
        sandbox.write("a.c", "int work(int x) { return x + 1; }");
        sandbox.sh("cc -shared -nostdlib -fPIC -Wl,--build-id=0xabcd,-z,noseparate-code a.c -o a.so");
        let bytes = sandbox.read("a.so");
        (sandbox, bytes)
    }

    #[test]
    fn it_agrees_with_binutils() {
        let (sandbox, bytes) = library();
        let image = ElfImage::parse(ElfBytes::Slice(&bytes)).unwrap();
        let work = sandbox.nm("a.so", "work");
        assert_eq!(image.build_id().unwrap().to_string(), "abcd");
        assert_eq!(image.some_functions(), [(work, b"work".to_vec())]);

        sandbox.sh("objcopy -O binary -j .text a.so text; objcopy --only-keep-debug a.so a.debug");
        let (text, debug) = (sandbox.read("text"), sandbox.read("a.debug"));
        assert_eq!(image.code_sections().first(), Some(&(work..work + text.len() as u64)));
        assert_eq!(image.loaded_at(work, text.len() as u64).unwrap(), text);
        assert!(!image.is_debug_only() && ElfImage::parse(ElfBytes::Slice(&debug)).unwrap().is_debug_only());
    }

    #[test]
    fn a_table_past_the_limit_is_not_read() {
        let (_, mut bytes) = library();
        bytes.resize(8 << 20, 0);
        for (count, is_read) in [(1024u16, true), (1025, false)] {
            // The size and the number of the program headers.
            bytes[54..58].copy_from_slice(&[4096, count].map(u16::to_ne_bytes).concat());
            assert_eq!(!ElfImage::parse(ElfBytes::Slice(&bytes)).unwrap().segments.is_empty(), is_read);
        }
    }

    #[test]
    fn no_changed_byte_causes_a_panic() {
        let (_, mut bytes) = library();
        let mut identified = 0;
        for position in 0..bytes.len() {
            bytes[position] ^= 0xff;
            if let Some(image) = ElfImage::parse(ElfBytes::Slice(&bytes)) {
                image.code_sections().iter().for_each(|code| drop(image.loaded_at(code.start, 8)));
                image.some_functions();
                identified += usize::from(image.build_id().is_some());
            }
            bytes[position] ^= 0xff;
        }
        assert!((bytes.len() - 100..bytes.len()).contains(&identified));
    }
}
