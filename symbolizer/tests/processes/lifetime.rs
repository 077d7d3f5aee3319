//! Processes that exit, execute another program or hide.

use crate::files::set_up;
use crate::subject::*;
use std::sync::Mutex;
use std::time::Duration;
use symidx_symbolizer::{Reason, Symbolizer};
use symidx_test_support::Sandbox;

for_both_users!(
    exited_and_unknown_processes,
    an_exit_in_the_middle_of_a_call,
    exits_that_race_with_calls,
    another_program_at_the_same_addresses,
    threads_that_outlive_the_main_one,
);

fn state(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().split(' ').nth(2).unwrap().into()
}

fn exited_and_unknown_processes() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    let before = symbolizer.symbolize_process(subject.pid, &[site.address], RETURNS);
    subject.child.kill().unwrap();
    eventually(|| state(subject.pid) == "Z");
    assert_eq!(subject.lookup(&symbolizer, site.address), "process_exited");
    subject.child.wait().unwrap();
    for pid in [subject.pid, 0, u32::MAX] {
        let stack = symbolizer.symbolize_process(pid, &[site.address, 0], RETURNS);
        assert_eq!(describe_all(&stack), ["process_exited"; 2]);
        assert!(stack.unavailable().unwrap().detail.contains(&format!("process {pid} ")));
        assert_eq!(symbolizer.normalize(pid, &[site.address], RETURNS), [Err(Reason::ProcessExited)]);
    }
    drop(symbolizer);
    assert_eq!(describe_all(&before), [site.chain("alpha")]);
}

fn an_exit_in_the_middle_of_a_call() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "-g0");
    library(&sandbox, "kept", "");
    library(&sandbox, "gone", "");
    let mut subject = Subject::start(&sandbox, "LD_PRELOAD=./kept.so exec ./alpha");
    let [own, kept, gone] = ["probe", "call kept", "open ./gone.so"].map(|command| subject.site(command));
    sandbox.sh("rm gone.so");

    // Indexing the first module warns that it has no lines, and that ends the process.
    let (pid, subject) = (subject.pid, Mutex::new(Some(subject)));
    let mut config = config(&sandbox);
    crate::subject::on_warning(&mut config, move |_| drop(subject.lock().unwrap().take()));
    let symbolizer = Symbolizer::new(config);
    let stack = symbolizer.symbolize_process(pid, &[own.address, kept.address, gone.address], RETURNS);
    assert_eq!(describe_all(&stack), ["alpha", &kept.chain("kept"), "process_exited"]);
}

fn exits_that_race_with_calls() {
    let (sandbox, symbolizer) = set_up();
    for round in 0..200 {
        let mut subject = Subject::spawn(std::process::Command::new(sandbox.path("alpha")));
        let (pid, site) = (subject.pid, subject.site("probe"));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                // Each round, the exit falls at another point of the calls.
                (0..round * 50).for_each(|_| std::hint::spin_loop());
                drop(subject);
            });
            loop {
                let found =
                    describe_all(&symbolizer.symbolize_process(pid, &[site.address], RETURNS)).remove(0);
                if found == "process_exited" {
                    break;
                }
                assert_eq!(found, site.chain("alpha"));
            }
        });
    }
}

fn another_program_at_the_same_addresses() {
    let sandbox = Sandbox::default();
    ["alpha", "gamma"].iter().for_each(|name| program(&sandbox, name, "-fno-PIE -no-pie"));
    let symbolizer = Symbolizer::new(config(&sandbox));
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    subject.expect(&symbolizer, site, "alpha");
    subject.ask("exec ./gamma");
    assert_eq!(subject.site("probe").address, site.address);
    subject.expect(&symbolizer, site, "gamma");
}

fn threads_that_outlive_the_main_one() {
    let (sandbox, symbolizer) = set_up();
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    subject.expect(&symbolizer, site, "alpha");
    subject.ask("thread");
    eventually(|| state(subject.pid) == "Z");
    subject.expect(&symbolizer, site, "alpha");
}

#[test]
fn the_default_trusts_a_mapping_only_briefly() {
    let (sandbox, _) = set_up();
    let mut config = symidx_symbolizer::Config::new(config(&sandbox).indexer);
    let clock = TestClock::install(&mut config);
    let symbolizer = Symbolizer::new(config);
    ["one", "two"].iter().for_each(|name| library(&sandbox, name, ""));
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    for name in ["one", "two"].repeat(10) {
        let site = subject.site(&format!("open ./{name}.so"));
        clock.advance(Duration::from_micros(51));
        subject.expect(&symbolizer, site, name);
    }
}

#[test]
fn a_process_that_may_not_be_read() {
    crate::unprivileged(|| {
        let (sandbox, symbolizer) = set_up();
        let mut subject = Subject::start(&sandbox, "exec ./alpha");
        let site = subject.site("probe");
        subject.expect(&symbolizer, site, "alpha");
        subject.ask("private");
        assert_eq!(subject.lookup(&symbolizer, site.address), "permission_denied");
    });
}
