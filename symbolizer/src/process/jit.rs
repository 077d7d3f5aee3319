//! `/tmp/perf-PID.map`, where JIT compilers name their code.

use super::{FileKey, Maps};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// `/proc` counts in these whatever the kernel's tick.
const TICKS_PER_SECOND: f64 = 100.0;
/// Covers the rounding of the clocks that are compared.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

impl Maps {
    /// The process's JIT map: its name to the process, a path to it, and its version.
    pub(crate) fn jit_map(&self) -> Option<(String, PathBuf, FileKey)> {
        let status = fs::read(format!("/proc/{}/status", self.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field =
            |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace);
        // The process names the file for its PID in its own namespace.
        let own_pid =
            field("NSpid:").and_then(Iterator::last).and_then(|pid| pid.parse().ok()).unwrap_or(self.pid);
        let name = format!("/tmp/perf-{own_pid}.map");
        let path = self.in_root(Path::new(&name));
        let file = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;

        // Anyone can write to /tmp, and the file outlives its process.
        let is_own = file.uid() == 0 || field("Uid:")?.any(|uid| uid.parse() == Ok(file.uid()));
        let file_age = file.modified().ok()?.elapsed().unwrap_or_default();
        (is_own && self.age().is_none_or(|age| file_age <= age + CLOCK_SLACK))
            .then(|| (name, path, (&file).into()))
    }

    fn age(&self) -> Option<Duration> {
        let stat = fs::read(format!("/proc/{}/stat", self.pid)).ok()?;
        let started: f64 =
            String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split_whitespace().next()?.parse().ok()?;
        Duration::try_from_secs_f64((uptime - started / TICKS_PER_SECOND).max(0.0)).ok()
    }
}
