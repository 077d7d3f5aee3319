//! A large file that the store lacks, which is read in part at first.

use crate::{LEAF_CHAIN, app};
use symidx_test_support::{Sandbox, chain};

/// `app` has 40 MB of debug info, nearly all of it unused.
fn large_app() -> (Sandbox, String) {
    let (sandbox, leaf) = app("");
    sandbox.write("padding.s", ".section .debug_ranges\n.zero 40000000\n.section .note.GNU-stack\n");
    sandbox.sh("cc -O2 -g -Wl,--build-id -gz app.c padding.s -o app");
    (sandbox, format!("{leaf:#x}"))
}

fn is_indexed(sandbox: &Sandbox) -> bool {
    !sandbox.sh("symidx store list").is_empty()
}

#[test]
fn it_is_indexed_once_the_runs_have_cost_as_much() {
    let (sandbox, leaf) = large_app();
    let runs = (1..10).find(|_| {
        assert_eq!(chain(&sandbox.ask("app", &leaf)), LEAF_CHAIN);
        is_indexed(&sandbox)
    });
    // Each run expands the padding, which is a third of a whole build.
    assert_eq!(runs, Some(4));
    assert!(!sandbox.path("store/.spent").exists());
}

#[test]
fn every_command_answers_as_from_the_whole_index() {
    let (sandbox, leaf) = large_app();
    let id = sandbox.build_id("app");
    sandbox.sh(&format!(
        "symidx build app -o index; install -D app debug/.build-id/{}/{}.debug",
        &id[..2],
        &id[2..]
    ));
    for (command, builds) in [
        (format!("lookup app {leaf} outer+2 table 0"), false),
        (format!("lookup --debug-dir debug build-id:{id} {leaf}"), false),
        (format!("addr2line -fie app {leaf}"), false),
        (format!("llvm-symbolizer -e app {leaf}"), false),
        ("decode app <<<'    outer+0x2'".into(), false),
        ("find app outer".into(), false),
        ("find app app.c:4".into(), true),
        ("find app --inlined leaf".into(), true),
        ("lookup app $(seq 4000 4400)".into(), true),
        ("export app --format debug -o - | cksum".into(), true),
    ] {
        let first = sandbox.sh(&format!("rm -rf store; symidx {command}"));
        assert_eq!(is_indexed(&sandbox), builds, "{command}");
        let later = sandbox.sh(&format!("symidx store add app >/dev/null; symidx {command}"));
        assert_eq!(first.replace(&format!("{}.debug", &id[2..]), "app"), later, "{command}");
    }
}

#[test]
fn damage_and_a_missing_temporary_folder_lead_to_the_whole_build() {
    let (sandbox, leaf) = large_app();
    assert!(
        sandbox.sh(&format!("TMPDIR=/absent symidx lookup app {leaf}")).contains("app.c:4")
            && is_indexed(&sandbox)
    );
    sandbox.sh("rm -r store; cc -O2 -g app.c padding.s -o app; printf '\\377%.0s' {1..64} >noise
                objcopy --update-section .debug_abbrev=noise app");
    let (answer, warning) = sandbox.sh_both(&format!("symidx lookup app {leaf}"));
    assert!(answer.contains("outer") && warning.contains("left out"), "{answer}{warning}");
}

#[test]
fn a_file_that_is_written_over_gives_no_other_build_s_lines() {
    let (sandbox, leaf) = large_app();
    let (answers, warning) = sandbox.sh_both(&format!(
        "{{ echo; cat app.c; }} >other.c; cc -O2 -g -Wl,--build-id other.c -o other; symidx store add other >/dev/null
         coproc symidx lookup app --json; echo 0 >&${{COPROC[1]}}; read -r <&${{COPROC[0]}}
         dd if=other of=app conv=notrunc status=none; echo {leaf} >&${{COPROC[1]}}; read -r <&${{COPROC[0]}}; echo \"$REPLY\""
    ));
    assert!(
        answers.contains("outer") && !answers.contains(".c") && warning.contains("changed"),
        "{answers}{warning}"
    );
}
