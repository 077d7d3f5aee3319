//! The eleven bytes that start a block.

use crate::bits;

pub const HEADER_SIZE: usize = 11;

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// In each half of the window.
    pub rows: [u32; 2],
    pub outer_scopes: u32,
    pub inlined_scopes: u32,
    pub far_positions: u32,
    pub line_bits: u32,
    pub column_bits: u32,
    pub call_line_bits: u32,
    pub call_column_bits: u32,
    pub inlined_function_bits: u32,
}

impl Header {
    #[inline(always)]
    pub fn read(bytes: &[u8; HEADER_SIZE]) -> Self {
        let (counts, widths) = (bits::load(bytes, 0), bits::load(bytes, 24) >> 32);
        let field = |word: u64, start: u32, width: u32| bits::low(word >> start, width) as u32;
        Self {
            rows: [field(counts, 0, 9), field(counts, 9, 9)],
            outer_scopes: field(counts, 18, 10),
            inlined_scopes: field(counts, 28, 17),
            far_positions: field(counts, 45, 18),
            line_bits: field(widths, 7, 5),
            column_bits: field(widths, 12, 5),
            call_line_bits: field(widths, 17, 5),
            call_column_bits: field(widths, 22, 5),
            inlined_function_bits: field(widths, 27, 5),
        }
    }

    #[cfg(feature = "write")]
    pub fn write(&self, writer: &mut bits::Writer<'_>) {
        for (value, width) in [
            (self.rows[0], 9),
            (self.rows[1], 9),
            (self.outer_scopes, 10),
            (self.inlined_scopes, 17),
            (self.far_positions, 18),
            (self.line_bits, 5),
            (self.column_bits, 5),
            (self.call_line_bits, 5),
            (self.call_column_bits, 5),
            (self.inlined_function_bits, 5),
        ] {
            writer.push(value.into(), width);
        }
    }

    #[inline(always)]
    pub fn scope_bits(&self) -> u32 {
        bits::width((self.outer_scopes + self.inlined_scopes).into())
    }
}
