//! Where gimli writes a section.

use crate::machine::Machine;
use gimli::RunTimeEndian;
use gimli::write::{Address, Error, Result, Writer};

/// An address in a relocatable file.
#[derive(Clone)]
pub struct Relocation {
    pub offset: u64,
    /// The position of the section that it is in.
    pub section: usize,
    pub addend: i64,
}

/// Offsets into other debug sections get no relocations, since the file is never linked.
#[derive(Clone)]
pub struct DebugSection {
    machine: Machine,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl DebugSection {
    pub fn new(machine: Machine) -> Self {
        Self { machine, bytes: Vec::new(), relocations: Vec::new() }
    }
}

impl Writer for DebugSection {
    type Endian = RunTimeEndian;

    fn endian(&self) -> RunTimeEndian {
        if self.machine.is_big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little }
    }

    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let place = self.bytes.get_mut(offset..offset + bytes.len()).ok_or(Error::OffsetOutOfBounds)?;
        place.copy_from_slice(bytes);
        Ok(())
    }

    fn write_address(&mut self, address: Address, size: u8) -> Result<()> {
        match address {
            Address::Constant(value) => self.write_udata(value, size),
            Address::Symbol { symbol: section, addend } => {
                self.relocations.push(Relocation { offset: self.bytes.len() as u64, section, addend });
                self.write_udata(if self.machine.has_explicit_addends() { 0 } else { addend as u64 }, size)
            }
        }
    }
}
