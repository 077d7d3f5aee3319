//! What an agent gets that sets nothing.

use crate::subject::{RETURNS, TestClock, block, describe_all, eventually};
use crate::{Scene, log_of};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;
use symidx_symbolizer::{Mode, OpenOptions, Space, Spelling, Symbolizer, Target};

/// Gives the program more debug info than a call waits for.
const ENLARGE: &str =
    "head -c 40000000 /dev/zero >padding; objcopy --add-section .debug_ranges=padding alpha";
const COMPRESS: &str = "objcopy --compress-debug-sections alpha";

fn ask(space: &Space, address: u64) -> String {
    describe_all(&space.lookup_batch(&[address], RETURNS)).remove(0)
}

/// The program as a process, a file and a build ID, each with the address to ask.
fn spaces_of_alpha(scene: &Scene, symbolizer: &Symbolizer) -> [(Space, u64); 3] {
    let link = symbolizer.normalize(scene.subject.pid, &[scene.alpha.address], RETURNS)[0].clone().unwrap();
    let link_address = link.link_address.unwrap().0;
    let targets = [
        (Target::Process(scene.subject.pid), scene.alpha.address),
        (Target::File(scene.sandbox.path("alpha")), link_address),
        (Target::BuildId(link.build_id), link_address),
    ];
    targets.map(|(target, address)| (symbolizer.open(&target, &OpenOptions::default()).unwrap(), address))
}

#[test]
fn a_small_file_has_its_lines_at_once_though_another_process_is_indexing_it() {
    let scene = Scene::new();
    let (symbolizer, lock) = (Symbolizer::new(scene.config(Mode::InProcess)), block(&scene.sandbox, "alpha"));
    assert_eq!(scene.ask(&symbolizer, scene.one), scene.one.chain("one"));
    assert_eq!((symbolizer.counters().pending_modules, scene.has_index_of("one.so")), (0, true));
    assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
    drop(lock);
    symbolizer.wait_for_background();
    assert!(scene.has_index_of("alpha"));
}

#[test]
fn a_large_file_has_names_at_once_and_lines_too_unless_it_is_compressed() {
    for compress in ["", COMPRESS] {
        let scene = Scene::after(&format!("{ENLARGE}; {compress}"));
        let mut config = scene.config(Mode::InProcess);
        let log = log_of(&mut config);
        let (symbolizer, lock, lines) =
            (Symbolizer::new(config), block(&scene.sandbox, "alpha"), scene.alpha.chain("alpha"));
        let at_first = if compress.is_empty() { &lines } else { "alpha" };
        for _ in 0..2 {
            assert_eq!(scene.ask(&symbolizer, scene.alpha), format!("{at_first} (pending)"));
        }
        let hurried = symbolizer.with_timeout(Duration::ZERO);
        assert_eq!(scene.ask(&hurried, scene.alpha), "alpha (pending)");
        drop(lock);
        symbolizer.wait_for_background();
        assert_eq!(scene.ask(&symbolizer, scene.alpha), lines);
        let counters = symbolizer.counters();
        assert_eq!((counters.builds, counters.over_budget, scene.has_index_of("alpha")), (1, 0, true));
        assert!(!log.lock().unwrap().iter().any(|line| line.starts_with("over_budget")));
        eventually(|| symbolizer.counters().building_bytes == 0);
    }
}

#[test]
fn a_script_waits_for_whole_answers() {
    let scene = Scene::after(&format!("{ENLARGE}; {COMPRESS}"));
    let mut config = scene.config(Mode::InProcess);
    config.wait = true;
    assert_eq!(scene.ask(&Symbolizer::new(config), scene.alpha), scene.alpha.chain("alpha"));
}

#[test]
fn a_space_gains_its_lines_and_a_search_waits_for_them_without_holding_others_up() {
    let scene = Scene::after(&format!("{ENLARGE}; {COMPRESS}"));
    let symbolizer = Symbolizer::new(scene.config(Mode::InProcess));
    let lock = block(&scene.sandbox, "alpha");
    let spaces = spaces_of_alpha(&scene, &symbolizer);
    let line = format!("probe.c:{}", scene.alpha.inner_line);
    std::thread::scope(|scope| {
        let search = scope.spawn(|| spaces[1].0.find(&*line).count());
        spaces.iter().for_each(|(space, address)| assert_eq!(ask(space, *address), "alpha"));
        assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
        drop(lock);
        assert!(search.join().unwrap() > 0);
    });
    symbolizer.wait_for_background();
    spaces.iter().for_each(|(space, address)| assert_eq!(ask(space, *address), scene.alpha.chain("alpha")));
}

