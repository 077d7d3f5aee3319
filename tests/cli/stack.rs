//! `stack`, on a process that runs, and on what is no core. The system tests have real cores.

use symidx_test_support::{Sandbox, chain, json_lines};

/// Starts `./app ARGUMENTS` as `$pid`, and waits for its first line.
fn start(arguments: &str) -> String {
    format!(
        r#"exec 3< <(exec ./app {arguments}); pid=$!; trap "kill -9 $pid 2>/dev/null || true" EXIT; read -r <&3"#
    )
}

#[test]
fn threads_have_their_names_and_equal_stacks_are_grouped() {
    let sandbox = Sandbox::default();
    sandbox.sh(r#"cc -w -g -O2 -fomit-frame-pointer -pthread "$REPO/tests/fixtures/crashing.c" -o app"#);
    let text = sandbox.sh(&format!(
        "{}; symidx stack --json pid:$pid >json; symidx stack pid:$pid; grep State /proc/$pid/status",
        start("spin 5")
    ));
    assert!(text.contains("5 threads: ") && text.contains("(idler)") && text.contains("State:\tR"), "{text}");
    let threads = json_lines(&sandbox.sh("cat json"));
    let has = |thread: usize, wanted: &str| {
        threads[thread]["stack"].as_array().unwrap().iter().any(|it| chain(it).concat().starts_with(wanted))
    };
    assert!(has(0, "main crashing.c:7") && has(5, "idle crashing.c:48"), "{threads:?}");
    assert!(threads.iter().all(|it| it["truncated"] == false && it["signal"].is_null()), "{threads:?}");
}

#[test]
fn a_process_loses_no_signal_and_runs_on_though_its_reader_is_killed() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "app.c",
        r#"#include <signal.h>
           #include <stdio.h>
           #include <unistd.h>
           volatile long got;
           void count(int signal) { got++; }
           int main(void) {
               signal(SIGRTMIN, count); puts("ready"); fflush(stdout);
               long sent = 0;
               while (access("done", F_OK)) sent += !raise(SIGRTMIN);
               printf("%ld lost\n", sent - got);
           }"#,
    );
    let rounds = "for n in $(seq 60); do symidx stack pid:$pid >/dev/null; timeout -s KILL 0.0$((n % 30 + 10)) symidx stack pid:$pid >/dev/null || true; done";
    let text =
        sandbox.sh(&format!("cc -g app.c -o app; {}; {rounds}; touch done; timeout 60 cat <&3", start("")));
    assert_eq!(text, "0 lost\n");
}

#[test]
fn what_is_no_core_gets_a_message_that_says_what_to_run() {
    let sandbox = Sandbox::default();
    sandbox
        .write("vmcore", [&b"KDUMP   "[..], &[0; 4096]].concat())
        .write("log", "#0 0x1234 in main () at a.c:1\n");
    for (file, advice) in [("vmcore", "vmcore-dmesg"), ("log", "symidx decode"), ("/bin/sh", "no core")] {
        let message = sandbox.fails(&format!("symidx stack {file}"));
        assert!(message.contains(file) && message.contains(advice), "{message}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_call_that_a_stop_interrupts_goes_on() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "app.c",
        r#"#include <stdio.h>
           #include <sys/epoll.h>
           int main(void) {
               struct epoll_event event;
               puts("ready"); fflush(stdout);
               return epoll_wait(epoll_create(1), &event, 1, -1);
           }"#,
    );
    let text = sandbox.sh(&format!(
        "cc -g app.c -o app; {}; for _ in 1 2 3; do sleep 0.1; symidx stack pid:$pid; done",
        start("")
    ));
    assert_eq!(text.matches("app.c:6").count(), 3, "{text}");
}
