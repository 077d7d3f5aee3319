//! What a core says of its threads, its memory and its files.

use super::bytes::Bytes;
use crate::stack::signal;
use crate::stack::walk::registers_of;
use object::elf::{self, FileHeader64, NoteHeader64, ProgramHeader64, SectionHeader64};
use object::{LittleEndian as LE, Pod, pod};
use std::ops::Range;
use symidx_base::Cause;
use symidx_reader::unwind::Architecture;
use symidx_symbolizer::Registers;

const MAX_SEGMENTS: u64 = 1 << 20;
const MAX_THREADS: usize = 1 << 17;
const MAX_NOTES: usize = 16 * MAX_THREADS;
const MAX_NOTE_SIZE: u64 = 64 << 20;
const AT_SYSINFO_EHDR: u64 = 33;
/// Where the registers start in `elf_prstatus`.
const REGISTERS_OFFSET: usize = 112;

const OF_KERNEL: &str = "it is a kernel's dump, and not a program's core; run `crash` on it for its stacks, \
    or `vmcore-dmesg` for its log, and give that text to `symidx decode --layout` with this file";

#[derive(Clone, Debug)]
pub struct Segment {
    pub addresses: Range<u64>,
    /// Where the first of them are in the core. The rest were not dumped.
    pub offsets: Range<u64>,
    pub is_executable: bool,
}

pub struct DumpedThread {
    pub tid: u32,
    pub signal: u32,
    pub registers: Registers,
}

pub struct ListedFile {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub name: Vec<u8>,
}

#[derive(Default)]
pub struct Headers {
    /// By address.
    pub segments: Vec<Segment>,
    pub threads: Vec<DumpedThread>,
    pub files: Vec<ListedFile>,
    pub pid: Option<u32>,
    pub name: Option<String>,
    pub fault_address: Option<u64>,
    pub vdso: Option<u64>,
}

fn read_at(bytes: &mut Bytes, offset: u64, size: u64, what: &str) -> Result<Vec<u8>, Cause> {
    let mut read = vec![0; size as usize];
    if bytes.read(offset, &mut read)? { Ok(read) } else { Err(Cause::Truncated(what.into())) }
}

