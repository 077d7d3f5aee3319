//! The headers of an ELF image, wherever it is: enough to tell which build it is, without the builder.

use crate::build_id::BuildId;
use elsa::FrozenVec;
use object::elf::{self, FileHeader32, FileHeader64, Sym32, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endian, Endianness, ReadRef, StringTable};
use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use symidx_base::mapped::GuardedMap;
use symidx_base::sigreturn::trampolines;
use symidx_format::container::ELF_SECTION;
use symidx_reader::{MappedIndex, OpenError, Segment};

const MAX_READ: u64 = 4 << 20;
const MAX_NOTES_SIZE: u64 = 1 << 16;
const MAX_NAME_SIZE: u64 = 1024;
/// A symbol table of up to this many entries is read whole. Of a larger one, `SYMBOLS_SAMPLED` are read.
const SYMBOLS_READ_WHOLE: u64 = 4096;
const SYMBOLS_SAMPLED: u64 = 128;

/// An ELF image that is open.
#[derive(Debug)]
pub enum ElfFile {
    /// A file, or the member of a zip file that has these offsets.
    File(File, Option<Range<u64>>),
    /// A process's memory, and where the image's header is loaded.
    Memory(File, u64),
    /// A copy, as of the vDSO.
    Bytes(Vec<u8>),
}

impl ElfFile {
    /// The regular file at `path`. Opening a FIFO would wait for a writer.
    pub fn open(path: &Path) -> Option<Self> {
        path.is_file().then(|| File::open(path).ok()).flatten().map(|file| Self::File(file, None))
    }

    /// Where its bytes are.
    pub fn bytes(&self) -> ElfBytes<'_> {
        match self {
            Self::File(file, member) => {
                ElfBytes::File(file, member.as_ref().map_or(0, |member| member.start))
            }
            Self::Memory(memory, header) => ElfBytes::Memory(memory, *header),
            Self::Bytes(bytes) => ElfBytes::Slice(bytes),
        }
    }

    /// Whether it starts as this `page` of memory does, which has zeros past the end of a short file.
    pub fn starts_with(&self, page: &[u8]) -> bool {
        let size = page.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        self.bytes().read(0, size as u64).is_some_and(|own| *own == page[..size])
    }

    /// Its headers; `None` if it is no ELF image.
    pub fn image(&self) -> Option<ElfImage<'_>> {
        ElfImage::parse(self.bytes())
    }
}

/// Where an ELF image is.
#[derive(Clone, Copy)]
pub enum ElfBytes<'a> {
    /// All at hand.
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

/// Lends `object` the pieces that it asks for. A mapped file could be cut under an agent, so they are read.
struct Pieces<'a> {
    bytes: ElfBytes<'a>,
    kept: FrozenVec<Box<[u8]>>,
}

impl<'a> ReadRef<'a> for &'a Pieces<'_> {
    fn len(self) -> Result<u64, ()> {
        Err(())
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        Ok(self.kept.push_get(self.bytes.read(offset, size).ok_or(())?.into()))
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let bytes =
            self.read_bytes_at(range.start, range.end.saturating_sub(range.start).min(MAX_NAME_SIZE))?;
        bytes.read_bytes_at_until(0..bytes.len() as u64, delimiter)
    }
}

/// An ELF image of any class and byte order. Only its headers have been read.
pub struct ElfImage<'a> {
    bytes: ElfBytes<'a>,
    /// Its load segments.
    pub segments: Vec<Segment>,
    /// Whether it has yet to be linked, as a kernel module has.
    pub is_relocatable: bool,
    /// Its segments of notes.
    pub notes: Vec<Segment>,
    /// The link-time addresses of each section of code, and whether the file holds its bytes.
    code: Vec<(Range<u64>, bool)>,
    /// The link-time addresses of each allocated section.
    pub sections: Vec<Range<u64>>,
    unwind_table: Option<Segment>,
    /// Whether it takes functions from other files.
    has_imports: bool,
    /// Its `e_machine`.
    pub machine: u16,
    /// Where `.symtab` and its names are in the file.
    symbol_table: Option<[Range<u64>; 2]>,
    /// Where the index that it carries is in the file.
    embedded_index: Option<Range<u64>>,
    endian: Endianness,
    is_64_bit: bool,
}

