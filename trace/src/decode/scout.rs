//! Reads ahead of the line that is being decoded, for what that line needs to know.

use super::input::{Input, Piece};
use super::scan::{Scan, Scanner};
use std::ops::ControlFlow;

/// A line, and the means to look past it.
pub struct Position<'a, F> {
    pub input: &'a mut Input,
    pub piece: &'a Piece,
    pub scanner: &'a Scanner,
    /// Called before any wait for input.
    pub flush: F,
}

/// Searches for one thing. It reads each line once, however many lines before it ask.
#[derive(Default)]
pub struct Scout {
    /// The last piece that it read, and its scanner.
    piece: Piece,
    scanner: Scanner,
    /// Whether its search ended there, so that earlier lines have nothing more to learn.
    has_stopped: bool,
}

impl Scout {
    /// Whether it has read the piece.
    pub fn has_passed(&self, piece: &Piece) -> bool {
        piece.range.end < self.piece.range.end || piece.range.end == self.piece.range.end && !self.has_stopped
    }

    /// Shows `visit` the pieces after `current`, which `scanner` has read, until it breaks or they are `reach` bytes away.
    ///
    /// It calls `before_waiting` before it waits for a live input.
    pub fn search<E>(
        &mut self,
        input: &mut Input,
        (current, scanner): (&Piece, &Scanner),
        reach: u64,
        mut before_waiting: impl FnMut() -> Result<(), E>,
        mut visit: impl FnMut(&Scan, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), E> {
        if self.piece.range.end <= current.range.end {
            self.piece = current.clone();
            self.has_stopped = false;
            self.scanner.clone_from(scanner);
        }
        while !self.has_stopped && self.piece.range.end - current.range.end < reach {
            let Some(piece) = input.piece_after(&self.piece) else {
                if input.may_wait() {
                    before_waiting()?;
                }
                if input.read_ahead(current.line.start) { continue } else { break }
            };
            let raw = input.bytes(&piece.range);
            self.scanner.read(raw);
            self.has_stopped = visit(&self.scanner.scan, self.scanner.text(raw)).is_break();
            self.piece = piece;
        }
        Ok(())
    }
}
