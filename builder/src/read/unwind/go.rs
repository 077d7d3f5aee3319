//! Rules from the size of each frame, which Go's table has even in a stripped program.

use super::rows::{Origin, UnwindRows};
use crate::input::elf::Elf;
use crate::read::go;
use symidx_format::unwind::{Architecture, Rule, Saved};

/// If `.debug_frame` says the same, only the rules that it has wrong are added.
pub fn add(file: &Elf<'_>, architecture: Architecture, has_debug_frame: bool, rows: &mut UnwindRows) {
    go::each_frame_size(file, |range, name, size, is_outermost| {
        let mut rule = Rule::after_entry(architecture, size);
        let is_x86_64 = architecture == Architecture::X86_64;
        // A signal's handler makes it look as if the interrupted instruction had called this one.
        rule.is_signal_frame = is_x86_64 && name == b"runtime.sigpanic";
        // Go's own walks end here, but it returns to the signal's trampoline.
        let is_handler = is_x86_64 && name == b"runtime.sigtramp";
        let origin = if rule.is_signal_frame || is_handler { Origin::GoRuntime } else { Origin::GoTable };
        if has_debug_frame && origin == Origin::GoTable {
            return;
        }
        match architecture {
            _ if is_outermost && !is_handler => rule.return_address = Saved::Undefined,
            _ if size == 0 => {}
            Architecture::X86_64 => rule.frame_pointer = Saved::AtCfa(-16),
            // The link register is at the frame's bottom, and the frame pointer below that.
            _ => {
                rule.return_address = Saved::AtCfa(-size);
                rule.frame_pointer = Saved::AtCfa(-size - 8);
            }
        }
        rows.add(origin, 0, range, rule);
    });
}
