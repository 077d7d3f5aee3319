//! `jit-PID.dump`, in which a JIT compiler lists its code as it comes, with lines and unwind info.
//!
//! The format is in perf's `jitdump-specification.txt`.

use super::jit_map::Latest;
use super::table::{NameTable, NamedRange, SourceLine};
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: u64 = 40;
const RECORD_HEADER_SIZE: u64 = 16;
const MAX_RECORD_SIZE: u64 = 64 << 20;
const ARCH_TIMESTAMP: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const UNWIND_INFO: u32 = 4;
/// V8 has this in the header's padding.
const V8_MARK: u32 = 0xdead_beef;
/// V8 adds the size of an ELF header to the address of each line.
const V8_LINE_SHIFT: u64 = 0x40;
/// A line's address, number and column.
const LINE_SIZE: usize = 16;

/// What a JIT compiler has written so far.
#[derive(Debug, Default)]
pub struct JitDump {
    /// Its ELF `e_machine`.
    pub machine: u16,
    /// Whether its times are on `CLOCK_MONOTONIC`, and not a processor's counter.
    pub is_monotonic: bool,
    /// Addresses are used again, so each function has a place of its own here, after the one before.
    pub functions: Vec<NamedRange>,
    /// By the function's position, if it has one.
    pub eh_frames: HashMap<usize, Box<[u8]>>,
    /// In the order of their times.
    pub loads: Vec<JitLoad>,
}

/// From `time` on, a function is at `address`.
#[derive(Clone, Copy, Debug)]
pub struct JitLoad {
    /// In nanoseconds.
    pub time: u64,
    /// Where it starts.
    pub address: u64,
    /// Its position among the functions.
    pub function: usize,
}

/// What is left of a record.
#[derive(Clone, Copy)]
struct Fields<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
}

impl<'a> Fields<'a> {
    fn number(&mut self, size: usize) -> Option<u64> {
        let bytes = self.rest.split_off(..size)?.iter();
        let append = |number, &byte: &u8| number << 8 | u64::from(byte);
        Some(if self.is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    }

    fn half(&mut self) -> Option<u32> {
        self.number(4).map(|number| number as u32)
    }

    fn word(&mut self) -> Option<u64> {
        self.number(8)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let size = self.rest.iter().position(|&byte| byte == 0)?;
        Some(&self.rest.split_off(..=size)?[..size])
    }
}

/// Reads exactly `size` bytes into `buffer`.
fn fill(input: impl Read, size: u64, buffer: &mut Vec<u8>) -> Option<&[u8]> {
    buffer.clear();
    (size <= MAX_RECORD_SIZE && input.take(size).read_to_end(buffer).ok()? as u64 == size).then_some(buffer)
}

/// What records say of a function before it is loaded, and after.
#[derive(Default)]
struct Reader {
    dump: JitDump,
    is_v8: bool,
    /// Records of lines, by the address of the function that is to come.
    lines: HashMap<u64, Vec<u8>>,
    eh_frame: Option<Box<[u8]>>,
    /// Positions, by the compiler's numbers.
    positions: HashMap<u64, usize>,
    files: HashMap<Vec<u8>, Arc<str>>,
}

impl JitDump {
    /// `None` if it is none. It ends before the first record that is not whole, which may be being written.
    pub fn parse(mut input: impl Read) -> Option<Self> {
        let mut buffer = Vec::new();
        let rest = fill(&mut input, HEADER_SIZE, &mut buffer)?;
        let is_big_endian = rest.starts_with(&MAGIC.to_be_bytes());
        let mut header = Fields { rest, is_big_endian };
        let [magic, _, size, machine, padding, _] = [(); 6].map(|()| header.half().unwrap_or(0));
        let [_, flags] = [header.word()?, header.word()?];
        fill(&mut input, u64::from(size).checked_sub(HEADER_SIZE).filter(|_| magic == MAGIC)?, &mut buffer)?;

        let dump =
            Self { machine: machine as u16, is_monotonic: flags & ARCH_TIMESTAMP == 0, ..Self::default() };
        let mut reader = Reader { dump, is_v8: padding == V8_MARK, ..Reader::default() };
        let mut next = || {
            let mut header =
                Fields { rest: fill(&mut input, RECORD_HEADER_SIZE, &mut buffer)?, is_big_endian };
            let (kind, size, time) = (header.half()?, header.number(4)?, header.word()?);
            let rest = fill(&mut input, size.checked_sub(RECORD_HEADER_SIZE)?, &mut buffer)?;
            Some(reader.read(kind, time, Fields { rest, is_big_endian }))
        };
        while next().is_some() {}
        reader.dump.loads.sort_by_key(|load| load.time);
        Some(reader.dump)
    }

