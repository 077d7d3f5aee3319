use super::header::{HEADER_SIZE, Header};
use super::{Position, SharedWidths, starts};
use crate::bits;

/// A place in a scope: what a row says, and what an inlined call says of its caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// The scope's number; 0 for none.
    pub scope: u32,
    /// For [`Block::position`].
    pub line_code: u32,
    /// The column; 0 if unknown.
    pub column: u32,
}

/// Widths of a [`Site`]'s fields.
#[derive(Clone, Copy, Debug, Default)]
struct SiteWidths {
    scope: u8,
    line: u8,
    column: u8,
}

impl SiteWidths {
    #[inline(always)]
    fn total(self) -> u32 {
        u32::from(self.scope) + u32::from(self.line) + u32::from(self.column)
    }

    #[inline(always)]
    fn read(self, bytes: &[u8], position: u32) -> Site {
        let word = bits::load(bytes, position.into());
        let rest = word.wrapping_shr(self.scope.into());
        Site {
            scope: bits::low(word, self.scope.into()) as u32,
            line_code: bits::low(rest, self.line.into()) as u32,
            column: bits::low(rest.wrapping_shr(self.line.into()), self.column.into()) as u32,
        }
    }
}

/// A block with its header read. Field widths bound every bit position, so
/// none overflows, whatever the bytes.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    bytes: &'a [u8],
    rows: [u32; 2],
    outer_scopes: u32,
    inlined_scopes: u32,
    far_positions: u32,
    rows_at: u32,
    outer_at: u32,
    inlined_at: u32,
    far_at: u32,
    row: SiteWidths,
    call: SiteWidths,
    inlined_function_bits: u8,
    shared: SharedWidths,
}

impl<'a> Block<'a> {
    /// Reads the block that starts `bytes`; the caller checks its [`size`](Self::size).
    /// Bytes beyond it keep the loads near its end on the fast path.
    #[inline(always)]
    pub fn read(bytes: &'a [u8], shared: SharedWidths) -> Self {
        let header = Header::read(bytes.first_chunk().unwrap_or(&[0; HEADER_SIZE]));
        let site_widths = |line: u32, column: u32| SiteWidths {
            scope: header.scope_bits() as u8,
            line: line as u8,
            column: column as u8,
        };
        let row = site_widths(header.line_bits, header.column_bits);
        let call = site_widths(header.call_line_bits, header.call_column_bits);
        let rows = header.rows[0] + header.rows[1];
        let rows_at = (HEADER_SIZE as u32 + rows) * 8;
        let outer_at = rows_at + rows * row.total();
        let inlined_at = outer_at + header.outer_scopes * u32::from(shared.function);
        let far_at = inlined_at + header.inlined_scopes * (call.total() + header.inlined_function_bits);
        Self {
            bytes,
            rows: header.rows,
            outer_scopes: header.outer_scopes,
            inlined_scopes: header.inlined_scopes,
            far_positions: header.far_positions,
            rows_at,
            outer_at,
            inlined_at,
            far_at,
            row,
            call,
            inlined_function_bits: header.inlined_function_bits as u8,
            shared,
        }
    }

    /// How many bytes its header says that it has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        let far_bits = u32::from(self.shared.file) + u32::from(self.shared.line);
        (self.far_at + self.far_positions * far_bits).div_ceil(8) as usize
    }

    /// What the row covering `offset` within the window says. Scope 0 if none does.
    #[inline(always)]
    pub fn site_at(&self, offset: u32) -> Site {
        starts::find(self.starts(), self.rows, offset).map_or_else(Site::default, |row| self.site(row))
    }

    #[inline(always)]
    fn starts(&self) -> &'a [u8] {
        self.bytes.get(HEADER_SIZE..).unwrap_or_default()
    }

    #[inline(always)]
    fn site(&self, row: u32) -> Site {
        self.row.read(self.bytes, self.rows_at + row * self.row.total())
    }

    /// Every row's start and site, in order.
    pub fn rows(self) -> impl Iterator<Item = (u32, Site)> + use<'a> {
        starts::iter(self.starts(), self.rows).zip(0..).map(move |(start, row)| (start, self.site(row)))
    }

    /// The function of the outer scope at `index`; garbage if there is none.
    #[inline(always)]
    pub fn outer_function(&self, index: u32) -> u32 {
        let width = u32::from(self.shared.function);
        bits::read(self.bytes, (self.outer_at + index * width).into(), width) as u32
    }

    /// A scope's function and the site that called it, whose scope is 0 for an
    /// outer scope and otherwise lower than `scope`. `None` if the block is corrupt.
    #[inline(always)]
    pub fn scope(&self, scope: u32) -> Option<(u32, Site)> {
        let index = scope.checked_sub(1)?;
        let Some(inlined) = index.checked_sub(self.outer_scopes) else {
            return Some((self.outer_function(index), Site::default()));
        };
        if inlined >= self.inlined_scopes {
            return None;
        }
        let width = u32::from(self.inlined_function_bits);
        let position = self.inlined_at + inlined * (width + self.call.total());
        let function = bits::read(self.bytes, position.into(), width);
        let call = self.call.read(self.bytes, position + width);
        (call.scope.wrapping_sub(1) < index).then_some((function as u32, call))
    }

    /// The meaning of a site's line code.
    #[inline(always)]
    pub fn position(&self, line_code: u32) -> Position {
        if let Some(lines) = line_code.checked_sub(self.far_positions) {
            return Position::Near(lines);
        }
        let (file_bits, line_bits) = (u32::from(self.shared.file), u32::from(self.shared.line));
        let position = self.far_at + line_code * (file_bits + line_bits);
        Position::Far {
            file: bits::read(self.bytes, position.into(), file_bits) as u32,
            line: bits::read(self.bytes, (position + file_bits).into(), line_bits) as u32,
        }
    }
}
