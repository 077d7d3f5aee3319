//! Recordings that are large in one way each, under a cap on memory.

use crate::compile;
use crate::perf_data::{BASE, chain, map};
use crate::recorder::Recorder;
use symidx_test_support::Sandbox;

const CAPPED: &str = "ulimit -d 120000; RAYON_NUM_THREADS=2 symidx profile recording";

#[test]
fn children_share_the_mappings_that_they_inherit() {
    let (sandbox, mut recorder) = (Sandbox::default(), Recorder::default());
    let places = compile(&sandbox, "one", "alpha");
    recorder.exec(1, "a");
    map(&mut recorder, &sandbox, 1, "one");
    (1..5000).for_each(|number| recorder.map(1, BASE + (number << 32), "//anon", "#0"));
    for child in 2..5002 {
        recorder.fork(1, child);
        recorder.map(child, 1 << 20, "//anon", "#0");
        recorder.sample(child, &chain(&places), &[]);
    }
    assert_eq!(sandbox.write("recording", recorder.as_pipe()).sh(CAPPED), "a;outer;alpha;step 5000\n");
}

#[test]
fn there_may_be_more_files_than_a_process_can_map() {
    let (sandbox, mut recorder) = (Sandbox::default(), Recorder::default());
    let (places, id) = (compile(&sandbox, "one", "alpha"), sandbox.build_id("one"));
    sandbox.sh("symidx store add one");
    recorder.exec(1, "a");
    for job in 0..70_000 {
        recorder.map(1, BASE, &format!("/gone/{job}/one"), &id);
        recorder.sample(1, &chain(&places), &[]);
    }
    sandbox.write("recording", recorder.as_pipe());
    assert_eq!(sandbox.sh("symidx profile recording"), "a;outer;alpha;step 70000\n");
}

#[test]
fn folded_stacks_may_be_larger_than_the_memory() {
    let (sandbox, mut recorder) = (Sandbox::default(), Recorder::default());
    let places = compile(&sandbox, "one", &"long".repeat(1000));
    map(&mut recorder, &sandbox, 1, "one");
    let [mark, leaf, caller] = chain(&places);
    for stack in 0..8192 {
        let frames = (0..13).map(|bit| if stack >> bit & 1 == 1 { leaf + 1 } else { caller });
        recorder.sample(1, &Vec::from_iter([mark, leaf].into_iter().chain(frames)), &[]);
    }
    let size = sandbox.write("recording", recorder.as_pipe()).sh(&format!("{CAPPED} | wc -c"));
    assert!(size.trim().parse::<u64>().unwrap() > 240_000_000, "{size}");
}
