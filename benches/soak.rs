//! Ten thousand short-lived processes, on four threads, in each of three modes: `cargo bench --bench soak`.
//!
//! Each process reports its own lines. The run fails on any wrong answer, and prints memory and descriptors as it goes.

#[path = "../symbolizer/tests/subject/mod.rs"]
mod subject;

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use subject::{RETURNS, Site, Subject, config, describe_all, library, program};
use symidx_symbolizer::{Mode, Symbolizer};
use symidx_test_support::Sandbox;

const PROCESSES: usize = 10_000;
const STAGES: usize = 10;
const THREADS: usize = 4;
/// Of programs, and of libraries. Their names are equally long, so that they are all laid out alike.
const VARIANTS: usize = 40;

struct Soak<'a> {
    sandbox: &'a Sandbox,
    symbolizer: Symbolizer,
    with_lines: AtomicU64,
    with_names: AtomicU64,
    missed: AtomicU64,
}

impl Soak<'_> {
    fn check(&self, pid: u32, site: Site, name: &str, may_be_gone: bool) {
        let found = describe_all(&self.symbolizer.symbolize_process(pid, &[site.address], RETURNS)).remove(0);
        let count = match &*found {
            lines if lines == site.chain(name) => &self.with_lines,
            only_name if only_name == name => &self.with_names,
            "pending" => &self.missed,
            "process_exited" | "unmapped" | "missing_component" | "permission_denied" if may_be_gone => {
                &self.missed
            }
            wrong => panic!("{name} was answered with {wrong}"),
        };
        count.fetch_add(1, Relaxed);
    }

    /// Two processes: one that opens two libraries in turn and forks, and its child, which runs another program.
    fn run_pair(&self, number: usize) {
        let variant = |kind: &str, salt: usize| format!("{kind}{:02}", (number * salt / 7 + salt) % VARIANTS);
        let path = |name: &str| self.sandbox.path(name).display().to_string();
        // Each has a file of its own, as in a container, so that no cache can come to hold them all.
        let (first, second, own_copy) =
            (variant("app", 1), variant("app", 3), path(&format!("link{number}")));
        fs::hard_link(path(&first), &own_copy).unwrap();
        let mut subject = Subject::spawn(Command::new(&own_copy));
        let (parent, site) = (subject.pid, subject.site("probe"));
        self.check(parent, site, &first, false);
        for name in [variant("lib", 5), variant("lib", 11)] {
            self.check(parent, subject.site(&format!("open {}.so", path(&name))), &name, false);
        }
        let child = subject.address("fork") as u32;
        self.check(child, site, &first, false);
        subject.ask(&format!("exec {}", path(&second)));
        let last = subject.site("probe");
        self.check(child, last, &second, false);
        drop(subject.child.stdin.take());
        self.check(child, last, &second, true);
        self.check(parent, site, &first, true);
        subject.child.wait().unwrap();
        fs::remove_file(own_copy).unwrap();
    }
}

fn print_usage(processes: usize) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    println!(
        "{processes:6} processes: {:>9} anonymous, {descriptors} descriptors, {mappings} mappings",
        field("RssAnon:")
    );
}

fn main() {
    let sandbox = Sandbox::default();
    for number in 0..VARIANTS {
        program(&sandbox, &format!("app{number:02}"), if number % 2 == 0 { "-fno-PIE -no-pie" } else { "" });
        library(&sandbox, &format!("lib{number:02}"), "");
    }
    for (mode, background) in [(Mode::InProcess, false), (Mode::InChild, true), (Mode::SymbolsOnly, false)] {
        sandbox.sh("rm -rf store");
        println!("{mode:?}, background {background}");
        let mut config = symidx_symbolizer::Config::new(config(&sandbox).indexer);
        config.indexer.mode = mode;
        config.background = background;
        config.indexer.budget.child_program = env!("CARGO_BIN_EXE_symidx").into();
        let (with_lines, with_names, missed) = Default::default();
        let soak =
            &Soak { sandbox: &sandbox, symbolizer: Symbolizer::new(config), with_lines, with_names, missed };
        let pairs = PROCESSES / 2 / STAGES;
        for stage in 0..STAGES {
            let share = |thread| (stage * pairs..(stage + 1) * pairs).skip(thread).step_by(THREADS);
            std::thread::scope(|scope| {
                for numbers in (0..THREADS).map(share) {
                    scope.spawn(move || numbers.for_each(|number| soak.run_pair(number)));
                }
            });
            soak.symbolizer.wait_for_background();
            print_usage(2 * (stage + 1) * pairs);
        }
        let Soak { with_lines, with_names, missed, .. } = soak;
        println!(
            "{with_lines:?} answers with lines, {with_names:?} with names alone, {missed:?} misses and none wrong\n"
        );
    }
}
