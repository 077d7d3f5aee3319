//! Off-box use, the cap, the background mode and threads.

use crate::by_offset;
use crate::files::set_up;
use crate::subject::*;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use symidx_symbolizer::{AddressKind, Addresses, BuildId, FileOffset, Normalized, Reason, Symbolizer};
use symidx_test_support::Sandbox;

for_both_users!(offsets_are_symbolized_without_the_process_or_its_files, threads_share_a_small_cap);

fn offsets_are_symbolized_without_the_process_or_its_files() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "-fno-PIE -no-pie");
    library(&sandbox, "one", "-Wl,--build-id=none");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let [own, site] = ["probe", "open ./one.so"].map(|command| subject.site(command));
    let addresses = [16, own.address, site.address, subject.address("anonymous") + 1];
    let host = Symbolizer::new(config(&sandbox));
    let normalized = host.normalize(subject.pid, &addresses, Addresses::Stack);
    assert!(host.counters().open_modules == 0 && !sandbox.path("store").exists());
    assert_eq!((&normalized[0], &normalized[3]), (&Err(Reason::Unmapped), &Err(Reason::MissingComponent)));
    let first = normalized[1].as_ref().unwrap();
    assert_eq!(first.build_id.to_string(), sandbox.build_id("alpha"));
    assert!(
        first.path.ends_with("alpha") && first.kind == AddressKind::Return && first.offset.0 < own.address
    );

    // This fills the store, as a build farm would.
    host.symbolize_process(subject.pid, &addresses, Addresses::Stack);
    drop((subject, host));
    sandbox.sh("rm alpha one.so");
    let elsewhere = Symbolizer::new(config(&sandbox));
    let unknown: BuildId = "0123456789".parse().unwrap();
    let offsets = normalized.iter().flatten().map(by_offset);
    let far = |id: &BuildId| Ok(Normalized::new(id.clone(), FileOffset(1 << 40), None, first.kind));
    let bad = [far(&unknown), far(&first.build_id), Err(Reason::NoBuildId)];
    assert_eq!(
        describe_all(&elsewhere.symbolize_normalized(&Vec::from_iter(offsets.chain(bad)))),
        [&own.chain("alpha"), &site.chain("one"), "missing_symbols", "invalid_file_offset", "no_build_id"]
    );
}

/// A process with six libraries, and a site in each.
fn crowd(sandbox: &Sandbox) -> (Subject, Vec<(String, Site)>) {
    let names: Vec<_> = (0..6).map(|number| format!("lib{number}")).collect();
    names.iter().for_each(|name| library(sandbox, name, ""));
    let mut subject = Subject::start(sandbox, "LD_PRELOAD=$(echo ./lib?.so) exec ./alpha");
    let sites = names.into_iter().map(|name| (name.clone(), subject.site(&format!("call {name}")))).collect();
    (subject, sites)
}

#[test]
fn the_cap_unmaps_what_was_used_longest_ago() {
    let (sandbox, _) = set_up();
    let (subject, sites) = crowd(&sandbox);
    let mut config = config(&sandbox);
    config.max_open_indexes = 2;
    let symbolizer = Symbolizer::new(config);
    let ids: Vec<_> = sites.iter().map(|(name, _)| sandbox.build_id(&format!("{name}.so"))).collect();
    let mapped = || -> Vec<usize> {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        (0..ids.len()).filter(|&at| maps.contains(&format!("/buildid/{}/", ids[at]))).collect()
    };
    for (used, open) in [(0, &[0][..]), (1, &[0, 1]), (0, &[0, 1]), (2, &[0, 2]), (3, &[2, 3]), (1, &[1, 3])]
    {
        subject.expect(&symbolizer, sites[used].1, &sites[used].0);
        assert_eq!((&*mapped(), symbolizer.counters().open_modules), (open, open.len() as u64));
    }

    // A stack may need more than the cap, and keeps them while it lives.
    let addresses: Vec<_> = sites.iter().map(|(_, site)| site.address).collect();
    let stack = symbolizer.symbolize_process(subject.pid, &addresses, RETURNS);
    assert!(stack.iter().map(describe).eq(sites.iter().map(|(name, site)| site.chain(name))));
    drop(stack);
    assert_eq!(mapped(), [4, 5]);
}

