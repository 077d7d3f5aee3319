use super::{Cfa, Registers, Rule, Saved};
use crate::Error;
use core::fmt;

/// Bytes copied from a thread's stack.
///
/// On x86-64, start 128 bytes below the stack pointer if you can: rules may point into that red zone.
#[derive(Clone, Copy, Debug)]
pub struct StackCopy<'a> {
    /// Where the first byte was.
    pub address: u64,
    /// The bytes.
    pub bytes: &'a [u8],
}

impl StackCopy<'_> {
    /// The word at `address`, if it was copied.
    pub fn word(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.checked_sub(self.address)?).ok()?..)?;
        rest.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// At least every other frame takes a word of stack, so a walk with more frames than this is going in circles.
    pub fn max_frames(&self) -> usize {
        self.bytes.len() / 4
    }
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackFrame {
    /// Its run-time program counter.
    pub pc: u64,
    /// Its stack pointer.
    pub sp: u64,
    /// Whether `pc` follows a call. It does not in the first frame, or in one that a signal interrupted.
    pub is_return_address: bool,
}

impl StackFrame {
    /// The address to look the frame up by: for a return address, the byte before it.
    pub fn lookup_address(&self) -> u64 {
        self.pc.wrapping_sub(self.is_return_address.into())
    }
}

/// Why a walk ended before the outermost frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// No row covers the last frame.
    NoRule,
    /// The last frame's rule is one that the index cannot express.
    UnsupportedRule,
    /// The rule needs this register, whose value is not known.
    UnknownRegister(u8),
    /// The rule needs the word at this address, which was not copied.
    NotCopied(u64),
    /// The stack does not lead outward, so it or the rule is wrong.
    NoProgress,
    /// The index is damaged.
    Index(Error),
}

/// Where an [`Unwinder`] reads a stack: in copies, or through a function that gives the 8 bytes at an address.
pub trait Memory {
    /// The word at `address`, if it can be read.
    fn word(&mut self, address: u64) -> Option<u64>;
}

impl Memory for &[StackCopy<'_>] {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.iter().find_map(|copy| copy.word(address))
    }
}

impl<F: FnMut(u64) -> Option<u64>> Memory for F {
    fn word(&mut self, address: u64) -> Option<u64> {
        self(address)
    }
}

/// The frames of a stack, innermost first.
///
/// It ends after the outermost frame, or after one [`Stop`] that says why it cannot go on. It never
/// guesses, and it ends whatever the stack and the rules hold.
#[derive(Clone, Debug)]
pub struct Unwinder<M, F> {
    registers: Registers,
    memory: M,
    find_rule: F,
    state: State,
    steps_left: usize,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Start,
    After(StackFrame),
    Done,
}

impl<'a, F: FnMut(u64) -> Result<Option<Rule>, Error>> Unwinder<&'a [StackCopy<'a>], F> {
    /// `stack` is one copy, or more if a handler ran on an alternate signal stack.
    ///
    /// `find_rule` is given run-time addresses, already moved back into the call where need be. It
    /// picks the object, subtracts its load bias and calls [`unwind_rule`](crate::Object::unwind_rule).
    pub fn new(registers: Registers, stack: &'a [StackCopy<'a>], find_rule: F) -> Self {
        let steps_left = stack.iter().fold(2usize, |steps, copy| steps.saturating_add(copy.max_frames()));
        Self { steps_left, ..Self::with_memory(registers, stack, find_rule) }
    }
}

impl<M: Memory, F: FnMut(u64) -> Result<Option<Rule>, Error>> Unwinder<M, F> {
    /// As [`new`](Unwinder::new), for a stack of any size. It gives up after 2^20 frames.
    pub fn with_memory(registers: Registers, memory: M, find_rule: F) -> Self {
        Self { registers, memory, find_rule, state: State::Start, steps_left: 1 << 20 }
    }

    fn word(&mut self, address: u64) -> Result<u64, Stop> {
        self.memory.word(address).ok_or(Stop::NotCopied(address))
    }

    fn register_plus(&self, register: u8, offset: i32) -> Result<u64, Stop> {
        let value = self.registers.get(register).ok_or(Stop::UnknownRegister(register))?;
        Ok(value.wrapping_add_signed(offset.into()))
    }

