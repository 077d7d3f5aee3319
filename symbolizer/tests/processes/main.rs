//! The symbolizer, on real child processes.

#[path = "../subject/mod.rs"]
mod subject;

/// Runs each function as the current user, and as one without privileges.
macro_rules! for_both_users {
    ($($test:ident),* $(,)?) => {
        mod as_is {
            $(#[test] fn $test() { super::$test() })*
        }
        mod unprivileged {
            $(#[test] fn $test() { crate::unprivileged(super::$test) })*
        }
    };
}

mod files;
mod fit;
mod jit;
mod kernel;
mod lifetime;
mod modes;
mod regions;
mod signals;
mod spaces;
mod unwind;

use std::path::Path;
use std::sync::Arc;
use symidx_symbolizer::process::{Backing, Mapping, Mappings};
use symidx_symbolizer::{BuildId, Normalized, Reason, Space, Symbolizer};

/// Whether `/proc/PID/map_files` can be followed.
fn is_privileged() -> bool {
    std::fs::read_dir("/proc/self/map_files").is_ok_and(|mut links| {
        links.any(|link| link.is_ok_and(|link| std::fs::metadata(link.path()).is_ok()))
    })
}

/// Runs `test` on a thread that is not root's, nor are the processes that it starts.
#[allow(unsafe_code)]
fn unprivileged(test: fn()) {
    const NOBODY: libc::uid_t = 65534;
    let run = move || {
        // SAFETY: neither call touches memory. Unlike the C library's wrapper, the
        // system call changes only this thread.
        unsafe {
            if libc::geteuid() == 0 {
                assert_eq!(libc::syscall(libc::SYS_setresuid, NOBODY, NOBODY, NOBODY), 0);
            }
        }
        assert!(!is_privileged());
        test();
    };
    std::thread::spawn(run).join().unwrap();
}

/// What is left of `normalized` without its link-time address.
fn by_offset(normalized: &Normalized) -> Result<Normalized, Reason> {
    Ok(Normalized::new(normalized.build_id.clone(), normalized.offset, None, normalized.kind))
}

/// A recording's process that has the whole of one file at 0.
fn recorded_file(symbolizer: &Symbolizer, path: &Path, id: &BuildId) -> Space {
    let range = 0..u64::MAX;
    let backing = Backing::new(path.as_os_str().as_encoded_bytes(), &range, Some(id.clone()), None);
    let mut mappings = Mappings::default();
    mappings.insert(Mapping { range, offset: 0, is_executable: true, file: Arc::new(backing.into()) });
    symbolizer.open_recorded(&Arc::default(), None, mappings)
}
