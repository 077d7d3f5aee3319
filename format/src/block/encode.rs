use super::header::Header;
use super::{SharedWidths, starts};
use crate::bits::{self, Writer};
use alloc::vec::Vec;

/// Keeps a whole site within one load, beside an 18-bit scope and a 16-bit column.
const MAX_NEAR_BITS: u32 = 20;

/// A place in a scope, before the block chooses how to code its line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The scope's number in the block; 0 for a gap.
    pub scope: u32,
    /// A row of the files table.
    pub file: u32,
    /// The line.
    pub line: u32,
    /// Lines past the function's base line, if it is in the home file and not before it.
    pub near: Option<u32>,
    /// The column.
    pub column: u16,
}

/// A row: from `start` to the next row or the window's end, the code is at `place`.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Its offset within the window.
    pub start: u32,
    /// Where its code comes from.
    pub place: Place,
}

/// An inlined call.
#[derive(Clone, Copy, Debug)]
pub struct Inlined {
    /// The callee, as a row of the functions table.
    pub function: u32,
    /// The call, in an earlier scope.
    pub call: Place,
}

/// What a block holds. Reused from window to window.
#[derive(Debug, Default)]
pub struct Contents {
    /// Rows, by start.
    pub rows: Vec<Row>,
    /// The functions of the outer scopes.
    pub outer: Vec<u32>,
    /// The scopes after those.
    pub inlined: Vec<Inlined>,
    /// Each as [`Place::position`] gives it.
    far: Vec<u64>,
    /// The same for each place that could be near, with its distance above. One number sorts faster than three.
    near: Vec<u128>,
}

impl Place {
    /// Its file, then its line.
    fn position(&self) -> u64 {
        u64::from(self.file) << 32 | u64::from(self.line)
    }
}

fn distance(near: u128) -> u32 {
    (near >> 64) as u32
}

impl Contents {
    /// Empties it for the next window.
    pub fn clear(&mut self) {
        self.rows.clear();
        self.outer.clear();
        self.inlined.clear();
    }

    fn row_places(&self) -> impl Iterator<Item = &Place> {
        self.rows.iter().map(|row| &row.place).filter(|place| place.scope != 0)
    }

    fn call_places(&self) -> impl Iterator<Item = &Place> {
        self.inlined.iter().map(|inlined| &inlined.call)
    }

    /// Fills the far list, and returns the first distance that is coded as far.
    ///
    /// One distant line would widen every row, so it is cheaper in the far list.
    fn choose_far_positions(&mut self, far_bits: u32) -> u32 {
        let (mut far, mut near) = (core::mem::take(&mut self.far), core::mem::take(&mut self.near));
        far.clear();
        near.clear();
        for place in self.row_places().chain(self.call_places()) {
            match place.near.filter(|&lines| lines < 1 << MAX_NEAR_BITS) {
                Some(lines) => near.push(u128::from(lines) << 64 | u128::from(place.position())),
                None => far.push(place.position()),
            }
        }
        far.sort_unstable();
        far.dedup();
        near.dedup();
        near.sort_unstable();
        near.dedup();

        let places = (self.rows.len() + self.inlined.len()) as u32;
        let cost = |kept: usize| {
            let far_count = (far.len() + near.len() - kept) as u32;
            let codes = far_count + near[..kept].last().map_or(0, |&it| distance(it) + 1);
            places * bits::width(codes.saturating_sub(1).into()) + far_count * far_bits
        };
        // Places at one distance move together.
        let splits = (0..=near.len()).filter(|&kept| {
            kept == 0 || near.get(kept).is_none_or(|&next| distance(next) != distance(near[kept - 1]))
        });
        let kept = splits.min_by_key(|&kept| cost(kept)).unwrap_or(0);
        let limit = near.get(kept).map_or(1 << MAX_NEAR_BITS, |&it| distance(it));
        if kept < near.len() {
            far.extend(near[kept..].iter().map(|&it| it as u64));
            far.sort_unstable();
            far.dedup();
        }
        self.far = far;
        self.near = near;
        limit
    }

    /// Appends the block to `out`.
    pub fn write(&mut self, shared: SharedWidths, out: &mut Vec<u8>) {
        let near_limit = self.choose_far_positions(u32::from(shared.file + shared.line));
        let line_code = |place: &Place| match place.near {
            _ if place.scope == 0 => 0,
            Some(lines) if lines < near_limit => self.far.len() as u64 + u64::from(lines),
            _ => self.far.partition_point(|&far| far < place.position()) as u64,
        };
        let column = |place: &Place| u64::from(place.column);
        let low_rows = self.rows.partition_point(|row| row.start < starts::HALF);
        let header = Header {
            rows: [low_rows as u32, (self.rows.len() - low_rows) as u32],
            outer_scopes: self.outer.len() as u32,
            inlined_scopes: self.inlined.len() as u32,
            far_positions: self.far.len() as u32,
            line_bits: widest(self.row_places().map(line_code)),
            column_bits: widest(self.rows.iter().map(|row| column(&row.place))),
            call_line_bits: widest(self.call_places().map(line_code)),
            call_column_bits: widest(self.call_places().map(column)),
            inlined_function_bits: widest(self.inlined.iter().map(|inlined| inlined.function.into())),
        };

        let scope_bits = header.scope_bits();
        let push_site = |writer: &mut Writer<'_>, place: &Place, line_bits: u32, column_bits: u32| {
            let site = (column(place) << line_bits | line_code(place)) << scope_bits | u64::from(place.scope);
            writer.push(site, scope_bits + line_bits + column_bits);
        };
        let mut writer = Writer::new(out);
        header.write(&mut writer);
        self.rows.iter().for_each(|row| writer.push((row.start % starts::HALF).into(), 8));
        for Row { place, .. } in &self.rows {
            push_site(&mut writer, place, header.line_bits, header.column_bits);
        }
        for &function in &self.outer {
            writer.push(function.into(), shared.function.into());
        }
        for Inlined { function, call } in &self.inlined {
            writer.push((*function).into(), header.inlined_function_bits);
            push_site(&mut writer, call, header.call_line_bits, header.call_column_bits);
        }
        for &position in &self.far {
            writer.push(position >> 32, shared.file.into());
            writer.push(bits::low(position, 32), shared.line.into());
        }
        writer.finish();
    }
}

fn widest(values: impl Iterator<Item = u64>) -> u32 {
    bits::width(values.fold(0, |all, value| all | value))
}
