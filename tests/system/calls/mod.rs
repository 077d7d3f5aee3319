//! Twins, tail calls and probes, against programs that record their own calls, gdb, and a real kernel.

use crate::bindings::libraries::{ENVIRONMENT, install};
use symidx_test_support::corpus::{self, KERNEL_6_1};
use symidx_test_support::{Sandbox, guest, hex, json_lines};

const HERE: &str = r#""$REPO"/tests/system/calls"#;
const SOURCE: &str = include_str!("../../cli/calls.c");
const FOLD: &str = "-ffunction-sections -fuse-ld=lld -Wl,--icf=all";

fn at(mark: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(&format!("/* {mark} */"))).unwrap() + 1
}

fn compare_with_the_truth(seeds: std::ops::Range<u32>) {
    for compiler in [
        "gcc".into(),
        "gcc -flto".into(),
        "gcc -fno-ipa-icf -fuse-ld=gold -Wl,--icf=all".into(),
        "clang-22".into(),
        format!("clang-22 {FOLD}"),
        format!("clang-22 -flto {FOLD}"),
    ] {
        for seed in seeds.clone() {
            let (counts, details) =
                Sandbox::default().sh_both(&format!("python3 {HERE}/truth.py {seed} {compiler}"));
            println!("{compiler}, {seed}: {counts}");
            let count = |name: &str| json_lines(&counts)[0][name].as_u64().unwrap();
            assert!(count("wrong") == 0 && count("only_in_gdb") == 0, "{details}");
            assert!(
                count("tail_calls") > 0 && (count("twins") > 0 || !compiler.contains("icf")),
                "{details}"
            );
        }
    }
}

#[test]
fn no_added_frame_or_chosen_twin_is_wrong() {
    compare_with_the_truth(2..3);
}

#[test]
#[ignore = "longer suite"]
fn nor_is_one_in_more_programs() {
    compare_with_the_truth(3..9);
}