fn record_at<T: Pod>(bytes: &mut Bytes, offset: u64, what: &str) -> Result<T, Cause> {
    let read = read_at(bytes, offset, size_of::<T>() as u64, what)?;
    pod::from_bytes(&read).map(|(record, _)| *record).map_err(|()| Cause::Truncated(what.into()))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn number_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl Headers {
    pub fn read(bytes: &mut Bytes) -> Result<Self, Cause> {
        let start = read_at(bytes, 0, 20, "the ELF header")?;
        if start.starts_with(b"KDUMP   ") || start.starts_with(b"makedumpfile") {
            return Err(Cause::Refused(OF_KERNEL));
        } else if !start.starts_with(&elf::ELFMAG) {
            return Err(Cause::Refused("not a core; for the text of a crash, run `symidx decode`"));
        } else if !matches!(start[16..18], [4, 0] | [0, 4]) {
            return Err(Cause::Refused("it is an ELF file, but no core; give the program's core, or pid:N"));
        }
        let header: FileHeader64<LE> = record_at(bytes, 0, "the ELF header")?;
        let architecture =
            Architecture::of_machine(header.e_machine.get(LE).0).filter(|_| start[4..6] == [2, 1]);
        let architecture = architecture
            .ok_or(Cause::Unsupported("a core of a machine other than x86-64 and arm64".into()))?;
        let mut count = u64::from(header.e_phnum.get(LE));
        if count == 0xffff {
            let first: SectionHeader64<LE> =
                record_at(bytes, header.e_shoff.get(LE), "the number of segments")?;
            count = first.sh_info.get(LE).into();
        }
        if count > MAX_SEGMENTS {
            return Err(Cause::TooLarge(format!("a core has at most {MAX_SEGMENTS} segments")));
        }
        let size = count * size_of::<ProgramHeader64<LE>>() as u64;
        let table = read_at(bytes, header.e_phoff.get(LE), size, "the table of segments")?;
        let table: &[ProgramHeader64<LE>] = pod::slice_from_all_bytes(&table).unwrap_or_default();

        let (mut headers, mut notes) = (Self::default(), Vec::new());
        for segment in table {
            let [address, offset] = [segment.p_vaddr.get(LE), segment.p_offset.get(LE)];
            let addresses = address..address.saturating_add(segment.p_memsz.get(LE));
            let offsets = offset..offset.saturating_add(segment.p_filesz.get(LE));
            let is_executable = segment.p_flags.get(LE).contains(elf::PF_X);
            match segment.p_type.get(LE) {
                elf::PT_NOTE => notes.push(offsets),
                elf::PT_LOAD => headers.segments.push(Segment { addresses, offsets, is_executable }),
                _ => {}
            }
        }
        headers.segments.sort_by_key(|segment| segment.addresses.start);
        let mut notes_left = MAX_NOTES;
        for offsets in notes {
            match headers.read_notes(bytes, offsets, architecture, &mut notes_left) {
                // gdb writes the notes last, so a cut may have spared some threads.
                Err(Cause::Truncated(_)) if !headers.threads.is_empty() => {}
                read => read?,
            }
        }
        if headers.threads.is_empty() {
            return Err(Cause::malformed("it has no thread"));
        }
        // QEMU's dump of a guest has a thread for each processor.
        if headers.files.is_empty() && headers.name.is_none() && headers.vdso.is_none() {
            return Err(Cause::Refused(OF_KERNEL));
        }
        Ok(headers)
    }

    fn read_notes(
        &mut self,
        bytes: &mut Bytes,
        mut offsets: Range<u64>,
        architecture: Architecture,
        notes_left: &mut usize,
    ) -> Result<(), Cause> {
        const WHAT: &str = "the list of threads";
        const HEADER_SIZE: u64 = size_of::<NoteHeader64<LE>>() as u64;
        while offsets.end.saturating_sub(offsets.start) >= HEADER_SIZE {
            *notes_left = notes_left
                .checked_sub(1)
                .ok_or(Cause::TooLarge(format!("a core has at most {MAX_NOTES} notes")))?;
            let note: NoteHeader64<LE> = record_at(bytes, offsets.start, WHAT)?;
            let [name_size, size] = [note.n_namesz, note.n_descsz].map(|size| u64::from(size.get(LE)));
            let name = read_at(bytes, offsets.start + HEADER_SIZE, name_size.min(16), WHAT)?;
            let start = offsets.start + HEADER_SIZE + name_size.next_multiple_of(4);
            offsets.start = start + size.next_multiple_of(4);
            let mut contents = |most: u64| read_at(bytes, start, size.min(most), WHAT);
            match (&name[..], note.n_type.get(LE).0) {
                ([], _) => break,
                (b"VMCOREINFO\0", _) => return Err(Cause::Refused(OF_KERNEL)),
                (b"CORE\0", 1) => self.add_thread(&contents(512)?, architecture)?,
                (b"CORE\0", 3) => self.read_process(&contents(136)?),
                (b"CORE\0", 6) => {
                    let pairs = Vec::from_iter(words(&contents(4096)?));
                    self.vdso =
                        pairs.chunks_exact(2).find(|pair| pair[0] == AT_SYSINFO_EHDR).map(|pair| pair[1]);
                }
                (b"CORE\0", 0x5349_4749) if self.threads.len() <= 1 => self.read_signal(&contents(24)?),
                (b"CORE\0", 0x4649_4c45) if size > MAX_NOTE_SIZE => {
                    return Err(Cause::TooLarge("a core's list of files has at most 64 MiB".into()));
                }
                (b"CORE\0", 0x4649_4c45) if self.files.is_empty() => {
                    self.files = listed_files(&contents(size)?)
                        .ok_or(Cause::malformed("its list of files is damaged"))?;
                }
                // `NT_ARM_PAC_MASK`: which bits of a return address are its signature.
                (b"LINUX\0", 0x406) => {
                    let mask = words(&contents(16)?).nth(1).filter(|&mask| mask != 0);
                    if let Some((thread, mask)) = self.threads.last_mut().zip(mask) {
                        thread.registers = thread.registers.with_address_bits(mask.trailing_zeros());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_thread(&mut self, status: &[u8], architecture: Architecture) -> Result<(), Cause> {
        if self.threads.len() == MAX_THREADS {
            return Err(Cause::TooLarge(format!("a core has at most {MAX_THREADS} threads")));
        }
        let read = || {
            let registers =
                registers_of(architecture, &Vec::from_iter(words(status.get(REGISTERS_OFFSET..)?)))?;
            Some(DumpedThread {
                tid: number_at(status, 32)?,
                signal: number_at(status, 12)? & 0xffff,
                registers,
            })
        };
        self.threads.push(read().ok_or(Cause::malformed("a thread's registers are incomplete"))?);
        Ok(())
    }

    /// `elf_prpsinfo`.
    fn read_process(&mut self, info: &[u8]) {
        self.pid = number_at(info, 24);
        let name = info.get(40..56).and_then(|name| name.split(|&byte| byte == 0).next());
        self.name = name.map(|name| String::from_utf8_lossy(name).into());
    }

    fn read_signal(&mut self, info: &[u8]) {
        let has_address = number_at(info, 0)
            .zip(number_at(info, 8))
            .is_some_and(|(it, code)| signal::has_address(it, code as i32));
        self.fault_address = words(info).nth(2).filter(|_| has_address);
    }
}

/// `NT_FILE`: a count and a page size, three numbers for each mapping, and then their names.
fn listed_files(note: &[u8]) -> Option<Vec<ListedFile>> {
    let mut numbers = words(note);
    let (count, page_size) = (usize::try_from(numbers.next()?).ok()?, numbers.next()?);
    let mut names = note.get(count.checked_mul(24)?.checked_add(16)?..)?.split(|&byte| byte == 0);
    let file = |_| {
        let (addresses, offset) = (numbers.next()?..numbers.next()?, numbers.next()?.checked_mul(page_size)?);
        Some(ListedFile { addresses, offset, name: names.next()?.into() })
    };
    (0..count).map(file).collect()
}
