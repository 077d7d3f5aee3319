//! What C gets back.

use crate::block;
use crate::input::symidx_kind;
use std::ffi::c_char;

/// One function in the chain at an address. What is unknown is NULL or 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct symidx_frame {
    /// The size of this struct in the library.
    pub size: usize,
    /// The function's name. Owned by the stack.
    pub function: *const c_char,
    /// The source file. Owned by the stack.
    pub file: *const c_char,
    /// The address's line in the innermost frame; in the others, the line of the inlined call.
    pub line: u32,
    /// The column on that line, from 1.
    pub column: u32,
    /// The line on which the function is declared.
    pub start_line: u32,
    /// 0.
    pub reserved: u32,
    /// 0, or a number that no other string has in this process, which a table of strings can use as its key.
    /// Equal strings may have different numbers. Since release 1.1.
    pub function_id: u64,
    /// The same for `file`. Since release 1.1.
    pub file_id: u64,
    /// With `SYMIDX_WITH_MANGLED`, the name as the binary has it. Owned by the stack. Since release 1.1.
    pub mangled_function: *const c_char,
    /// Its number, as `function_id` is. Since release 1.1.
    pub mangled_function_id: u64,
}

/// What is at one address. What is unknown is NULL or 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct symidx_answer {
    /// The size of this struct in the library.
    pub size: usize,
    /// The address as it was given.
    pub address: u64,
    /// The name of the symbol that covers it. Owned by the stack.
    pub symbol: *const c_char,
    /// How far `address` is past the symbol's start. From `symidx_normalize`, the file offset.
    pub offset: u64,
    /// The path of the program or library, "vmlinux", or a kernel module's name. Owned by the stack.
    pub module: *const c_char,
    /// The module's build ID, in hexadecimal. Owned by the stack.
    pub build_id: *const c_char,
    /// Innermost first; the last is the function that was not inlined. Owned by the stack.
    pub frames: *const *const symidx_frame,
    /// How many frames there are.
    pub frame_count: usize,
    /// NULL, or why there is no answer, such as "unmapped". Later releases may add reasons.
    /// Owned by the stack.
    pub reason: *const c_char,
    /// NULL, or the reason explained for people. Owned by the stack.
    pub detail: *const c_char,
    /// For `symbol`, as a frame's `function_id` is for its `function`. Since release 1.1.
    pub symbol_id: u64,
    /// With `SYMIDX_WITH_MANGLED`, the symbol as the binary has it. Owned by the stack. Since release 1.1.
    pub mangled_symbol: *const c_char,
    /// Its number, as `symbol_id` is. Since release 1.1.
    pub mangled_symbol_id: u64,
    /// The address in the module as it was linked. For a return address it is the byte before, except from
    /// `symidx_normalize`. Since release 1.1.
    pub link_address: u64,
    /// NULL, or why it has a name and no line: "pending" or "over_budget". Owned by the stack.
    /// Since release 1.1.
    pub no_lines_reason: *const c_char,
    /// NULL, or that reason explained for people. Owned by the stack. Since release 1.1.
    pub no_lines_detail: *const c_char,
    /// The other functions that have this very code, because they were folded into one. Any of them may have
    /// been running. Owned by the stack. Since release 2.0.
    pub folded: *const *const c_char,
    /// How many of those there are. Since release 2.0.
    pub folded_count: usize,
    /// From `symidx_normalize`: `SYMIDX_KIND_INSTRUCTION` or `SYMIDX_KIND_RETURN`, which is the kind to give
    /// `symidx_symbolize_offsets`. Since release 2.0.
    pub kind: symidx_kind,
    /// Zero.
    pub reserved: u32,
    /// For a kernel's address that was normalized: the section or the symbol that `offset` counts from. Owned by the
    /// stack. Since release 2.0.
    pub origin: *const c_char,
    /// In a stack, the frames that tail calls have hidden between this address and the next, innermost first. Only an
    /// index with calls has any. Each `address` is in its jump, or is 0. Owned by the stack. Since release 2.0.
    pub tail_calls: *const *const symidx_answer,
    /// How many of those there are. Since release 2.0.
    pub tail_call_count: usize,
}

/// The answers for a batch of addresses. It is read-only, and needs no symbolizer.
///
/// Its strings end with NUL. They hold what the binaries held, which need not be UTF-8 or printable.
#[repr(C)]
pub struct symidx_stack {
    /// The size of this struct in the library.
    pub size: usize,
    /// One for each address, in order. Owned by the stack.
    pub answers: *const *const symidx_answer,
    /// How many answers there are.
    pub count: usize,
    /// NULL, or why the process or the kernel as a whole cannot be symbolized. Owned by the stack.
    pub reason: *const c_char,
    /// NULL, or that reason explained for people. Owned by the stack.
    pub detail: *const c_char,
}

/// Frees a stack, and all that it points to.
///
/// # Safety
/// `stack` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_stack_free(stack: *mut symidx_stack) {
    if !stack.is_null() {
        // SAFETY: every stack is a block, and the caller gives it up.
        unsafe { block::free(stack) }
    }
}
