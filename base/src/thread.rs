//! Threads that can be started in the child of a `fork`.
//!
//! The standard library's take a global lock as they start and end, which a child may inherit locked.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

/// As the standard library's. The C library's default is four times that, and counts against `ulimit -d`.
const STACK_SIZE: usize = 2 << 20;

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

/// How work in the background shares the processors and the disk with all else on the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[non_exhaustive]
pub enum Priority {
    /// Nice 5, which gets a quarter of a core that another thread keeps busy.
    #[default]
    Low,
    /// That of the thread that asked.
    Normal,
    /// Nice 19, which gets a seventieth of it.
    Lowest,
}

impl Priority {
    /// Gives it to this thread, and so to what that starts, unless its own is lower. A sandbox may refuse.
    pub fn adopt(self) {
        const IOPRIO_WHO_PROCESS: libc::c_long = 1;
        const BEST_EFFORT: libc::c_int = 2 << 13;
        let (nice, disk) = match self {
            Self::Normal => return,
            Self::Low => (5, 5),
            Self::Lowest => (19, 7),
        };
        // SAFETY: each call gets plain numbers. On Linux, both settings are a thread's own.
        #[cfg(target_os = "linux")]
        unsafe {
            if libc::getpriority(libc::PRIO_PROCESS, 0) < nice {
                libc::setpriority(libc::PRIO_PROCESS, 0, nice);
                libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, BEST_EFFORT | disk);
            }
        }
    }
}

/// A running thread. Dropping this lets it run on.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Runs `work` on a new thread, whose `name` has at most 15 bytes. A panic ends only that thread.
    pub fn start(name: &'static CStr, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        // SAFETY: `work` borrows nothing.
        unsafe { Self::start_borrowing(name, work) }
    }

    /// # Safety
    /// The thread must be joined before anything that `work` borrows is gone.
    unsafe fn start_borrowing(name: &'static CStr, work: impl FnOnce() + Send) -> io::Result<Self> {
        extern "C" fn enter(work: *mut c_void) -> *mut c_void {
            // SAFETY: it is the box from below, which nothing else uses.
            let work = unsafe { Box::from_raw(work.cast::<Work<'_>>()) };
            let _ = catch_unwind(AssertUnwindSafe(work));
            null_mut()
        }
        let named = move || {
            // SAFETY: the name ends with a NUL.
            #[cfg(target_os = "linux")]
            unsafe {
                libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            }
            work();
        };
        let work: *mut Work<'_> = Box::into_raw(Box::new(Box::new(named)));
        let mut settings = MaybeUninit::uninit();
        let mut thread = MaybeUninit::uninit();
        // SAFETY: each value is initialized before it is read, and `work` is freed here only if no thread has it.
        unsafe {
            libc::pthread_attr_init(settings.as_mut_ptr());
            libc::pthread_attr_setstacksize(settings.as_mut_ptr(), STACK_SIZE);
            let error = libc::pthread_create(thread.as_mut_ptr(), settings.as_ptr(), enter, work.cast());
            libc::pthread_attr_destroy(settings.as_mut_ptr());
            if error != 0 {
                drop(Box::from_raw(work));
                return Err(io::Error::from_raw_os_error(error));
            }
            Ok(Self(thread.assume_init()))
        }
    }

    /// Waits for it to end.
    pub fn join(self) {
        // SAFETY: it has been neither joined nor detached, and is forgotten below.
        unsafe { libc::pthread_join(self.0, null_mut()) };
        std::mem::forget(self);
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: it has been neither joined nor detached.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// Runs `work` on another thread while this one sleeps, or on this one if none can be started.
pub fn run_elsewhere<T: Send>(name: &'static CStr, work: impl FnOnce() -> T + Send) -> T {
    let mut work = Some(work);
    let mut outcome = None;
    let run = || outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
    // SAFETY: it is joined at once.
    if let Ok(thread) = unsafe { Thread::start_borrowing(name, run) } {
        thread.join();
    }
    match outcome {
        Some(outcome) => outcome.unwrap_or_else(|panic| resume_unwind(panic)),
        None => work.expect("no thread took it")(),
    }
}
