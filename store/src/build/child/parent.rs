//! The parent's side.
//!
//! It talks to the child through files. A pipe's end would never come if the agent forked while it was open.

#![allow(unsafe_code)]

use super::protocol::{BuildRequest, decode_reports};
use super::serve::cap_in_mebibytes;
use super::start;
use crate::build::input::InputFile;
use crate::disk::Store;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use symidx_base::Warning;
use symidx_builder::Identity;
use symidx_model::Indexed;

const MAX_REPORTS_SIZE: u64 = 1 << 20;
/// A copy may have inherited a lock that nobody will release.
const MAX_IDLE_COPY: Duration = Duration::from_secs(30);

enum Ending {
    Ended(ExitStatus),
    /// The program ignores `SIGCHLD`, or waits for all of its children.
    TakenByAnother,
    TimedOut(Duration),
}

/// The index and its warnings, or why the child gave none. Without a `program`, the child is a copy of this process.
pub fn run(
    elf: &InputFile,
    request: &BuildRequest,
    program: Option<&Path>,
    time_limit: Duration,
    store: &Store,
) -> Result<(Indexed, Vec<Warning>), String> {
    let child = program.map_or("the child".into(), |program| format!("the child {}", program.display()));
    let idle_limit = if program.is_some() { time_limit } else { time_limit.min(MAX_IDLE_COPY) };
    let attempt = || -> io::Result<_> {
        let output = nameless_file(store)?;
        let mut errors = nameless_file(store)?;
        let streams = [&input_file(elf, store)?, &output, &errors];
        let pid = match program {
            Some(program) => start::run_program(program, request, streams)?,
            None => start::fork(request, streams)?,
        };
        let ending = wait(pid, time_limit, idle_limit);
        let mut text = Vec::new();
        errors.rewind()?;
        errors.take(MAX_REPORTS_SIZE).read_to_end(&mut text)?;
        Ok((ending, output, text))
    };
    let (ending, output, text) = attempt().map_err(|error| format!("{child} cannot be run: {error}"))?;
    let text = String::from_utf8_lossy(&text);
    let (warnings, complaint) = decode_reports(&text);
    let how = match (ending, whole_index(&output, elf)) {
        (_, Some(indexed)) => return Ok((indexed, warnings)),
        (Ending::TimedOut(limit), None) => return Err(format!("the child took over {limit:?}")),
        (Ending::Ended(status), None) => format!(" ({status})"),
        (Ending::TakenByAnother, None) => String::new(),
    };
    let cap = cap_in_mebibytes(request.memory);
    let colon = if complaint.is_empty() { "" } else { ": " };
    Err(format!("{child}, with at most {cap} MiB, gave no index{how}{colon}{complaint}"))
}

/// On the store's disk if that can be written, since the temporary folder may be in memory.
fn nameless_file(store: &Store) -> io::Result<File> {
    let in_store = store.folders().first().and_then(|folder| tempfile::tempfile_in(folder).ok());
    in_store.map_or_else(tempfile::tempfile, Ok)
}

fn input_file(elf: &InputFile, store: &Store) -> io::Result<File> {
    let copy = || nameless_file(store).and_then(|mut copy| copy.write_all(elf.bytes()).map(|()| copy));
    elf.file().map_or_else(copy, File::try_clone)
}

fn wait(child: libc::pid_t, time_limit: Duration, idle_limit: Duration) -> Ending {
    let started = Instant::now();
    let (mut used, mut last_ran) = (Duration::ZERO, started);
    loop {
        if let Some(now_used) = cpu_time(child).filter(|&now_used| now_used > used) {
            used = now_used;
            last_ran = Instant::now();
        }
        match reap(child, libc::WNOHANG) {
            Ok(Some(status)) => return Ending::Ended(status),
            Err(_) => return Ending::TakenByAnother,
            Ok(None) if used > time_limit || last_ran.elapsed() > idle_limit => {
                // SAFETY: it gets plain numbers.
                unsafe { libc::kill(child, libc::SIGKILL) };
                while reap(child, 0).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
                return Ending::TimedOut(if used > time_limit { time_limit } else { idle_limit });
            }
            // A signal handler is the program's to choose, so this polls.
            Ok(None) => std::thread::sleep(
                (started.elapsed() / 8).clamp(Duration::from_micros(500), Duration::from_millis(50)),
            ),
        }
    }
}

fn reap(child: libc::pid_t, flags: libc::c_int) -> io::Result<Option<ExitStatus>> {
    let mut status = 0;
    // SAFETY: `status` may be written.
    match unsafe { libc::waitpid(child, &raw mut status, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        ended => Ok((ended != 0).then(|| ExitStatus::from_raw(status))),
    }
}

/// On a busy host, the time on the clock says nothing of how much a child has done.
fn cpu_time(child: libc::pid_t) -> Option<Duration> {
    let (mut clock, mut time) = (0, MaybeUninit::<libc::timespec>::zeroed());
    // SAFETY: both may be written, and zeros are a time.
    unsafe {
        let is_read = libc::clock_getcpuclockid(child, &raw mut clock) == 0
            && libc::clock_gettime(clock, time.as_mut_ptr()) == 0;
        let time = time.assume_init();
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

/// Its header gives its size, so one that was cut short does not open.
fn whole_index(output: &File, elf: &InputFile) -> Option<Indexed> {
    let indexed = Indexed::open(format!("/proc/self/fd/{}", output.as_raw_fd())).ok()?;
    (indexed.object().build_id().ok()? == Identity::of(elf).ok()?.id).then_some(indexed)
}
