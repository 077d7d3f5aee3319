//! Taking memory quickly, and no more than is needed. Advice to the system changes no contents, so a refusal is ignored.

#![allow(unsafe_code)]

const HUGE_PAGE: usize = 2 << 20;

/// Asks that the room in `vector` be huge pages. Faulting small ones in is a tenth of a build's time, and in
/// a large table that is read at random, finding a page takes as long as reading it.
pub fn prefer_huge_pages<T>(vector: &mut Vec<T>) {
    let room = vector.spare_capacity_mut().as_mut_ptr_range();
    let start = room.start.addr().next_multiple_of(HUGE_PAGE);
    let end = room.end.addr() / HUGE_PAGE * HUGE_PAGE;
    #[cfg(target_os = "linux")]
    if start < end {
        // SAFETY: the range is within the vector's allocation, and this advice leaves its contents alone.
        unsafe { libc::madvise(room.start.with_addr(start).cast(), end - start, libc::MADV_HUGEPAGE) };
    }
}

/// An empty vector with room for `count` elements, in huge pages if it is large.
pub fn large_vector<T>(count: usize) -> Vec<T> {
    let mut vector = Vec::with_capacity(count);
    prefer_huge_pages(&mut vector);
    vector
}

/// Makes room for `count` more elements. Doubling a large vector would leave tens of megabytes unused,
/// which count against a limit all the same.
#[inline]
pub fn reserve_sparingly<T>(vector: &mut Vec<T>, count: usize) {
    if vector.capacity() - vector.len() < count && (vector.len() + count) * size_of::<T>() > 2 * HUGE_PAGE {
        vector.reserve_exact(count.max(vector.len() / 8));
    }
}

/// Returns freed memory to the system. glibc's allocator would keep much of what a build has used.
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no requirements.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The process's limit on its data (`ulimit -d`), if it has one.
pub fn data_limit() -> Option<usize> {
    limit(libc::RLIMIT_DATA.into())
}

/// The same for the size of a file (`ulimit -f`). Writing past it kills the process.
pub fn file_size_limit() -> Option<usize> {
    limit(libc::RLIMIT_FSIZE.into())
}

fn limit(resource: i64) -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` may be written.
    unsafe { libc::getrlimit(resource.try_into().ok()?, &raw mut limit) };
    usize::try_from(limit.rlim_cur).ok().filter(|_| limit.rlim_cur != libc::RLIM_INFINITY)
}

/// Starts loading both ends of `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_at(value);
}

/// The same for what may be at `start`.
#[inline(always)]
pub fn prefetch_at<T>(start: *const T) {
    let start = start.cast::<u8>();
    for address in [start, start.wrapping_add(size_of::<T>().saturating_sub(1))] {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: x86-64 has SSE, and a prefetch neither faults nor changes memory.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: `prfm` is in the base instruction set, and neither faults nor changes memory.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        let _ = address;
    }
}
