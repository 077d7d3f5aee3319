//! The exported symbols of a file whose section table was cut off, found as the dynamic linker finds them.

use super::{Elf, RawSymbol, Section};
use crate::error::Cause;
use object::elf;

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

impl<'a> Elf<'a> {
    /// The symbols that `PT_DYNAMIC` leads to. None has a section.
    pub fn dynamic_symbols(&self) -> Result<Vec<RawSymbol<'a>>, Cause> {
        let Some((symbols, names)) = self.dynamic_tables() else { return Ok(Vec::new()) };
        let section = |data| Section {
            index: 0,
            name: b".dynsym",
            kind: elf::SHT_DYNSYM,
            flags: 0,
            address: 0,
            size: 0,
            alignment: 0,
            link: 0,
            info: 0,
            data,
        };
        Self { sections: vec![section(names)], segments: Vec::new(), ..*self }.symbols(&section(symbols))
    }

    fn dynamic_tables(&self) -> Option<(&'a [u8], &'a [u8])> {
        let word = if self.is_64 { 8 } else { 4 };
        let table = |tag: u64| {
            let entry =
                self.dynamic.chunks_exact(2 * word).find(|entry| self.integer(&entry[..word]) == tag)?;
            let address = self.integer(&entry[word..]);
            let segment = self
                .segments
                .iter()
                .find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
            self.bytes.get(
                usize::try_from(segment.file_offset.checked_add(address.wrapping_sub(segment.address))?)
                    .ok()?..,
            )
        };
        let entry =
            |table: &[u8], index: usize| Some(self.integer(table.get(index * 4..)?.get(..4)?) as usize);
        // No tag gives the count. In the GNU hash table, the last symbol ends the last chain.
        let count = match table(DT_GNU_HASH) {
            Some(hash) => {
                let (buckets, first_hashed, buckets_at) =
                    (entry(hash, 0)?, entry(hash, 1)?, 4 + entry(hash, 2)? * word / 4);
                let last_chain = (0..buckets).map_while(|bucket| entry(hash, buckets_at + bucket)).max()?;
                let chain = (last_chain.checked_sub(first_hashed)?..)
                    .map_while(|link| entry(hash, buckets_at + buckets + link));
                last_chain + chain.take_while(|link| link & 1 == 0).count() + 1
            }
            None => entry(table(DT_HASH)?, 1)?,
        };
        Some((table(DT_SYMTAB)?.get(..count * if self.is_64 { 24 } else { 16 })?, table(DT_STRTAB)?))
    }
}