impl<'a> ElfImage<'a> {
    /// `None` if there is no ELF header. A table that cannot be read counts as empty.
    pub fn parse(bytes: ElfBytes<'a>) -> Option<Self> {
        Self::parse_as::<FileHeader64<_>>(bytes).or_else(|| Self::parse_as::<FileHeader32<_>>(bytes))
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(bytes: ElfBytes<'a>) -> Option<Self> {
        let pieces = &Pieces { bytes, kept: FrozenVec::new() };
        let header = H::parse(pieces).ok()?;
        let endian = header.endian().ok()?;
        let program_headers = header.program_headers(endian, pieces).unwrap_or_default();
        let segments_of = |kind| -> Vec<_> {
            let segments = program_headers.iter().filter(|it| it.p_type(endian) == kind).map(|it| Segment {
                address: it.p_vaddr(endian).into(),
                memory_size: it.p_memsz(endian).into(),
                file_offset: it.p_offset(endian).into(),
                file_size: it.p_filesz(endian).into(),
                flags: it.p_flags(endian).0,
            });
            segments.collect()
        };
        let sections = match bytes {
            // Loading leaves the section table behind.
            ElfBytes::Memory(..) => &[],
            _ => header.section_headers(endian, pieces).unwrap_or_default(),
        };
        let range = |start: u64, section: &H::SectionHeader| {
            start..start.saturating_add(section.sh_size(endian).into())
        };
        let code =
            sections.iter().filter(|it| it.sh_flags(endian).contains(elf::SHF_ALLOC | elf::SHF_EXECINSTR));
        let code =
            code.map(|it| (range(it.sh_addr(endian).into(), it), it.sh_type(endian) != elf::SHT_NOBITS));
        let symbols = sections.iter().find(|it| it.sh_type(endian) == elf::SHT_SYMTAB);
        let tables = symbols.and_then(|it| Some([it, sections.get(it.sh_link(endian) as usize)?]));
        let names = header.section_strings(endian, pieces, sections).unwrap_or_default();
        // Each name takes a read, so only the sections that could be it are asked.
        let embedded = sections
            .iter()
            .rev()
            .filter(|it| it.sh_type(endian) == elf::SHT_PROGBITS && it.sh_flags(endian).0 == 0);
        let mut embedded = embedded.filter(|it| it.name(endian, names) == Ok(ELF_SECTION.as_bytes()));
        Some(Self {
            bytes,
            embedded_index: embedded.next().map(|it| range(it.sh_offset(endian).into(), it)),
            segments: segments_of(elf::PT_LOAD),
            is_relocatable: header.e_type(endian) == elf::ET_REL,
            notes: segments_of(elf::PT_NOTE),
            code: code.filter(|(addresses, _)| !addresses.is_empty()).collect(),
            sections: (sections.iter().filter(|it| it.sh_flags(endian).contains(elf::SHF_ALLOC)))
                .map(|it| range(it.sh_addr(endian).into(), it))
                .collect(),
            unwind_table: segments_of(elf::PT_GNU_EH_FRAME).pop(),
            has_imports: sections
                .iter()
                .any(|it| it.sh_type(endian) == elf::SHT_DYNSYM && it.sh_size(endian).into() > 128),
            machine: header.e_machine(endian).0,
            symbol_table: tables.map(|tables| tables.map(|it| range(it.sh_offset(endian).into(), it))),
            endian,
            is_64_bit: header.is_type_64(),
        })
    }

    /// Whether it is a debug file, with the code cut out.
    pub fn is_debug_only(&self) -> bool {
        !self.code.is_empty() && self.code.iter().all(|(_, has_bytes)| !has_bytes)
    }

    /// The index that it carries, which has not been checked, and its file's metadata if it is mapped from one.
    pub fn embedded_index(&self) -> Option<Result<(MappedIndex, Option<Metadata>), OpenError>> {
        let Range { start, end } = self.embedded_index.clone()?;
        let truncated = OpenError::Format(symidx_reader::Error::Truncated);
        let open = || match self.bytes {
            ElfBytes::Slice(bytes) => Ok((
                MappedIndex::from_bytes(bytes.get(start as usize..end as usize).ok_or(truncated)?)?,
                None,
            )),
            ElfBytes::File(file, base) | ElfBytes::Memory(file, base) => {
                let found = file.metadata().map_err(OpenError::Io)?;
                let end = base.checked_add(end).filter(|&end| end <= found.len()).ok_or(truncated)?;
                let map = GuardedMap::new(file, base + start..end).map_err(OpenError::Io)?;
                Ok((MappedIndex::from_owner(map)?, Some(found)))
            }
        };
        Some(open())
    }

    /// Its GNU build ID.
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
        self.code.iter().map(|(addresses, _)| addresses.clone()).collect()
    }

