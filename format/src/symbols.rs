//! Symbols, in pages that each choose their own field widths.

use crate::bits;
use crate::records::TextRef;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Symbols in every page but an object's last.
pub const PAGE_LEN: u32 = 32;

/// What a padded symbol's name gains to name the padding before it.
pub const PADDING_PREFIX: &[u8] = b"__pfx_";

/// Bits of [`Record::flags`].
pub mod flags {
    /// It names code, not data.
    pub const CODE: u8 = 1;
    /// A `__pfx_` symbol of the same name ends where it starts.
    pub const PADDED: u8 = 1 << 1;
    /// It is visible outside its object file.
    pub const GLOBAL: u8 = 1 << 2;
    /// The ELF gave it no size: the builder chose its extent.
    pub const UNSIZED: u8 = 1 << 3;
    /// It is weak.
    pub const WEAK: u8 = 1 << 4;
    /// Its code is that of several functions, which were folded into one.
    pub const FOLDED: u8 = 1 << 5;
    /// It is the name of one of those functions, and no further alias.
    pub const TWIN: u8 = 1 << 6;
}

/// One symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Its link-time address.
    pub address: u64,
    /// How many bytes it answers for.
    pub extent: u64,
    /// How many records back to try for an address past the extent; 0 for none.
    pub outer: u32,
    /// Bits from [`flags`].
    pub flags: u8,
    /// Its name.
    pub name: TextRef,
}

const FIELDS: usize = 7;

/// Describes [`PAGE_LEN`] consecutive symbols.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Page {
    /// The first symbol's address, which the others are relative to.
    pub address: U64,
    data_offset: U32,
    head_base: U32,
    offset_base: U32,
    widths: [u8; FIELDS],
    reserved: u8,
}

impl Page {
    #[inline(always)]
    fn position(&self, slot: u32) -> u64 {
        let record_bits: u64 = self.widths.iter().map(|&width| u64::from(width)).sum();
        u64::from(self.data_offset.get()) * 8 + u64::from(slot) * record_bits
    }

    /// Where the record in `slot` starts in the symbols section, for prefetching.
    #[inline(always)]
    pub fn offset_of(&self, slot: u32) -> usize {
        (self.position(slot) / 8) as usize
    }

    /// The address of the symbol in `slot`. `data` is the symbols section.
    #[inline(always)]
    pub fn address_at(&self, data: &[u8], slot: u32) -> u64 {
        let delta = bits::read_wide(data, self.position(slot), self.widths[0].into());
        self.address.get().wrapping_add(delta)
    }

    /// The name of the symbol in `slot`.
    #[inline(always)]
    pub fn name_at(&self, data: &[u8], slot: u32) -> TextRef {
        let [.., head_bits, offset_bits, length_bits] = self.widths.map(u32::from);
        let head = self.position(slot + 1) - u64::from(head_bits + offset_bits + length_bits);
        let (offset, length) = (head + u64::from(head_bits), head + u64::from(head_bits + offset_bits));
        TextRef::new(
            self.head_base.get().wrapping_add(bits::read_wide(data, head, head_bits) as u32),
            self.offset_base.get().wrapping_add(bits::read_wide(data, offset, offset_bits) as u32),
            bits::read_wide(data, length, length_bits) as u32,
        )
    }

    /// The symbol in `slot`.
    #[inline]
    pub fn record(&self, data: &[u8], slot: u32) -> Record {
        let (mut position, mut fields) = (self.position(slot), [0; 4]);
        for (field, width) in fields.iter_mut().zip(self.widths) {
            *field = bits::read_wide(data, position, width.into());
            position += u64::from(width);
        }
        let [address, extent, outer, flags] = fields;
        let address = self.address.get().wrapping_add(address);
        Record { address, extent, outer: outer as u32, flags: flags as u8, name: self.name_at(data, slot) }
    }

    /// Appends up to [`PAGE_LEN`] records, sorted by address, to `data`.
    #[cfg(feature = "write")]
    pub fn write(records: &[Record], data: &mut alloc::vec::Vec<u8>) -> Self {
        let address = records.first().map_or(0, |record| record.address);
        let head_base = records.iter().map(|record| record.name.head.get()).min().unwrap_or(0);
        let offset_base = records.iter().map(|record| record.name.offset.get()).min().unwrap_or(0);
        let fields = |record: &Record| -> [u64; FIELDS] {
            [
                record.address - address,
                record.extent,
                record.outer.into(),
                record.flags.into(),
                (record.name.head.get() - head_base).into(),
                (record.name.offset.get() - offset_base).into(),
                record.name.length.get().into(),
            ]
        };
        let mut widths = [0; FIELDS];
        for record in records {
            for (width, value) in widths.iter_mut().zip(fields(record)) {
                *width = (bits::width(value) as u8).max(*width);
            }
        }
        let data_offset = data.len() as u32;
        let mut writer = bits::Writer::new(data);
        for record in records {
            for (value, width) in fields(record).into_iter().zip(widths) {
                writer.push(value, width.into());
            }
        }
        writer.finish();
        Self {
            address: address.into(),
            data_offset: data_offset.into(),
            head_base: head_base.into(),
            offset_base: offset_base.into(),
            widths,
            reserved: 0,
        }
    }
}
