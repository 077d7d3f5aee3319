//! Go's `.gopclntab`, which survives stripping: functions, lines and inlined calls.

use crate::elf::Elf;
use crate::error::Cause;
use crate::layers::{self, Layer};
use crate::model::{Code, Location, NO_SCOPE, Row};
use crate::names::Name;
use crate::options::Options;
use foldhash::{HashMap, HashMapExt};
use symidx_format::limits::MAX_DEPTH;

/// The table's layout, named for the release that introduced it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Version {
    Go116,
    Go118,
    Go120,
}

/// Positions among a function's per-PC tables and its data pointers.
const INLINE_INDEX_TABLE: u64 = 2;
const INLINE_TREE_DATA: u64 = 3;

struct Table<'a> {
    file: &'a Elf<'a>,
    options: &'a Options<'a>,
    version: Version,
    quantum: u64,
    word: u64,
    function_count: u64,
    text_start: u64,
    /// What a function's data offsets are relative to; `None` if it was not found.
    data_base: Option<u64>,
    function_names: &'a [u8],
    unit_files: &'a [u8],
    file_names: &'a [u8],
    pc_values: &'a [u8],
    functions: &'a [u8],
}

/// Reads the file's table, if it has one.
pub fn read(file: &Elf<'_>, options: &Options<'_>) -> Result<Option<Code>, Cause> {
    let Some((address, bytes)) = find_table(file) else { return Ok(None) };
    let version = match bytes.get(..4).map(|magic| file.integer(magic)) {
        Some(0xffff_fffa) => Version::Go116,
        Some(0xffff_fff0) => Version::Go118,
        Some(0xffff_fff1) => Version::Go120,
        _ => {
            return Err(Cause::Unsupported(
                "the .gopclntab of this Go release (symidx reads 1.16 and later)".into(),
            ));
        }
    };
    let code = Table::parse(file, options, version, address, bytes).and_then(|table| table.code());
    code.map(Some).ok_or(Cause::malformed("malformed Go line table (.gopclntab)"))
}

fn find_table<'a>(file: &Elf<'a>) -> Option<(u64, &'a [u8])> {
    let named = file.section(".gopclntab").or(file.section(".data.rel.ro.gopclntab"));
    if let Some(section) = named {
        return (!section.data.is_empty()).then_some((section.address, section.data));
    }
    // An external linker merges a position-independent program's table into this section.
    let section = file.section(".go.buildinfo").and(file.section(".data.rel.ro"))?;
    let is_header = |bytes: &[u8]| {
        matches!(file.integer(&bytes[..4]), 0xffff_fffa | 0xffff_fff0 | 0xffff_fff1)
            && matches!(bytes[4..], [0, 0, 1 | 2 | 4, 4 | 8])
    };
    let offset = section.data.chunks_exact(8).position(is_header)? * 8;
    Some((section.address.wrapping_add(offset as u64), &section.data[offset..]))
}

fn string_at(table: &[u8], offset: u64) -> Option<&[u8]> {
    table.get(offset as usize..)?.split(|&byte| byte == 0).next()
}

impl<'a> Table<'a> {
    fn parse(
        file: &'a Elf<'a>,
        options: &'a Options<'a>,
        version: Version,
        address: u64,
        bytes: &'a [u8],
    ) -> Option<Self> {
        let (quantum, word) =
            (u64::from(*bytes.get(6)?), usize::from(*bytes.get(7).filter(|size| matches!(size, 4 | 8))?));
        let mut fields = bytes.get(8..)?.chunks_exact(word).map(|field| file.integer(field));
        let (function_count, _file_count) = (fields.next()?, fields.next()?);
        let stated_text_start = if version >= Version::Go118 { fields.next()? } else { 0 };
        let offsets = [fields.next()?, fields.next()?, fields.next()?, fields.next()?, fields.next()?];
        let [function_names, unit_files, file_names, pc_values, functions] =
            offsets.map(|offset| bytes.get(offset as usize..));
        let module = ModuleData::find(file, word, address, address.wrapping_add(offsets[0]));
        // Later releases leave the header's copy 0, and so does a linker that relocates it at run time.
        let text_start = (Some(stated_text_start).filter(|&start| start != 0))
            .or_else(|| module.as_ref()?.text_start())
            .or_else(|| Some(file.section(".text")?.address))?;
        Some(Self {
            file,
            options,
            version,
            quantum,
            word: word as u64,
            function_count,
            text_start: if version >= Version::Go118 { text_start } else { 0 },
            data_base: if version >= Version::Go118 {
                module.and_then(|module| module.data_base())
            } else {
                Some(0)
            },
            function_names: function_names?,
            unit_files: unit_files?,
            file_names: file_names?,
            pc_values: pc_values?,
            functions: functions?,
        })
    }

