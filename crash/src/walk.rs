//! From a thread's registers to its frames.

use crate::machine::{ARCHITECTURE, MACHINE};
use crate::modules::{Modules, Place};
use crate::system::{PAGE_SIZE, is_readable, memory, word};
use arrayvec::ArrayVec;
use core::cell::{Cell, RefCell};
use symidx_format::unwind::sigreturn_code;
use symidx_reader::unwind::{Architecture, Registers, Rule, StackFrame, Stop, Unwinder};

/// Past this depth, a frame whose address has been shown is only counted.
const ALWAYS_SHOWN: usize = 100;
const MAX_SHOWN: usize = 1000;
const KNOWN_RULES: usize = 64;

#[derive(Clone, Copy)]
pub struct Frame {
    pub place: StackFrame,
    /// How many frames were left out before it.
    pub skipped: usize,
    /// Whether only a frame pointer led to it.
    pub is_guessed: bool,
}

#[derive(Default)]
pub struct Walk {
    pub frames: ArrayVec<Frame, MAX_SHOWN>,
    /// How many frames were left out after the last.
    pub skipped: usize,
    pub end: Option<End>,
}

/// Why a walk ended before the outermost frame.
#[derive(Clone, Copy)]
pub enum End {
    Stopped(Stop),
    /// This return address is in no code.
    Overwritten(u64),
}

/// Whether a signal handler returns to `address`.
pub fn is_trampoline(address: u64) -> bool {
    sigreturn_code(MACHINE).is_some_and(|(code, _)| memory(address, code.len() as u64) == Some(code))
}

/// The rule at `address`, and whether it is a guess. `is_bad_jump` says that fetching the instruction there failed.
fn rule_at(modules: &mut Modules, address: u64, is_bad_jump: bool) -> (Rule, bool) {
    // Not every trampoline has unwind info, or a file.
    if is_trampoline(address.wrapping_add(1)) || is_trampoline(address) {
        return (Rule::of_signal_trampoline(ARCHITECTURE), false);
    }
    let rule = match modules.at(address) {
        Place::Module(module) => module.rule(address),
        Place::Code if !is_bad_jump => None,
        _ => Some(Rule::after_entry(ARCHITECTURE, 0)),
    };
    (rule.unwrap_or(Rule::of_frame_pointer(ARCHITECTURE)), rule.is_none())
}

impl Walk {
    /// `fault` is the address whose use caused a signal.
    pub fn fill(&mut self, modules: &mut Modules, registers: Registers, fault: Option<u64>) {
        let (modules, is_guessed) = (RefCell::new(modules), Cell::new(false));
        let mut checked_page = None;
        // An overflowed stack has a million frames, of few functions, on consecutive pages.
        let read = |address: u64| {
            let page = Some(address / PAGE_SIZE).filter(|_| address.is_multiple_of(8));
            if page.is_none() || page != checked_page && !is_readable(address) {
                return word(address);
            }
            checked_page = page;
            // SAFETY: it is aligned, and its page can be read.
            Some(unsafe { core::ptr::with_exposed_provenance::<u64>(address as usize).read_volatile() })
        };
        let mut known = [None; KNOWN_RULES];
        let find_rule = |address: u64| {
            let slot = &mut known[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize % KNOWN_RULES];
            let (_, (rule, is_guess)) = *match slot {
                Some(found @ (_, _)) if found.0 == address => found,
                _ => slot
                    .insert((address, rule_at(&mut modules.borrow_mut(), address, fault == Some(address)))),
            };
            // On arm64, a frame's record may be anywhere in it, so it says nothing of the stack pointer.
            let is_stack_pointer_lost = is_guessed.replace(is_guess) && ARCHITECTURE == Architecture::Aarch64;
            Ok(if is_stack_pointer_lost && !rule.is_outermost() {
                rule.by_frame_pointer(ARCHITECTURE)
            } else {
                Some(rule)
            })
        };
        for place in Unwinder::with_memory(registers, read, find_rule) {
            let is_shown = |place: &StackFrame| self.frames.iter().any(|it| it.place.pc == place.pc);
            let has_code = |place: &StackFrame| {
                let address = place.lookup_address();
                is_trampoline(place.pc) || !matches!(modules.borrow_mut().at(address), Place::NoCode)
            };
            self.end = match place {
                Ok(place)
                    if self.frames.is_full() || self.frames.len() >= ALWAYS_SHOWN && is_shown(&place) =>
                {
                    self.skipped += 1;
                    continue;
                }
                Ok(place) if !place.is_return_address || has_code(&place) => {
                    let skipped = core::mem::take(&mut self.skipped);
                    self.frames.push(Frame { place, skipped, is_guessed: is_guessed.get() });
                    continue;
                }
                _ if is_guessed.get() => Some(End::Stopped(Stop::NoRule)),
                Ok(place) => Some(End::Overwritten(place.pc)),
                Err(stop) => Some(End::Stopped(stop)),
            };
            return;
        }
        self.end = is_guessed.get().then_some(End::Stopped(Stop::NoRule));
    }
}
