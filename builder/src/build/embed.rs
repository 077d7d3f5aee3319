//! Puts an index into a section of its ELF file, and moves no byte that is loaded.

use crate::error::{At, Cause, Error, malformed_elf};
use crate::input::Input;
use crate::input::elf::Elf;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader as _, Sym};
use object::write::elf::{Encoder, SectionHeader};
use object::{Endian, Endianness, elf};
use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::mem::offset_of;
use std::ops::Range;
use symidx_format::container::ELF_SECTION;

const INDEX_ALIGNMENT: u64 = 8;
/// No tool needs more of a section that is not loaded, and a damaged header could ask for terabytes.
const MAX_ALIGNMENT: u64 = 1 << 16;

/// A program or a library that is to carry an index.
pub struct Host<'a> {
    file: Elf<'a>,
    tables: Tables,
    strips: bool,
}

/// What the headers say, of either class.
struct Tables {
    sections: Vec<SectionHeader>,
    names_index: usize,
    /// The offsets of the headers and the segments.
    loaded: Vec<Range<u64>>,
    section_table_end: u64,
    /// The dynamic symbols name sections up to this one by their numbers.
    last_pinned: usize,
    /// Where the file header has `e_shoff`, and `e_shnum` with `e_shstrndx`.
    fields: [usize; 2],
}

/// The pieces of a new file, each with its offset.
pub struct Embedded<'a> {
    input: &'a Input,
    pieces: Vec<(u64, Cow<'a, [u8]>)>,
    /// The bytes that were stripped from between the segments, and remain as zeros.
    pub blanked_size: u64,
}

impl Tables {
    fn read<H: FileHeader<Endian = Endianness>>(file: &Elf<'_>, fields: [usize; 2]) -> object::Result<Self> {
        let (bytes, endian) = (file.bytes, file.endian);
        let header = H::parse(bytes)?;
        let (table, segments) = (header.sections(endian, bytes)?, header.program_headers(endian, bytes)?);
        let span = |(start, size): (u64, u64)| start..start.saturating_add(size);
        let headers =
            [(0, size_of::<H>() as u64), (header.e_phoff(endian).into(), size_of_val(segments) as u64)];
        let dynamic_symbols = table.symbols(endian, bytes, elf::SHT_DYNSYM)?;
        let named = dynamic_symbols.iter().map(|symbol| usize::from(symbol.st_shndx(endian).0));
        let sections = table.iter().map(|it| SectionHeader {
            sh_name: it.sh_name(endian),
            sh_type: it.sh_type(endian),
            sh_flags: it.sh_flags(endian),
            sh_addr: it.sh_addr(endian).into(),
            sh_offset: it.sh_offset(endian).into(),
            sh_size: it.sh_size(endian).into(),
            sh_link: it.sh_link(endian),
            sh_info: it.sh_info(endian),
            sh_addralign: it.sh_addralign(endian).into(),
            sh_entsize: it.sh_entsize(endian).into(),
        });
        Ok(Self {
            sections: sections.collect(),
            names_index: header.shstrndx(endian, bytes)? as usize,
            loaded: segments
                .iter()
                .map(|it| it.file_range(endian))
                .chain(headers)
                .filter(|it| it.1 > 0)
                .map(span)
                .collect(),
            section_table_end: header.e_shoff(endian).into()
                + (table.len() * size_of::<H::SectionHeader>()) as u64,
            last_pinned: named.filter(|&index| index < table.len()).max().unwrap_or(0),
            fields,
        })
    }
}

impl<'a> Host<'a> {
    /// Fails if embedding could break the file. If it `strips`, the debug info and the symbol table are left out.
    pub fn new(input: &'a Input, strips: bool) -> Result<Self, Error> {
        let file = Elf::parse(input)?;
        let refuse = |why| Err(Cause::Refused(why).at(input.path()));
        if file.is_relocatable {
            return refuse(
                "only a linked program or library can carry an index; for a module, use `symidx store add`",
            );
        } else if file.is_debug_only() {
            return refuse("it is a debug file; give its program, and pass this file as --debug-file");
        } else if file.sections.is_empty() {
            return refuse(
                "it has no section table; embed the index before that is removed or the file is packed",
            );
        } else if file.sections.len() + 1 >= elf::SHN_LORESERVE.into() {
            return Err(Cause::TooLarge("it has over 65,278 sections".into()).at(input.path()));
        }
        macro_rules! tables {
            ($header:ty) => {
                Tables::read::<$header>(&file, [offset_of!($header, e_shoff), offset_of!($header, e_shnum)])
            };
        }
        let tables = match file.is_64 {
            true => tables!(elf::FileHeader64<Endianness>),
            false => tables!(elf::FileHeader32<Endianness>),
        };
        let host = Self { tables: tables.map_err(malformed_elf).at(input.path())?, file, strips };
        let ends =
            host.tables.loaded.iter().cloned().chain((0..host.file.sections.len()).map(|it| host.extent(it)));
        let end = ends.map(|it| it.end).fold(host.tables.section_table_end, u64::max);
        match host.file.bytes.get(end as usize..) {
            None => Err(Cause::Truncated("a segment".into()).at(input.path())),
            // Whatever reads it counts from the end of the file, or from the end of the section table.
            Some(rest) if rest.iter().any(|&byte| byte != 0) => {
                refuse("an archive or a signature was appended to it; embed the index before that is done")
            }
            Some(_) => Ok(host),
        }
    }