    /// Where its signal trampolines start. Only a C library, the vDSO and what imports nothing are read for them.
    pub fn trampolines(&self, path: &Path) -> Vec<u64> {
        /// Longer than any trampoline.
        const OVERLAP: u64 = 16;
        let may_have_any = is_c_library(path) || !self.has_imports;
        let mut starts = Vec::new();
        for code in self.segments.iter().filter(|it| it.is_code() && may_have_any) {
            for offset in (0..code.file_size).step_by((MAX_READ - OVERLAP) as usize) {
                let address = code.address.wrapping_add(offset);
                let Some(bytes) = self.loaded_at(address, MAX_READ.min(code.file_size - offset)) else {
                    break;
                };
                starts.extend(trampolines(self.machine, address, &bytes).map(|found| found.start));
            }
        }
        starts
    }

    /// Where some of its functions start, by the table in `.eh_frame_hdr`, which stripping leaves.
    pub fn some_function_starts(&self) -> Vec<u64> {
        let Some(table) = self.unwind_table else { return Vec::new() };
        let word = |offset: u64| {
            let bytes = self.loaded_at(table.address.wrapping_add(offset), 4)?;
            Some(self.endian.read_u32(bytes[..].try_into().ok()?))
        };
        // Every linker writes this form: a count, and then pairs of offsets from the table.
        let is_usual = self.loaded_at(table.address, 4).is_some_and(|start| *start == [1, 0x1b, 3, 0x3b]);
        let count = word(8).filter(|_| is_usual).map_or(0, u64::from);
        let numbers = (0..count).step_by((count / SYMBOLS_SAMPLED + 1) as usize);
        numbers
            .filter_map(|number| Some(table.address.wrapping_add(word(12 + 8 * number)? as i32 as u64)))
            .collect()
    }

    /// The addresses and names of the functions in `.symtab`, or of some of them if it is large.
    pub fn some_functions(&self) -> Vec<(u64, Vec<u8>)> {
        if self.is_64_bit { self.functions_as::<Sym64<_>>() } else { self.functions_as::<Sym32<_>>() }
    }

    fn functions_as<S: Sym<Endian = Endianness>>(&self) -> Vec<(u64, Vec<u8>)> {
        let Some([symbols, names]) = &self.symbol_table else { return Vec::new() };
        let entry_size = size_of::<S>() as u64;
        let function = |number: u64| {
            let pieces = &Pieces { bytes: self.bytes, kept: FrozenVec::new() };
            let symbol: &S = pieces.read_at(symbols.start + number * entry_size).ok()?;
            if symbol.st_type() != elf::STT_FUNC || symbol.is_undefined(self.endian) {
                return None;
            }
            let name = symbol.name(self.endian, StringTable::new(pieces, names.start, names.end)).ok()?;
            Some((symbol.st_value(self.endian).into(), name.to_vec()))
        };
        let count = (symbols.end - symbols.start) / entry_size;
        let step = if count <= SYMBOLS_READ_WHOLE { 1 } else { count / SYMBOLS_SAMPLED };
        (0..count).step_by(step.try_into().unwrap_or(usize::MAX)).filter_map(function).collect()
    }
}

/// Whether its name is that of a C library or of the vDSO, which are where signal trampolines are.
pub fn is_c_library(path: impl AsRef<Path>) -> bool {
    let name = path.as_ref().file_name().unwrap_or_default().as_encoded_bytes();
    ["libc.", "libc-", "libpthread", "ld-musl", "[vdso", "linux-vdso"]
        .iter()
        .any(|it| name.starts_with(it.as_bytes()))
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
        // With no count in the header, the first section's size is the number of sections.
        let table = u64::from_ne_bytes(bytes[40..48].try_into().unwrap()) as usize;
        bytes[60..62].fill(0);
        for (count, is_read) in [(65_536u64, true), (65_537, false)] {
            bytes[table + 32..table + 40].copy_from_slice(&count.to_ne_bytes());
            assert_eq!(
                !ElfImage::parse(ElfBytes::Slice(&bytes)).unwrap().code_sections().is_empty(),
                is_read
            );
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
