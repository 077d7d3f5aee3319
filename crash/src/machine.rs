//! All that differs between x86-64 and arm64.

use core::arch::asm;
use symidx_reader::unwind::{Architecture, Registers};

const IS_X86: bool = cfg!(target_arch = "x86_64");
pub const ARCHITECTURE: Architecture = if IS_X86 { Architecture::X86_64 } else { Architecture::Aarch64 };
pub const MACHINE: u16 = if IS_X86 { libc::EM_X86_64 } else { libc::EM_AARCH64 };
/// How far before a return address sanitizers put its call.
pub const CALL_STEP: u64 = if IS_X86 { 1 } else { 4 };

/// The registers at a function's first instruction.
#[derive(Clone, Copy)]
pub struct Caller {
    pub sp: u64,
    pub fp: u64,
    pub link: u64,
}

impl Caller {
    /// Their program counter is in no code, as after a call through a null pointer.
    pub fn registers(self) -> Registers {
        if IS_X86 {
            Registers::x86_64(0, self.sp, self.fp)
        } else {
            Registers::aarch64(0, self.sp, self.fp, self.link)
        }
    }
}

/// The body of a naked function. It goes on to `$function` with its own two arguments, and then those of a [`Caller`].
macro_rules! pass_caller_to {
    ($function:path) => {
        core::arch::naked_asm!($crate::machine::code!(pass_caller), sym $function)
    };
}

/// The body of a thread's first function. `$prepare` gives a function and its argument, which take this frame's place.
macro_rules! jump_to_result_of {
    ($prepare:path) => {
        core::arch::naked_asm!($crate::machine::code!(jump_to_result), sym $prepare)
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! code {
    (pass_caller) => {
        "mov rdx, rsp; mov rcx, rbp; jmp {}"
    };
    (jump_to_result) => {
        "endbr64; push rax; call {}; pop rcx; mov rdi, rdx; jmp rax"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! code {
    (pass_caller) => {
        "hint 34; mov x2, sp; mov x3, x29; mov x4, x30; b {}"
    };
    (jump_to_result) => {
        "hint 34; str x30, [sp, -16]!; bl {}; ldr x30, [sp], 16; mov x16, x0; mov x0, x1; br x16"
    };
}

/// The address of a function that may not be linked, or 0.
macro_rules! weak {
    ($name:literal) => {{
        let address: usize;
        // SAFETY: it reads an entry of the global offset table.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            core::arch::asm!(concat!(".weak ", $name, "; mov {}, [rip + ", $name, "@GOTPCREL]"), out(reg) address)
        };
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name, "; adrp {0}, :got:", $name, "; ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address,
            )
        };
        address
    }};
}

pub(crate) use {code, jump_to_result_of, pass_caller_to, weak};

/// The registers of the code that a signal interrupted.
#[cfg(target_arch = "x86_64")]
pub fn interrupted(context: &libc::ucontext_t) -> Registers {
    use libc::{REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    let value = |slot| context.uc_mcontext.gregs[slot as usize] as u64;
    let by_number = [REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP];
    let start = Registers::at(ARCHITECTURE, value(REG_RIP), value(REG_RSP));
    (0..)
        .zip(by_number.into_iter().chain(REG_R8..REG_R8 + 8))
        .fold(start, |it, (number, slot)| it.with(number, value(slot)))
}

/// The registers of the code that a signal interrupted.
#[cfg(target_arch = "aarch64")]
pub fn interrupted(context: &libc::ucontext_t) -> Registers {
    let saved = &context.uc_mcontext;
    (0..)
        .zip(saved.regs)
        .fold(Registers::at(ARCHITECTURE, saved.pc, saved.sp), |it, (number, value)| it.with(number, value))
}

/// Runs `work` on the stack that ends at `top`.
///
/// # Safety
///
/// That stack is aligned to 16 bytes, large enough, and nobody else's. No signal may come meanwhile.
pub unsafe fn on_stack(top: usize, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    // SAFETY: the call keeps the register that has the old stack pointer.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!(
            "mov r12, rsp; mov rsp, {top}; call {run}; mov rsp, r12",
            top = in(reg) top, run = sym run, in("rdi") &raw mut work, out("r12") _, clobber_abi("C"),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!(
            "mov x20, sp; mov sp, {top}; bl {run}; mov sp, x20",
            top = in(reg) top, run = sym run, in("x0") &raw mut work, out("x20") _, clobber_abi("C"),
        );
    }
}
