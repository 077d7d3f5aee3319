//! What each mode and budget pays for.

use crate::subject::{TestClock, eventually};
use crate::{Scene, log_of};
use std::time::Duration;
use symidx_symbolizer::{Mode, OpenOptions, Priority, Symbolizer, Target};

const MINUTE: Duration = Duration::from_secs(61);

#[test]
fn the_store_alone_answers_once_it_has_the_file() {
    let scene = Scene::new();
    for background in [false, true] {
        scene.sandbox.sh("rm -rf store; symidx store add one.so");
        let mut config = scene.config(Mode::StoreOnly);
        config.background = background;
        let (clock, symbolizer) = (TestClock::install(&mut config), Symbolizer::new(config));
        assert_eq!(scene.ask(&symbolizer, scene.one), scene.one.chain("one"));
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "missing_symbols");
        let error =
            symbolizer.open(&Target::File(scene.sandbox.path("alpha")), &OpenOptions::default()).unwrap_err();
        assert!(error.to_string().contains("store only; run `symidx store add`"), "{error}");
        assert!(!scene.has_index_of("alpha") && symbolizer.counters().builds == 0);

        scene.sandbox.sh("symidx store add alpha");
        clock.advance(MINUTE);
        assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
    }
}

#[test]
fn symbols_alone_leave_the_store_as_it_is_and_yield_to_it() {
    let scene = Scene::after(
        "objcopy --only-keep-debug one.so one.debug; objcopy -S --add-gnu-debuglink one.debug one.so",
    );
    for background in [false, true] {
        scene.sandbox.sh("rm -rf store");
        let mut config = scene.config(Mode::SymbolsOnly);
        config.background = background;
        let (clock, log) = (TestClock::install(&mut config), log_of(&mut config));
        let symbolizer = Symbolizer::new(config);
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)");
        assert_eq!(scene.ask(&symbolizer, scene.one), "one (over_budget)");
        assert!(!scene.sandbox.path("store").exists() && log.lock().unwrap().is_empty());

        scene.sandbox.sh("symidx store add alpha");
        clock.advance(MINUTE);
        assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
    }
}

#[test]
fn only_a_file_over_the_budget_goes_without_lines() {
    let scene = Scene::new();
    for mode in [Mode::InProcess, Mode::InChild] {
        scene.sandbox.sh("rm -rf store");
        let mut config = scene.config(mode);
        config.indexer.budget.max_debug_info = Some(3000);
        let (log, symbolizer) = (log_of(&mut config), Symbolizer::new(config));
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)");
        assert_eq!(scene.ask(&symbolizer, scene.one), scene.one.chain("one"));
        let log = log.lock().unwrap();
        assert!(log[0].starts_with("over_budget: ") && log[0].ends_with("the budget is 3000"), "{log:?}");
        assert!(log[1].starts_with("built: ") && log.len() == 2 && !scene.has_index_of("alpha"), "{log:?}");
    }
}

#[test]
fn a_child_makes_the_same_index_and_warnings_even_of_a_deleted_file_and_without_a_store() {
    let damage = "printf 'rubbish' >bad; objcopy --update-section .debug_line=bad one.so";
    let scene = Scene::after(damage);
    scene.sandbox.sh("rm alpha");
    let [own, of_child] = [Mode::InProcess, Mode::InChild].map(|mode| {
        scene.sandbox.sh("rm -rf store");
        let mut config = scene.config(mode);
        let (log, symbolizer) = (log_of(&mut config), Symbolizer::new(config));
        assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
        scene.ask(&symbolizer, scene.one);
        let warnings: Vec<_> =
            log.lock().unwrap().iter().filter(|it| !it.starts_with("built")).cloned().collect();
        (scene.sandbox.sh("find store -type f | sort | xargs sha256sum"), warnings)
    });
    assert!(
        own == of_child && own.0.lines().count() == 2 && own.1[0].starts_with("incomplete: "),
        "{own:?}\n{of_child:?}"
    );

    let mut config = scene.config(Mode::InChild);
    config.indexer.store = symidx_symbolizer::Store::empty();
    assert_eq!(scene.ask(&Symbolizer::new(config), scene.alpha), scene.alpha.chain("alpha"));
}

