//! Tables, graphs and comparisons.

use crate::perf_data::{chain, map};
use crate::recorder::Recorder;
use crate::{compile, profile};
use symidx_test_support::Sandbox;

fn squeezed(table: &str) -> Vec<String> {
    table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

fn recorded(sandbox: &Sandbox) -> Vec<u8> {
    let (places, mut recorder) = (compile(sandbox, "app", "alpha"), Recorder::default());
    map(&mut recorder, sandbox, 1, "app");
    recorder.sample(1, &chain(&places), &[]);
    recorder.as_file()
}

#[test]
fn the_table_counts_a_recursive_stack_once() {
    let table =
        profile(&Sandbox::default(), "main;walk;walk;walk 6\nmain;walk;leaf 3\nmain 1\n", "--format top").0;
    let rows = ["60.00% 6 90.00% 9 - walk", "30.00% 3 30.00% 3 - leaf", "10.00% 1 100.00% 10 - main"];
    assert_eq!(
        squeezed(&table),
        [&["# 10 samples", "# self% self total% total module function"][..], &rows].concat()
    );
}

#[test]
fn the_table_has_lines_and_their_source_and_may_hide_inlined_calls() {
    let sandbox = Sandbox::default();
    let bytes = recorded(&sandbox);
    let rows = |flags| squeezed(&profile(&sandbox, &bytes, flags).0).split_off(2);
    assert_eq!(
        rows("--format top --no-inline"),
        ["100.00% 1 100.00% 1 app alpha", "0.00% 0 100.00% 1 app outer"]
    );
    let sourced = rows("--source .");
    assert!(
        sourced[0].ends_with(" app step /src/a.c:2") && sourced[1].starts_with("> 2 | static inline"),
        "{sourced:?}"
    );
}

#[test]
fn a_base_is_matched_by_names_whatever_its_program_was_called_and_its_rate() {
    let sandbox = Sandbox::default();
    let text = |command: &str, period: u32, leaves: &str| {
        let sample = |leaf| {
            format!(
                "{command} 7 1.5: {period} cpu-clock: \n\t11 {leaf}+0x1 (/{command})\n\t22 main+0x2 (/{command})\n\n"
            )
        };
        String::from_iter(leaves.split(' ').map(sample))
    };
    sandbox.write("base", text("old", 10, "gone grown same same"));
    let run = |flags: &str| {
        profile(&sandbox, text("new", 20, "grown grown same"), &format!("--base base {flags}")).0
    };
    assert_eq!(run(""), "new;main;gone 10 0\nnew;main;grown 10 40\nnew;main;same 20 20\n");
    assert_eq!(run("--normalize"), "new;main;gone 15 0\nnew;main;grown 15 40\nnew;main;same 30 20\n");
    assert_eq!(
        squeezed(&run("--format top"))[2..4],
        ["+75.00% 10 40 +75.00% 10 40 new grown", "-25.00% 10 0 -25.00% 10 0 old gone"]
    );
    let svg = run("--format flamegraph");
    assert!(
        svg.contains("66.67%; +75.00% of the base")
            && svg.contains("25.0% of the base is in stacks that are gone")
    );
    sandbox.write("base", text("old", 10, "a").replace("cpu-clock", "page-faults"));
    assert!(
        sandbox
            .fails("symidx profile recording --base base")
            .contains("base: it has page-faults, which cannot")
    );
}

#[test]
fn a_graph_has_a_title_and_tooltips_and_no_room_for_a_hairline() {
    let sandbox = Sandbox::default();
    let svg = profile(&sandbox, recorded(&sandbox), "--format flamegraph --title 'A <b>'").0;
    assert!(
        svg.contains(">A &lt;b&gt;</text>")
            && svg.contains("<title>step (1 samples, 100.00%)\napp\n/src/a.c:2\ninlined<")
    );
    let height = |text: String| {
        let svg = profile(&sandbox, text, "--format flamegraph").0;
        svg.split_once(" height=\"").unwrap().1.split('"').next().unwrap().to_owned()
    };
    assert_eq!(height(format!("a;b 999\na{} 1\n", ";c".repeat(80))), height("a;b 1\n".into()));
    assert_eq!(profile(&sandbox, "a;b;c 1\nd;c 2\n", "--reverse").0, "c;b;a 1\nc;d 2\n");
}

#[test]
fn an_output_s_name_gives_its_format_or_an_error() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks", "a;b 1\n");
    assert_eq!(sandbox.sh("symidx profile stacks -o G.SVG; head -c 5 G.SVG"), "<?xml");
    for name in ["g.png", "g.html", "g.svg.gz", "g.json"] {
        assert!(sandbox.fails(&format!("symidx profile stacks -o {name}")).contains("writes no such format"));
        assert_eq!(
            sandbox.sh(&format!(
                "test ! -e {name}; symidx profile stacks --format folded -o {name}; cat {name}"
            )),
            "a;b 1\n"
        );
    }
    assert!(sandbox.fails("symidx profile").contains("no perf.data here"));
}

#[test]
fn a_folded_base_is_matched_with_a_command_s_name_or_without() {
    let sandbox = Sandbox::default();
    let bytes = recorded(&sandbox);
    for (base, expected) in [(":1;", ":1;"), ("renamed;", ":1;"), ("", "")] {
        sandbox.write("base", format!("{base}outer;alpha;step 2\n"));
        let (folded, warning) = profile(&sandbox, &bytes, "--base base");
        assert_eq!(folded, format!("{expected}outer;alpha;step 2 1\n"));
        assert!(warning.contains("--normalize"), "{warning}");
    }
    assert!(sandbox.fails("symidx profile recording --base base --lines").contains("without --lines"));
}

#[test]
fn two_functions_on_one_line_have_a_row_each() {
    let text = "@[\n  f+1@a.c:1\n]: 2\n@[\n  g+1@a.c:1\n]: 1\n";
    let rows = squeezed(&profile(&Sandbox::default(), text, "--format top --lines").0);
    assert_eq!(rows[2..], ["66.67% 2 66.67% 2 - f a.c:1", "33.33% 1 33.33% 1 - g a.c:1"]);
}
