//! Catches fatal signals, has the stack printed, and lets the program die as it would have.

use crate::machine::{interrupted, on_stack};
use crate::output::{Output, Sink};
use crate::places::Places;
use crate::report::{self, STACK_SIZE, Start};
use crate::system::{
    GUARD_SIZE, KeptErrno, Signals, call, process_id, set_blocked, signal_bit, sleep, thread_id,
};
use crate::threads::{SIGNAL_STACK_SIZE, prepare_this_thread};
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_int, c_void};
use core::fmt::Write;
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use libc::{
    SIG_DFL, SIG_IGN, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, siginfo_t, ucontext_t,
};
use symidx_reader::Text;

const SIGNALS: [(c_int, &str); 7] = [
    (SIGSEGV, "SIGSEGV"),
    (SIGBUS, "SIGBUS"),
    (SIGILL, "SIGILL"),
    (SIGFPE, "SIGFPE"),
    (SIGABRT, "SIGABRT"),
    (SIGTRAP, "SIGTRAP"),
    (SIGSYS, "SIGSYS"),
];

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// Each installation has its own, since a handler that came between two may pass the signal back to the first.
const HANDLERS: [Handler; 4] = [on_signal::<0>, on_signal::<1>, on_signal::<2>, on_signal::<3>];
/// How long a thread waits for the reports of others, in milliseconds.
const MAX_WAIT: usize = 10_000;
const SI_KERNEL: c_int = 0x80;

/// What a signal did before one installation.
struct Earlier {
    handler: AtomicUsize,
    flags: AtomicUsize,
    blocked: AtomicU64,
    /// Once that handler has had the signal and the program has lived on, it may well deal with the next one too.
    has_run: AtomicBool,
}

static EARLIER: [[Earlier; HANDLERS.len()]; SIGNALS.len()] =
    [const { [const { Earlier::new() }; HANDLERS.len()] }; SIGNALS.len()];
static INSTALLED: [AtomicUsize; SIGNALS.len()] = [const { AtomicUsize::new(0) }; SIGNALS.len()];

impl Earlier {
    const fn new() -> Self {
        Self {
            handler: AtomicUsize::new(SIG_DFL),
            flags: AtomicUsize::new(0),
            blocked: AtomicU64::new(0),
            has_run: AtomicBool::new(false),
        }
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the call only writes it.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action
    }
}

fn set_action(signal: c_int, handler: usize) -> bool {
    // SAFETY: the handler does only what a handler may.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, null_mut()) == 0
    }
}

/// The kernel's part of a set.
fn signals_in(set: &libc::sigset_t) -> Signals {
    // SAFETY: the C library's starts with it.
    unsafe { (&raw const *set).cast::<Signals>().read() }
}

pub fn install() -> bool {
    Places::note();
    let mut is_whole = prepare_this_thread();
    for (position, &(signal, _)) in SIGNALS.iter().enumerate() {
        let old = action_of(signal);
        // A program that is run from this one inherits what is ignored, and not what is caught.
        if HANDLERS.iter().any(|&own| own as usize == old.sa_sigaction)
            || old.sa_sigaction == SIG_IGN && !is_fault(signal)
        {
            continue;
        }
        let level = INSTALLED[position].fetch_add(1, SeqCst);
        let Some(earlier) = EARLIER[position].get(level) else { return false };
        earlier.handler.store(old.sa_sigaction, SeqCst);
        earlier.flags.store(old.sa_flags as usize, SeqCst);
        earlier.blocked.store(signals_in(&old.sa_mask), SeqCst);
        is_whole &= set_action(signal, HANDLERS[level] as usize);
    }
    is_whole
}

/// Whether an instruction that raises it is tried again when the handler returns.
fn is_fault(signal: c_int) -> bool {
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE].contains(&signal)
}

unsafe extern "C" fn on_signal<const LEVEL: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    let Some(position) = SIGNALS.iter().position(|it| it.0 == signal) else { return };
    let earlier = &EARLIER[position][LEVEL];
    let errno = KeptErrno::new();
    // A later handler may call this one with fewer signals blocked, or with no more than the number.
    let blocked = set_blocked(!0);
    // SAFETY: the kernel gives both.
    let (details, state) = unsafe { (info.as_ref(), context.cast::<ucontext_t>().as_ref()) };
    let crash = details.zip(state).map(|(info, context)| Crash { name: SIGNALS[position].1, info, context });
    let code = details.map_or(0, |it| it.si_code);
    let report = || crash.iter().for_each(Crash::report);

    let handler = earlier.handler.load(SeqCst);
    if handler == SIG_DFL || handler == SIG_IGN && code > 0 {
        report();
        die(signal, info, code);
    } else if handler != SIG_IGN {
        let is_trusted = earlier.has_run.swap(true, SeqCst);
        if !is_trusted {
            report();
        }
        let flags = earlier.flags.load(SeqCst) as c_int;
        if flags & libc::SA_RESETHAND != 0 {
            set_action(signal, SIG_DFL);
        }
        let own = if flags & libc::SA_NODEFER == 0 { signal_bit(signal) } else { 0 };
        set_blocked(
            state.map_or(blocked, |it| signals_in(&it.uc_sigmask)) | earlier.blocked.load(SeqCst) | own,
        );
        drop(errno);
        // SAFETY: the program gave it as a handler. One that takes only the number ignores the rest.
        unsafe { transmute::<usize, Handler>(handler)(signal, info, context) };
        let _errno = KeptErrno::new();
        set_blocked(!0);
        if is_trusted && action_of(signal).sa_sigaction == SIG_DFL {
            report();
        }
    }
    set_blocked(blocked);
}

