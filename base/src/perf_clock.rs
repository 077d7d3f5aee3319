//! The scheduler's clock, on which perf gives times. It drifts from all others, and only a perf event can read it.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::FromRawFd;

const SOFTWARE: u64 = 1;
const DUMMY: u64 = 9;
const SAMPLE_TIME: u64 = 1 << 2;
const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 3 << 5;
const MMAP_DATA: u64 = 1 << 17;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const FLAG_CLOEXEC: libc::c_ulong = 8;

/// Its nanoseconds now. `None` if this process may not open perf events.
///
/// An event that reports this thread's mappings reports that of its own buffer first, with the time.
pub fn now() -> Option<u64> {
    let kind_and_size =
        if cfg!(target_endian = "little") { SOFTWARE | 64 << 32 } else { SOFTWARE << 32 | 64 };
    let flags = EXCLUDE_KERNEL_AND_HYPERVISOR | MMAP_DATA | SAMPLE_ID_ALL;
    // They are bit fields in C.
    let flags = if cfg!(target_endian = "little") { flags } else { flags.reverse_bits() };
    let attribute: [u64; 8] = [kind_and_size, DUMMY, 0, SAMPLE_TIME, 0, flags, 0, 0];
    // SAFETY: `attribute` is a whole `perf_event_attr` of the size that it states.
    let descriptor =
        unsafe { libc::syscall(libc::SYS_perf_event_open, attribute.as_ptr(), 0, -1, -1, FLAG_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let event = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor as i32) })?;
    // SAFETY: it has no requirements.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: the kernel writes here only when this thread maps memory, which it does not do while it reads.
    let buffer = unsafe { memmap2::MmapOptions::new().len(2 * page_size).map_mut(&event) }.ok()?;
    let record = &buffer[page_size..];
    let size = u16::from_ne_bytes([record[6], record[7]]);
    record.get(..size.into())?.last_chunk().copied().map(u64::from_ne_bytes)
}
