//! System calls, made directly: the C library's wrappers may be interposed, and may cancel the thread.

use core::ffi::{CStr, c_int, c_long};
use core::ops::Deref;
use core::ptr;

/// The smallest page.
pub const PAGE_SIZE: u64 = 4096;

/// Gives the result, or the error's number.
macro_rules! call {
    ($number:ident $(, $argument:expr)*) => {
        $crate::system::checked(libc::syscall(libc::$number $(, $argument as core::ffi::c_long)*))
    };
}
pub(crate) use call;

pub fn checked(result: c_long) -> Result<usize, c_int> {
    if result == -1 { Err(errno()) } else { Ok(result as usize) }
}

fn errno() -> c_int {
    // SAFETY: each thread has one.
    unsafe { *libc::__errno_location() }
}

/// Puts `errno` back when it is dropped.
pub struct KeptErrno(c_int);

impl KeptErrno {
    pub fn new() -> Self {
        Self(errno())
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: each thread has one.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

pub fn thread_id() -> usize {
    // SAFETY: it has no arguments.
    unsafe { call!(SYS_gettid) }.unwrap_or(0)
}

pub fn process_id() -> usize {
    // SAFETY: it has no arguments.
    unsafe { call!(SYS_getpid) }.unwrap_or(0)
}

pub fn sleep(milliseconds: i64) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: milliseconds * 1_000_000 };
    // SAFETY: it only reads the time.
    let _ = unsafe { call!(SYS_ppoll, 0, 0, &raw const time, 0, 0) };
}

/// A set of signals, as the kernel has it.
pub type Signals = u64;

pub fn signal_bit(signal: c_int) -> Signals {
    1 << (signal - 1)
}

/// Blocks exactly these signals, and gives those that were blocked.
pub fn set_blocked(signals: Signals) -> Signals {
    let mut old: Signals = 0;
    // SAFETY: both sets have that size.
    let _ = unsafe {
        call!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const signals, &raw mut old, size_of::<Signals>())
    };
    old
}

/// Whether the page of `address` can be read.
pub fn is_readable(address: u64) -> bool {
    let page = address & !(PAGE_SIZE - 1);
    // SAFETY: the kernel reads a set there before it sees that there is no such operation. Sandboxes allow this call.
    page != 0 && unsafe { call!(SYS_rt_sigprocmask, -1, page, 0, size_of::<Signals>()) } == Err(libc::EINVAL)
}

/// The memory at `address`, if its first and last pages can be read. It is for what lies within one mapping.
pub fn memory(address: u64, size: u64) -> Option<&'static [u8]> {
    let last = address.checked_add(size.checked_sub(1)?)?;
    let is_there = is_readable(address) && (last / PAGE_SIZE == address / PAGE_SIZE || is_readable(last));
    // SAFETY: it is there, and what is loaded stays while a stack is printed.
    is_there.then(|| unsafe {
        core::slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), size as usize)
    })
}

pub fn word(address: u64) -> Option<u64> {
    memory(address, 8)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// The bytes at `address`, up to a NUL or a page that cannot be read.
pub fn c_string(address: u64) -> impl Iterator<Item = u8> {
    let pages = (address / PAGE_SIZE..).map_while(move |page| {
        let start = address.max(page.checked_mul(PAGE_SIZE)?);
        memory(start, PAGE_SIZE - start % PAGE_SIZE)
    });
    pages.flatten().copied().take_while(|&byte| byte != 0)
}

pub struct Descriptor(usize);

impl Descriptor {
    pub fn open(path: &CStr) -> Option<Self> {
        // Opening a FIFO would wait for a writer.
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the path has its NUL.
        unsafe { call!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) }.ok().map(Self)
    }

    /// Gives nothing at the end, or after an error.
    pub fn read<'b>(&self, buffer: &'b mut [u8]) -> &'b [u8] {
        // SAFETY: the buffer has that size.
        let length = unsafe { call!(SYS_read, self.0, buffer.as_mut_ptr(), buffer.len()) };
        &buffer[..length.unwrap_or(0)]
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        let _ = unsafe { call!(SYS_close, self.0) };
    }
}

/// A mapping of our own.
pub struct Map {
    pub address: usize,
    pub size: usize,
}

impl Map {
    pub fn of_file(path: &CStr) -> Option<Self> {
        let file = Descriptor::open(path)?;
        // SAFETY: these change no memory that is in use.
        unsafe {
            let size = call!(SYS_lseek, file.0, 0, libc::SEEK_END).ok()?;
            let address = call!(SYS_mmap, 0, size, libc::PROT_READ, libc::MAP_PRIVATE, file.0, 0).ok()?;
            // A lookup reads a few scattered bytes, which should bring in no huge page and no neighbours from the disk.
            for advice in [libc::MADV_NOHUGEPAGE, libc::MADV_RANDOM] {
                let _ = call!(SYS_madvise, address, size, advice);
            }
            Some(Self { address, size })
        }
    }

    /// Its lowest bytes are a guard, of the largest page's size.
    pub fn stack(size: usize) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: these change no memory that is in use.
        unsafe {
            let address = call!(SYS_mmap, 0, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0).ok()?;
            let _ = call!(SYS_mprotect, address, GUARD_SIZE, libc::PROT_NONE);
            Some(Self { address, size })
        }
    }

    pub fn end(&self) -> usize {
        self.address + self.size
    }
}

pub const GUARD_SIZE: usize = 64 << 10;

impl Deref for Map {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: it is mapped until it is dropped.
        unsafe { core::slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.size) }
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing borrows from it any more.
        let _ = unsafe { call!(SYS_munmap, self.address, self.size) };
    }
}