/// Has the signal come again once the handler has returned, so that a core shows the program as it was.
fn die(signal: c_int, info: *mut siginfo_t, code: c_int) {
    const BUS_MCEERR_AO: c_int = 5;
    const SEGV_MTEAERR: c_int = 8;
    set_action(signal, SIG_DFL);
    let is_late = [(SIGBUS, BUS_MCEERR_AO), (SIGSEGV, SEGV_MTEAERR)].contains(&(signal, code));
    // A fault recurs by itself, and only then does the kernel log it.
    if is_fault(signal) && (1..SI_KERNEL).contains(&code) && !is_late {
        return;
    }
    let (process, thread) = (process_id(), thread_id());
    // SAFETY: the kernel checks the pointer.
    let _ = unsafe {
        call!(SYS_rt_tgsigqueueinfo, process, thread, signal, info)
            .or_else(|_| call!(SYS_tgkill, process, thread, signal))
    };
}

struct Crash<'a> {
    name: &'static str,
    info: &'a siginfo_t,
    context: &'a ucontext_t,
}

#[repr(align(16))]
struct Stack(UnsafeCell<[u8; STACK_SIZE]>);

// SAFETY: threads take turns.
unsafe impl Sync for Stack {}

/// It is there even if the program has run out of memory.
static STACK: Stack = Stack(UnsafeCell::new([0; STACK_SIZE]));
/// How many reports have been asked for, and how many have been written.
static ASKED: AtomicUsize = AtomicUsize::new(0);
static WRITTEN: AtomicUsize = AtomicUsize::new(0);
/// Of the last report: its thread, the interrupted program counter and stack pointer, and where its handler's frame was.
static LAST: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

fn wait_until(is_ready: impl Fn() -> bool) -> bool {
    (0..MAX_WAIT).any(|_| is_ready() || (sleep(1), false).1)
}

impl Crash<'_> {
    /// Threads that crash together write one after another, and none goes on until all have.
    fn report(&self) {
        let registers = interrupted(self.context);
        let own = [
            thread_id() as u64,
            registers.program_counter(),
            registers.stack_pointer(),
            (&raw const *self.context).addr() as u64,
        ];
        let last = LAST.each_ref().map(|it| it.load(SeqCst));
        // An earlier handler has passed the signal back, or has called `abort`.
        let is_nested = (1..(SIGNAL_STACK_SIZE - GUARD_SIZE) as u64).contains(&last[3].wrapping_sub(own[2]));
        if own[0] == last[0] && (own[1..3] == last[1..3] || is_nested) {
            return;
        }
        let turn = ASKED.fetch_add(1, SeqCst);
        let is_first = turn == WRITTEN.load(SeqCst);
        if !wait_until(|| WRITTEN.load(SeqCst) == turn) {
            return;
        }
        LAST.iter().zip(own).for_each(|(slot, value)| slot.store(value, SeqCst));
        // SAFETY: it is this thread's turn, and all signals are blocked.
        unsafe { on_stack(STACK.0.get().expose_provenance() + STACK_SIZE, &mut || self.write()) };
        WRITTEN.fetch_add(1, SeqCst);
        wait_until(|| WRITTEN.load(SeqCst) == ASKED.load(SeqCst));
        // The first is the one that a core should blame.
        if !is_first {
            sleep(100);
        }
    }

    fn write(&self) {
        let siginfo_t { si_signo: signal, si_code: code, .. } = *self.info;
        let has_address = [SIGSEGV, SIGBUS].contains(&signal) && (1..SI_KERNEL).contains(&code);
        let mut name = [0u8; 16];
        // SAFETY: the code says which fields there are, and a name has 16 bytes.
        let (fault, sender) = unsafe {
            let _ = call!(SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr());
            (
                has_address.then(|| self.info.si_addr().addr() as u64),
                (code <= 0).then(|| self.info.si_pid() as usize),
            )
        };
        let name = Text::from(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes());
        let out = &mut Output::new(Sink::Descriptor(libc::STDERR_FILENO));
        let _ = write!(out, "symidx-crash: {}", self.name);
        let _ = fault.map(|address| write!(out, " at address {address:#x}"));
        let _ = sender.filter(|&it| it != process_id()).map(|sender| write!(out, " from process {sender}"));
        let _ = write!(out, " in thread {} ({name}) of process {}", thread_id(), process_id());
        out.end_line();
        report::write(out, Start::Signal(interrupted(self.context), fault));
    }
}
