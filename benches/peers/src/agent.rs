//! An agent in C and in Go that keeps the defaults, and meets large programs that have no index.

use crate::callers::{Caller, Running, start_stopped, write_addresses};
use crate::scores::{Scores, Target};
use crate::{corpus, measure};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use symidx_reader::Index;

const PROGRAMS: usize = 12;
const ADDRESSES: usize = 50_000;
const ROUNDS: usize = 3;
const MIB: f64 = (1 << 20) as f64;

/// A program that is running, with a file of one of its addresses and a file of many.
struct Program {
    process: Running,
    one: PathBuf,
    many: PathBuf,
}

/// Starts a copy of `program` that has another build ID, with a copy of its `debug` file beside it.
fn start_copy(
    files: [&Path; 2],
    id: &[u8],
    number: usize,
    linked: &[u64],
    scratch: &Path,
) -> Result<Program> {
    let folder = scratch.join(number.to_string());
    fs::create_dir(&folder)?;
    let copies = files.map(|file| folder.join(file.file_name().unwrap_or_default()));
    for (file, copy) in files.iter().zip(&copies) {
        fs::copy(file, copy)?;
        fs::set_permissions(copy, fs::Permissions::from_mode(0o755))?;
        let (copy, mut start) = (fs::File::options().read(true).write(true).open(copy)?, [0; 4096]);
        copy.read_exact_at(&mut start, 0)?;
        let place = start.windows(id.len()).position(|bytes| bytes == id).context("no build ID")?;
        copy.write_all_at(&[number as u8], place as u64)?;
        copy.sync_all()?;
    }
    let (process, start) = start_stopped(&copies[0])?;
    let [one, many] = ["one", "many"].map(|name| folder.join(name));
    write_addresses(&one, start, &linked[..1])?;
    write_addresses(&many, start, &linked[..ADDRESSES])?;
    Ok(Program { process, one, many })
}

/// Runs `work`, and also gives the most anonymous memory that the process had meanwhile, in MiB.
fn watch<T>(pid: u32, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut peak = anonymous_memory(pid);
            while !has_ended.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(2));
                peak = peak.max(anonymous_memory(pid));
            }
            peak
        });
        let result = work();
        has_ended.store(true, Relaxed);
        Ok((result?, watcher.join().expect("it does not panic")))
    })
}

fn anonymous_memory(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the agent is running");
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    kibibytes.and_then(|number| number.parse::<f64>().ok()).expect("Linux has it") * 1024.0 / MIB
}

/// The seconds until the first answer, which has a name, and until one has lines.
fn meet(agent: &mut Caller, program: &Program) -> Result<[f64; 2]> {
    let started = Instant::now();
    let (first, name_alone) = agent.ask(&program.process, &program.one)?;
    ensure!((1..256).contains(&name_alone), "the first answer is not a name alone");
    while agent.ask(&program.process, &program.one)?.1 == name_alone {
        ensure!(started.elapsed() < Duration::from_secs(600), "no lines came");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok([first, started.elapsed().as_secs_f64()])
}

pub fn measure(
    debug: &Path,
    index: &Index<'_>,
    linked: &[u64],
    scratch: &Path,
    scores: &mut Scores,
) -> Result<()> {
    let program = corpus::executable_of(debug)?.context("no executable")?;
    let id = index.main_object().build_id()?;
    let start = |number| start_copy([&program, debug], id, number, linked, scratch);
    let programs = (0..PROGRAMS).map(start).collect::<Result<Vec<_>>>()?;
    let store = scratch.join("store");
    let new_agent = |language| {
        let _ = fs::remove_dir_all(&store);
        Caller::start(language, &store)
    };
    let build = || {
        let mut build = corpus::symidx(["build", "-o"])?;
        build.arg(scratch.join("built")).arg(debug);
        anyhow::Ok(measure::command(build, 1)?.seconds)
    };
    for (language, name) in [("c", "C"), ("go", "Go")] {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let (build, [first, _]) = (build()?, meet(&mut new_agent(language)?, &programs[0])?);
            let spin = |_| Ok(Running(corpus::command("sh", ["-c", "while :; do :; done"]).spawn()?));
            let _busy =
                (0..std::thread::available_parallelism()?.get()).map(spin).collect::<Result<Vec<_>>>()?;
            rounds.push([first / build, meet(&mut new_agent(language)?, &programs[0])?[1] / build]);
        }
        let what = format!("{name}: the first call for ceph-osd, which gives its name: time, to a build's");
        scores.add(what, Target::AtMost(0.33), rounds.iter().map(|round| round[0]));
        let what = format!("{name}: its lines, with every core busy: time, to an idle build's");
        scores.add(what, Target::AtMost(10.0), rounds.iter().map(|round| round[1]));

        let mut agent = new_agent(language)?;
        let ((), first_peak) = watch(agent.pid(), || meet(&mut agent, &programs[0]).map(drop))?;
        let ((), peak) = watch(agent.pid(), || {
            programs[1..].iter().try_for_each(|program| meet(&mut agent, program).map(drop))?;
            let mut twice = programs.iter().chain(&programs);
            twice.try_for_each(|program| agent.ask(&program.process, &program.many).map(drop))
        })?;
        agent.close()?;
        scores.add(
            format!("{name}: peak memory until those lines come, MiB"),
            Target::AtMost(128.0),
            [first_peak],
        );
        let what = format!(
            "{name}: peak memory, with {ADDRESSES} addresses in each of {PROGRAMS} such programs, MiB"
        );
        scores.add(what, Target::AtMost(128.0), [peak]);
        scores.add(
            format!("{name}: memory after closing, MiB"),
            Target::None,
            [anonymous_memory(agent.pid())],
        );
    }
    Ok(())
}
