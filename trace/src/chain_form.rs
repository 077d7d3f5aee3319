//! What the addresses in a call chain of `perf script` are. perf 6.1 prints a process's as offsets into their files,
//! and later ones print them as they were at run time. In a large program at a fixed address, both readings fit.

/// No file has code this far in, and every library is loaded above it.
pub const FAR: u64 = 1 << 30;

/// Whether a text has run-time addresses, if this frame of it shows that.
pub fn shows_run_time(path: &str, address: u64) -> Option<bool> {
    is_library(path).then_some(address >= FAR)
}

/// By its name.
pub fn is_library(path: &str) -> bool {
    let name = crate::file_names::file_name(path);
    name.ends_with(".so") || name.contains(".so.") || name == "[vdso]"
}
