//! Gives each thread a stack for signals, without which no handler runs after its own has overflowed.

use crate::system::{GUARD_SIZE, Map, call};
use core::ffi::c_void;
use core::mem::{forget, zeroed};
use core::ptr::{self, null, null_mut};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

/// The program's other handlers may run on it too. Only what is used takes memory.
pub const SIGNAL_STACK_SIZE: usize = GUARD_SIZE + (256 << 10);

/// Rust gives its threads less, which is too little for a handler that aborts and for ours inside it.
const MIN_SIGNAL_STACK_SIZE: usize = 32 << 10;

/// Sets the thread's stack for signals, and gives the former one. A sanitizer's `sigaltstack` fails in a thread that it has yet to see.
unsafe fn exchange(new: *const libc::stack_t) -> Option<libc::stack_t> {
    // SAFETY: the call only writes `old`.
    unsafe {
        let mut old: libc::stack_t = zeroed();
        call!(SYS_sigaltstack, new, &raw mut old).ok().map(|_| old)
    }
}

fn current() -> Option<libc::stack_t> {
    // SAFETY: it sets none.
    unsafe { exchange(null()) }.filter(|it| it.ss_flags & libc::SS_DISABLE == 0)
}

fn is_prepared() -> bool {
    current().is_some_and(|it| it.ss_size >= MIN_SIGNAL_STACK_SIZE)
}

/// Gives the calling thread one, unless it has one that is large enough.
pub fn prepare_this_thread() -> bool {
    is_prepared() || Map::stack(SIGNAL_STACK_SIZE).map(adopt).is_some()
}

fn adopt(map: Map) {
    let start = ptr::with_exposed_provenance_mut(map.address + GUARD_SIZE);
    let stack = libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: map.size - GUARD_SIZE };
    // SAFETY: it stays mapped until the thread ends.
    unsafe {
        if !is_prepared() && exchange(&raw const stack).is_some() {
            key().inspect(|&key| _ = libc::pthread_setspecific(key, start));
            forget(map);
        }
    }
}

/// The key whose destructor frees a thread's stack.
fn key() -> Option<libc::pthread_key_t> {
    /// The key plus one.
    static KEY: AtomicU32 = AtomicU32::new(0);
    unsafe extern "C" fn release(start: *mut c_void) {
        let disabled =
            libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: libc::SIGSTKSZ };
        // SAFETY: it is unmapped only once the kernel has let go of it.
        if current().is_none_or(|it| it.ss_sp != start) || unsafe { exchange(&raw const disabled) }.is_some()
        {
            drop(Map { address: start.addr() - GUARD_SIZE, size: SIGNAL_STACK_SIZE });
        }
    }
    let mut key = 0;
    // SAFETY: a key that lost the race has never been used.
    unsafe {
        if KEY.load(SeqCst) == 0
            && libc::pthread_key_create(&mut key, Some(release)) == 0
            && KEY.compare_exchange(0, key + 1, SeqCst, SeqCst).is_err()
        {
            libc::pthread_key_delete(key);
        }
    }
    KEY.load(SeqCst).checked_sub(1)
}

#[cfg(target_env = "gnu")]
mod creation {
    use super::{Map, SIGNAL_STACK_SIZE, adopt, c_void, forget, ptr};
    use crate::machine::{jump_to_result_of, weak};
    use core::ffi::c_int;
    use core::sync::atomic::AtomicUsize;
    use core::sync::atomic::Ordering::Relaxed;
    use libc::{pthread_attr_t, pthread_t};

    type Create = unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, usize, *mut c_void) -> c_int;

    /// What a thread is to run. It waits at the top of that thread's stack for signals.
    #[repr(C)]
    struct Job {
        function: usize,
        argument: *mut c_void,
    }

    /// Where the file that holds `address` is loaded.
    fn file_of(address: usize) -> *mut c_void {
        // SAFETY: the call only writes `info`.
        unsafe {
            let mut info: libc::Dl_info = core::mem::zeroed();
            libc::dladdr(ptr::without_provenance(address), &mut info);
            info.dli_fbase
        }
    }

    /// The function that ours stands in front of: a sanitizer's, or the C library's.
    fn next_create() -> Option<Create> {
        static FOUND: AtomicUsize = AtomicUsize::new(0);
        if FOUND.load(Relaxed) == 0 {
            // A static C library has its own name for it, and this function brings that in.
            core::hint::black_box(libc::timer_create as unsafe extern "C" fn(_, _, _) -> _);
            // A sanitizer in another file stands in front of ours, or is the next one.
            let sanitizer = Some(weak!("__interceptor_pthread_create"))
                .filter(|&it| it != 0 && file_of(it) == file_of((&raw const FOUND).addr()));
            let linked = sanitizer.or(Some(weak!("__pthread_create")).filter(|&it| it != 0));
            // SAFETY: the name has its NUL.
            let loaded =
                || unsafe { libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()) }.expose_provenance();
            FOUND.store(linked.unwrap_or_else(loaded), Relaxed);
        }
        // SAFETY: it is null, or a function of that type.
        unsafe {
            core::mem::transmute::<*const (), Option<Create>>(ptr::with_exposed_provenance(
                FOUND.load(Relaxed),
            ))
        }
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn pthread_create(
        thread: *mut pthread_t,
        attributes: *const pthread_attr_t,
        function: usize,
        argument: *mut c_void,
    ) -> c_int {
        let Some(create) = next_create() else { return libc::ENOSYS };
        // SAFETY: the arguments are the caller's. The new thread owns the mapping, if there is a new thread.
        unsafe {
            let Some(map) = Map::stack(SIGNAL_STACK_SIZE) else {
                return create(thread, attributes, function, argument);
            };
            let job = ptr::with_exposed_provenance_mut::<Job>(map.end()).sub(1);
            job.write(Job { function, argument });
            let error = create(thread, attributes, start as unsafe extern "C" fn(_) as usize, job.cast());
            if error == 0 {
                forget(map);
            }
            error
        }
    }

    /// It leaves no frame behind, for a debugger to show or for `pthread_exit` to unwind.
    #[unsafe(naked)]
    unsafe extern "C" fn start(job: *mut Job) {
        unsafe extern "C" fn prepare(job: *mut Job) -> Job {
            // SAFETY: `pthread_create` wrote it.
            let taken = unsafe { job.read() };
            adopt(Map {
                address: job.addr() + size_of::<Job>() - SIGNAL_STACK_SIZE,
                size: SIGNAL_STACK_SIZE,
            });
            taken
        }
        jump_to_result_of!(prepare)
    }
}
