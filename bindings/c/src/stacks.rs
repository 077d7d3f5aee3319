//! A symbolizer's calls for batches of addresses.

use crate::boundary::{SYMIDX_INVALID_ARGUMENT, deliver, symidx_status};
use crate::input::{SYMIDX_KIND_STACK, kinds, read_offsets, slice, symidx_file_offset, symidx_kind};
use crate::output::symidx_stack;
use crate::symbolizer::symidx_symbolizer;
use crate::writer::Writer;
use ::symidx_symbolizer::Symbolizer;

/// Runs `work` with the symbolizer, and hands the stack that it makes to the caller.
///
/// # Safety
/// Both pointers are null or valid.
unsafe fn answer(
    symbolizer: *const symidx_symbolizer,
    out: *mut *mut symidx_stack,
    work: impl FnOnce(&Symbolizer, Writer) -> Result<*mut symidx_stack, symidx_status>,
) -> symidx_status {
    // SAFETY: as this function requires.
    unsafe {
        deliver(out, || {
            let symbolizer = symbolizer.as_ref().ok_or(SYMIDX_INVALID_ARGUMENT)?;
            work(&symbolizer.inner, Writer::new(symbolizer.names))
        })
    }
}

/// Gives one answer for each of a process's addresses. Free the stack with `symidx_stack_free`.
///
/// A bad address, or a process that is gone, is a reason in the answers and not a failure.
///
/// # Safety
/// `addresses` has `count` elements. It may be NULL if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolize_process(
    symbolizer: *const symidx_symbolizer,
    pid: u32,
    addresses: *const u64,
    count: usize,
    kind: symidx_kind,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        answer(symbolizer, out, |symbolizer, writer| {
            Ok(writer.stack(&symbolizer.symbolize_process(pid, slice(addresses, count)?, kinds(kind)?)))
        })
    }
}

/// Gives one answer for each of the running kernel's addresses. Free the stack with
/// `symidx_stack_free`.
///
/// To learn once whether kernel symbols are available, pass no addresses and read the stack's
/// `reason`.
///
/// # Safety
/// `addresses` has `count` elements. It may be NULL if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolize_kernel(
    symbolizer: *const symidx_symbolizer,
    addresses: *const u64,
    count: usize,
    kind: symidx_kind,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        answer(symbolizer, out, |symbolizer, writer| {
            Ok(writer.stack(&symbolizer.symbolize_kernel(slice(addresses, count)?, kinds(kind)?)))
        })
    }
}

/// Symbolizes a sample's kernel stack and user stack, each leaf first, as one stack with the
/// kernel's answers first. Free it with `symidx_stack_free`.
///
/// # Safety
/// Each array has as many elements as its count. It may be NULL if that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolize_sample(
    symbolizer: *const symidx_symbolizer,
    pid: u32,
    kernel: *const u64,
    kernel_count: usize,
    user: *const u64,
    user_count: usize,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        answer(symbolizer, out, |symbolizer, writer| {
            let (kernel, user) = (slice(kernel, kernel_count)?, slice(user, user_count)?);
            Ok(writer.stack(&symbolizer.symbolize_sample(pid, kernel, user)))
        })
    }
}

/// Turns a process's addresses into build IDs and file offsets, without reading any index.
/// Free the stack with `symidx_stack_free`.
///
/// Each answer has its `address`, and either `module`, `build_id`, `offset`, `link_address` and `kind`, or a `reason`.
/// In a call chain of perf's, the kernel's addresses are treated as by `symidx_normalize_kernel`.
///
/// # Safety
/// `addresses` has `count` elements. It may be NULL if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_normalize(
    symbolizer: *const symidx_symbolizer,
    pid: u32,
    addresses: *const u64,
    count: usize,
    kind: symidx_kind,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        answer(symbolizer, out, |symbolizer, writer| {
            let (addresses, kinds) = (slice(addresses, count)?, kinds(kind)?);
            Ok(writer.normalized(addresses, &symbolizer.normalize(pid, addresses, kinds)))
        })
    }
}

/// Turns the running kernel's addresses into build IDs and offsets, which do not reveal where it is loaded. It needs
/// no index. Free the stack with `symidx_stack_free`. Since release 2.0.
///
/// Each answer has its `address`, and either `module`, `build_id`, `origin`, `offset` and `kind`, or a `reason`.
///
/// # Safety
/// `addresses` has `count` elements. It may be NULL if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_normalize_kernel(
    symbolizer: *const symidx_symbolizer,
    addresses: *const u64,
    count: usize,
    kind: symidx_kind,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        answer(symbolizer, out, |symbolizer, writer| {
            let (addresses, kinds) = (slice(addresses, count)?, kinds(kind)?);
            Ok(writer.normalized(addresses, &symbolizer.normalize_kernel(addresses, kinds)))
        })
    }
}

/// Symbolizes what `symidx_normalize` or `symidx_normalize_kernel` gave, later or on any machine that has the indexes. An answer's
/// `address` is its file offset. Free the stack with `symidx_stack_free`.
///
/// # Safety
/// `offsets` has `count` elements, all of the first one's `size`. It may be NULL if `count` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn symidx_symbolize_offsets(
    symbolizer: *const symidx_symbolizer,
    offsets: *const symidx_file_offset,
    count: usize,
    out: *mut *mut symidx_stack,
) -> symidx_status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        answer(symbolizer, out, |symbolizer, writer| {
            let (normalized, addresses): (Vec<_>, Vec<_>) = read_offsets(offsets, count)?.into_iter().unzip();
            let is_stack = count > 0 && (&raw const (*offsets).kind).read_unaligned() == SYMIDX_KIND_STACK;
            let stack = symbolizer.symbolize_normalized(&normalized);
            Ok(writer.stack_at(&if is_stack { stack.into_one_stack() } else { stack }, &addresses))
        })
    }
}
