//! Maps a file that somebody may cut or overwrite while it is read.
//!
//! Reading past a mapped file's end raises `SIGBUS`, which would end an agent. So while any file is mapped here, a handler
//! puts zeros in place of what is gone, and passes every other fault on. The reader then asks whether the file has changed.

#![allow(unsafe_code)]

use crate::fork::ForkLocal;
use crate::sync::lock;
use libc::{SIGBUS, c_int, c_void, sigaction, siginfo_t};
use memmap2::{Mmap, MmapOptions};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::SystemTime;

/// The addresses of one mapping. The handler can take no lock, so slots are reused and never freed.
#[derive(Debug, Default)]
struct Slot {
    start: AtomicUsize,
    /// 0 while it is free.
    size: AtomicUsize,
    is_taken: AtomicBool,
    has_faulted: AtomicBool,
    next: AtomicPtr<Slot>,
}

static SLOTS: AtomicPtr<Slot> = AtomicPtr::new(null_mut());
/// The action that was there before. It is never freed either.
static PREVIOUS: AtomicPtr<sigaction> = AtomicPtr::new(null_mut());
static MAPPED_COUNT: ForkLocal<Mutex<usize>> = ForkLocal::new();

/// A mapped part of a file, in which what is cut off reads as zeros.
#[derive(Debug, derive_more::Deref)]
pub struct GuardedMap {
    #[deref]
    map: Mmap,
    slot: &'static Slot,
}

/// A mapped file, which is kept open to tell whether it has changed.
#[derive(Debug, derive_more::Deref)]
pub struct MappedFile {
    #[deref(forward)]
    map: GuardedMap,
    file: File,
    version: (u64, SystemTime),
}

/// Linking or removing a file changes its ctime, and not its contents.
fn version_of(file: &File) -> io::Result<(u64, SystemTime)> {
    let found = file.metadata()?;
    Ok((found.len(), found.modified()?))
}

impl MappedFile {
    /// Maps all of `file`, which is not empty.
    pub fn new(file: &File) -> io::Result<Self> {
        let file = file.try_clone()?;
        let version = version_of(&file)?;
        Ok(Self { map: GuardedMap::new(&file, 0..version.0)?, file, version })
    }

    /// Whether what was read may not be what the file held when it was mapped.
    pub fn has_changed(&self) -> bool {
        self.map.slot.has_faulted.load(SeqCst) || version_of(&self.file).is_ok_and(|now| now != self.version)
    }
}

impl GuardedMap {
    /// Maps the bytes of `file` that have these offsets.
    pub fn new(file: &File, part: Range<u64>) -> io::Result<Self> {
        let size = usize::try_from(part.end - part.start).map_err(io::Error::other)?;
        // SAFETY: its readers check every bound.
        let map = unsafe { MmapOptions::new().offset(part.start).len(size).map(file) }?;
        let slot = take_slot();
        slot.has_faulted.store(false, SeqCst);
        slot.start.store(map.as_ptr().addr(), SeqCst);
        slot.size.store(map.len(), SeqCst);
        let mut count = lock(MAPPED_COUNT.get());
        *count += 1;
        install_handler();
        Ok(Self { map, slot })
    }
}

impl AsRef<[u8]> for GuardedMap {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for GuardedMap {
    fn drop(&mut self) {
        self.slot.size.store(0, SeqCst);
        self.slot.is_taken.store(false, SeqCst);
        let mut count = lock(MAPPED_COUNT.get());
        *count = count.saturating_sub(1);
        if *count == 0 && is_ours(&current_action()) {
            // SAFETY: it is the action that the kernel gave.
            unsafe { sigaction(SIGBUS, PREVIOUS.load(SeqCst), null_mut()) };
        }
    }
}

fn slots() -> impl Iterator<Item = &'static Slot> {
    // SAFETY: each pointer is null, or leads to a slot that is never freed.
    let follow = |link: &AtomicPtr<Slot>| unsafe { link.load(SeqCst).as_ref() };
    std::iter::successors(follow(&SLOTS), move |slot| follow(&slot.next))
}

fn take_slot() -> &'static Slot {
    slots().find(|slot| !slot.is_taken.swap(true, SeqCst)).unwrap_or_else(|| {
        let new: &'static Slot = Box::leak(Box::new(Slot { is_taken: true.into(), ..Slot::default() }));
        let _ = SLOTS.fetch_update(SeqCst, SeqCst, |first| {
            new.next.store(first, SeqCst);
            Some(std::ptr::from_ref(new).cast_mut())
        });
        new
    })
}

fn current_action() -> sigaction {
    // SAFETY: zeros are a valid action, and the call only writes to it.
    unsafe {
        let mut action = std::mem::zeroed();
        sigaction(SIGBUS, null(), &mut action);
        action
    }
}

fn handler() -> usize {
    on_fault as extern "C" fn(_, _, _) as usize
}

fn is_ours(action: &sigaction) -> bool {
    action.sa_sigaction == handler()
}

fn install_handler() {
    let mut action = current_action();
    if is_ours(&action) {
        return;
    }
    // SAFETY: as for the slots.
    let known = unsafe { PREVIOUS.load(SeqCst).as_ref() };
    if known.is_none_or(|it| (it.sa_sigaction, it.sa_flags) != (action.sa_sigaction, action.sa_flags)) {
        PREVIOUS.store(Box::into_raw(Box::new(action)), SeqCst);
    }
    action.sa_sigaction = handler();
    // Go's threads have too little stack for a handler.
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
    // SAFETY: the handler does only what a handler may.
    unsafe { sigaction(SIGBUS, &action, null_mut()) };
}

extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel fills `info`. Only the pages of a live mapping of ours are replaced.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let address = (*info).si_addr().addr();
        let has_address = |slot: &&Slot| {
            let size = slot.size.load(SeqCst);
            address.wrapping_sub(slot.start.load(SeqCst)) < size
        };
        if let Some(slot) = slots().find(has_address).filter(|_| is_fault) {
            slot.has_faulted.store(true, SeqCst);
            let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
            let size = slot.start.load(SeqCst) + slot.size.load(SeqCst) - page;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if libc::mmap(page as *mut c_void, size, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED {
                return;
            }
        }
        // The fault comes again as soon as this returns. A handler that was installed over ours may have called it.
        if is_ours(&current_action()) {
            let previous = &*PREVIOUS.load(SeqCst);
            match previous.sa_sigaction {
                libc::SIG_DFL | libc::SIG_IGN => {}
                other if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                    let other: extern "C" fn(c_int, *mut siginfo_t, *mut c_void) = std::mem::transmute(other);
                    return other(signal, info, context);
                }
                other => return std::mem::transmute::<usize, extern "C" fn(c_int)>(other)(signal),
            }
            if previous.sa_sigaction == libc::SIG_IGN && !is_fault {
                return;
            }
        }
        libc::signal(SIGBUS, libc::SIG_DFL);
        libc::raise(SIGBUS);
    }
}

#[cfg(test)]
mod tests {
    use super::{MappedFile, current_action, is_ours};
    use std::io::Write;

    #[test]
    fn a_file_that_is_cut_reads_as_zeros_and_says_so() {
        let before = current_action().sa_sigaction;
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[1; 1 << 18]).unwrap();
        let mapped = MappedFile::new(&file).unwrap();
        assert!(!mapped.has_changed() && is_ours(&current_action()));
        file.set_len(1 << 16).unwrap();
        assert_eq!(mapped.iter().map(|&byte| usize::from(byte)).sum::<usize>(), 1 << 16);
        assert!(mapped.has_changed());
        drop(mapped);
        assert_eq!(current_action().sa_sigaction, before);
    }
}
