//! Prints a program's stack when it crashes, with inlined calls and source lines.
//!
//! The names and lines come from the indexes that its files carry (`symidx embed`), or from the store. The handler
//! uses no heap and no lock. It works on Linux, on x86-64 and arm64.
//!
//! ```
//! symidx_crash::install();
//!
//! let mut buffer = [0; 4096];
//! assert!(symidx_crash::format_stack(&mut buffer).starts_with("    #0 0x"));
//! ```
#![cfg(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![no_std]
#![allow(unsafe_code)]

#[cfg(feature = "std")]
extern crate std;

// Each module uses only those before it. The blank lines keep rustfmt from sorting them.
mod machine;

mod system;

mod eh_frame;

mod elf_bytes;

mod elf;

mod places;

mod modules;

mod walk;

mod output;

mod report;

mod threads;

mod handler;

pub use eh_frame::UnwindInfo;
pub use elf_bytes::{ElfSections, build_id_in};

use core::ffi::{c_char, c_int};
use machine::{Caller, pass_caller_to};
use output::Sink;

/// Has each fatal signal and each panic print its thread's stack to standard error. Says whether that could be done.
///
/// The signal handlers and the panic hook that the program has set so far still run.
pub fn install() -> bool {
    // Where a panic aborts, the signal's report has its frames.
    #[cfg(all(feature = "std", panic = "unwind"))]
    {
        static HOOK: std::sync::Once = std::sync::Once::new();
        HOOK.call_once(|| {
            let earlier = std::panic::take_hook();
            std::panic::set_hook(std::boxed::Box::new(move |panic| {
                earlier(panic);
                print_stack();
            }));
        });
    }
    handler::install()
}

/// Writes the calling thread's stack to standard error. A signal handler may call it.
#[inline(always)]
pub fn print_stack() {
    symidx_crash_print_stack(libc::STDERR_FILENO);
}

/// The same, as many whole lines as fit in `buffer`.
#[inline(always)]
pub fn format_stack(buffer: &mut [u8]) -> &str {
    // SAFETY: the buffer has that size.
    let length = unsafe { symidx_crash_format_stack(buffer.as_mut_ptr().cast(), buffer.len()) };
    str::from_utf8(&buffer[..length]).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn symidx_crash_install() -> c_int {
    if handler::install() { 0 } else { -1 }
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn symidx_crash_print_stack(descriptor: c_int) -> c_int {
    extern "C" fn print(descriptor: c_int, _: usize, sp: u64, fp: u64, link: u64) -> c_int {
        let written = report::of_caller(Caller { sp, fp, link }, Sink::Descriptor(descriptor));
        if written.is_some() { 0 } else { -1 }
    }
    pass_caller_to!(print)
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn symidx_crash_format_stack(buffer: *mut c_char, size: usize) -> usize {
    unsafe extern "C" fn format(buffer: *mut u8, size: usize, sp: u64, fp: u64, link: u64) -> usize {
        let Some(room) = size.checked_sub(1).filter(|_| !buffer.is_null()) else { return 0 };
        // SAFETY: the caller gives a buffer of that size, which is only written.
        let buffer = unsafe { core::slice::from_raw_parts_mut(buffer, size) };
        let length =
            report::of_caller(Caller { sp, fp, link }, Sink::Buffer(&mut buffer[..room])).unwrap_or(0);
        buffer[length] = 0;
        length
    }
    pass_caller_to!(format)
}

#[cfg(not(feature = "std"))]
#[link(name = "c")]
unsafe extern "C" {}

#[cfg(not(feature = "std"))]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it only ends the process.
    unsafe { libc::abort() }
}

// The precompiled `core` refers to it. Nothing unwinds here, so it is never called.
#[cfg(not(feature = "std"))]
core::arch::global_asm!(".pushsection .text; .balign 4; rust_eh_personality: ret; .popsection");
