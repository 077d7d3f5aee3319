//! Rules from the size of each frame, which Go's table has even in a stripped program.

use super::rows::{Origin, UnwindRows, derived_rule};
use crate::input::elf::Elf;
use crate::read::go;
use symidx_format::unwind::{Architecture, Saved};

pub fn add(file: &Elf<'_>, architecture: Architecture, rows: &mut UnwindRows) {
    go::each_frame_size(file, |range, size, is_outermost| {
        let mut rule = derived_rule(architecture, size);
        match architecture {
            _ if is_outermost => rule.return_address = Saved::Undefined,
            _ if size == 0 => {}
            Architecture::X86_64 => rule.frame_pointer = Saved::AtCfa(-16),
            // The link register is at the frame's bottom, and the frame pointer below that.
            _ => {
                rule.return_address = Saved::AtCfa(-size);
                rule.frame_pointer = Saved::AtCfa(-size - 8);
            }
        }
        rows.add(Origin::GoTable, 0, range, rule);
    });
}
