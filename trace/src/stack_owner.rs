//! Whether a stack of bare names, as bpftrace prints one, is the kernel's or a process's.

use symidx_model::{is_exception_entry, is_listed};

/// A kernel's stack starts in one of these, or in an exception's entry.
#[rustfmt::skip]
const KERNEL_ROOTS: &[&str] = &[
    "entry_SYSCALL*", "entry_SYSENTER*", "ret_from_fork*", "secondary_startup*", "common_startup*", "el0t_*",
    "__secondary_switched", "__primary_switched",
];

#[rustfmt::skip]
const PROCESS_ROOTS: &[&str] = &[
    "main", "_start", "__libc_start*", "start_thread", "clone", "clone3", "__clone*", "thread_start", "runtime.*",
];

/// The kernel has these, and so has nearly every process.
#[rustfmt::skip]
const C_LIBRARY: &[&str] = &[
    "memchr", "memcmp", "memcpy", "memmove", "memset", "bcmp", "strcasecmp", "strcat", "strchr", "strchrnul", "strcmp",
    "strcpy", "strcspn", "strlen", "strncasecmp", "strncat", "strncmp", "strncpy", "strnlen", "strpbrk", "strrchr",
    "strsep", "strspn", "strstr", "snprintf", "sprintf", "sscanf", "vsnprintf", "vsprintf", "vsscanf", "bsearch", "abort",
];

/// What one frame says of its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// It, and all that it called, is the kernel's.
    KernelRoot,
    /// The kernel has it.
    Kernel,
    /// The kernel has it, and so has the C library.
    Both,
    /// The kernel's index lacks it, as it would a function of an out-of-tree module.
    Unknown,
    Process,
}

pub fn is_kernel_root(name: &[u8]) -> bool {
    is_exception_entry(name) || is_listed(KERNEL_ROOTS, name)
}

impl Sign {
    pub fn of_name(name: &[u8], is_in_kernel: impl FnOnce() -> bool) -> Self {
        if is_kernel_root(name) {
            Self::KernelRoot
        } else if name.starts_with(b"bpf_prog_") || name.starts_with(b"bpf_trampoline_") {
            Self::Kernel
        } else if !is_in_kernel() {
            if is_listed(PROCESS_ROOTS, name) { Self::Process } else { Self::Unknown }
        } else if is_listed(C_LIBRARY, name) {
            Self::Both
        } else {
            Self::Kernel
        }
    }
}

/// How many of a stack's frames, from the leaf, are the kernel's. A process's may follow them.
pub fn kernel_frames(signs: &[Sign]) -> usize {
    let rooted = signs.iter().rposition(|&sign| sign == Sign::KernelRoot).map_or(0, |root| root + 1);
    let rest = &signs[rooted..];
    let count = |wanted| rest.iter().filter(|&&sign| sign == wanted).count();
    let known = count(Sign::Kernel);
    // A stack that is cut short has no root.
    let is_kernels = known > count(Sign::Unknown) || known >= 2 && rest.last() == Some(&Sign::Kernel);
    if is_kernels && count(Sign::Process) == 0 { signs.len() } else { rooted }
}

#[cfg(test)]
mod tests {
    use super::Sign::{Both, Kernel, KernelRoot, Process, Unknown};
    use super::kernel_frames;

    #[test]
    fn a_stack_is_the_kernels_only_on_evidence() {
        for (signs, expected) in [
            (&[Both][..], 0),
            (&[Kernel], 1),
            (&[Both, Kernel], 2),
            (&[Kernel, Unknown], 0),
            (&[Kernel, Kernel, Process], 0),
            (&[Unknown, Unknown, Unknown, Kernel, Kernel], 5),
            (&[Both, Unknown, KernelRoot, Both, Unknown, Process], 3),
            (&[Both, KernelRoot, Both, Kernel], 4),
        ] {
            assert_eq!(kernel_frames(signs), expected, "{signs:?}");
        }
    }
}
