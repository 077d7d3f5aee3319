//! A store's damaged, outdated and contested indexes.

use crate::{LEAF_CHAIN, SPLIT, app};
use symidx_format::container::{self, Container, Kind, Section};
use symidx_test_support::{Sandbox, chain, json_lines};

const FIXED_ID: &str = "-Wl,--build-id=0xabcdef";
const INDEX: &str = "store/buildid/abcdef/v1.symidx";

/// The answer to one query, and the warnings.
fn ask(sandbox: &Sandbox, target: &str, query: &str) -> (symidx_test_support::Value, String) {
    let (answer, warnings) = sandbox.sh_both(&format!("symidx lookup --json {target} {query}"));
    (json_lines(&answer).remove(0), warnings)
}

fn inode(sandbox: &Sandbox, path: &str) -> String {
    sandbox.sh(&format!("stat -c '%i %z' {path}"))
}

/// Replaces a section of an index, and keeps its checksums good.
fn rewrite(sandbox: &Sandbox, path: &str, kind: Kind, change: impl FnOnce(&mut Vec<u8>)) {
    let bytes = sandbox.read(path);
    let index = Container::parse(&bytes).unwrap();
    let mut contents = index.section(kind).to_vec();
    change(&mut contents);
    let others = index.sections().filter(|section| section.kind != kind);
    let changed = Section { kind, required: false, bytes: &contents };
    sandbox.write(path, container::write(&others.chain([changed]).collect::<Vec<_>>()));
}

/// Scripts that each damage `$index` in another way.
fn damages(sandbox: &Sandbox) -> [String; 5] {
    sandbox.sh(
        "cc -g -Wl,--build-id=0x99 app.c -o other; symidx build other -o misfiled; symidx build app -o good",
    );
    let bytes = sandbox.read("good");
    let blocks =
        Container::parse(&bytes).unwrap().section(Kind::BLOCKS).as_ptr().addr() - bytes.as_ptr().addr();
    let zero =
        format!("dd if=/dev/zero of=$index bs=1 seek={} count=24 conv=notrunc status=none", blocks + 12);
    let unseen = format!("touch -r $index time; {zero}; touch -r time $index");
    [zero, unseen, "truncate -s 700 $index".into(), ": >$index".into(), "cp misfiled $index".into()]
}

#[test]
fn a_damaged_index_is_made_again_or_the_message_says_what_to_run() {
    let (sandbox, leaf) = app(FIXED_ID);
    let leaf = &format!("{leaf:x}");
    for damage in damages(&sandbox) {
        let spoil = || sandbox.sh(&format!("symidx store add app; index={INDEX}; {damage}"));
        spoil();
        let (answer, warning) = ask(&sandbox, "build-id:abcdef", leaf);
        assert_eq!(answer["reason"], "missing_symbols", "{damage}");
        assert!(warning.contains(INDEX) && warning.contains("run `symidx store add`"), "{warning}");
        assert!(sandbox.sh_both("symidx store list").1.contains(INDEX));

        let (answer, warning) = ask(&sandbox, "app", leaf);
        assert_eq!(chain(&answer), LEAF_CHAIN);
        assert!(warning.lines().count() == 1 && warning.contains("made again"), "{warning}");
        assert_eq!(ask(&sandbox, "build-id:abcdef", leaf), (answer, String::new()));

        for source in ["app", "good"] {
            spoil();
            sandbox.sh(&format!("symidx store add {source}; cmp good {INDEX}"));
        }
    }
}

#[test]
fn a_damaged_index_in_a_later_folder_is_left_alone_and_passed_over() {
    let (sandbox, leaf) = app(FIXED_ID);
    let packaged = INDEX.replace("store", "packaged");
    let [damage, ..] = damages(&sandbox);
    sandbox.sh(&format!("SYMIDX_STORE=packaged symidx store add app; index={packaged}; {damage}"));
    let before = inode(&sandbox, &packaged);
    for warnings in [1, 0] {
        let (answer, warning) =
            sandbox.sh_both(&format!("SYMIDX_STORE=store:packaged symidx lookup --json app {leaf:x}"));
        assert_eq!(chain(&json_lines(&answer)[0]), LEAF_CHAIN);
        assert_eq!(warning.lines().count(), warnings, "{warning}");
    }
    assert_eq!(inode(&sandbox, &packaged), before);
}

#[test]
fn a_large_index_is_checked_again_once_it_is_written_to() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox.sh("symidx build app -o large");
    rewrite(&sandbox, "large", Kind(999), |padding| padding.resize(3 << 20, 1));
    let zero = format!("dd if=/dev/zero of={INDEX} bs=4096 seek=100 count=1 conv=notrunc status=none");
    sandbox.sh(&format!("symidx store add large; {zero}"));
    assert_eq!(sandbox.ask("build-id:abcdef", "main")["reason"], "missing_symbols");

    // What changes no time escapes a lookup, and neither `store add` nor `store gc`.
    let unseen = format!("symidx store add large; touch -r {INDEX} time; {zero}; touch -r time {INDEX}");
    sandbox.sh(&unseen);
    assert_eq!(sandbox.ask("build-id:abcdef", "main")["symbol"], "main");
    sandbox.sh(&format!("symidx store add app; symidx verify {INDEX}"));
    assert!(sandbox.sh(&format!("{unseen}; symidx store gc")).contains("removed abcdef"));
}