    /// Whether some of its unwind info is in `.debug_frame`, which a running program cannot see.
    pub fn has_debug_frame(&self) -> bool {
        // The reader of Go's own table stands in for that.
        self.file.debug_section(".debug_frame").is_some() && crate::read::go::table_size(&self.file) == 0
    }

    fn extent(&self, index: usize) -> Range<u64> {
        let size = self.file.sections[index].data.len() as u64;
        let start = if size == 0 { 0 } else { self.tables.sections[index].sh_offset };
        start..start + size
    }

    /// For each section, whether it is left out.
    fn dropped(&self) -> Vec<bool> {
        const DEBUG_INFO: [&str; 6] =
            [".debug_", ".zdebug_", ".gnu.debuglto_", ".gdb_index", ".gnu_debugaltlink", ".stab"];
        let sections = &self.file.sections;
        let symbols = sections.iter().find(|it| it.kind == elf::SHT_SYMTAB);
        let is_stripped = |index: usize| {
            sections.get(index).is_some_and(|it| {
                it.kind == elf::SHT_SYMTAB
                    || symbols.is_some_and(|symbols| symbols.link == index)
                    || DEBUG_INFO.iter().any(|start| it.name.starts_with(start.as_bytes()))
            })
        };
        // What refers to the symbol table goes with it, as the relocations of `--emit-relocs` do.
        let drops = |index: usize| is_stripped(index) || is_stripped(sections[index].link);
        let may_drop = |index| self.strips && index != 0 && index != self.tables.names_index;
        sections.iter().map(|it| may_drop(it.index) && !it.is_allocated() && drops(it.index)).collect()
    }

    /// Whether it is already what [`with_index`](Self::with_index) would give.
    pub fn is_finished(&self, index: &[u8]) -> bool {
        self.file.section(ELF_SECTION).is_some_and(|it| it.data == index) && !self.dropped().contains(&true)
    }

