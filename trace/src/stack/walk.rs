//! From a thread's registers and memory to its frames, and to why they end where they do.

use std::cell::Cell;
use symidx_reader::unwind::{Architecture, Rule};
use symidx_symbolizer::process::{BackingKind, Mapping};
use symidx_symbolizer::{Registers, Space, StackFrame, Stop};

/// A function may keep data this far below its stack pointer.
pub const RED_ZONE: u64 = 128;

/// The registers in the kernel's `user_regs_struct`, which cores and ptrace both give. `None` if there are too few.
pub fn registers_of(architecture: Architecture, words: &[u64]) -> Option<Registers> {
    /// Where each register is, by its DWARF number.
    const X86_64: [usize; 16] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
    let words: &[u64] = words.get(..if architecture == Architecture::X86_64 { 20 } else { 33 })?;
    Some(if architecture == Architecture::X86_64 {
        (0..).zip(X86_64).fold(Registers::at(architecture, words[16], words[19]), |it, (number, at)| {
            it.with(number, words[at])
        })
    } else {
        (0..31).zip(words).fold(Registers::at(architecture, words[32], words[31]), |it, (number, &word)| {
            it.with(number, word)
        })
    })
}

#[derive(Debug, Default)]
pub struct Walk {
    pub frames: Vec<StackFrame>,
    /// The positions of the frames that only a frame pointer led to, each with why that was needed.
    pub guesses: Vec<(usize, String)>,
    /// Why it ended before the outermost frame.
    pub stop: Option<Cut>,
}

#[derive(Debug)]
pub enum Cut {
    /// The word at this address could not be read.
    Memory(u64),
    Other(String),
}

pub fn walk(space: &Space, registers: Registers, read: impl FnMut(u64) -> Option<u64>) -> Walk {
    let code_at = |address| space.mappings()?.at(address).filter(|mapping| mapping.is_executable);
    // Where a frame had no rule, and its frame pointer was followed.
    let without_rule = Cell::new(None);
    let other_rule = |address| {
        // Only a call through a bad pointer leads outside the code, since no such return address gets this far.
        without_rule.set(code_at(address).map(|mapping| (address, mapping)));
        without_rule.get().is_none().then(|| Rule::after_entry(registers.architecture(), 0))
    };
    let mut walk = Walk::default();
    let why_no_rule = |address, mapping: &Mapping| match space.why_no_unwind_rows(address) {
        _ if mapping.file.kind == BackingKind::Anonymous => {
            "code that was made at run time has no unwind info".into()
        }
        Some(miss) => miss.about(&mapping.file.path.to_string_lossy()),
        None => format!("{} has no unwind info for that address", mapping.file.path.display()),
    };
    for frame in space.unwind_with_frame_pointers(registers, read, other_rule) {
        let guessed = without_rule.take();
        let is_sound =
            |frame: &StackFrame| !frame.is_return_address || code_at(frame.lookup_address()).is_some();
        let cut = match (frame, guessed) {
            (Ok(frame), _) if is_sound(&frame) => {
                // A compiler at run time keeps frame pointers, so that its code can be walked.
                let doubt = guessed.filter(|(_, mapping)| mapping.file.kind != BackingKind::Anonymous);
                walk.guesses.extend(
                    doubt.map(|(address, mapping)| (walk.frames.len(), why_no_rule(address, mapping))),
                );
                walk.frames.push(frame);
                continue;
            }
            (Err(Stop::NotCopied(address)), None) => Cut::Memory(address),
            (_, Some((address, mapping))) => Cut::Other(why_no_rule(address, mapping)),
            (Ok(frame), None) => Cut::Other(format!(
                "the return address {:#x} is in no code, so the stack may have been overwritten",
                frame.pc
            )),
            (Err(Stop::NoProgress), None) if walk.frames.len() >> 20 != 0 => {
                Cut::Other("the limit is a million frames".into())
            }
            (Err(stop), None) => Cut::Other(stop.to_string()),
        };
        walk.stop = Some(cut);
        break;
    }
    // A null where a frame pointer was only guessed to lead is no sign of the outermost frame.
    let lacks_rows = |(address, _): &(u64, _)| space.why_no_unwind_rows(*address).is_some();
    let doubt = without_rule
        .take()
        .filter(lacks_rows)
        .map(|(address, mapping)| Cut::Other(why_no_rule(address, mapping)));
    walk.stop = walk.stop.or(doubt);
    walk
}
