//! `symidx profile`, on what perf records in a booted kernel, and its flame graph in a browser.

use std::collections::BTreeMap;
use symidx_test_support::{Sandbox, corpus, guest};

mod versions;

type Stacks = BTreeMap<Vec<String>, u64>;

const KERNEL: &str = corpus::KERNEL_6_12;

fn parse_folded(text: &str) -> Stacks {
    let parse = |line: &str| {
        let (stack, samples) = line.rsplit_once(' ').unwrap();
        (stack.split(';').map(str::to_owned).collect(), samples.parse().unwrap())
    };
    text.lines().map(parse).collect()
}

fn total(stacks: &Stacks) -> u64 {
    stacks.values().sum()
}

/// How many samples have these frames, one after another.
fn samples_with(stacks: &Stacks, frames: &str) -> u64 {
    stacks
        .iter()
        .filter(|(stack, _)| format!(";{};", stack.join(";")).contains(&format!(";{frames};")))
        .map(|(_, it)| it)
        .sum()
}

/// Builds the program, and records it. Afterwards only the store has the files.
fn record(sandbox: &Sandbox) {
    guest::install(sandbox, "perf");
    sandbox.sh(&format!(
        r#"mkdir guest/work; cc="cc -g -O2 -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer $REPO/tests/system/profile/work.c"
           $cc -o guest/work/program; $cc -fno-PIE -no-pie -o guest/work/second
           for name in first other; do $cc -shared -fPIC -DNAME=$name -o guest/work/$name.so; done
           symidx store add --unwind guest/work guest/lib*/{{x86_64-linux-gnu/libc.so.6,ld-linux-x86-64.so.2}} '{}' || test -d store/release"#,
        corpus::bundle(KERNEL)
    ));
    guest::boot(sandbox, KERNEL, "MODULES=loop", include_str!("guest.sh"));
}

#[test]
fn what_a_guest_records_gives_perf_s_stacks_here_from_the_store_alone() {
    let sandbox = Sandbox::default();
    record(&sandbox);
    let profile = |arguments: &str| sandbox.sh(&format!("PERF_BUILDID_DIR=none symidx profile {arguments}"));
    for name in ["pointers", "dwarf", "pipe", "all"] {
        let folded = profile(&format!("out/{name}.data"));
        let stacks = parse_folded(&folded);
        assert_eq!(
            total(&stacks).to_string(),
            sandbox.sh(&format!("grep -c '^[^[:space:]]' out/{name}.txt")).trim(),
            "{name}"
        );
        for frames in [
            "run_library;repeat;first;churn",
            "run_library;repeat;other;churn",
            "descend;descend",
            "leaf;churn;mix",
        ] {
            assert!(samples_with(&stacks, frames) > 0, "{name} lacks {frames}:\n{folded}");
        }
        let of_second = parse_folded(&profile(&format!("out/{name}.data --comm second")));
        // Only samples under `main` count, since starting up takes any share of the time on a busy machine.
        assert!(
            samples_with(&of_second, "main;repeat;shallow;descend") > samples_with(&of_second, "main") / 2
                && samples_with(&of_second, "run_library") == 0,
            "{name}: {of_second:?}"
        );
        assert!(
            samples_with(&stacks, "program;[truncated];descend") > 0
                && samples_with(&stacks, "ksys_read;vfs_read") > 0,
            "{name}"
        );

        sandbox.write("folded", folded);
        let report = sandbox.sh(&format!(
            r#"python3 "$REPO/tests/system/profile/against_perf.py" folded out/{name}.data guest out/{name}.txt"#
        ));
        println!("{name}: {report}");
    }
    assert!(samples_with(&parse_folded(&profile("out/injected.data")), "run_library;repeat;first;churn") > 0);
    let all = parse_folded(&profile("out/all.data"));
    assert!(samples_with(&all, "loop_process_work") > 0);
    let switches = parse_folded(&profile("out/all.data --event sched:sched_switch --weight samples"));
    assert_eq!(
        total(&switches).to_string(),
        sandbox.sh("grep -c ' sched:sched_switch: ' out/both.txt").trim()
    );
    assert_eq!(profile("- <out/pipe.data"), profile("<(cat out/pipe.data)"));
    assert_eq!(profile("out/all.data"), profile("<(cat out/all.data)"));

    // The text has no slide, which the recording gives.
    let of_text = parse_folded(&profile("out/both.txt --event cpu-clock --layout out/all.data"));
    assert_eq!(total(&of_text), total(&all));
    let inlined = "vfs_read;new_sync_read";
    assert!(
        samples_with(&all, inlined) > 0 && samples_with(&of_text, inlined) == samples_with(&all, inlined)
    );

    profile("out/all.data -o all.pb.gz");
    let top =
        sandbox.sh(&format!("'{}/pprof' -top -nodefraction=0 all.pb.gz", corpus::package("google-pprof")));
    assert!(top.contains(&format!("100% of {} total", total(&all))), "{top}");
    let mix = top.lines().find(|line| line.ends_with(" mix (inline)")).unwrap();
    assert_eq!(mix.split_whitespace().nth(3).unwrap(), samples_with(&all, "mix").to_string());
}

