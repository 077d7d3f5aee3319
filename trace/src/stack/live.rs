//! A running process's threads.
//!
//! A thread that sleeps in a system call is not disturbed, since `/proc` has enough of its registers for most stacks.
//! Any other is stopped alone, while its stack is copied.

#![allow(unsafe_code)]

use super::naming::Namer;
use super::report::Thread;
use super::walk::RED_ZONE;
use super::walk::{Cut, Walk, registers_of, walk};
use std::cell::OnceCell;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use symidx_base::text::parse_hex;
use symidx_reader::unwind::Architecture;
use symidx_symbolizer::process::Mappings;
use symidx_symbolizer::{Error, OpenOptions, Reason, Registers, Space, StackCopy, Symbolizer, Target};

/// How much of a stack is copied at first, and if that was too little. Rules may point a little below its pointer.
const FIRST_COPY_SIZE: u64 = 64 << 10;
const MAX_COPY_SIZE: u64 = 64 << 20;
/// How often one thread is stopped at most, since a walk may lead to another stack.
const MAX_STOPS: usize = 4;
const MAX_WAIT: Duration = Duration::from_secs(1);

/// A thread at one moment.
struct Capture {
    registers: Registers,
    copies: Vec<(u64, Vec<u8>)>,
}

struct Process<'a> {
    pid: u32,
    architecture: Architecture,
    mappings: &'a Mappings,
    memory: File,
}

pub fn read(symbolizer: &Symbolizer, pid: u32, namer: &mut Namer) -> Result<Vec<Thread>, Error> {
    if pid == std::process::id() {
        return Err(Error::Unsuitable("a process cannot stop its own threads; ask from another".into()));
    }
    let space = symbolizer.open(&Target::Process(pid), &OpenOptions::default())?;
    let gone = || Reason::ProcessExited.because(format_args!("process {pid} does not exist, or has exited"));
    let mappings = space.mappings().ok_or_else(|| space.unavailable().cloned().unwrap_or_else(gone))?;
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).map_err(|_| gone())?;
    let mut tids =
        Vec::<u32>::from_iter(tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok()));
    tids.sort_by_key(|&tid| (tid != pid, tid));
    let process = Process::open(pid, &tids, mappings)?;
    let walked = Vec::from_iter(tids.iter().filter_map(|&tid| process.read_thread(tid, &space)));
    if walked.is_empty() {
        return Err(gone().into());
    }

    let kernel = OnceCell::new();
    let kernel =
        || kernel.get_or_init(|| symbolizer.open(&Target::Kernel, &OpenOptions::default()).ok()).as_ref();
    let name = |(mut thread, in_kernel, walk): (Thread, String, Walk)| {
        for text in
            in_kernel.lines().filter_map(|line| Some(line.split_once("] ")?.1)).filter(|it| it.contains('+'))
        {
            thread.stack.push(namer.kernel_frame(text, kernel)?);
        }
        let explain = |address| {
            format!("it goes on at {address:#x}, which cannot be read, so it may have been overwritten")
        };
        namer.add(&mut thread, &space, walk, explain).map(|()| thread)
    };
    walked.into_iter().map(name).collect()
}

impl<'a> Process<'a> {
    fn open(pid: u32, tids: &[u32], mappings: &'a Mappings) -> Result<Self, Error> {
        // The main thread may have ended before the others.
        let alive = tids.iter().find(|tid| fs::read_link(format!("/proc/{tid}/exe")).is_ok()).unwrap_or(&pid);
        let memory = File::open(format!("/proc/{alive}/mem")).map_err(|error| {
            Reason::PermissionDenied.because(format_args!("the memory of process {pid} cannot be read: {error}; run as root, or see kernel.yama.ptrace_scope"))
        })?;
        let mut header = [0; 5];
        let is_32_bit =
            File::open(format!("/proc/{alive}/exe")).and_then(|it| it.read_exact_at(&mut header, 0)).is_ok()
                && header[4] == 1;
        let unsuitable = || {
            Error::Unsuitable(format!(
                "process {pid} is not of x86-64 or arm64, so its stacks cannot be walked"
            ))
        };
        let architecture = Architecture::NATIVE.filter(|_| !is_32_bit).ok_or_else(unsuitable)?;
        Ok(Self { pid, architecture, mappings, memory })
    }

