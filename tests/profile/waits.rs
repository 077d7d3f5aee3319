//! `--off-cpu`.

use crate::perf_data::{chain, map};
use crate::recorder::{Recorder, USER_MARK};
use crate::{compile, profile};
use symidx_test_support::Sandbox;

#[test]
fn perf_s_own_measure_is_in_the_raw_data_with_its_ids_in_either_order() {
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    recorder.event = "offcpu-time";
    recorder.exec(1, "app");
    map(&mut recorder, &sandbox, 1, "app");
    recorder.start_thread(1, 2);
    for ids in [1 << 32 | 2, 2 << 32 | 1] {
        recorder.raw_sample(9, &[USER_MARK, 0], &[&[ids, 700, 3][..], &chain(&places), &[0]].concat());
    }
    for flags in ["", "--off-cpu"] {
        assert_eq!(profile(&sandbox, recorder.as_pipe(), flags).0, "app;outer;alpha;step 1400\n");
    }
}

#[test]
fn a_wait_lasts_from_a_thread_s_switch_until_one_names_it_as_the_next() {
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    recorder.event = "sched:sched_switch";
    recorder.exec(1, "app");
    map(&mut recorder, &sandbox, 1, "app");
    // At 3, 4, 5, 6, 7 and 8 seconds. Thread 5 ends, and 1 is left waiting.
    for (previous, state, next) in [(1, 1, 5), (5, 0x10, 0), (0, 0, 1), (1, 2, 0), (0, 0, 6), (0, 0, 6)] {
        recorder.raw_sample(previous as u32, &chain(&places), &[0, 0, 0, previous, state, 0, 0, next]);
    }
    for (flags, seconds) in [("", 4), ("--time 4,7", 2)] {
        let folded = profile(&sandbox, recorder.as_pipe(), &format!("--off-cpu {flags}")).0;
        assert_eq!(folded, format!("app;outer;alpha;step {seconds}000000000\n"));
    }
}

#[test]
fn text_has_switches_in_three_forms_and_is_refused_without_their_ends() {
    let sandbox = Sandbox::default();
    let leave = |time: &str, fields: &str| {
        format!("a b 7 [000] {time}: sched:sched_switch: {fields}\n\t1140 nap+0x4 (/absent)\n\n")
    };
    let leaves = leave("1.0", "a b:7 [120] S ==> swapper/0:0 [120]");
    for end in [
        "a b 7 [000] 1.25: PERF_RECORD_SWITCH IN\n",
        "swapper 0 [000] 1.25: sched:sched_switch: swapper/0:0 [120] R ==> a b:7 [120]\n",
        "swapper 0 [000] 1.25: sched:sched_switch: prev_comm=x prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=a b next_pid=7 next_prio=120\n",
    ] {
        assert_eq!(
            profile(&sandbox, format!("{leaves}{end}"), "--off-cpu").0,
            "a b;nap 250000000\n",
            "{end}"
        );
    }
    let late =
        format!("a b 7 [000] 1.25: PERF_RECORD_SWITCH IN\na b 7 [000] 2.5: PERF_RECORD_SWITCH IN\n{leaves}");
    let text = late + &leave("2.0", "a b:7 [120] S ==> swapper/0:0 [120]");
    assert_eq!(profile(&sandbox, text, "--off-cpu").0, "a b;nap 750000000\n");
    for (text, cause) in [
        (leaves.repeat(2), "not when they run again"),
        ("a 7 1.0: 1 cycles: \n\t1140 f+0x4 (/absent)\n\n".into(), "does not say where threads wait"),
    ] {
        assert!(sandbox.write("text", text).fails("symidx profile text --off-cpu").contains(cause));
    }
}
