//! A child of `fork` has a copy of its parent's memory and descriptors, and none of its other threads.
//! What those threads held stays held for ever, so the child must leave it alone.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64};

const NO_DESCRIPTOR: i32 = -1;

/// It changes in each child.
static GENERATION: AtomicU64 = AtomicU64::new(0);
static TO_CLOSE: [AtomicI32; 256] = [const { AtomicI32::new(NO_DESCRIPTOR) }; 256];

extern "C" fn enter_child() {
    GENERATION.fetch_add(1, Relaxed);
    for slot in TO_CLOSE.iter().filter(|slot| slot.load(Relaxed) != NO_DESCRIPTOR) {
        // SAFETY: its owner sees that the generation has changed, and does not close it again.
        unsafe { libc::close(slot.swap(NO_DESCRIPTOR, Relaxed)) };
    }
}

/// The present generation, which from now on changes with a fork.
fn watched_generation() -> u64 {
    // A `Once` could itself be inherited half done. A handler that runs twice does no harm.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Acquire) {
        // SAFETY: the handler uses only atomics and `close`, which are safe in any child.
        unsafe { libc::pthread_atfork(None, None, Some(enter_child)) };
        IS_WATCHING.swap(true, AcqRel);
    }
    GENERATION.load(Relaxed)
}

/// A value that starts again from its default in a child. The parent's is leaked there.
pub struct ForkLocal<T> {
    current: AtomicPtr<(u64, T)>,
    /// Any thread may make it, and any may drop it.
    owned: PhantomData<std::sync::Arc<T>>,
}

impl<T> ForkLocal<T> {
    /// It is made when it is first used.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(null_mut()), owned: PhantomData }
    }
}

impl<T: Default> ForkLocal<T> {
    /// This process's value.
    #[inline]
    pub fn get(&self) -> &T {
        let current = self.current.load(Acquire);
        // SAFETY: a value that has been stored is freed only with `self`.
        match unsafe { current.as_ref() } {
            Some((generation, value)) if *generation == GENERATION.load(Relaxed) => value,
            _ => self.replace(current),
        }
    }

    #[cold]
    fn replace(&self, old: *mut (u64, T)) -> &T {
        let new = Box::into_raw(Box::new((watched_generation(), T::default())));
        if self.current.compare_exchange(old, new, AcqRel, Acquire).is_err() {
            // SAFETY: another thread was first, so nobody has seen this one.
            drop(unsafe { Box::from_raw(new) });
        }
        self.get()
    }
}

impl<T> Default for ForkLocal<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for ForkLocal<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: it is null or came from `Box::into_raw`, and nothing borrows it any more.
        unsafe {
            if !current.is_null() && (*current).0 == GENERATION.load(Relaxed) {
                drop(Box::from_raw(current));
            }
        }
    }
}

impl<T> fmt::Debug for ForkLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForkLocal").finish_non_exhaustive()
    }
}

/// A file that is closed in a child. Otherwise the child would hold its `flock` after the parent has died.
pub struct ParentOnlyFile {
    file: std::mem::ManuallyDrop<std::fs::File>,
    slot: Option<&'static AtomicI32>,
    generation: u64,
}

impl ParentOnlyFile {
    /// Takes `file` over.
    pub fn new(file: std::fs::File) -> Self {
        let generation = watched_generation();
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
        let slot = TO_CLOSE
            .iter()
            .find(|it| it.compare_exchange(NO_DESCRIPTOR, descriptor, AcqRel, Relaxed).is_ok());
        Self { file: std::mem::ManuallyDrop::new(file), slot, generation }
    }

    /// `None` in a child.
    pub fn get(&self) -> Option<&std::fs::File> {
        (self.generation == GENERATION.load(Relaxed)).then_some(&self.file)
    }
}

impl Drop for ParentOnlyFile {
    fn drop(&mut self) {
        if self.get().is_some() {
            self.slot.inspect(|slot| _ = slot.swap(NO_DESCRIPTOR, AcqRel));
            // SAFETY: it is not used again.
            unsafe { std::mem::ManuallyDrop::drop(&mut self.file) };
        }
    }
}