fn threads_share_a_small_cap() {
    let (sandbox, _) = set_up();
    let (subject, sites) = crowd(&sandbox);
    for background in [true, false] {
        sandbox.sh("rm -rf store");
        let mut config = config(&sandbox);
        config.max_open_indexes = 3;
        config.background = background;
        let (symbolizer, pid) = (Symbolizer::new(config), subject.pid);
        let work = |first: usize| {
            for (name, site) in sites.iter().cycle().skip(first).take(200) {
                eventually(|| {
                    let found =
                        describe_all(&symbolizer.symbolize_process(pid, &[site.address], RETURNS)).remove(0);
                    assert!(found == site.chain(name) || (background && found == *name), "{found}");
                    found != *name
                });
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|first| drop(scope.spawn(move || work(first)))));
        assert_eq!(symbolizer.counters().open_modules, 3);
    }
}

#[test]
fn the_background_mode_gives_names_before_the_index_is_made() {
    let (sandbox, _) = set_up();
    library(&sandbox, "one", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let [own, site] = ["probe", "open ./one.so"].map(|command| subject.site(command));
    let (symbolizer, lock) = (in_background(&sandbox), [block(&sandbox, "alpha"), block(&sandbox, "one.so")]);
    for _ in 0..200 {
        assert_eq!(subject.lookup(&symbolizer, own.address), "alpha");
    }
    assert_eq!(subject.lookup(&symbolizer, site.address), "one");

    // A waiting job holds its file, which by then has neither a process nor a name.
    let id = sandbox.build_id("one.so");
    drop(subject);
    sandbox.sh("rm one.so");
    drop(lock);
    symbolizer.wait_for_background();
    assert!(sandbox.path(format!("store/buildid/{id}/v1.symidx")).exists());
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let own = subject.site("probe");
    subject.expect(&symbolizer, own, "alpha");
    subject.expect(&in_background(&sandbox), own, "alpha");
}

#[test]
fn the_background_mode_gives_names_until_it_has_lines() {
    let (sandbox, symbolizer) = set_up();
    sandbox.sh("strip -g -o stripped alpha");
    let mut stripped = Subject::start(&sandbox, "exec ./stripped");
    let site = stripped.site("probe");
    assert_eq!(stripped.lookup(&symbolizer, site.address), "alpha");

    let (symbolizer, lock) = (in_background(&sandbox), block(&sandbox, "alpha"));
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    assert_eq!(subject.lookup(&symbolizer, site.address), "alpha");
    drop(lock);
    symbolizer.wait_for_background();
    subject.expect(&symbolizer, site, "alpha");
}

#[test]
fn a_panic_while_indexing_costs_one_module() {
    let (sandbox, _) = set_up();
    library(&sandbox, "one", "-g0");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let [own, site] = ["probe", "open ./one.so"].map(|command| subject.site(command));
    let threads = Arc::new(Mutex::new(Vec::new()));
    let (mut config, seen) = (config(&sandbox), threads.clone());
    config.background = true;
    crate::subject::on_warning(&mut config, move |_| {
        seen.lock().unwrap().push(std::thread::current().id());
        // `panic!` would print, and pass for a failure in a log.
        std::panic::resume_unwind(Box::new("a bug"));
    });
    let symbolizer = Symbolizer::new(config);
    eventually(|| subject.lookup(&symbolizer, site.address) == "missing_symbols");
    eventually(|| subject.lookup(&symbolizer, own.address) == own.chain("alpha"));
    assert!(matches!(threads.lock().unwrap()[..], [thread] if thread != std::thread::current().id()));
}

#[test]
fn looking_for_a_better_index_does_not_repeat_the_warning() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "-g0");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let site = subject.site("probe");
    let (mut config, warnings) = (config(&sandbox), Arc::new(Mutex::new(0)));
    let (clock, count) = (TestClock::install(&mut config), warnings.clone());
    crate::subject::on_warning(&mut config, move |_| *count.lock().unwrap() += 1);
    let symbolizer = Symbolizer::new(config);
    for _ in 0..3 {
        assert_eq!(subject.lookup(&symbolizer, site.address), "alpha");
        clock.advance(Duration::from_secs(100));
    }
    assert_eq!(*warnings.lock().unwrap(), 1);
}