    fn placed(&self) -> impl Iterator<Item = NamedRange> {
        self.loads.iter().map(|load| {
            let mut function = self.functions[load.function].clone();
            function.start = load.address;
            function
        })
    }

    /// The functions that are there now, at their addresses.
    pub fn latest(&self) -> NameTable {
        let mut latest = Latest::default();
        self.placed().for_each(|function| latest.insert(function));
        latest.into()
    }

    /// The functions whose addresses have never held other code, and which are therefore right at any time.
    pub fn unrivalled(&self) -> NameTable {
        let mut ranges = Vec::from_iter(self.placed());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup();
        let mut starts = Vec::from_iter(ranges.iter().map(|range| range.start)).into_iter().skip(1);
        let mut covered = 0;
        ranges.retain(|range| {
            let end = range.start.saturating_add(range.extent);
            let is_alone = starts.next().is_none_or(|next| end <= next) && covered <= range.start;
            covered = covered.max(end);
            is_alone
        });
        NameTable { ranges, is_sized: true }
    }
}

impl Reader {
    fn read(&mut self, kind: u32, time: u64, mut body: Fields<'_>) -> Option<()> {
        match kind {
            LOAD => {
                let eh_frame = self.eh_frame.take();
                let [_, _, address, size, number] = [(); 5].map(|()| body.word());
                let (address, number) = (address?, number?);
                let size = size.filter(|size| (1..1 << 32).contains(size))?;
                let JitDump { functions, eh_frames, loads, .. } = &mut self.dump;
                let start = functions.last().map_or(1, |last| last.start + last.extent + 1);
                let mut named = NamedRange::new(String::from_utf8_lossy(body.text()?), start, size, b't');
                let function = functions.len();
                eh_frames.extend(eh_frame.map(|bytes| (function, bytes)));
                loads.push(JitLoad { time, address, function });
                self.positions.insert(number, function);
                if let Some(rest) = &self.lines.remove(&address) {
                    let lines = self.lines_of(&named, address, Fields { rest, ..body });
                    named.set_lines(lines.unwrap_or_default());
                }
                self.dump.functions.push(named);
            }
            MOVE => {
                let [_, _, _, address, _, number] = [(); 6].map(|()| body.word());
                let function = *self.positions.get(&number?)?;
                self.dump.loads.push(JitLoad { time, address: address?, function });
            }
            LINES => drop(self.lines.insert(body.word()?, body.rest.into())),
            UNWIND_INFO => {
                let (size, index_size, _) = (body.word()?, body.word()?, body.word()?);
                let bytes = body.rest.get(..size.checked_sub(index_size)?.try_into().ok()?)?;
                self.eh_frame = (!bytes.is_empty()).then(|| bytes.into());
            }
            _ => {}
        }
        Some(())
    }

    fn lines_of(
        &mut self,
        function: &NamedRange,
        address: u64,
        mut body: Fields<'_>,
    ) -> Option<Vec<SourceLine>> {
        let count = body.word()?;
        let start = address.checked_add(if self.is_v8 { V8_LINE_SHIFT } else { 0 })?;
        // Node 20 writes other bytes in place of a script's name. The function's name ends with ` SCRIPT:LINE:COLUMN`.
        let script = function.name.rsplitn(3, ':').nth(2).and_then(|name| Some(name.split_once(' ')?.1));
        let first_name = body.rest.get(LINE_SIZE..).unwrap_or_default();
        let garbled = script.filter(|_| self.is_v8).and_then(|script| {
            let (written, end) = first_name.get(..=script.len())?.split_at(script.len());
            (end == [0] && !is_text(written)).then_some((script.as_bytes(), &first_name[..=script.len()]))
        });
        let mut file = &[][..];
        let lines = (0..count).map(|_| {
            let (address, line, column) = (body.word()?, body.half()?, body.half()?);
            file = match garbled {
                Some((script, written)) if body.rest.starts_with(written) => {
                    body.rest = &body.rest[written.len()..];
                    script
                }
                _ => match body.text()? {
                    [0xff] => file,
                    name => Some(name).filter(|name| is_text(name))?,
                },
            };
            if !self.files.contains_key(file) {
                self.files.insert(file.into(), String::from_utf8_lossy(file).into());
            }
            let offset = address.checked_sub(start).filter(|&offset| offset <= function.extent)? as u32;
            // To other compilers, that field is no column.
            Some(SourceLine {
                offset,
                file: self.files[file].clone(),
                line,
                column: if self.is_v8 { column } else { 0 },
            })
        });
        lines.collect()
    }
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control))
}
