//! The header of a `.gopclntab`, and the tables that it leads to.

use super::memory::Memory;
use super::module_data::{ModuleData, TextSection};
use super::version::Version;
use crate::input::elf::Elf;
use crate::model::layers::Layer;
use std::ops::Range;

/// A value for each address of a function.
pub type PcValues = Vec<Layer<i32>>;

pub struct Pclntab<'a> {
    pub file: &'a Elf<'a>,
    pub version: Version,
    /// The unit of changes to an address.
    pub quantum: u64,
    pub word: u64,
    pub function_count: u64,
    /// What a function's data offsets are relative to; `None` if it was not found.
    pub data_base: Option<u64>,
    function_names: &'a [u8],
    pub unit_files: &'a [u8],
    pub file_names: &'a [u8],
    pc_values: &'a [u8],
    functions: &'a [u8],
    /// At least one.
    text: Vec<TextSection>,
}

pub fn string_at(table: &[u8], offset: u64) -> Option<&[u8]> {
    table.get(offset as usize..)?.split(|&byte| byte == 0).next()
}

impl<'a> Pclntab<'a> {
    pub fn parse(
        memory: &Memory<'a>,
        module: Option<&ModuleData>,
        version: Version,
        bytes: &'a [u8],
    ) -> Option<Self> {
        let (file, word) = (memory.file, memory.word_size());
        let quantum = u64::from(*bytes.get(6).filter(|quantum| matches!(quantum, 1 | 2 | 4))?);
        let mut fields = bytes.get(8..)?.chunks_exact(word).map(|field| file.integer(field));
        let (function_count, _file_count) = (fields.next()?, fields.next()?);
        // Before Go 1.18, the table has whole addresses.
        let (mut text_start, mut text, mut data_base) = (0, Vec::new(), Some(0));
        if version >= Version::Go118 {
            // Later releases leave the header's copy 0, and so does a linker that relocates it at run time.
            text_start = (fields.next().filter(|&start| start != 0))
                .or_else(|| module?.text_start())
                .or_else(|| Some(file.section(".text")?.address))?;
            text = module.map(|module| module.text_sections(memory, version)).unwrap_or_default();
            data_base = module.and_then(|module| module.data_base(memory, version));
        }
        if text.is_empty() {
            text.push(TextSection { offset: 0, address: text_start });
        }
        let mut part = || bytes.get(usize::try_from(fields.next()?).ok()?..);
        let table = Self {
            file,
            version,
            quantum,
            word: word as u64,
            function_count,
            data_base,
            function_names: part()?,
            unit_files: part()?,
            file_names: part()?,
            pc_values: part()?,
            functions: part()?,
            text,
        };
        (function_count <= table.functions.len() as u64 / 8).then_some(table)
    }

    /// The code of the function at `index`, with any padding, and its record after the entry address.
    pub fn function(&self, index: u64) -> Option<(Range<u64>, &'a [u8])> {
        let size = if self.version >= Version::Go118 { 4 } else { self.word };
        let field = |position| self.field(self.functions, (index * 2 + position) * size, size);
        let (start, record, end) = (field(0)?, field(1)?, field(2)?);
        let section = self.text.iter().rfind(|section| section.offset <= start)?;
        let address = section.address.checked_add(start - section.offset)?;
        let in_file = self.file.bytes_at(address).map_or(0, <[u8]>::len) as u64;
        let range = address..address.checked_add(end.checked_sub(start)?.min(in_file))?;
        Some((range, self.functions.get(record.checked_add(size)? as usize..)?))
    }

    /// `None` unless a name starts at `offset`.
    pub fn function_name(&self, offset: u64) -> Option<&'a [u8]> {
        let is_start = offset == 0 || self.function_names.get(offset as usize - 1) == Some(&0);
        string_at(self.function_names, offset).filter(|_| is_start)
    }

    /// Decodes a table of (value change, PC change) pairs.
    pub fn pc_values(&self, offset: u64, range: &Range<u64>) -> Option<PcValues> {
        let mut bytes = self.pc_values.get(offset as usize..)?;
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
        let (mut values, mut pc, mut value) = (Vec::new(), range.start, -1i32);
        while offset != 0 && pc < range.end {
            let change = varint()?;
            if change == 0 && pc != range.start {
                break;
            }
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let end = pc.checked_add(u64::from(varint()?) * self.quantum)?.min(range.end);
            values.push(Layer::new(pc..end, value));
            pc = end;
        }
        values.retain(|layer| layer.start < layer.end);
        Some(values)
    }

    /// How many 4-byte fields each function's record starts with. The last is its kind, its flags, a gap and a count.
    pub fn fixed_field_count(&self) -> u64 {
        if self.version >= Version::Go120 { 10 } else { 9 }
    }

    pub fn field(&self, bytes: &[u8], offset: u64, size: u64) -> Option<u64> {
        Some(self.file.integer(bytes.get(offset as usize..)?.get(..size as usize)?))
    }
}
