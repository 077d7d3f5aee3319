//! Names the trampoline that signal handlers return to, since a stack is read differently after it.

use crate::input::elf::Elf;
use crate::model::symbol_set::{Candidate, SymbolSet};
use object::elf::{PF_X, SHT_DYNSYM};
use symidx_base::sigreturn::trampolines;

/// glibc's name for it, and musl's.
const NAME: &[u8] = b"__restore_rt";

/// Adds a label at each trampoline of `file`. Any other name there is preferred.
pub fn add_labels(file: &Elf<'_>, set: &mut SymbolSet) {
    // What takes its functions from a C library takes its trampoline too, and need not be read.
    let has_imports = file.section_of_kind(SHT_DYNSYM).is_some_and(|table| table.size > 128);
    if set.has(NAME) || has_imports && !set.has(b"sigaction") {
        return;
    }
    for segment in file.segments.iter().filter(|it| it.flags & PF_X.0 != 0 && !file.is_debug_only()) {
        let rest = usize::try_from(segment.file_offset).ok().and_then(|start| file.bytes.get(start..));
        let code = rest.and_then(|rest| rest.get(..segment.file_size as usize)).unwrap_or_default();
        for found in trampolines(file.machine.0, segment.address, code) {
            let label = Candidate {
                size: 0,
                limit: found.end,
                is_typed: false,
                ..Candidate::function(found.start, 0)
            };
            set.add(NAME, label);
        }
    }
}
