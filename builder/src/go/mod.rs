//! Go's `.gopclntab`, which survives stripping: functions, lines and inlined calls.

mod function;
mod module_data;

use crate::elf::Elf;
use crate::error::Cause;
use crate::model::Code;
use crate::options::Options;
use foldhash::{HashMap, HashMapExt};
use function::Function;
use module_data::ModuleData;

/// The table's layout, named for the release that introduced it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Version {
    Go116,
    Go118,
    Go120,
}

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
///
/// It is what the runtime's own tracebacks use, and is right at a few addresses where Go's
/// DWARF is not, so it is read even if the file `has_dwarf`, unless that would say more.
pub fn read(file: &Elf<'_>, has_dwarf: bool, options: &Options<'_>) -> Result<Option<Code>, Cause> {
    let Some((address, bytes)) = find_table(file) else { return Ok(None) };
    let version = match bytes.get(..4).map(|magic| file.integer(magic)) {
        Some(0xffff_fffa) => Version::Go116,
        Some(0xffff_fff0) => Version::Go118,
        Some(0xffff_fff1) => Version::Go120,
        _ if has_dwarf => return Ok(None),
        _ => {
            return Err(Cause::Unsupported(
                "the .gopclntab of this Go release (symidx reads 1.16 and later)".into(),
            ));
        }
    };
    let table = Table::parse(file, options, version, address, bytes);
    match table.filter(|table| !has_dwarf || table.data_base.is_some()).and_then(|table| table.code()) {
        None if !has_dwarf => Err(Cause::malformed("malformed Go line table (.gopclntab)")),
        code => Ok(code),
    }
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
                module.and_then(|module| module.data_base(file, version))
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
