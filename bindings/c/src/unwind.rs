//! Unwind rows: as a table for BPF, and to walk a copied stack.

use crate::boundary::{
    Failure, SYMIDX_INVALID_ARGUMENT, SYMIDX_UNSUPPORTED, deliver, deliver_or_explain, release, symidx_status,
};
use crate::input::{read_sized, slice, utf8};
use crate::open::{read_open_options, read_target, symidx_open_options};
use crate::space::symidx_space;
use crate::symbolizer::symidx_symbolizer;
use ::symidx_symbolizer::{Architecture, Part, Registers, Space, StackCopy, Stop};
use std::ffi::{CStr, c_char};
use std::ptr::null;

/// What `symidx export --format unwind --binary` writes. Since release 2.0.
#[repr(C)]
pub struct symidx_unwind_table {
    /// The size of this struct in the library.
    pub size: usize,
    /// A header and then the rows, as spec/unwind.md describes them. Owned by the table.
    pub bytes: *const u8,
    /// How many bytes there are.
    pub byte_count: usize,
}

/// A thread at one moment, as a sample of perf's or of BPF's has it. Since release 2.0.
#[repr(C)]
pub struct symidx_thread {
    /// `sizeof(symidx_thread)`.
    pub size: usize,
    /// `EM_X86_64` or `EM_AARCH64`; this machine's by default.
    pub machine: u32,
    /// Must be 0.
    pub reserved: u32,
    /// rip, or pc.
    pub program_counter: u64,
    /// rsp, or sp.
    pub stack_pointer: u64,
    /// rbp, or x29.
    pub frame_pointer: u64,
    /// On aarch64, x30.
    pub link_register: u64,
    /// Where the copy of the stack starts; by default, at the stack pointer.
    pub stack_address: u64,
    /// The copy.
    pub stack: *const u8,
    /// How many bytes it has.
    pub stack_size: usize,
}

/// The frames of a thread. Since release 2.0.
#[repr(C)]
pub struct symidx_unwound {
    /// The size of this struct in the library.
    pub size: usize,
    /// Leaf first, for `SYMIDX_KIND_STACK`. Owned by this struct.
    pub addresses: *const u64,
    /// How many there are.
    pub count: usize,
    /// NULL if the last is the outermost frame. Otherwise why the walk ended: "not_copied", "unmapped", "no_rule",
    /// "unsupported_rule", "no_progress" or "damaged_index". The string is static.
    pub stop: *const c_char,
}

/// A struct for C, and what it points to.
#[repr(C)]
struct Owning<Head, Element>(Head, Vec<Element>);

/// The unwind rows of all of a target's code, at the target's addresses, as a table for a BPF array map. The target
/// and its options are those of `symidx_open`. Free the table with `symidx_unwind_table_free`. Since release 2.0.
///
/// # Safety
/// `module` is NULL, or names the one library or kernel module that is wanted. `options` and `error` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_get_unwind_table(
    symbolizer: *const symidx_symbolizer,
    target: *const c_char,
    options: *const symidx_open_options,
    module: *const c_char,
    out: *mut *mut symidx_unwind_table,
    error: *mut *mut c_char,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        deliver_or_explain(out, error, || {
            let symbolizer = &symbolizer.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?.inner;
            let mut part = Part::default();
            part.module = utf8(module)?.map(String::from);
            let rows = symbolizer.unwind_rows(&read_target(target)?, &read_open_options(options)?, &part);
            let bytes = rows.and_then(|rows| rows.flat_table()).map_err(Failure::because)?;
            let table = symidx_unwind_table {
                size: size_of::<symidx_unwind_table>(),
                bytes: bytes.as_ptr(),
                byte_count: bytes.len(),
            };
            Ok(Box::into_raw(Box::new(Owning(table, bytes))).cast())
        })
    }
}

/// Frees a table. Since release 2.0.
///
/// # Safety
/// `table` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_unwind_table_free(table: *mut symidx_unwind_table) {
    // SAFETY: it is the first field of a box, which the caller gives up.
    unsafe { release(table.cast::<Owning<symidx_unwind_table, u8>>()) }
}

/// Walks a copy of a thread's stack by the unwind rows of the space's files, and by frame pointers where there are
/// none, as in JIT code. It reads no debug info. Free the result with `symidx_unwound_free`. Since release 2.0.
///
/// # Safety
/// `thread` has as many bytes as its `size` says, and its stack as many as `stack_size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_space_unwind(
    space: *const symidx_space,
    thread: *const symidx_thread,
    out: *mut *mut symidx_unwound,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers; a thread holds only integers and a pointer.
    unsafe {
        deliver(out, || {
            let space = space.as_ref().filter(|_| !thread.is_null()).ok_or(SYMIDX_INVALID_ARGUMENT)?;
            let thread = read_sized(thread, size_of::<symidx_thread>())?;
            let address = if thread.stack_address == 0 { thread.stack_pointer } else { thread.stack_address };
            let stack = StackCopy { address, bytes: slice(thread.stack, thread.stack_size)? };
            let (addresses, stop) = walk(&space.read(), registers_of(&thread)?, stack);
            let unwound = symidx_unwound {
                size: size_of::<symidx_unwound>(),
                addresses: addresses.as_ptr(),
                count: addresses.len(),
                stop: stop.map_or(null(), CStr::as_ptr),
            };
            Ok(Box::into_raw(Box::new(Owning(unwound, addresses))).cast())
        })
    }
}

/// Frees the frames of a thread. Since release 2.0.
///
/// # Safety
/// `unwound` is NULL, or came from this library and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_unwound_free(unwound: *mut symidx_unwound) {
    // SAFETY: it is the first field of a box, which the caller gives up.
    unsafe { release(unwound.cast::<Owning<symidx_unwound, u64>>()) }
}

fn registers_of(thread: &symidx_thread) -> Result<Registers, symidx_status> {
    let &symidx_thread { program_counter, stack_pointer, frame_pointer, link_register, .. } = thread;
    let architecture = match thread.machine {
        0 => Architecture::NATIVE,
        machine => machine.try_into().ok().and_then(Architecture::of_machine),
    };
    match architecture.filter(|_| thread.reserved == 0) {
        Some(Architecture::X86_64) => Ok(Registers::x86_64(program_counter, stack_pointer, frame_pointer)),
        Some(Architecture::Aarch64) => {
            Ok(Registers::aarch64(program_counter, stack_pointer, frame_pointer, link_register))
        }
        _ => Err(SYMIDX_UNSUPPORTED),
    }
}

fn walk(space: &Space, registers: Registers, stack: StackCopy<'_>) -> (Vec<u64>, Option<&'static CStr>) {
    let mut addresses = Vec::new();
    let stop = space.unwind_copy(registers, stack, |_| None).find_map(|frame| match frame {
        Ok(frame) if frame.is_return_address && !space.is_mapped(frame.lookup_address()) => Some(c"unmapped"),
        Ok(frame) => {
            addresses.push(frame.pc);
            None
        }
        Err(Stop::NotCopied(_)) => Some(c"not_copied"),
        Err(Stop::NoRule) => Some(c"no_rule"),
        Err(Stop::NoProgress) => Some(c"no_progress"),
        Err(Stop::Index(_)) => Some(c"damaged_index"),
        Err(_) => Some(c"unsupported_rule"),
    });
    (addresses, stop)
}