#[test]
fn however_a_child_fails_the_file_has_names_and_says_why() {
    let scene = Scene::new();
    type Change = fn(&mut symidx_symbolizer::Budget);
    let cases: [(&str, Change, &str); 6] = [
        ("kill -9 $$", |_| (), "SIGKILL"),
        ("exit 0", |_| (), "gave no index"),
        (
            "symidx=$(sed -n \"s/^exec '\\(.*\\)' .*/\\1/p\" child); $symidx \"$@\" | head -c 200; exit",
            |_| (),
            "gave no index",
        ),
        ("exec sleep 600", |budget| budget.child_time = Duration::from_millis(1), "took over 1ms"),
        (
            "head -c 32M /dev/zero | cat alpha - | gzip >big; exec <big",
            |budget| budget.child_memory = 16 << 20,
            "with at most 16 MiB",
        ),
        ("", |budget| budget.child_program = "/nonexistent".into(), "/nonexistent cannot be run"),
    ];
    for (script, change, expected) in cases {
        let mut config = scene.config_with_child(script);
        change(&mut config.indexer.budget);
        let (log, symbolizer) = (log_of(&mut config), Symbolizer::new(config));
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)", "{expected}");
        let log = log.lock().unwrap();
        assert!(matches!(&log[..], [line] if line.contains(expected)), "{log:?}");
        assert_eq!(scene.sandbox.sh("find store -type f"), "");
    }
}

#[test]
fn a_file_whose_child_keeps_failing_is_tried_ever_less_often() {
    let scene = Scene::new();
    let mut config = scene.config_with_child("test -e mended || exit");
    config.wait = true;
    let (clock, log) = (TestClock::install(&mut config), log_of(&mut config));
    let symbolizer = Symbolizer::new(config);
    for _ in 0..10 {
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)");
        clock.advance(MINUTE);
    }
    // At the start, a minute later, and four minutes after that.
    assert_eq!((symbolizer.counters().over_budget, log.lock().unwrap().len()), (3, 1));
    scene.sandbox.write("mended", "");
    clock.advance(16 * MINUTE);
    assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
}

#[test]
fn a_child_has_its_cap_and_its_priority() {
    for (priority, nice) in [(Priority::default(), 5), (Priority::Lowest, 19), (Priority::Normal, -20)] {
        let scene = Scene::new();
        // The child waits to write its index, since that is larger than the pipe's room.
        let fill = "head -c 65536 /dev/zero >&3";
        let mut config = scene.config_with_child(&format!(
            "mkfifo pipe; exec 3<>pipe; {fill}; exec >&3; echo $$ >new; mv new pid"
        ));
        config.background = true;
        config.indexer.budget.child_memory = 300 << 20;
        config.indexer.budget.priority = priority;
        let symbolizer = Symbolizer::new(config);
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
        let look = "cd /proc/$(cat pid); awk '/^Max data/ { print $4 }' limits; cut -d' ' -f19 stat; cat oom_score_adj";
        let nice = scene.sandbox.sh("nice").trim().parse::<i32>().unwrap().max(nice);
        eventually(|| scene.sandbox.run(look).stdout == format!("314572800\n{nice}\n1000\n").as_bytes());
        scene.sandbox.sh("kill -9 $(cat pid)");
        symbolizer.wait_for_background();
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)");
    }
}

#[test]
fn a_child_that_seldom_runs_is_limited_by_its_cpu_time() {
    let scene = Scene::new();
    let seldom = "for _ in $(seq 30); do sleep 0.1; done";
    for (script, expected) in
        [("while :; do :; done", "alpha (over_budget)"), (seldom, &scene.alpha.chain("alpha"))]
    {
        let mut config = scene.config_with_child(script);
        config.indexer.budget.child_time = Duration::from_secs(2);
        assert_eq!(scene.ask(&Symbolizer::new(config), scene.alpha), expected);
    }
}