    fn text_of(&self, tid: u32, name: &str) -> Option<String> {
        fs::read(format!("/proc/{}/task/{tid}/{name}", self.pid))
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    /// The thread, its stack in the kernel and its own. `None` if it has ended.
    fn read_thread(&self, tid: u32, space: &Space) -> Option<(Thread, String, Walk)> {
        let name = self.text_of(tid, "comm")?.strip_suffix('\n').map(String::from);
        let walk_in = |Capture { registers, copies }: &Capture| {
            let copies = || copies.iter().map(|(address, bytes)| StackCopy { address: *address, bytes });
            walk(space, *registers, |address| copies().find_map(|copy| copy.word(address)))
        };
        let (in_kernel, asleep) = self.capture_asleep(tid).unzip();
        let (mut best, mut more) = (asleep.as_ref().map(walk_in), Vec::new());
        for _ in 0..MAX_STOPS {
            match &best {
                Some(Walk { stop: None, .. }) => break,
                Some(Walk { stop: Some(Cut::Memory(address)), .. }) => {
                    more.extend(self.stretch_at(*address, MAX_COPY_SIZE))
                }
                _ => {}
            }
            match self.capture_stopped(tid, &more) {
                Ok(capture) => best = Some(walk_in(&capture)),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return None,
                Err(error) => {
                    best.get_or_insert_default().stop = Some(Cut::Other(self.why_not_stopped(tid, &error)?));
                    break;
                }
            }
            let is_readable = |address| {
                self.mappings.at(address).is_some()
                    && !more.iter().any(|it: &Range<u64>| it.contains(&address))
            };
            if !matches!(best, Some(Walk { stop: Some(Cut::Memory(address)), .. }) if is_readable(address)) {
                break;
            }
        }
        Some((Thread { tid, name, ..Thread::default() }, in_kernel.unwrap_or_default(), best?))
    }

    /// `None` if it has ended.
    fn why_not_stopped(&self, tid: u32, error: &io::Error) -> Option<String> {
        let status = self
            .text_of(tid, "status")
            .filter(|status| !status.contains("State:\tZ") && !status.contains("State:\tX"))?;
        let tracer =
            status.lines().find_map(|line| line.strip_prefix("TracerPid:\t")).filter(|&it| it != "0");
        Some(match (error.kind(), tracer) {
            (io::ErrorKind::TimedOut, _) => "the thread cannot be stopped until the kernel lets it go".into(),
            (_, Some(tracer)) => format!("the thread cannot be stopped while process {tracer} traces it"),
            _ => format!("the thread cannot be stopped: {error}"),
        })
    }

    /// Up to `size` bytes from just below `address`, within one mapping. After an overflow, that is the next one.
    fn stretch_at(&self, address: u64, size: u64) -> Option<Range<u64>> {
        let range = &self.mappings.from(address).next()?.range;
        // The main thread's stack may have grown since the mappings were read.
        let start =
            address.saturating_sub(RED_ZONE).max(if range.contains(&address) { range.start } else { 0 });
        Some(start..range.end.min(start.saturating_add(size)))
    }

    fn copy(&self, registers: Registers, more: &[Range<u64>]) -> Capture {
        let read = |stretch: Range<u64>| {
            let mut bytes = vec![0; (stretch.end - stretch.start) as usize];
            let size = self.memory.read_at(&mut bytes, stretch.start).unwrap_or(0);
            bytes.truncate(size);
            (stretch.start, bytes)
        };
        // A walk that needed more may need all that lies between, if the thread has moved on.
        let size = if more.is_empty() { FIRST_COPY_SIZE } else { MAX_COPY_SIZE };
        let own = self.stretch_at(registers.stack_pointer(), size);
        let others =
            more.iter().filter(|it| own.as_ref().is_none_or(|own| it.start < own.start || own.end < it.end));
        Capture { registers, copies: own.iter().chain(others).cloned().map(read).collect() }
    }

    /// Its stack in the kernel too, if that may be read. `None` unless it slept throughout.
    fn capture_asleep(&self, tid: u32) -> Option<(String, Capture)> {
        let switches = || {
            Some(String::from_iter(
                self.text_of(tid, "status")?.lines().filter(|it| it.contains("ctxt_switches")),
            ))
        };
        let (before, call) = (switches()?, self.text_of(tid, "syscall")?);
        let mut last = call.split_whitespace().rev().map(parse_hex);
        let (pc, sp) = last.next()?.zip(last.next()?).filter(|&(pc, _)| pc != 0)?;
        let in_kernel = self.text_of(tid, "stack").unwrap_or_default();
        let capture = self.copy(Registers::at(self.architecture, pc, sp), &[]);
        (self.text_of(tid, "syscall")? == call && switches()? == before).then_some((in_kernel, capture))
    }

    /// The tracer is a thread of its own, whose end lets go of a thread that never came to a stop.
    fn capture_stopped(&self, tid: u32, more: &[Range<u64>]) -> io::Result<Capture> {
        symidx_base::thread::run_elsewhere(c"symidx-tracer", || {
            let stopped = Stopped::new(tid as libc::pid_t)?;
            Ok(self.copy(stopped.registers(self.architecture)?, more))
        })
    }
}

/// A thread that runs on when this is dropped, or when this process ends.
struct Stopped {
    tid: libc::pid_t,
    /// The one that it was about to get.
    signal: libc::c_int,
}

/// # Safety
/// `address` and `data` are what `request` takes.
unsafe fn ptrace(request: libc::c_long, tid: libc::pid_t, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: as this function requires.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, libc::c_long::from(tid), address, data) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Stopped {
    fn new(tid: libc::pid_t) -> io::Result<Self> {
        let started = Instant::now();
        // SAFETY: neither request takes anything, zeros are a `siginfo_t`, and that may be written.
        unsafe {
            ptrace(libc::PTRACE_SEIZE.into(), tid, 0, 0)?;
            ptrace(libc::PTRACE_INTERRUPT.into(), tid, 0, 0)?;
            loop {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                // Taking the report would also take a signal from the thread, which would be lost if this process died.
                let flags = libc::WSTOPPED | libc::WEXITED | libc::__WALL | libc::WNOHANG | libc::WNOWAIT;
                let has_ended = libc::waitid(libc::P_PID, tid as libc::id_t, &raw mut info, flags) != 0;
                match (info.si_pid(), info.si_code) {
                    (0, _) if !has_ended && started.elapsed() > MAX_WAIT => {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    (0, _) if !has_ended => std::thread::sleep(started.elapsed() / 8),
                    // A stop of ptrace's own has its event above the signal.
                    (1.., libc::CLD_TRAPPED) => {
                        return Ok(Self {
                            tid,
                            signal: if info.si_status() >> 8 == 0 { info.si_status() } else { 0 },
                        });
                    }
                    _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
                }
            }
        }
    }

    fn registers(&self, architecture: Architecture) -> io::Result<Registers> {
        const NT_PRSTATUS: usize = 1;
        let mut words = [0u64; 34];
        let mut room = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
        // SAFETY: the kernel writes no more than `room` has.
        unsafe {
            ptrace(libc::PTRACE_GETREGSET.into(), self.tid, NT_PRSTATUS, (&raw mut room).expose_provenance())
        }?;
        if architecture == Architecture::X86_64 {
            self.restart_if_interrupted(&words);
        }
        registers_of(architecture, &words[..room.iov_len / 8]).ok_or(io::ErrorKind::Unsupported.into())
    }

    /// A stop makes `epoll_wait` and some other calls fail. With this result they start again, unless a handler runs.
    fn restart_if_interrupted(&self, words: &[u64]) {
        const RAX: usize = 10;
        const ORIG_RAX: usize = 15;
        const ERESTARTNOHAND: isize = 514;
        /// It has done its work all the same.
        const CLOSE: i64 = 3;
        let [result, call] = [RAX, ORIG_RAX].map(|at| words[at].cast_signed());
        if result == -i64::from(libc::EINTR) && call >= 0 && call != CLOSE {
            // SAFETY: it takes a register's offset and its value.
            let _ = unsafe {
                ptrace(libc::PTRACE_POKEUSER.into(), self.tid, 8 * RAX, (-ERESTARTNOHAND).cast_unsigned())
            };
        }
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        // SAFETY: it takes a signal's number.
        let _ = unsafe { ptrace(libc::PTRACE_DETACH.into(), self.tid, 0, self.signal as usize) };
    }
}
