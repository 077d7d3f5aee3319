//! What each release of perf records on this machine, beside what `perf report` makes of it. It takes root.

use super::{parse_folded, samples_with};
use std::sync::{Mutex, MutexGuard};
use symidx_test_support::{Sandbox, corpus};

const EVENTS: [&str; 4] = ["cpu-clock", "page-faults", "sched:sched_switch", "{cpu-clock,page-faults}:S"];
const FORMS: [&str; 5] = ["file", "pipe", "z", "text", "folder"];
const PROGRAMS: [&str; 6] = ["cpp", "rust", "stripped_go", "node", "cpython", "container"];

/// Debian 12's 6.1, Debian 13's 6.12, and the newest.
fn perfs() -> [String; 3] {
    let unpacked = |name| format!("{}/bin/perf", corpus::package(name));
    ["perf".into(), unpacked("perf-trixie"), unpacked("perf-backports")]
}

/// perf loses records while others keep the processors busy.
fn one_at_a_time() -> MutexGuard<'static, ()> {
    static RECORDING: Mutex<()> = Mutex::new(());
    RECORDING.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Every `step`th way to record.
fn cross(step: usize) {
    let _guard = one_at_a_time();
    let sandbox = Sandbox::default();
    sandbox
        .sh(r#"c++ -g -O2 -fno-omit-frame-pointer -pthread "$REPO/tests/system/profile/mixed.cpp" -o mixed"#);
    let mut ways = Vec::new();
    for (position, perf) in perfs().iter().enumerate() {
        let modes = &["fp", "dwarf", "none", "fp,defer"][..if position == 2 { 4 } else { 3 }];
        for (event, mode) in EVENTS.iter().flat_map(|event| modes.iter().map(move |mode| (event, mode))) {
            ways.extend(FORMS.map(|form| format!("'{perf}' '{event}' {mode} {form}")));
        }
    }
    for way in ways.iter().step_by(step) {
        // Now and then perf misreads a recording of its own, as by not joining a deferred chain. A fault of ours recurs.
        let compare = format!(r#""$REPO/tests/system/profile/cross.sh" {way} ./mixed"#);
        print!("{way}: {}", sandbox.sh(&format!("{compare} || {compare}")));
    }
}

#[test]
fn a_sample_of_releases_events_modes_and_forms_agrees_with_perf_report() {
    cross(13);
}

#[test]
#[ignore = "longer suite"]
fn every_release_event_mode_and_form_agrees_with_perf_report() {
    cross(1);
}

fn compare_real(environment: &str, perf: &str, mode: &str, program: &str) {
    let _guard = one_at_a_time();
    let script = format!(r#"{environment} "$REPO/tests/system/profile/real.sh" '{perf}' {mode} {program}"#);
    print!("{perf} {mode} {program}: {}", Sandbox::default().sh(&script));
}

#[test]
fn real_programs_agree_with_perf_report() {
    for (program, perf) in PROGRAMS.iter().zip(perfs().iter().cycle()) {
        ["fp", "dwarf,32768"].iter().for_each(|mode| compare_real("", perf, mode, program));
    }
}

#[test]
#[ignore = "longer suite"]
fn real_programs_agree_with_each_release_of_perf_report() {
    let newest_node = format!("NODE='{}/bin/node'", corpus::package("nodejs-newest"));
    for (perf, mode) in perfs().iter().flat_map(|perf| [(perf, "fp"), (perf, "dwarf,32768")]) {
        PROGRAMS.iter().for_each(|program| compare_real("", perf, mode, program));
        compare_real(&newest_node, perf, mode, "node");
    }
}

#[test]
fn one_long_sleep_weighs_ten_times_a_hundred_short_ones() {
    let _guard = one_at_a_time();
    let sandbox = Sandbox::default();
    sandbox.sh(r#"cc -g -O0 -pthread "$REPO/tests/system/profile/sleepers.c" -o sleepers"#);
    let [oldest, middle, newest] = perfs();
    for (perf, flags) in [
        (&oldest, "-e sched:sched_switch --switch-events -g"),
        (&oldest, "-e context-switches -c 1 --switch-events -g"),
        (&middle, "-e sched:sched_switch -a --switch-events --call-graph dwarf,4096 -m 16M"),
        (&newest, "-e cpu-clock -e sched:sched_switch --switch-events --call-graph fp,defer"),
    ] {
        sandbox.sh(&format!(
            "'{perf}' record -q -N -o perf.data {flags} -- ./sleepers >slept
             '{perf}' script -i perf.data --no-inline --show-switch-events >text"
        ));
        // A busy machine wakes a thread late, so the program says how long it has slept.
        let slept: Vec<f64> =
            sandbox.sh("cat slept").split_whitespace().map(|it| it.parse().unwrap()).collect();
        for recording in ["perf.data", "text"] {
            let stacks =
                parse_folded(&sandbox.sh(&format!("symidx profile {recording} --off-cpu --comm once,often")));
            let [once, often] = ["once", "often"].map(|thread| samples_with(&stacks, thread) as f64 / 1e9);
            println!(
                "{flags}, {recording}: {once:.3} s and {often:.3} s, a ratio of {:.2}; it slept {slept:?}",
                once / often
            );
            assert!((once / slept[0] - 1.0).abs() < 0.05 && (often / slept[1] - 1.0).abs() < 0.2);
        }
    }
    let error = sandbox.fails("perf record -q -N -o perf.data -e sched:sched_switch -g -- ./sleepers >slept; symidx profile --off-cpu");
    assert!(error.contains("not when they run again"), "{error}");
}

/// Each of these takes the names of `old` from a recording, or has given it those of `new`.
#[test]
fn a_recording_has_the_names_of_the_build_that_ran_or_none() {
    let _guard = one_at_a_time();
    for (script, expected) in [
        // perf links each file that it records into its cache.
        ("record -z ./app; ln app linked; chmod 700 app; profile perf.data", "old"),
        ("record -z ./app; rm app; make new app; cp perf.data copy; profile copy", ""),
        ("record -z ./app; cat new >app; cat perf.data | profile -", ""),
        ("record -o - ./app >pipe; cp -p new app; cat pipe | profile -", ""),
        ("record -z sh -c './app; sleep 0.1; cat new >app; sleep 0.1; ./app'; profile perf.data", "new"),
        // perf gives both the ID of the one that it finds as it ends.
        ("record sh -c './app; mv new app; ./app'; profile perf.data --time ,$(middle)", ""),
        ("record sh -c './app; sleep 0.1; mv new app'; profile perf.data", ""),
        // A container has ended, and this machine has another program at its path.
        ("contained; profile perf.data", ""),
        ("contained; profile perf.data --root root", "old"),
        ("record -z ./app; install -D app root$PWD/app; rm app; profile perf.data --root root", "old"),
    ] {
        let sandbox = Sandbox::default();
        let names = sandbox.sh(&format!(
            r#"export PERF_BUILDID_DIR=$PWD/copies
               make() {{
                 echo "volatile long v; void $1(void) {{ while (v < 5e7) v++; }} int main(void) {{ $1(); }}" | cc -g -xc - -o "$2"
               }}
               record() {{ perf record -q -o perf.data -e cpu-clock:u "$@"; }}
               profile() {{ symidx profile "$@" | {{ grep -oE ';(old|new) ' || true; }} | tr -d '; ' | sort -u; }}
               middle() {{ perf script -i perf.data --show-task-events | awk '/COMM exec: mv/ {{ sub(":", "", $3); print $3 }}'; }}
               contained() {{
                 install -D app "root$PWD/app"; mv new app
                 record unshare -m sh -c "mount --bind root$PWD/app app && exec ./app"
               }}
               make new new; make old app; sleep 0.1; {script}"#
        ));
        assert_eq!(names.trim(), expected, "{script}");
    }
}

#[test]
fn a_jitdump_gives_lines_to_a_recording_and_to_a_live_process() {
    let _guard = one_at_a_time();
    let sandbox = Sandbox::default();
    let work =
        "function spin(count) {\n  let sum = 0;\n  while (count--) sum ^= count * count;\n  return sum;\n}\n";
    sandbox.write("once.js", format!("{work}for (let i = 0; i < 300; i++) spin(1e6);\n"));
    for (clock, reading) in [("-k mono", "perf.data"), ("", "perf.data"), ("-k mono", "- < <(cat perf.data)")]
    {
        let table = sandbox.sh(&format!(
            "perf record -q -N -o perf.data -e cpu-clock {clock} -g -- node --perf-prof once.js
             symidx profile {reading} --format top --source . | sed -n 3,4p"
        ));
        assert!(table.contains("once.js:3\n") && table.contains("|   while (count--)"), "{clock}: {table}");
    }
    // Each function that is compiled afterwards pushes the earlier ones out of V8's buffer. The flags keep it from
    // compiling `spin` again after that.
    let flush = "for (let i = 0; i < 3000; i++) for (let f = eval(`(function f${i}${'x'.repeat(999)}(a) { return a + ${i}; })`), j = 0; j < 900; j++) f(j);";
    sandbox.write(
        "live.js",
        format!(
            "{work}for (let i = 0; i < 99; i++) spin(1e5);\n{flush}\nconsole.log(); for (;;) spin(1e6);\n"
        ),
    );
    let answer = sandbox.sh(
        r#"mkfifo started; node --perf-prof --no-turbo-inlining --no-use-osr --no-concurrent-recompilation live.js >started &
           trap 'kill $!' EXIT; read -r <started
           perf record -q -N -o perf.data -e cpu-clock:u -p $! -- sleep 0.3
           perf script -i perf.data -F ip | sort | uniq -c | sort -n | awk 'END { print $2 }' | symidx lookup pid:$!"#,
    );
    assert!(answer.contains("spin") && answer.contains("live.js:3"), "{answer}");
}
