//! Finds the dumps in a stream.

use super::dump::DumpText;
use super::listing::Listing;
use super::machine::Machine;
use crate::decode::resolve::Traced;
use crate::decode::scout::{Position, Scout};
use crate::decode::warnings::Warnings;
use std::ops::ControlFlow::{Break, Continue};
use symidx_symbolizer::WarningKind;

/// How far past its label a wrapped dump may end.
const MAX_REACH: u64 = 8 << 10;

#[derive(Default)]
pub struct Lister {
    /// What the last report's registers showed.
    machine: Option<Machine>,
    /// The listing of a wrapped dump, and how many of its lines are still to come.
    pending: Option<(Listing, usize)>,
}

impl Lister {
    /// The listing of the dump that ends with this line.
    pub fn read<E>(
        &mut self,
        at: &mut Position<'_, impl FnMut() -> Result<(), E>>,
        traced: &Traced,
        warnings: &Warnings,
    ) -> Result<Option<Listing>, E> {
        let line = at.scanner.text(at.input.bytes(&at.piece.range));
        self.machine = Machine::of_line(line).or(self.machine);
        if let Some((_, lines_left)) = &mut self.pending {
            *lines_left -= 1;
        } else if let Some(mut text) = DumpText::start(&line[at.scanner.scan.body.start..]) {
            let mut lines = 0;
            if text.may_go_on() {
                Scout::default().search(
                    at.input,
                    (at.piece, at.scanner),
                    MAX_REACH,
                    &mut at.flush,
                    |scan, line| {
                        let is_more = text.extend(&line[scan.body.start..], scan.body.is_logged);
                        lines += usize::from(is_more);
                        if is_more && text.may_go_on() { Continue(()) } else { Break(()) }
                    },
                )?;
            }
            self.pending = self.list(&text, traced, warnings).map(|listing| (listing, lines));
        }
        Ok(self.pending.take_if(|(_, lines_left)| *lines_left == 0).map(|(listing, _)| listing))
    }

    fn list(&self, text: &DumpText, traced: &Traced, warnings: &Warnings) -> Option<Listing> {
        let dump = text.parse()?;
        let say = |message| warnings.say(WarningKind::Other, message);
        let suggested = self.machine.into_iter().chain(traced.machine().map(Machine::of_elf));
        let Some(machine) = Machine::of_dump(&dump, suggested) else {
            say(
                "a Code: line is left as it is, since nothing shows its machine; add the registers above it, or a TARGET",
            );
            return None;
        };
        let Ok(listing) = Listing::new(&dump, machine) else {
            say("a Code: line is left as it is, since there is no disassembler for its machine");
            return None;
        };
        if dump.trap.is_none() {
            say(
                "a Code: line marks no trapping instruction, so it may have lost bytes; it is read from its first",
            );
        }
        Some(listing)
    }
}
