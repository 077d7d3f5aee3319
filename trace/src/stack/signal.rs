//! Signals, as Linux numbers them on x86-64 and arm64.

const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ",
    "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

pub fn name(signal: u32) -> String {
    let name = NAMES.get((signal as usize).wrapping_sub(1));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

/// A debugger stops a thread with this one, to dump it.
pub fn is_stop(signal: u32) -> bool {
    name(signal) == "SIGSTOP"
}

/// Whether it comes with the address of a bad access.
pub fn has_address(signal: u32, code: i32) -> bool {
    const SI_KERNEL: i32 = 0x80;
    matches!(&*name(signal), "SIGSEGV" | "SIGBUS") && (1..SI_KERNEL).contains(&code)
}