    fn field(&self, bytes: &[u8], offset: u64, size: u64) -> Option<u64> {
        Some(self.file.integer(bytes.get(offset as usize..)?.get(..size as usize)?))
    }

    fn code(&self) -> Option<Code> {
        let mut code = Code::default();
        let mut paths = HashMap::new();
        let size = if self.version >= Version::Go118 { 4 } else { self.word };
        for index in 0..self.function_count {
            let [start, offset, end] =
                [0, 1, 2].map(|field| self.field(self.functions, (index * 2 + field) * size, size));
            let range = self.text_start.checked_add(start?)?..self.text_start.checked_add(end?)?;
            if code.rows.last().is_some_and(|last| last.end > range.start) {
                return None;
            }
            let record = self.functions.get(offset?.checked_add(size)? as usize..)?;
            Function { table: self, record, range, code: &mut code, paths: &mut paths }.add()?;
        }
        Some(code)
    }
}

/// The runtime's description of the program, as words.
struct ModuleData(Vec<u64>);

impl ModuleData {
    /// It is the one place that points at both the table's header and its names.
    fn find(file: &Elf<'_>, word: usize, table: u64, names: u64) -> Option<Self> {
        let mut relocated = HashMap::new();
        for section in file.sections.iter().filter(|section| section.is_allocated()) {
            let _ = file.for_each_relocation(section, |relocation| {
                relocated.extend(
                    relocation
                        .addend
                        .filter(|_| relocation.symbol == 0)
                        .map(|addend| (relocation.offset, addend as u64)),
                );
                Ok(())
            });
        }
        [".go.module", ".noptrdata", ".data"].iter().filter_map(|name| file.section(name)).find_map(
            |section| {
                let addresses = (0..).map(|index: u64| section.address.wrapping_add(index * word as u64));
                let words = section.data.chunks_exact(word).zip(addresses);
                let words: Vec<u64> = words
                    .map(|(bytes, at)| relocated.get(&at).copied().unwrap_or_else(|| file.integer(bytes)))
                    .collect();
                let start = words.windows(2).position(|pair| pair == [table, names])?;
                Some(Self(words[start..].iter().copied().take(48).collect()))
            },
        )
    }

    fn text_start(&self) -> Option<u64> {
        self.0.get(22).copied()
    }

    /// `gofunc` follows `rodata`. Fields come and go before them, but `rodata` repeats `types`.
    fn data_base(&self) -> Option<u64> {
        let words = self.0.get(35..)?;
        let rodata = (2..words.len()).find(|&at| {
            words[at] != 0
                && words[at.saturating_sub(5)..at - 1].contains(&words[at])
                && words[at - 1] > words[at]
        })?;
        words.get(rodata + 1).copied()
    }
}

struct Function<'f, 'a> {
    table: &'f Table<'a>,
    /// The function's record, after its entry address.
    record: &'a [u8],
    range: std::ops::Range<u64>,
    code: &'f mut Code,
    /// By offset among the file names.
    paths: &'f mut HashMap<u64, Name>,
}

