//! Rules for code that comes without unwind info, read off its instructions.
//!
//! No linker describes an aarch64 PLT, and lld and mold describe none at all. The
//! aarch64 vDSO and musl leave out their signal trampolines, and on x86-64 glibc leaves out a part of `clone`
//! and its loader's entry.

use super::rows::{Origin, UnwindRows};
use crate::input::elf::{Elf, Section};
use crate::model::layers::{self, Layer};
use object::elf::{EM_AARCH64, EM_X86_64};
use std::ops::Range;
use symidx_base::sigreturn::trampolines;
use symidx_format::unwind::{Architecture, Rule, Saved};

const INT3: u8 = 0xcc;
const X86_64_TRAMPOLINE_SIZE: usize = 9;

/// What an instruction of a PLT does to the stack.
#[derive(Clone, Copy)]
enum Effect {
    Nothing,
    Push(i32),
    /// Control does not reach the next instruction, which starts afresh.
    Leave,
}

pub fn add(file: &Elf<'_>, architecture: Architecture, rows: &mut UnwindRows) {
    let described =
        layers::flatten(rows.layers.iter().map(|row| Layer::new(row.start..row.end, ())).collect());
    for section in file.sections.iter().filter(|section| section.is_code()) {
        let Some(end) = section.address.checked_add(section.data.len() as u64) else { continue };
        if [&b".plt"[..], b".plt.got", b".plt.sec", b".iplt"].contains(&section.name) {
            add_plt(section, architecture, rows);
        }
        let mut rest = &described[described.partition_point(|layer| layer.end <= section.address)..];
        layers::split(section.address..end, &mut rest, |range, covered| {
            let code = &section.data
                [(range.start - section.address) as usize..(range.end - section.address) as usize];
            if covered.is_none() {
                // Go describes its trampoline as a function, but not the padding by which that is looked up.
                let rest = &section.data[(range.start - section.address) as usize..];
                let more = if code.ends_with(&[INT3]) { X86_64_TRAMPOLINE_SIZE } else { 0 };
                add_trampolines(range.start, &rest[..rest.len().min(code.len() + more)], architecture, rows);
                add_clone(range.start, code, rows);
                add_loader_entry(file.entry, range, code, rows);
            }
        });
    }
}

/// Stops at the first instruction that no known linker puts in a PLT.
fn add_plt(section: &Section<'_>, architecture: Architecture, rows: &mut UnwindRows) {
    let is_x86_64 = architecture == Architecture::X86_64;
    let decode = if is_x86_64 { x86_64_instruction } else { aarch64_instruction };
    // Stubs push their number before they jump to a header that starts with a push of its own.
    let mut depth: i32 = if is_x86_64 && section.data.starts_with(&[0xff, 0x35]) { 8 } else { 0 };
    let (mut address, mut rest) = (section.address, section.data);
    while let Some((length, effect)) = decode(rest).filter(|&(length, _)| length <= rest.len() && depth < 64)
    {
        rows.add(
            Origin::Instructions,
            0,
            address..address + length as u64,
            Rule::after_entry(architecture, depth),
        );
        address += length as u64;
        rest = &rest[length..];
        depth = match effect {
            Effect::Nothing => depth,
            Effect::Push(size) => depth + size,
            Effect::Leave => 0,
        };
    }
}

