//! Recordings that other tools have written or packed.

use crate::perf_data::{chain, map};
use crate::recorder::Recorder;
use crate::{compile, profile};
use symidx_test_support::Sandbox;

#[test]
fn each_kind_may_be_compressed_and_a_cut_one_gives_its_whole_samples() {
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    map(&mut recorder, &sandbox, 1, "app");
    (0..2000).for_each(|_| recorder.sample(1, &chain(&places), &[]));
    let expected = ":1;outer;alpha;step 2000\n";
    for bytes in [recorder.as_file(), recorder.as_pipe(), expected.into()] {
        sandbox.write("plain", bytes);
        assert_eq!(
            sandbox.sh("gzip <plain >packed; symidx profile packed; cat packed | symidx profile -"),
            expected.repeat(2)
        );
    }
    let (folded, warning) =
        sandbox.write("plain", recorder.as_pipe()).sh_both("gzip <plain | head -c -900 | symidx profile -");
    assert!(
        folded.starts_with(":1;outer;alpha;step 1") && warning.contains("ends early"),
        "{folded}{warning}"
    );
}

#[test]
fn folded_stacks_are_read_with_their_kinds() {
    let sandbox = Sandbox::default();
    let text = "Sampling at 49 Hertz...\r\nmy app;main;Box<int>::fill(long);step_[i];read_[k] 3\r\nidle 4\r\nmy app;main 1\r\nmy app;main 1";
    for (flags, expected) in [
        ("", "idle 4\nmy app;main 2\nmy app;main;Box::fill;step;read 3\n"),
        (
            "--no-inline --full-names --comm 'my app'",
            "my app;main 2\nmy app;main;Box<int>::fill(long);read 3\n",
        ),
    ] {
        assert_eq!(profile(&sandbox, text, flags), (expected.into(), String::new()));
    }
    let (folded, warning) = profile(&sandbox, "a;b 0.25\na 2\n", "");
    assert!(folded == "a 2000\na;b 250\n" && warning.contains("thousandths"), "{folded}{warning}");
}

#[test]
fn bpftrace_s_json_has_its_text_s_stacks_with_spaces_or_without() {
    let sandbox = Sandbox::default();
    let text = r#"WARNING: no such file
{"type": "attached_probes", "data": {"probes": 2}}

{"type": "map", "data": {"@": {"app,,\n    f(int)+27\n    main+9\n": 2, "app,,\n    f(int)+27\n    main+9\n": 1}}}
{"type": "map", "data": {"@": {"app,\n\t55dca05511c1f(int)+27(/absent)\n\t4011a3add+9(/absent)\n": 5}}}
{"type": "hist", "data": {"@h": [{"min": 0, "max": 0, "count": 1}]}}
"#;
    assert_eq!(profile(&sandbox, text, "").0, "app;add;f 5\napp;main;f 3\n");
    assert!(
        sandbox.write("bad", "{\"type\": ]}").fails("symidx profile bad").contains("bad: malformed JSON")
    );
}

#[test]
fn pprof_s_output_has_link_time_addresses_and_reads_back_alike() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "volatile int v; void leaf(void) { v++; } int main(void) { leaf(); }");
    sandbox.sh("cc -g -O0 -no-pie -Wl,--build-id a.c -o app");
    let (leaf, path) = (sandbox.nm("app", "leaf"), sandbox.path("app").display().to_string());
    let sample = |period| {
        format!(
            "app 7 1.5: {period} cycles: \n\tffffffff81000010 f+0x10 ([kernel.kallsyms])\n\t{leaf:x} leaf+0x0 ({path})\n\n"
        )
    };
    let folded = profile(&sandbox, sample(5) + &sample(6), "--lines").0;
    sandbox.sh("symidx profile recording -o out.pb.gz; gzip -dk out.pb.gz");
    assert_eq!(
        sandbox.sh("symidx profile out.pb.gz --lines; symidx profile out.pb --lines"),
        folded.repeat(2)
    );
    // A location's third field is its address, and the first mapping is the second module's.
    let address =
        [0x18, leaf as u8 | 0x80, (leaf >> 7) as u8 | 0x80, (leaf >> 14) as u8 | 0x80, (leaf >> 21) as u8];
    let bytes = sandbox.read("out.pb");
    assert!(bytes.windows(5).any(|it| it == address));
    assert_eq!(bytes.windows(5).find(|it| matches!(it, [0x1a, _, 0x08, _, 0x18])).unwrap()[3], 2);
}

#[test]
fn a_difference_and_a_report_are_no_recordings() {
    let sandbox = Sandbox::default();
    sandbox
        .write("difference", "a;b;c 1 2\na 3 0\n")
        .write("report", "# Total Lost Samples: 0\n8.59% a;b 1\n");
    assert!(sandbox.fails("symidx profile difference").contains("each line has two weights"));
    assert!(sandbox.fails("symidx profile report").contains("the output of perf report"));
    let with_lines = "a line 1;b line 2;c line 3 4\n";
    assert!(profile(&sandbox, with_lines, "").0.ends_with("3 4\n"));
}
