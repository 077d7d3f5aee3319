//! A small profiler that lives in 128 MiB, however much debug info its target has:
//! `cargo run --release -p symidx-symbolizer --example agent PID SECONDS`.
//!
//! It keeps the defaults. Names come at once, and the lines of a large file later.

#![allow(unsafe_code, reason = "it samples with ptrace")]

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};
use symidx_symbolizer::{AddressKind, Addresses, Config, Spelling, Symbolizer, printable};

const MEMORY: libc::rlim_t = 128 << 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Only the soft limit, so that a child can raise its own.
fn limit_memory() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` may be read and written.
    unsafe {
        libc::getrlimit(libc::RLIMIT_DATA, &raw mut limit);
        limit.rlim_cur = limit.rlim_max.min(MEMORY);
        libc::setrlimit(libc::RLIMIT_DATA, &raw const limit);
    }
}

/// Stops a thread for a moment, to read its instruction pointer. A real agent would use perf or BPF.
fn sample(thread: libc::pid_t) -> Option<u64> {
    // SAFETY: none of these requests reads or writes memory.
    let trace = |request, data: libc::c_long| unsafe { libc::ptrace(request, thread, 0usize, data) } == 0;
    let mut status = 0;
    let is_stopping = trace(libc::PTRACE_SEIZE, 0) && trace(libc::PTRACE_INTERRUPT, 0);
    // SAFETY: `status` may be written.
    (is_stopping && unsafe { libc::waitpid(thread, &raw mut status, libc::__WALL) } == thread)
        .then_some(())?;
    let registers = fs::read_to_string(format!("/proc/{thread}/syscall"));
    // If a signal stopped it first, that is passed on.
    trace(libc::PTRACE_DETACH, if status >> 16 == 0 { libc::WSTOPSIG(status).into() } else { 0 });
    u64::from_str_radix(registers.ok()?.trim().rsplit_once("0x")?.1, 16).ok()
}

/// The place of each address, with what is known so far.
fn count_places(symbolizer: &Symbolizer, pid: u32, addresses: &[u64], counts: &mut HashMap<String, u32>) {
    let stack = symbolizer.symbolize_process(pid, addresses, Addresses::All(AddressKind::Instruction));
    stack.for_each(|answer, frames| {
        let place = match (answer.module, frames.unwrap_or_default().first()) {
            (Some(module), Some(frame)) => {
                let name = module.spell(frame.function.unwrap_or_default(), Spelling::Demangled);
                match (frame.file, module.why_no_lines()) {
                    (Some(file), _) => format!("{name} at {file}:{}", frame.line.unwrap_or(0)),
                    (None, Some(why)) => format!("{name} (lines: {})", why.reason),
                    (None, None) => name.to_string(),
                }
            }
            _ => format!("?? ({})", answer.reason.map_or("damaged index", |reason| reason.as_str())),
        };
        *counts.entry(place).or_default() += 1;
    });
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Result<Vec<u32>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let Ok(&[pid, seconds]) = arguments.as_deref() else { return Err("usage: agent PID SECONDS".into()) };
    limit_memory();

    let mut config = Config::default();
    config.indexer.on_log = Some(Arc::new(|entry| eprintln!("{}: {entry}", entry.kind)));
    let symbolizer = Symbolizer::new(config);

    let (started, mut counts, mut reports) = (Instant::now(), HashMap::new(), 0);
    while reports <= seconds {
        let threads =
            fs::read_dir(format!("/proc/{pid}/task")).map_err(|error| format!("process {pid}: {error}"))?;
        let addresses: Vec<_> =
            threads.filter_map(|it| sample(it.ok()?.file_name().to_str()?.parse().ok()?)).collect();
        count_places(&symbolizer, pid, &addresses, &mut counts);
        if started.elapsed() >= REPORT_INTERVAL * reports {
            let hottest = counts.drain().max_by_key(|(_, count)| *count);
            let (place, count) = hottest.ok_or(format!("process {pid} may not be traced"))?;
            println!("{:5.2} s {count:4} samples in {}", started.elapsed().as_secs_f64(), printable(&place));
            reports += 1;
        }
        std::thread::sleep(SAMPLE_INTERVAL);
    }
    Ok(())
}