#[test]
fn a_damaged_pointer_is_mended_and_a_damaged_bundle_is_named() {
    let sandbox = crate::kernel::kernel();
    sandbox.sh("rm -rf store; symidx store add k; cp -r store sound");
    let module = sandbox.sh("basename $(dirname $(ls store/buildid/*/v1.bundle | head -n 1))");
    let target = format!("build-id:{}", module.trim());
    for repair in [&*format!("symidx info {target}"), "symidx store gc", "symidx store add k"] {
        sandbox.sh(&format!(
            "for pointer in store/*/*/v1.bundle; do : >$pointer; done; {repair}; diff -r store sound"
        ));
    }

    sandbox
        .sh("printf xxxx | dd of=$(echo store/buildid/*/v1.symidx) bs=1 seek=900 conv=notrunc status=none");
    let (answer, warning) = ask(&sandbox, &target, "0");
    assert_eq!(answer["reason"], "missing_symbols");
    assert!(warning.contains("checksum") && warning.contains("build tree or bundle"), "{warning}");
    sandbox.sh("symidx store add k; diff -r store sound");
}

#[test]
fn only_what_an_earlier_revision_made_on_first_use_is_made_again() {
    let (sandbox, leaf) = app(FIXED_ID);
    let made_by = |target: &str| {
        let info = json_lines(&sandbox.sh(&format!("symidx info --json {target}"))).remove(0);
        (info["builder_revision"].as_u64().unwrap() as u32, info["first_use"].as_bool().unwrap())
    };
    let age =
        |first_use: u8| rewrite(&sandbox, INDEX, Kind::PROVENANCE, |it| (it[0], it[4]) = (0, first_use));
    let current = (symidx_builder::REVISION, true);
    assert_eq!(made_by("app"), current);
    age(1);
    assert_eq!([made_by("build-id:abcdef"), made_by("app")], [(0, true), current]);
    age(0);
    assert_eq!(made_by("app"), (0, false));

    // Adding one makes it somebody's choice.
    age(1);
    sandbox.sh(&format!("mv {INDEX} old; symidx store add old"));
    assert_eq!(made_by("app"), (0, false));

    // Without its debug info, the old one is still the best there is.
    age(1);
    sandbox.sh(SPLIT);
    assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:x}"))), LEAF_CHAIN);
    assert_eq!(made_by("app"), (0, true));
    sandbox.sh("mkdir -p debug/.build-id/ab; mv app.debug debug/.build-id/ab/cdef.debug");
    assert_eq!(made_by("build-id:abcdef --debug-dir debug"), current);
}

#[test]
fn an_incomplete_index_is_made_once_and_warned_of_once_a_run() {
    for spoil in [
        "cc -O2 -g -gsplit-dwarf $id app.c b.c -o app; rm *b.dwo",
        "objcopy --update-section .debug_line=b.c app",
    ] {
        let (sandbox, _) = app("");
        sandbox.write("b.c", "int b(void) { return 2; }\n");
        sandbox.sh(&format!("id={FIXED_ID}; cc -O2 -g $id app.c -o app; {spoil}; symidx lookup app main"));
        let before = sandbox.sh(&format!("ln {INDEX} first; stat -c %i first"));
        let (_, warning) = sandbox.sh_both("symidx lookup app main outer");
        assert!(warning.lines().count() == 1 && warning.contains("part of its debug info"), "{warning}");
        assert_eq!(sandbox.sh(&format!("stat -c %i {INDEX}")), before);
    }
}

#[test]
fn adding_gives_the_id_to_the_added_program_and_keeps_the_other() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox
        .sh(&format!("sed 's/x \\*= 3/x *= 5/; s/outer/other/' app.c >b.c; cc -O2 -g {FIXED_ID} b.c -o b"));
    assert_eq!(sandbox.sh("symidx store add app b; strip app b").lines().count(), 2);
    for (target, name) in [("app", "outer"), ("b", "other"), ("build-id:abcdef", "other")] {
        assert_eq!(sandbox.ask(target, name)["symbol"], name, "{target}");
    }
    sandbox.sh("symidx store add app");
    assert_eq!(sandbox.ask("build-id:abcdef", "outer")["symbol"], "outer");
    assert_eq!(sandbox.ask("b", "other")["symbol"], "other");
}

#[test]
fn a_debug_file_of_another_program_with_the_id_is_not_used() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox.sh(&format!(
        "sed 's/x \\*= 3/x *= 5/' app.c >same_size.c; (cat app.c; echo 'int more(int x) {{ return x * 77; }}') >larger.c
         for name in same_size larger; do cc -O2 -s {FIXED_ID} $name.c -o $name; done
         {SPLIT}; mkdir -p debug/.build-id/ab; mv app.debug debug/.build-id/ab/cdef.debug"
    ));
    let lookup = |file: &str| sandbox.run(&format!("symidx lookup --debug-dir debug {file} outer")).stdout;
    let is_found = |file| String::from_utf8(lookup(file)).unwrap().contains("app.c");
    assert_eq!(["larger", "app", "same_size"].map(is_found), [false, true, false]);
}

#[test]
fn cleaning_up_removes_only_what_symidx_wrote() {
    let (sandbox, _) = app(FIXED_ID);
    let foreign = [
        ".work/2024/notes.txt",
        ".work/2024/lock",
        ".work/abcdef/cafe",
        ".work/ABCD/v1.symidx",
        ".work/feed",
        "buildid/abcdef/README",
        "buildid/abcdef/v1-old.symidx",
        "buildid/notes/v1.bundle",
        "buildid/12/v1.symidx/inside",
        "release/1.0/v1.bundle",
    ];
    for path in foreign {
        sandbox.write(&format!("store/{path}"), "precious ".repeat(50));
    }
    let files = || sandbox.sh("find store -type f | sort");
    let before = files();
    sandbox.write("store/.work/2024/2024.debuginfo", "partial");
    sandbox.sh("symidx store add app; symidx store gc --max-size 0");
    assert_eq!(files(), before);
}