    fn cfa(&mut self, cfa: Cfa) -> Result<u64, Stop> {
        match cfa {
            Cfa::Register { register, offset } => self.register_plus(register, offset),
            Cfa::AtRegister { register, offset, addend } => {
                Ok(self.word(self.register_plus(register, offset)?)?.wrapping_add(addend.into()))
            }
            Cfa::Plt { offset, threshold } => {
                let pushed = if self.registers.pc % 16 >= threshold.into() { 8 } else { 0 };
                Ok(self
                    .register_plus(self.registers.architecture.stack_pointer(), offset)?
                    .wrapping_add(pushed))
            }
            _ => Err(Stop::UnsupportedRule),
        }
    }

    /// The caller's value of `register`.
    fn restore(&mut self, register: u8, saved: Saved, cfa: u64) -> Result<u64, Stop> {
        match saved {
            Saved::Unspecified | Saved::Same => self.register_plus(register, 0),
            Saved::Undefined => Err(Stop::UnknownRegister(register)),
            Saved::AtCfa(offset) => self.word(cfa.wrapping_add_signed(offset.into())),
            Saved::CfaPlus(offset) => Ok(cfa.wrapping_add_signed(offset.into())),
            Saved::InRegister(other) => self.register_plus(other, 0),
            Saved::AtRegister { register, offset } => self.word(self.register_plus(register, offset)?),
            _ => Err(Stop::UnsupportedRule),
        }
    }

    fn caller_of(&mut self, frame: StackFrame) -> Result<Option<StackFrame>, Stop> {
        let rule = (self.find_rule)(frame.lookup_address()).map_err(Stop::Index)?.ok_or(Stop::NoRule)?;
        if rule.is_outermost() {
            return Ok(None);
        }
        let architecture = self.registers.architecture;
        let (sp_register, fp_register) = (architecture.stack_pointer(), architecture.frame_pointer());
        let cfa = self.cfa(rule.cfa)?;
        let mut pc = self.restore(rule.return_register, rule.return_address, cfa)?;
        if rule.is_return_address_signed {
            // Bit 55 tells the kernel's half of the address space from the user's.
            let mask = self.registers.address_mask;
            pc = if pc >> 55 & 1 == 0 { pc & mask } else { pc | !mask };
        }
        // Some runtimes end a stack with a null return address. A signal at 0 is a real frame.
        if pc == 0 && !rule.is_signal_frame {
            return Ok(None);
        }
        let sp = match rule.stack_pointer {
            Saved::Unspecified => cfa,
            saved => self.restore(sp_register, saved, cfa)?,
        };
        // A handler may run on another stack, which can lie anywhere.
        let is_stuck = !rule.is_signal_frame && (sp < frame.sp || (sp, pc) == (frame.sp, frame.pc));
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| !is_stuck).ok_or(Stop::NoProgress)?;

        let mut caller = self.registers.moved_to(pc);
        // Interrupted code may be in a leaf or a prologue, and need any register.
        let (pc_offset, context) = architecture.signal_context();
        if rule.is_signal_frame
            && rule.return_address == (Saved::AtRegister { register: sp_register, offset: pc_offset })
        {
            for (register, offset) in context {
                caller.set(register, self.word(frame.sp.wrapping_add_signed(offset.into())).ok());
            }
        }
        // A lost frame pointer matters only if a later rule needs it.
        caller.set(fp_register, self.restore(fp_register, rule.frame_pointer, cfa).ok());
        self.registers = caller.with(sp_register, sp);
        Ok(Some(StackFrame { pc, sp, is_return_address: !rule.is_signal_frame }))
    }
}

impl<M: Memory, F: FnMut(u64) -> Result<Option<Rule>, Error>> Iterator for Unwinder<M, F> {
    type Item = Result<StackFrame, Stop>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = match self.state {
            State::Start => Some(
                self.register_plus(self.registers.architecture.stack_pointer(), 0).map(|sp| StackFrame {
                    pc: self.registers.pc,
                    sp,
                    is_return_address: false,
                }),
            ),
            State::After(frame) => self.caller_of(frame).transpose(),
            State::Done => None,
        };
        self.state = if let Some(Ok(frame)) = next { State::After(frame) } else { State::Done };
        next
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRule => f.write_str("no unwind rule covers the frame"),
            Self::UnsupportedRule => f.write_str("the frame's unwind rule is not supported"),
            Self::UnknownRegister(register) => write!(f, "the value of DWARF register {register} is unknown"),
            Self::NotCopied(address) => write!(f, "the stack at {address:#x} was not copied"),
            Self::NoProgress => f.write_str("the stack does not lead outward"),
            Self::Index(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for Stop {}
