//! The C interface. `include/symidx.h` is generated from these files, comments and all.

#![allow(unsafe_code, non_camel_case_types, reason = "it is a C interface")]

mod block;
pub mod boundary;
pub mod counters;
pub mod input;
pub mod log;
pub mod open;
pub mod options;
pub mod output;
pub mod query;
pub mod results;
pub mod space;
pub mod stacks;
pub mod store;
pub mod symbolizer;
pub mod unwind;
mod writer;

use std::ffi::{CStr, c_char};

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn symidx_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Demangles a C++ or Rust name, and copies any other as it is. Since release 1.1.
///
/// Like `snprintf`, it writes at most `size` bytes, of which the last is a NUL, and returns the length of the whole.
///
/// # Safety
/// `name` is a C string, or NULL for an empty one. `buffer` has `size` bytes apart from it. It may be NULL if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_demangle(name: *const c_char, buffer: *mut c_char, size: usize) -> usize {
    // SAFETY: the caller vouches for it.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    let demangled =
        std::panic::catch_unwind(|| name.to_str().ok().map(symidx_symbolizer::demangle)).ok().flatten();
    let bytes = demangled.as_deref().map_or(name.to_bytes(), str::as_bytes);
    if let Some(room) = size.checked_sub(1).filter(|_| !buffer.is_null()) {
        let length = bytes.len().min(room);
        // SAFETY: the buffer has room for that many bytes and one more.
        unsafe {
            buffer.copy_from(bytes.as_ptr().cast(), length);
            buffer.add(length).write(0);
        }
    }
    bytes.len()
}
