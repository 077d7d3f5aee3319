//! Which file is at an address, and its index.
//!
//! The loader's list is read without its lock, and is on a heap that may be corrupt. So each entry is checked against
//! what is loaded, and `/proc/self/maps` is asked for whatever the list does not give.

use crate::elf::{File, Loaded};
use crate::places::{Path, Places};
use crate::system::{Descriptor, Map, c_string, memory, word};
use arrayvec::ArrayVec;
use core::ops::Range;
use symidx_format::container::{Container, ELF_SECTION, Kind};
use symidx_format::records::{self, CodeSample};
use symidx_reader::Index;
use symidx_reader::unwind::Rule;

const MAX_OPEN: usize = 16;
/// A corrupt list may go in circles.
const MAX_LISTED: usize = 1 << 16;
/// Reading all of a larger index would take longer than the rest of a report.
const MAX_CHECKED_SIZE: usize = 2 << 20;
const SAMPLES_COMPARED: usize = 4;

pub struct Module {
    pub loaded: Loaded,
    pub path: Path,
    pub file: Option<File>,
    source: Source,
}

/// Where its index is.
enum Source {
    None,
    Embedded(libc::Elf64_Shdr),
    Stored(Map),
}

/// What is at an address.
pub enum Place<'m> {
    Module(&'m Module),
    /// Code that was made at run time, or that may have been.
    Code,
    NoCode,
}

pub struct Modules {
    places: Places,
    open: ArrayVec<Module, MAX_OPEN>,
    /// The last mapping of code that was of no file.
    anonymous: Range<u64>,
}

impl Module {
    fn new(loaded: Loaded, path: Path, file: Option<File>, places: &Places) -> Self {
        // `None` for an index that cannot be used, and else whether it has lines.
        let quality = |bytes: &[u8], is_stored: bool| {
            let (index, container) = (Index::parse(bytes).ok()?, Container::parse(bytes).ok()?);
            let object = index.main_object();
            let is_own =
                object.build_id().ok()? == loaded.build_id() || !is_stored && loaded.build_id().is_empty();
            let is_sound = || bytes.len() > MAX_CHECKED_SIZE || container.verify().is_ok();
            (is_own && (!is_stored || has_code_of(&loaded, &container)) && is_sound())
                .then(|| object.has_lines())
        };
        let embedded = file.as_ref().and_then(|file| {
            let section = file.sections().section(ELF_SECTION)?;
            Some((quality(file.sections().contents(&section), false)?, Source::Embedded(section)))
        });
        let stored = places.indexes_of(loaded.build_id()).filter_map(|path| {
            let map = Map::of_file(path.as_c_str())?;
            Some((quality(&map, true)?, Source::Stored(map)))
        });
        let mut source = Source::None;
        for (has_lines, found) in embedded.into_iter().chain(stored) {
            if has_lines || matches!(source, Source::None) {
                source = found;
            }
            if has_lines {
                break;
            }
        }
        Self { loaded, path, file, source }
    }

    pub fn index(&self) -> Option<Index<'_>> {
        let bytes = match &self.source {
            Source::None => return None,
            Source::Embedded(section) => self.file.as_ref()?.sections().contents(section),
            Source::Stored(map) => map,
        };
        Index::parse(bytes).ok()
    }

    /// The unwind rule at a run-time address.
    pub fn rule(&self, address: u64) -> Option<Rule> {
        let Loaded { bias, .. } = self.loaded;
        let indexed = || self.index()?.unwind_rule(address.wrapping_sub(bias)).ok()?;
        if let Some(table) = self.loaded.segments(libc::PT_GNU_EH_FRAME).next() {
            let table = table.p_vaddr.wrapping_add(bias);
            return self
                .loaded
                .unwind_info(table)
                .and_then(|it| it.rule_by_table(table, address))
                .or_else(indexed);
        }
        // gcc gives a static program no table.
        indexed().or_else(|| {
            let section = self.file.as_ref()?.sections().section(".eh_frame")?.sh_addr.wrapping_add(bias);
            self.loaded.unwind_info(section)?.rule_by_search(section, address)
        })
    }
}

/// Several programs may have one build ID.
fn has_code_of(loaded: &Loaded, index: &Container<'_>) -> bool {
    let samples: &[CodeSample] = records::parse(index.section(Kind::CODE_SAMPLES)).unwrap_or_default();
    samples.iter().step_by(samples.len().div_ceil(SAMPLES_COMPARED).max(1)).all(|sample| {
        let (start, size) = (sample.address.get().wrapping_add(loaded.bias), u64::from(sample.size.get()));
        let code =
            memory(start, size).filter(|_| loaded.has_code_at(start) && loaded.has_code_at(start + size - 1));
        code.is_some_and(|code| crc32fast::hash(code) == sample.checksum.get())
    })
}

impl Modules {
    pub fn new() -> Self {
        Self { places: Places::get(), open: ArrayVec::new(), anonymous: 0..0 }
    }