#[test]
fn each_interface_picks_the_twin_and_adds_the_frames() {
    let sandbox = Sandbox::default();
    install(&sandbox);
    sandbox.write("app.c", SOURCE).sh(&format!(
        r#"clang-22 -g -O2 -no-pie -Wl,--build-id {FOLD} app.c -o app; symidx store add app
           {ENVIRONMENT}; cc {HERE}/user.c $(pkg-config --cflags --libs symidx) -o c
           printf 'module user\ngo 1.18\nrequire symidx v0.0.0\nreplace symidx => %s\n' "$REPO/bindings/go" >go.mod
           mkdir user; cp {HERE}/user.go user; go build -o go ./user
           binaries=$(dirname "$(command -v symidx)"); "$REPO/crash/build" lib --target-dir "${{binaries%/*}}""#
    ));
    assert_eq!(sandbox.nm("app", "left"), sandbox.nm("app", "right"));
    let stack = |word: &str, depth: usize| {
        let text = sandbox.sh(&format!("./app {word}"));
        let address = |line: &str| hex(line.rsplit('[').next().unwrap().trim_end_matches(']'));
        Vec::from_iter(text.lines().take(depth).map(address))
    };
    let ask = |program: &str, stack: &[u64]| {
        let words = Vec::from_iter(stack.iter().map(|it| format!("{it:#x}"))).join(" ");
        sandbox.sh(&format!("{ENVIRONMENT}; ./{program} {} {words}", sandbox.build_id("app")))
    };
    let read = |command: &str, addresses: &str| {
        json_lines(
            &sandbox.sh(&format!(r#"python3 "$REPO/spec/reader.py" {command} app.symidx <<<'{addresses}'"#)),
        )
    };

    sandbox.sh("symidx build app -o app.symidx");
    for twin in ["left", "right"] {
        let (frames, place) = (stack(twin, 3), format!("app.c:{}", at(twin)));
        let own = format!("\n{twin}:{}\n", at(twin));
        assert_eq!(
            [ask("c", &frames), ask("go", &frames)].map(|it| it.matches(&own).count()),
            [1, 2],
            "{twin}"
        );
        for command in [
            format!("./app {twin} | symidx decode"),
            format!("ulimit -c 0; ! LD_PRELOAD=lib/libsymidx_crash.so ./app {twin} crash 2>&1"),
        ] {
            let text = sandbox.sh(&command);
            assert!(text.contains(&place) && !text.contains("folded"), "{text}");
        }
        let path = sandbox.path("app");
        let lines = frames.iter().map(|it| format!("\t{it:16x} [unknown] ({})\n", path.display()));
        sandbox.write("script", format!("app 7 1.000000: 1 cycles:\n{}\n", lines.collect::<String>()));
        assert_eq!(sandbox.sh("symidx profile script --format folded"), format!("app;main;{twin};leaf 1\n"));
        assert!(sandbox.sh("symidx decode app <script").contains(&format!("the frame above is {twin}+")));
        let callee = &read("call", &format!("{:x}", frames[2] - 1))[0];
        assert!(callee["twin"] == twin && callee["frames"][0]["function"] == twin, "{callee}");
    }

    sandbox.sh("symidx store add app --calls; symidx build app --calls -o app.symidx");
    let (frames, hidden) =
        (stack("c", 2), format!("\ntail second:{}\ntail first:{}\nmain:", at("second"), at("first")));
    for program in ["c", "go"] {
        assert!(ask(program, &frames).contains(&hidden), "{}", ask(program, &frames));
    }
    let callee = &read("call", &format!("{:x}", frames[1] - 1))[0];
    assert_eq!(callee["tail_calls"][0]["frames"].as_array().unwrap().last().unwrap()["function"], "second");
    let marks = read("marks", "");
    for (pattern, field, value) in [
        ("pass_on".into(), "function", "pass_on".into()),
        (format!("app.c:{}", at("counted")), "line", serde_json::Value::from(at("counted"))),
    ] {
        let pattern: String = pattern;
        let sites = json_lines(
            &sandbox.sh(&format!("symidx find app.symidx {pattern} --inlined --probe uprobe --json")),
        );
        let own = marks.iter().filter(|it| it[field] == value).map(|it| &it["address"]);
        assert!(sites.len() == 2 && own.eq(sites.iter().map(|it| &it["address"])), "{sites:?}");
    }
}

#[test]
fn a_guest_counts_each_call_once_and_its_panic_gains_a_frame() {
    let sandbox = Sandbox::default();
    let debug = corpus::package(&format!("{KERNEL_6_1}-dbg"));
    sandbox.write("app.c", SOURCE).sh(&format!(
        r#"mkdir -p tree guest/bin; cp '{}' tree/vmlinux; cp "$(find '{debug}' -name loop.ko)" tree
           symidx build-kernel tree --calls -o bundle; clang-22 -g -O2 -static -fuse-ld=lld app.c -o guest/bin/app
           for name in write_sysrq_trigger pde_write loop_clr_fd; do symidx find bundle $name --inlined --probe kprobe; done >guest/kprobes
           symidx find guest/bin/app pass_on --inlined --probe uprobe | sed "s,$PWD/guest,," >guest/uprobes"#,
        corpus::vmlinux(KERNEL_6_1)
    ));
    guest::boot(&sandbox, KERNEL_6_1, "MODULES=loop CRASH=1", include_str!("guest.sh"));
    let hits = sandbox.sh("cat guest/?probes out/errors out/hits");
    println!("{hits}");
    let count = |event: &str| -> u64 {
        let rows = hits.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        rows.filter_map(|row| row.get(row.iter().position(|&it| it == event)? + 1)?.parse::<u64>().ok()).sum()
    };
    assert_eq!(["write_sysrq_trigger", "pde_write", "loop_clr_fd", "pass_on"].map(count), [7, 7, 7, 14]);

    let decoded = sandbox.sh("symidx decode bundle <out/console.txt");
    println!("{decoded}");
    // `panic` calls `dump_stack`, whose only statement calls `dump_stack_lvl`.
    let is_gained =
        |line: &str| line.contains(" panic+") && line.contains("; then a tail call in dump_stack+");
    assert!(decoded.lines().any(is_gained));
}
