//! The two ways to start a child: by running a program, and by `fork` alone, which needs none.

#![allow(unsafe_code)]

use super::protocol::{BuildRequest, MARK};
use super::serve::serve_and_exit;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;

/// The child's standard input, output and error.
pub type Streams<'a> = [&'a File; 3];

pub fn run_program(program: &Path, request: &BuildRequest, streams: Streams<'_>) -> io::Result<libc::pid_t> {
    if std::env::var_os(MARK).is_some() {
        return Err(io::Error::other(
            "it runs on as a child, and must start with a call to `serve_as_child`",
        ));
    }
    let [input, output, errors] = streams.map(File::try_clone);
    let mut command = Command::new(program);
    command.args(request.to_arguments()).env(MARK, "1").stdin(input?).stdout(output?).stderr(errors?);
    // A signal to the program's group is meant for the program.
    Ok(command.process_group(0).spawn()?.id() as libc::pid_t)
}

pub fn fork(request: &BuildRequest, streams: Streams<'_>) -> io::Result<libc::pid_t> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. The child runs only the builder, which shares no lock with the
    // threads that are gone, and it never returns to the program.
    unsafe {
        // Until the child has dropped the program's handlers, none of them may run there.
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let pid = libc::fork();
        if pid == 0 {
            leave_program(streams);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, all.as_ptr(), null_mut());
            serve_and_exit(Ok(request), data_size());
        }
        let started = if pid > 0 { Ok(pid) } else { Err(io::Error::last_os_error()) };
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        started
    }
}

/// Leaves the program's group, and drops its signal handlers and descriptors as `exec` would.
///
/// # Safety
/// Nothing that owns a descriptor may be used or dropped afterwards.
unsafe fn leave_program(streams: Streams<'_>) {
    // SAFETY: as this function requires. Each call gets plain numbers, or a string that ends with a NUL.
    unsafe {
        libc::setpgid(0, 0);
        libc::prctl(libc::PR_SET_NAME, c"symidx-child".as_ptr());
        for signal in 1..=libc::SIGRTMAX() {
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
        // In a daemon, one of them may itself be 0, 1 or 2.
        let moved = streams.map(|file| libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, 3));
        if (0..).zip(moved).any(|(place, descriptor)| libc::dup2(descriptor, place) < 0) {
            libc::_exit(1);
        }
        // Linux has this call since 5.9.
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) != 0 {
            let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
            let numbers: Vec<_> = open.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
            numbers.into_iter().filter(|&number| number > 2).for_each(|number| _ = libc::close(number));
        }
    }
}

/// How much already counts against this process's limit on its data.
fn data_size() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmData:")?.split_whitespace().next());
    kibibytes.and_then(|number| number.parse::<u64>().ok()).unwrap_or(0) << 10
}