    /// The file with `index` in place of any that it has.
    pub fn with_index(&self, index: &'a [u8]) -> Result<Embedded<'a>, Error> {
        let Self { file, tables, .. } = self;
        let dropped = self.dropped();
        let mut fixed = tables.loaded.clone();
        fixed.extend(file.sections.iter().filter(|it| it.is_allocated()).map(|it| self.extent(it.index)));
        let mut layout = Layout::around(file.bytes, fixed);

        // Each of the new table's sections, and which of the old ones it is.
        let kept = (0..dropped.len()).filter(|&old| !dropped[old] || old <= tables.last_pinned);
        let mut order: Vec<_> = kept.map(|old| Some(old).filter(|_| !dropped[old])).collect();
        let mut numbers = vec![0; dropped.len()];
        order.iter().zip(0..).for_each(|(old, new)| old.iter().for_each(|&old| numbers[old] = new));
        let own =
            file.section(ELF_SECTION).filter(|it| !it.is_allocated()).map(|it| numbers[it.index] as usize);
        let own = own.unwrap_or_else(|| {
            order.push(None);
            order.len() - 1
        });

        let encoder = Encoder::new(file.endian, file.is_64, file.machine);
        let renumber = |old: u32| numbers.get(old as usize).copied().unwrap_or(0);
        let mut names = vec![0];
        let mut headers = Vec::new();
        for (new, &old) in order.iter().enumerate() {
            let (mut header, name, contents) = match old {
                _ if new == own => {
                    let header = SectionHeader {
                        sh_type: elf::SHT_PROGBITS,
                        sh_addralign: INDEX_ALIGNMENT,
                        ..SectionHeader::default()
                    };
                    (header, ELF_SECTION.as_bytes(), Some(index))
                }
                Some(old) if old != 0 => {
                    let section = &file.sections[old];
                    let moves = !section.is_allocated()
                        && old != tables.names_index
                        && !layout.holds(self.extent(old));
                    (tables.sections[old].clone(), section.name, moves.then_some(section.data))
                }
                _ => (SectionHeader::default(), &b""[..], None),
            };
            header.sh_name = if name.is_empty() { 0 } else { names.len() as u32 };
            names.extend(name.iter().chain(b"\0").filter(|_| !name.is_empty()));
            header.sh_link = renumber(header.sh_link);
            if header.sh_flags.contains(elf::SHF_INFO_LINK)
                || [elf::SHT_REL, elf::SHT_RELA].contains(&header.sh_type)
            {
                header.sh_info = renumber(header.sh_info);
            }
            if let Some(contents) = contents {
                header.sh_size =
                    if header.sh_type == elf::SHT_NOBITS { header.sh_size } else { contents.len() as u64 };
                header.sh_offset = layout.place(contents.into(), header.sh_addralign);
            }
            headers.push(header);
        }
        let names_index = numbers[tables.names_index];
        // Where the symbols' names share the table, they keep their offsets.
        let symbols = file.sections.iter().find(|it| it.kind == elf::SHT_SYMTAB && !dropped[it.index]);
        if symbols.is_some_and(|it| it.link == tables.names_index) {
            let shared = file.sections[tables.names_index].data;
            headers.iter_mut().skip(1).for_each(|header| header.sh_name += shared.len() as u32);
            names.splice(..0, shared.iter().copied());
        }
        headers[names_index as usize].sh_size = names.len() as u64;
        headers[names_index as usize].sh_offset = layout.place(names.into(), 1);
        let mut table = Vec::new();
        headers.iter().for_each(|header| encoder.section_header(&mut table, header));
        // Some programs take the table's end for the file's.
        let blanked_size = layout.gaps.drain(..).map(|gap| gap.end - gap.start).sum();
        let table_offset = layout.place(table.into(), encoder.address_size());

        let offset = match u32::try_from(layout.end) {
            _ if file.is_64 => file.endian.write_u64(table_offset).to_vec(),
            Ok(_) => file.endian.write_u32(table_offset as u32).to_vec(),
            Err(_) => return Err(Cause::TooLarge("a 32-bit file holds 4 GiB".into()).at(file.path)),
        };
        let counts = [headers.len() as u16, names_index as u16].map(|it| file.endian.write_u16(it)).concat();
        let mut pieces = layout.pieces;
        let (header, rest) = file.bytes[..pieces[0].1.len()].split_at(encoder.file_header_size() as usize);
        let mut header = header.to_vec();
        for (at, bytes) in tables.fields.into_iter().zip([offset, counts]) {
            header[at..at + bytes.len()].copy_from_slice(&bytes);
        }
        pieces[0] = (header.len() as u64, rest.into());
        pieces.insert(0, (0, header.into()));
        pieces.sort_by_key(|(offset, bytes)| (*offset, bytes.len()));
        Ok(Embedded { input: file.input, pieces, blanked_size })
    }
}

/// Where things go in the new file.
struct Layout<'a> {
    /// What stays where it is, merged and in order.
    fixed: Vec<Range<u64>>,
    /// Room between those, as patchelf leaves when it adds a segment after the debug info.
    gaps: Vec<Range<u64>>,
    pieces: Vec<(u64, Cow<'a, [u8]>)>,
    end: u64,
}

impl<'a> Layout<'a> {
    fn around(bytes: &'a [u8], mut ranges: Vec<Range<u64>>) -> Self {
        /// Less than the largest page may be mapped along with a segment.
        const MIN_GAP: u64 = 2 << 20;
        ranges.sort_by_key(|range| range.start);
        let mut fixed = Vec::<Range<u64>>::new();
        for range in ranges {
            // Padding is kept as it is, unless anything else was there.
            let is_padding = |from: u64| {
                let between = &bytes[from as usize..range.start as usize];
                between.iter().all(|&byte| byte == between[0]) && (between.len() as u64) < MIN_GAP
            };
            match fixed.last_mut() {
                Some(last) if range.start <= last.end || is_padding(last.end) => {
                    last.end = last.end.max(range.end)
                }
                _ => fixed.push(range),
            }
        }
        Self {
            gaps: fixed.windows(2).map(|pair| pair[0].end..pair[1].start).collect(),
            pieces: fixed
                .iter()
                .map(|it| (it.start, bytes[it.start as usize..it.end as usize].into()))
                .collect(),
            end: fixed.last().map_or(0, |last| last.end),
            fixed,
        }
    }

    fn holds(&self, part: Range<u64>) -> bool {
        !part.is_empty() && self.fixed.iter().any(|it| it.start <= part.start && part.end <= it.end)
    }

    fn place(&mut self, bytes: Cow<'a, [u8]>, alignment: u64) -> u64 {
        let align = |offset: u64| offset.next_multiple_of(alignment.clamp(1, MAX_ALIGNMENT));
        let size = bytes.len() as u64;
        let free = self.gaps.iter_mut().find(|gap| align(gap.start) + size <= gap.end);
        let next = free.map_or(&mut self.end, |gap| &mut gap.start);
        let offset = align(*next);
        *next = offset + size;
        self.pieces.push((offset, bytes));
        offset
    }
}

impl Embedded<'_> {
    /// Writes the file, and fails if the input has changed meanwhile.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let mut written = 0;
        for (offset, bytes) in self.pieces.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            io::copy(&mut io::repeat(0).take(offset - written), out)?;
            self.input.consume(bytes).try_for_each(|chunk| out.write_all(chunk))?;
            written = offset + bytes.len() as u64;
        }
        self.input.check_unchanged().map_err(|error| io::Error::other(error.cause))
    }
}