impl<'a> Function<'_, 'a> {
    fn field(&self, index: u64) -> Option<u64> {
        self.table.field(self.record, index * 4, 4)
    }

    fn add(&mut self) -> Option<()> {
        let table = self.table;
        let name = string_at(table.function_names, self.field(0)?)?;
        let start_line = if table.version >= Version::Go120 { self.field(8)? } else { 0 };
        let function = self.code.add_function(name, start_line as u32);
        let outer = self.code.add_scope(function, NO_SCOPE, Location::default());

        let locations = self.locations()?;
        let (indexes, tree) = self.inline_tables()?;
        let mut scopes = HashMap::new();
        let mut rest = &indexes[..];
        for located in &locations {
            let mut pieces = Vec::new();
            layers::split(located.start..located.end, &mut rest, |range, index| {
                pieces.push((range, index.unwrap_or(-1)))
            });
            for (range, index) in pieces {
                let (scope, location) = match tree {
                    _ if index < 0 => (outer, located.value),
                    Some(tree) => (
                        self.inlined_scope(index, tree, &indexes, &locations, &mut scopes, outer)?,
                        located.value,
                    ),
                    // The line is the callee's, whose name is out of reach: it must not pass as the caller's.
                    None => (outer, Location::default()),
                };
                self.code.add_row(Row { start: range.start, end: range.end, scope, location });
            }
        }
        Some(())
    }

    /// Decodes a table of (value change, PC change) pairs.
    fn pc_values(&self, offset: u64) -> Option<Vec<Layer<i32>>> {
        let mut bytes = self.table.pc_values.get(offset as usize..)?;
        let mut varint = || {
            let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
            Some(
                bytes
                    .split_off(..length)?
                    .iter()
                    .rev()
                    .fold(0u32, |value, byte| value << 7 | u32::from(byte & 0x7f)),
            )
        };
        let (mut values, mut pc, mut value) = (Vec::new(), self.range.start, -1i32);
        while offset != 0 && pc < self.range.end {
            let change = varint()?;
            if change == 0 && pc != self.range.start {
                break;
            }
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let end = pc.checked_add(u64::from(varint()?) * self.table.quantum)?.min(self.range.end);
            values.push(Layer::new(pc..end, value));
            pc = end;
        }
        values.retain(|layer| layer.start < layer.end);
        Some(values)
    }

    fn locations(&mut self) -> Option<Vec<Layer<Location>>> {
        let (files, lines) = (self.pc_values(self.field(4)?)?, self.pc_values(self.field(5)?)?);
        let mut pieces = Vec::new();
        let mut rest = &files[..];
        for line in lines {
            layers::split(line.start..line.end, &mut rest, |range, file| {
                pieces.push((range, file, line.value))
            });
        }
        let unit = self.field(7)?;
        let located = pieces.into_iter().map(|(range, file, line)| {
            let file = file.and_then(|file| self.path(unit + u64::try_from(file).ok()?)).unwrap_or_default();
            Layer::new(range, Location { file, line: line.try_into().unwrap_or(0), column: 0 })
        });
        Some(located.collect())
    }

    fn path(&mut self, number: u64) -> Option<Name> {
        let offset = self.table.field(self.table.unit_files, number * 4, 4)?;
        if let Some(&path) = self.paths.get(&offset) {
            return Some(path);
        }
        let mut path = string_at(self.table.file_names, offset)?.to_vec();
        self.table.options.map_path(&mut path);
        Some(*self.paths.entry(offset).or_insert(self.code.names.intern(&path)))
    }

    /// Each address's index in the tree of inlined calls, and the tree if it can be reached.
    fn inline_tables(&self) -> Option<(Vec<Layer<i32>>, Option<&'a [u8]>)> {
        let table = self.table;
        let first_table = if table.version >= Version::Go120 { 10 } else { 9 };
        let (table_count, data_count) = (self.field(6)?, table.field(self.record, first_table * 4 - 1, 1)?);
        if table_count <= INLINE_INDEX_TABLE || data_count <= INLINE_TREE_DATA {
            return Some((Vec::new(), None));
        }
        let data = (first_table + table_count) * 4;
        let tree = if table.version >= Version::Go118 {
            table.field(self.record, data + INLINE_TREE_DATA * 4, 4)?
        } else {
            table.field(
                self.record,
                data.next_multiple_of(table.word) + INLINE_TREE_DATA * table.word,
                table.word,
            )?
        };
        let tree = table.data_base.and_then(|base| table.file.bytes_at(base.checked_add(tree)?));
        Some((self.pc_values(self.field(first_table + INLINE_INDEX_TABLE)?)?, tree))
    }

    fn inlined_scope(
        &mut self,
        index: i32,
        tree: &[u8],
        indexes: &[Layer<i32>],
        locations: &[Layer<Location>],
        scopes: &mut HashMap<i32, (u32, usize)>,
        outer: u32,
    ) -> Option<u32> {
        let table = self.table;
        // Collect the calls that have no scope yet, innermost first.
        let mut calls = Vec::new();
        let mut next = index;
        while next >= 0 && !scopes.contains_key(&next) && calls.len() < MAX_DEPTH {
            let field = |size: u64, offset: u64| table.field(tree, next as u64 * size + offset, 4);
            let (name, call_pc, start_line) = match table.version {
                Version::Go120 => (field(16, 4)?, field(16, 8)?, field(16, 12)?),
                _ => (field(20, 12)?, field(20, 16)?, 0),
            };
            // The compiler marks each call with an instruction that has the call's position.
            let call_pc = self.range.start.checked_add(call_pc)?;
            let call = layers::find(locations, call_pc).map_or_else(Location::default, |layer| layer.value);
            calls.push((next, string_at(table.function_names, name)?, start_line as u32, call));
            next = layers::find(indexes, call_pc).map_or(-1, |layer| layer.value);
        }
        let (mut scope, mut frames) = scopes.get(&next).copied().unwrap_or((outer, 1));
        for (index, name, start_line, call) in calls.into_iter().rev() {
            let function = self.code.add_function(name, start_line);
            (scope, frames) = (self.code.add_scope(function, scope, call), frames + 1);
            scopes.insert(index, (scope, frames));
        }
        (frames <= MAX_DEPTH).then_some(scope)
    }
}
