//! Finds the trampolines that signal handlers return to, which a stripped C library does not name.

/// The instructions that call `rt_sigreturn` on an ELF machine, and their alignment.
fn instructions(machine: u16) -> Option<(&'static [u8], u64)> {
    match machine {
        3 => Some((b"\xb8\xad\0\0\0\xcd\x80", 1)), // mov $173, %eax; int $0x80
        62 => Some((b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 1)), // mov $15, %rax; syscall
        183 => Some((b"\x68\x11\x80\xd2\x01\0\0\xd4", 4)), // mov x8, #139; svc #0
        243 => Some((b"\x93\x08\xb0\x08\x73\0\0\0", 2)), // li a7, 139; ecall
        _ => None,
    }
}

/// The trampolines in `code`, which is at `address`.
pub fn trampolines(machine: u16, address: u64, code: &[u8]) -> impl Iterator<Item = std::ops::Range<u64>> {
    instructions(machine).into_iter().flat_map(move |(bytes, alignment)| {
        let starts = memchr::memmem::find_iter(code, bytes).map(move |at| address.wrapping_add(at as u64));
        let aligned = starts.filter(move |start| start.is_multiple_of(alignment));
        aligned.map(|start| start..start.saturating_add(bytes.len() as u64))
    })
}