    pub fn at(&mut self, address: u64) -> Place<'_> {
        if let Some(position) = self.open.iter().position(|it| it.loaded.has_code_at(address)) {
            return Place::Module(&self.open[position]);
        } else if self.anonymous.contains(&address) {
            return Place::Code;
        }
        let listed = self.listed(address);
        let found = match listed {
            Some((_, _, Some(_))) => listed,
            _ => match mapping_at(address) {
                Mapped::File(loaded, path) => {
                    let file = File::open(path.as_c_str(), &loaded);
                    Some((loaded, path, file))
                }
                _ if listed.is_some() => listed,
                Mapped::Code(range) => {
                    self.anonymous = range;
                    return Place::Code;
                }
                Mapped::Unknown if memory(address, 1).is_some() => return Place::Code,
                Mapped::Unknown | Mapped::NoCode => None,
            },
        };
        let Some((loaded, path, file)) = found else { return Place::NoCode };
        if self.open.is_full() {
            self.open.remove(0);
        }
        self.open.push(Module::new(loaded, path, file, &self.places));
        Place::Module(&self.open[self.open.len() - 1])
    }

    /// The program, or the library that the loader has at `address`.
    fn listed(&self, address: u64) -> Option<(Loaded, Path, Option<File>)> {
        const OWN_FILE: &core::ffi::CStr = c"/proc/self/exe";
        let program = Loaded::program()?;
        if program.has_code_at(address) {
            // That link leads to the file even after an upgrade, but a root may have no /proc.
            if let Some((file, path)) = File::open(OWN_FILE, &program).zip(Path::of_link(OWN_FILE)) {
                return Some((program, without_deleted(path.bytes()), Some(file)));
            }
            let path = self.places.program();
            let file = File::open(path.as_c_str(), &program);
            return Some((program, path, file));
        }
        // Each entry starts with its load address, its name, its dynamic section and the next entry.
        let entries = core::iter::successors(first_entry(&program), |entry| word(entry.checked_add(24)?));
        let entries = entries.take(MAX_LISTED).map_while(|entry| Some((word(entry)?, entry)));
        let (start, entry) = entries.filter(|(start, _)| *start <= address).max()?;
        let loaded = Loaded::at(start).filter(|it| it.has_code_at(address))?;
        let name = Path::new(c_string(word(entry + 8)?));
        let path = if name.bytes().contains(&b'/') {
            self.places.resolve(name.bytes(), core::iter::empty())
        } else {
            name
        };
        let file = File::open(path.as_c_str(), &loaded);
        Some((loaded, path, file))
    }
}

/// The loader tells debuggers of its list through the program's `DT_DEBUG`.
fn first_entry(program: &Loaded) -> Option<u64> {
    const DT_DEBUG: u64 = 21;
    let (words, _) = program.contents(&program.segments(libc::PT_DYNAMIC).next()?)?.as_chunks();
    let entry = words.chunks_exact(2).find(|entry| u64::from_le_bytes(entry[0]) == DT_DEBUG)?;
    word(u64::from_le_bytes(entry[1]).checked_add(8)?)
}

fn without_deleted(path: &[u8]) -> Path {
    Path::new(path.strip_suffix(b" (deleted)").unwrap_or(path).iter().copied())
}

#[allow(clippy::large_enum_variant, reason = "there is no heap to put the path on")]
enum Mapped {
    File(Loaded, Path),
    Code(Range<u64>),
    NoCode,
    /// There is no /proc, or no descriptor is left.
    Unknown,
}

fn mapping_at(address: u64) -> Mapped {
    let Some(maps) = Descriptor::open(c"/proc/self/maps") else { return Mapped::Unknown };
    let (mut buffer, mut line) = ([0; 4096], ArrayVec::<u8, 4352>::new());
    // Where the last few files start. lld maps a small file's first page several times.
    let mut starts = [0; 4];
    loop {
        let chunk = maps.read(&mut buffer);
        if chunk.is_empty() {
            return Mapped::NoCode;
        }
        for &byte in chunk {
            if byte != b'\n' {
                let _ = line.try_push(byte);
                continue;
            }
            let Some((range, is_code, offset, path)) = parse_mapping(&line) else { return Mapped::Unknown };
            if offset == 0 && !path.is_empty() {
                starts.rotate_left(1);
                starts[3] = range.start;
            }
            if address < range.start || address < range.end && !is_code {
                return Mapped::NoCode;
            } else if address < range.end {
                let mut candidates =
                    starts.into_iter().rev().filter(|_| !path.is_empty()).filter_map(Loaded::at);
                let is_own = |it: &Loaded| {
                    it.has_code_at(address)
                        && it.file_offset_of(address) == Some(address - range.start + offset)
                };
                return candidates
                    .find(is_own)
                    .map_or(Mapped::Code(range), |it| Mapped::File(it, without_deleted(path)));
            }
            line.clear();
        }
    }
}

fn parse_mapping(line: &[u8]) -> Option<(Range<u64>, bool, u64, &[u8])> {
    let hex = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut ends = fields.next()?.split(|&byte| byte == b'-').map(hex);
    let range = ends.next()??..ends.next()??;
    let (is_code, offset) = (fields.next()?.contains(&b'x'), hex(fields.next()?)?);
    Some((range, is_code, offset, fields.nth(2).unwrap_or_default().trim_ascii_start()))
}