#[test]
fn weights_are_perf_s_for_a_frequency_and_for_each_member_of_a_group() {
    let sandbox = Sandbox::default();
    guest::install(&sandbox, "perf");
    sandbox.sh(r#"mkdir guest/work; cc -g -O0 "$REPO/tests/system/profile/faults.c" -o guest/work/faults; symidx store add guest/work"#);
    let script = "record() { perf record -q -g --buildid-mmap \"$@\" -- /work/faults; }
         record -e page-faults -o alone.data
         record -e '{cpu-clock,page-faults}:S' -o group.data
         record -e '{cpu-clock,page-faults}:S' -o - >pipe.data
         for name in alone group pipe; do perf script -i $name.data -F event,period,ip,sym >$name.txt; done";
    guest::boot(&sandbox, KERNEL, "", script);
    for name in ["alone", "group", "pipe"] {
        let ours = parse_folded(
            &sandbox.sh(&format!("symidx profile out/{name}.data -e page-faults --weight period")),
        );
        let theirs = |pattern: &str| {
            sandbox.sh(&format!("awk -v RS= '$2 ~ /^page-faults/ && /{pattern}/ {{ sum += $1 }} END {{ print sum + 0 }}' out/{name}.txt"))
        };
        let many = samples_with(&ours, "many");
        assert_eq!([total(&ours), many].map(|it| format!("{it}\n")), [theirs(""), theirs(" many")], "{name}");
        assert!(many > 1000, "{name}: {ours:?}");
    }
}

#[test]
#[ignore = "longer suite"]
fn an_arm64_guest_s_copied_stacks_and_frame_pointers_give_whole_stacks() {
    let sandbox = Sandbox::default();
    sandbox.sh(&format!(
        r#"mkdir -p guest/{{bin,lib,work}}; cp '{0}/usr/bin/perf' guest/bin
           cp -a '{0}'/{{,usr/}}lib/aarch64-linux-gnu/*.so* guest/lib
           aarch64-linux-gnu-gcc -g -O2 -fomit-frame-pointer "$REPO/tests/system/profile/work.c" -o guest/work/program
           aarch64-linux-gnu-gcc -g -O2 -fno-inline "$REPO/tests/system/profile/leaves.c" -o guest/work/leaves
           aarch64-linux-gnu-gcc -O2 -fno-inline -fno-asynchronous-unwind-tables -fno-unwind-tables -mno-omit-leaf-frame-pointer \
             "$REPO/tests/system/profile/leaves.c" -o guest/work/bare
           symidx store add --unwind guest/work guest/lib/{{libc.so.6,ld-linux-aarch64.so.1}}"#,
        corpus::package("perf-arm64")
    ));
    let script =
        "perf record -e cpu-clock -F 997 --call-graph dwarf,4096 -o dwarf.data -- /work/program briefly
                  perf script --no-inline -i dwarf.data >dwarf.txt
         perf record -e cpu-clock:u -F 997 --call-graph dwarf,4096 -o bare.data -- /work/bare
         perf record -e cpu-clock:u -F 997 -g --buildid-all -o pointers.data -- /work/leaves";
    guest::boot(&sandbox, "kernel-bookworm-arm64", "", script);
    let stacks = parse_folded(&sandbox.sh("PERF_BUILDID_DIR=none symidx profile out/dwarf.data"));
    assert_eq!(total(&stacks).to_string(), sandbox.sh("grep -c '^[^[:space:]]' out/dwarf.txt").trim());
    let whole = samples_with(&stacks, "main;repeat;shallow;descend;descend;descend;descend;leaf;churn");
    assert!(
        whole > 0
            && whole == samples_with(&stacks, "churn")
            && whole <= samples_with(&stacks, "program;_start"),
        "{stacks:?}"
    );
    let bare = parse_folded(&sandbox.sh("PERF_BUILDID_DIR=none symidx profile out/bare.data"));
    let whole = samples_with(&bare, "bare;_start");
    assert!(
        samples_with(&bare, "main;heavy;leaf") > total(&bare) / 2 && whole >= samples_with(&bare, "leaf"),
        "{bare:?}"
    );

    let pointers = parse_folded(&sandbox.sh("PERF_BUILDID_DIR=none symidx profile out/pointers.data"));
    let called = ["main;heavy;leaf", "main;light;leaf"].map(|frames| samples_with(&pointers, frames));
    assert!(called[1] > 0 && called[0] + called[1] == samples_with(&pointers, "leaf"), "{pointers:?}");
    // Only the guest's perf can unwind a leaf there, so it is run under QEMU.
    sandbox.write("perf", "#!/bin/sh\nexec qemu-aarch64 -L guest guest/bin/perf \"$@\" --symfs guest\n");
    let report = sandbox.sh(
        r#"chmod +x perf; export PERF_BUILDID_DIR=none
           symidx profile out/pointers.data --no-inline --full-names --weight samples >folded
           symidx profile out/pointers.data --no-inline --full-names --format top |
             python3 "$REPO/tests/system/profile/against_report.py" ./perf out/pointers.data cpu-clock folded"#,
    );
    println!("{report}");
}

#[test]
fn a_flame_graph_zooms_and_searches_in_chromium_and_its_names_stay_text() {
    let sandbox = Sandbox::default();
    let stacks = [
        ("lex+1\n parse+1", 20),
        ("parse+1", 20),
        ("emit+1", 50),
        ("]]><script>window.ran=1</script>&amp+1", 10),
    ];
    sandbox.write(
        "maps",
        stacks.map(|(frames, count)| format!("@[\n {frames}\n main+1\n, # app]: {count}\n")).concat(),
    );
    let svg = sandbox.sh("symidx profile maps --format flamegraph");
    let script = format!(
        "<script><![CDATA[{}]]></script></svg>",
        include_str!("browse.js").replace("]]>", "]]\" + \">")
    );
    sandbox.write("graph.svg", svg.trim_end().strip_suffix("</svg>").unwrap().to_owned() + &script);
    let page = sandbox.sh(
        r#"chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --user-data-dir=browser $([[ $EUID != 0 ]] || echo --no-sandbox) \
             --window-size=1200,600 --virtual-time-budget=5000 --dump-dom "file://$PWD/graph.svg" 2>/dev/null"#,
    );
    let seen = page.split_once("data-seen=\"").and_then(|(_, rest)| rest.split('"').next());
    assert_eq!(
        seen,
        Some("before 40, zoomed 100 50 true, after 40, Matched: 20.0% true false, hostile true undefined"),
        "{page}"
    );
}

#[test]
fn perf_s_names_for_templates_fit_and_a_lambda_is_called_one() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.cc",
        "volatile long v;
         template <class T> struct Box { __attribute__((noipa)) void fill() { []() __attribute__((always_inline)) { v++; }(); } };
         namespace { template <class F> __attribute__((noipa)) void call(F f) { f(); } }
         int main() { Box<int>().fill(); call([] { v++; }); }",
    );
    sandbox.sh("c++ -g -O1 -fcf-protection=none -fuse-ld=bfd a.cc -o app");
    let folded = sandbox.sh(
        r#"nm -C app | sed -nE 's/^(\S+) . (.*(Box|call)<.*)/\1 \2/p' | sed 's/fill()/fill/' |
             while read -r address name; do printf 'app 7 1.5: cycles:\n\t%s %s+0x0 (%s)\n\n' $address "$name" $PWD/app; done |
             symidx profile -"#,
    );
    assert_eq!(
        folded,
        "app;(anonymous namespace)::call;{lambda in a.cc} 1\napp;Box::fill;Box::fill::{lambda#1}::operator() 1\n"
    );
}
