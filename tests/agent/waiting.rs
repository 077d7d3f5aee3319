//! Who waits for what.

use crate::Scene;
use crate::subject::{RETURNS, block, describe_all, eventually};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use symidx_symbolizer::{Mode, OpenOptions, Reason, Store, Symbolizer, Target};

const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_millis(2);

#[test]
fn a_call_that_runs_out_of_time_gives_names_and_a_later_one_lines() {
    let scene = Scene::new();
    let (symbolizer, lock) = (Symbolizer::new(scene.config(Mode::InProcess)), block(&scene.sandbox, "alpha"));
    let first = scene.ask(&symbolizer.with_deadline(Instant::now()), scene.alpha);
    assert!(["pending", "alpha (pending)"].contains(&&*first), "{first}");
    let hurried = symbolizer.with_timeout(SHORT);
    // The file that is held up comes first, and does not keep the other from being started.
    let both = [scene.alpha.address, scene.one.address];
    eventually(|| {
        describe_all(&hurried.symbolize_process(scene.subject.pid, &both, RETURNS))
            == ["alpha", &scene.one.chain("one")]
    });
    assert_eq!(scene.ask(&hurried, scene.alpha), "alpha (pending)");

    let opened = hurried.open(&Target::File(scene.sandbox.path("alpha")), &OpenOptions::default()).unwrap();
    assert_eq!(opened.modules()[0].why_no_lines().unwrap().reason, Reason::Pending);
    drop(lock);
    assert_eq!(scene.ask(&symbolizer.with_timeout(LONG), scene.alpha), scene.alpha.chain("alpha"));
    assert_eq!(scene.ask(&symbolizer.with_timeout(Duration::MAX), scene.one), scene.one.chain("one"));
}

#[test]
fn in_the_background_a_call_waits_for_names_alone() {
    let scene = Scene::new();
    let mut config = scene.config(Mode::InProcess);
    config.background = true;
    let (symbolizer, _lock) = (Symbolizer::new(config), block(&scene.sandbox, "alpha"));
    assert_eq!(scene.ask(&symbolizer.with_timeout(LONG), scene.alpha), "alpha (pending)");
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
}

#[test]
fn many_threads_cause_one_build_and_none_sees_it_pending_afterwards() {
    let scene = Scene::new();
    for round in 0..60 {
        let mut config = scene.config(Mode::InProcess);
        // Without a store, no lock on a file can be what keeps them from all building.
        config.indexer.store = Store::empty();
        config.background = round % 2 == 0;
        let (symbolizer, start) = (Symbolizer::new(config), Barrier::new(8));
        let ask = || {
            start.wait();
            eventually(|| !scene.ask(&symbolizer, scene.one).contains("pending"));
            (0..20).for_each(|_| assert_eq!(scene.ask(&symbolizer, scene.one), scene.one.chain("one")));
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(ask))));
        assert_eq!(symbolizer.counters().builds, 1);
    }
}

#[test]
fn a_child_that_hangs_or_is_killed_delays_no_other_file() {
    let scene = Scene::new();
    let mut config =
        scene.config_with_child("case $3 in *alpha) echo $$ >new; mv new pid; exec sleep 600; esac");
    config.background = true;
    let symbolizer = Symbolizer::new(config);
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
    eventually(|| scene.sandbox.path("pid").exists());
    eventually(|| scene.ask(&symbolizer, scene.one) == scene.one.chain("one"));
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
    scene.sandbox.sh("kill -9 $(cat pid)");
    symbolizer.wait_for_background();
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)");
}

#[test]
fn a_stalled_server_delays_no_local_build_and_no_names() {
    let many = "for n in $(seq 12); do cc -shared -fPIC -Wl,--build-id -DNAME=f$n probe.c -o lib$n.so; done";
    for mode in [Mode::InProcess, Mode::InChild] {
        let mut scene =
            Scene::after(&format!("objcopy --only-keep-debug alpha served; strip -g alpha; {many}"));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut config = scene.config(mode);
        config.indexer.servers.set_urls("", &listener.local_addr().unwrap().to_string());
        config.background = true;
        config.indexer.servers.retries = 0;
        let symbolizer = Symbolizer::new(config).with_timeout(LONG);
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
        let (mut stalled, _) = listener.accept().unwrap();

        // These are more than may be fetched at once.
        for number in 1..=12 {
            let site = scene.subject.site(&format!("open ./lib{number}.so"));
            assert_eq!(scene.ask(&symbolizer, site), format!("f{number} (pending)"));
        }
        let one = scene.subject.site("open ./one.so");
        eventually(|| scene.ask(&symbolizer, one) == one.chain("one"));

        let body = scene.sandbox.read("served");
        BufReader::new(&stalled).lines().map(Result::unwrap).find(String::is_empty);
        write!(stalled, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
            .unwrap();
        stalled.write_all(&body).unwrap();
        eventually(|| scene.ask(&symbolizer, scene.alpha) == scene.alpha.chain("alpha"));
        drop(listener);
        symbolizer.wait_for_background();
        let counters = symbolizer.counters();
        assert_eq!(
            (counters.fetches, counters.fetched_bytes, counters.failed_fetches),
            (1, body.len() as u64, 12)
        );
    }
}

#[test]
fn a_caller_with_a_time_limit_is_never_left_to_read_debug_info_itself() {
    let scene = Scene::after(
        "head -c 40000000 /dev/zero >padding; objcopy --add-section .debug_ranges=padding alpha",
    );
    let mut config = scene.config(Mode::InProcess);
    config.wait = true;
    let symbolizer = Symbolizer::new(config);
    assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
    assert!(!scene.has_index_of("alpha"));
    assert_eq!(scene.ask(&symbolizer.with_timeout(LONG), scene.alpha), scene.alpha.chain("alpha"));
    assert!(scene.has_index_of("alpha"));
}
