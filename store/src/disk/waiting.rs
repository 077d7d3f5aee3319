//! Waits for another process's lock, but not for one that has been stopped, and not for long.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

/// How often the holder is looked at.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// Most builds are over by then.
const SILENT_WAIT: Duration = Duration::from_secs(3);
/// The holder may be frozen, or on another machine.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Returns whether it got the lock. `tell` hears, once, whom a long wait is for.
pub fn wait_for_lock(file: &File, tell: &dyn Fn(&str)) -> io::Result<bool> {
    let start = Instant::now();
    let mut next_look = LOOK_INTERVAL;
    let mut has_told = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        let waited = start.elapsed();
        if waited >= next_look {
            next_look += LOOK_INTERVAL;
            let holder = holder_of(file);
            if waited >= MAX_WAIT || holder.is_some_and(is_stopped) {
                return Ok(false);
            }
            if waited >= SILENT_WAIT && !std::mem::replace(&mut has_told, true) {
                tell(&holder.map_or("another process".into(), |pid| format!("process {pid}")));
            }
        }
        std::thread::sleep((waited / 16).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}

/// Some file systems give `/proc/locks` another device than `stat`, so this goes by the inode.
fn holder_of(file: &File) -> Option<u32> {
    let inode = format!(":{}", file.metadata().ok()?.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, "WRITE", pid, file, ..] if file.ends_with(&inode) => {
                pid.parse().ok().filter(|&pid| pid != 0)
            }
            _ => None,
        }
    })
}

fn is_stopped(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['T', 't']))
}
