//! The programs in `callers/`, and the processes that they ask about.

use crate::corpus;
use crate::files::BATCH;
use anyhow::{Context, Result};
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Killed when it is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts `program`, stopped before its first instruction, so that it needs no libraries. Also gives its address.
pub fn start_stopped(program: &Path) -> Result<(Running, u64)> {
    let mut command = Command::new(program);
    // SAFETY: between `fork` and `exec`, it makes one system call.
    unsafe {
        command.pre_exec(|| {
            if libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) == 0 {
                Ok(())
            } else {
                Err(io::Error::last_os_error())
            }
        });
    }
    let child = Running(command.spawn()?);
    // SAFETY: a null status is allowed.
    unsafe { libc::waitpid(child.0.id() as i32, std::ptr::null_mut(), 0) };
    let maps = fs::read_to_string(format!("/proc/{}/maps", child.0.id()))?;
    let start = u64::from_str_radix(maps.split('-').next().context("no mappings")?, 16)?;
    Ok((child, start))
}

pub fn write_addresses(path: &Path, start: u64, linked: &[u64]) -> Result<()> {
    Ok(fs::write(path, Vec::from_iter(linked.iter().flat_map(|address| (start + address).to_le_bytes())))?)
}

/// It has a symbolizer with the defaults.
pub struct Caller(Running);

impl Caller {
    pub fn start(language: &str, store: &Path) -> Result<Self> {
        let mut caller = Command::new(corpus::caller(language)?);
        caller.arg(BATCH.to_string()).env("SYMIDX_STORE", store);
        Ok(Self(Running(caller.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?)))
    }

    pub fn pid(&self) -> u32 {
        self.0.0.id()
    }

    fn request(&mut self, request: &str) -> Result<String> {
        writeln!(self.0.0.stdin.as_ref().context("no pipe")?, "{request}")?;
        let mut line = String::new();
        BufReader::new(self.0.0.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        Ok(line)
    }

    /// The seconds that a file of addresses took, and the checksum of their answers.
    pub fn ask(&mut self, process: &Running, addresses: &Path) -> Result<(f64, usize)> {
        let line = self.request(&format!("{} {}", process.0.id(), addresses.display()))?;
        let (seconds, checksum) = line.trim().split_once(' ').context("a caller failed")?;
        Ok((seconds.parse()?, checksum.parse()?))
    }

    /// It frees its symbolizer, and goes on running.
    pub fn close(&mut self) -> Result<()> {
        self.request("close").map(drop)
    }
}