#[test]
fn a_space_gains_the_lines_that_come_after_a_failure() {
    let scene = Scene::after(&format!("{ENLARGE}; {COMPRESS}"));
    let mut config = scene.config(Mode::InProcess);
    config.memory_budget = Some(4 << 20);
    config.indexer.budget.child_memory = 1;
    let clock = TestClock::install(&mut config);
    let symbolizer = Symbolizer::new(config);
    let spaces = spaces_of_alpha(&scene, &symbolizer);
    let answers = || {
        let answers = spaces.each_ref().map(|(space, address)| ask(space, *address));
        symbolizer.wait_for_background();
        answers
    };
    answers();
    assert_eq!(answers(), ["alpha"; 3]);

    scene.ask(
        &Symbolizer::new(scene.config(Mode::InProcess)).with_timeout(Duration::from_secs(600)),
        scene.alpha,
    );
    for pause in [61, 1] {
        clock.advance(Duration::from_secs(pause));
        answers();
    }
    assert_eq!(answers(), [(); 3].map(|()| scene.alpha.chain("alpha")));
}

#[test]
fn no_call_waits_for_a_download_or_warns_of_what_that_brings() {
    let scene = Scene::after("objcopy --only-keep-debug alpha served; strip -g alpha");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut config = scene.config(Mode::InProcess);
    config.indexer.servers.set_urls("", &listener.local_addr().unwrap().to_string());
    let (log, symbolizer) = (log_of(&mut config), Symbolizer::new(config));
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
    assert_eq!(scene.ask(&symbolizer, scene.one), scene.one.chain("one"));
    assert!(!scene.has_index_of("alpha"));

    let ((mut asked, _), body) = (listener.accept().unwrap(), scene.sandbox.read("served"));
    BufReader::new(&asked).lines().map(Result::unwrap).find(String::is_empty);
    write!(asked, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
    asked.write_all(&body).unwrap();
    symbolizer.wait_for_background();
    assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
    let log = log.lock().unwrap();
    assert!(log.iter().all(|line| line.starts_with("built: ") || line.starts_with("fetched: ")), "{log:?}");
}

#[test]
fn what_exceeds_the_memory_budget_is_built_by_a_copy_of_the_process_with_the_same_bytes() {
    let scene = Scene::after("objcopy --strip-debug one.so");
    let stored = [None, Some(0)].map(|memory_budget| {
        let mut config = scene.config(Mode::InProcess);
        config.memory_budget = memory_budget;
        config.indexer.budget.child_program = "no such program".into();
        let symbolizer = Symbolizer::new(config);
        assert_eq!(
            [scene.alpha, scene.one].map(|it| scene.ask(&symbolizer, it)),
            [&scene.alpha.chain("alpha"), "one"]
        );
        scene.sandbox.sh("md5sum store/buildid/*/*; rm -r store")
    });
    assert_eq!(stored[0], stored[1]);
}

#[test]
fn a_copy_that_runs_out_of_memory_costs_only_the_lines() {
    // A section of zeros is nothing on disk, and must be whole in memory.
    let scene = Scene::after(&format!("{}; {COMPRESS}", ENLARGE.replace("40000000", "30000000")));
    let mut config = scene.config(Mode::InProcess);
    config.memory_budget = Some(4 << 20);
    config.indexer.budget.child_memory = 1;
    let symbolizer = Symbolizer::new(config);
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (over_budget)");
}

#[test]
fn names_are_evicted_to_stay_within_the_budget_and_each_symbolizer_has_its_own() {
    let scene = Scene::new();
    scene.sandbox.sh(r#"for n in 1 2 3 4; do
           seq 300 | awk -v n=$n '{ printf "void f%d_%d_%0500d(void) {}\n", n, $1, 0 }' >$n.c
           cc -shared -fPIC -Wl,--build-id $n.c -o $n.so
         done"#);
    let budget = 1 << 20;
    let [symbolizer, other] = [(); 2].map(|()| {
        let mut config = scene.config(Mode::InProcess);
        config.memory_budget = Some(budget);
        Symbolizer::new(config)
    });
    let open = |number| {
        symbolizer.open(&Target::File(scene.sandbox.path(format!("{number}.so"))), &OpenOptions::default())
    };
    let spaces = [1, 2, 3, 4].map(|number| open(number).unwrap());
    for space in spaces.iter().chain(&spaces) {
        let module = &space.modules()[0];
        for symbol in module.symbols().unwrap() {
            let spelled = module.spell(symbol.name, Spelling::Demangled);
            assert!(spelled.id().is_some() && symbol.name == *spelled);
        }
        assert!((150_000..=budget / 2).contains(&symbolizer.counters().name_bytes));
    }
    assert!(symbolizer.counters().name_evictions >= 4);
    assert_eq!(other.counters().name_bytes, 0);
}