fn x86_64_instruction(code: &[u8]) -> Option<(usize, Effect)> {
    use Effect::*;
    Some(match code {
        [0xff, 0x25, ..] => (6, Leave),               // jmp *slot(%rip)
        [0xf2, 0xff, 0x25, ..] => (7, Leave),         // bnd jmp *slot(%rip)
        [0xe9, ..] => (5, Leave),                     // jmp header
        [0xf2, 0xe9, ..] => (6, Leave),               // bnd jmp header
        [0x68, ..] => (5, Push(8)),                   // push $number
        [0xff, 0x35, ..] => (6, Push(8)),             // push slot(%rip)
        [0x41, 0x53, ..] => (2, Push(8)),             // push %r11
        [0x41, 0xbb, ..] => (6, Nothing),             // mov $number, %r11d
        [0xf3, 0x0f, 0x1e, 0xfa, ..] => (4, Nothing), // endbr64
        [0x90 | 0xcc, ..] => (1, Nothing),            // padding, as are the rest
        [0x66, 0x90, ..] => (2, Nothing),
        [0x0f, 0x1f, 0x00, ..] => (3, Nothing),
        [0x0f, 0x1f, 0x40, ..] => (4, Nothing),
        [0x0f, 0x1f, 0x44, ..] => (5, Nothing),
        [0x66, 0x0f, 0x1f, 0x44, ..] => (6, Nothing),
        _ => return None,
    })
}

fn aarch64_instruction(code: &[u8]) -> Option<(usize, Effect)> {
    let word = u32::from_le_bytes(*code.first_chunk()?);
    // It writes none of x29, x30 and sp.
    let is_harmless = word & 31 < 29;
    let effect = match word {
        0xa9bf_7bf0 | 0xa9bf_0fe2 => Effect::Push(16), // stp x16, x30 or x2, x3, [sp, #-16]!
        0xd503_201f | 0xd503_245f | 0xd503_219f | 0xd503_21df => Effect::Nothing, // nop, bti c, auti[ab]1716
        0xd420_7d00 => Effect::Nothing,                // brk, as padding
        _ if word & 0xffff_fc1f == 0xd61f_0000 => Effect::Leave, // br
        _ if word & 0x1f00_0000 == 0x1000_0000 && is_harmless => Effect::Nothing, // adr, adrp
        _ if matches!(word & 0xffc0_0000, 0xf940_0000 | 0x9100_0000) && is_harmless => Effect::Nothing, // ldr, add
        _ => return None,
    };
    Some((4, effect))
}

fn add_trampolines(address: u64, code: &[u8], architecture: Architecture, rows: &mut UnwindRows) {
    let machine = if architecture == Architecture::X86_64 { EM_X86_64 } else { EM_AARCH64 };
    let rule = Rule::of_signal_trampoline(architecture);
    for Range { start, end } in trampolines(machine.0, address, code) {
        // A handler's return address is looked up a byte early. That byte must be no other code's start.
        let lead = code[..start.wrapping_sub(address) as usize].last();
        let has_lead = lead.is_some_and(|&byte| machine == EM_AARCH64 || byte == 0x90 || byte == INT3);
        rows.add(Origin::Instructions, 0, start.saturating_sub(has_lead.into())..end, rule);
    }
}

/// It passes its stack pointer to a function, and then runs the program's initializers. It has no caller.
fn add_loader_entry(entry: u64, range: Range<u64>, code: &[u8], rows: &mut UnwindRows) {
    const MOVE_RSP_AND_CALL: &[u8] = &[0x48, 0x89, 0xe7, 0xe8];
    const MAX_SIZE: u64 = 128;
    if range.contains(&entry) && code[(entry - range.start) as usize..].starts_with(MOVE_RSP_AND_CALL) {
        let mut rule = Rule::after_entry(Architecture::X86_64, 0);
        rule.return_address = Saved::Undefined;
        rows.add(Origin::Instructions, 0, entry..range.end.min(entry.saturating_add(MAX_SIZE)), rule);
    }
}

/// `clone` has no rule from its system call on, since the child's would be wrong. Samples are nearly always the parent's.
fn add_clone(address: u64, code: &[u8], rows: &mut UnwindRows) {
    // syscall; test %rax, %rax; jl error; je child; ret
    if let [0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c, _, 0x74, 0x01, 0xc3, ..] = code {
        rows.add(Origin::Instructions, 0, address..address + 10, Rule::after_entry(Architecture::X86_64, 0));
    }
}
