//! The child's side.

#![allow(unsafe_code)]

use super::protocol::{BuildRequest, MARK, encode_report};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::panic;
use symidx_base::rooted::Root;
use symidx_builder::{Input, Options, default_threads};

/// If a symbolizer started this process as its child, builds the index and exits. Otherwise it does nothing.
///
/// With this as the first call in `main`, an agent can be its own [`child_program`](crate::Budget::child_program),
/// and needs no `symidx` command.
pub fn serve_as_child() {
    if std::env::var_os(MARK).is_none() {
        return;
    }
    let request = BuildRequest::from_arguments(std::env::args_os().skip(1));
    serve_and_exit(request.as_ref().ok_or("it is of another release of symidx than its parent"), 0);
}

/// Its cap is on what it takes besides the `inherited` bytes.
pub fn serve_and_exit(request: Result<&BuildRequest, &str>, inherited: u64) -> ! {
    // The program's own hook is not for this process, and printing a backtrace hangs once memory has run out.
    std::mem::forget(panic::take_hook());
    panic::set_hook(Box::new(|info| exit(Some(info))));
    exit(request.map_err(Box::from).and_then(|request| serve(request, inherited)).err())
}

fn exit(failure: Option<impl Display>) -> ! {
    failure.iter().for_each(|error| _ = writeln!(stream(libc::STDERR_FILENO), "{error}"));
    // SAFETY: it has no requirements. The program's exit handlers are not for a process that never ran it.
    unsafe { libc::_exit(failure.is_some().into()) }
}

/// The standard library's have locks, which a child may inherit taken.
fn stream(descriptor: RawFd) -> ManuallyDrop<File> {
    // SAFETY: the parent has opened it, and it is never closed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

fn serve(request: &BuildRequest, inherited: u64) -> Result<(), Box<dyn std::error::Error>> {
    be_expendable();
    request.priority.adopt();
    impose_cap(request.memory.saturating_add(inherited))?;
    let input = Input::from_file(&stream(libc::STDIN_FILENO), &request.path)?;
    let find = |id: &[u8]| request.fetched.get(id).cloned();
    let mut options = Options::default();
    options.debug_file = request.debug_file.clone();
    options.dwp = request.dwp.clone();
    options.debug_dirs.clone_from(&request.debug_dirs);
    options.roots = request.roots.iter().filter_map(|routes| Root::from_routes(routes)).collect();
    options.find_debug_file = Some(&find);
    options.first_use = true;
    options.threads = Some(default_threads().min(request.max_threads));
    let built = request.depth.build(&input, &options)?;
    for warning in &built.warnings {
        stream(libc::STDERR_FILENO).write_all(encode_report(warning).as_bytes())?;
    }
    Ok(stream(libc::STDOUT_FILENO).write_all(&built.bytes)?)
}

/// A sandbox may refuse either.
fn be_expendable() {
    // If a cgroup that it shares with its parent runs out, this is the process to kill.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // SAFETY: it gets plain numbers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
}

/// `wanted`, or this process's hard limit if that is less. A child inherits that limit.
fn limits(wanted: u64) -> libc::rlimit {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limits` may be written.
    unsafe { libc::getrlimit(libc::RLIMIT_DATA, &raw mut limits) };
    limits.rlim_cur = limits.rlim_max.min(libc::rlim_t::try_from(wanted).unwrap_or(libc::RLIM_INFINITY));
    limits
}

/// The cap that a child really gets, in MiB.
pub fn cap_in_mebibytes(wanted: u64) -> libc::rlim_t {
    limits(wanted).rlim_cur >> 20
}

/// Puts the cap on this process.
pub fn impose_cap(wanted: u64) -> io::Result<()> {
    // SAFETY: each limit is only read. Reaching the cap aborts the process, which is no cause for a core dump.
    let status = unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::setrlimit(libc::RLIMIT_DATA, &limits(wanted))
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
