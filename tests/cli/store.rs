//! The store.

use crate::{LEAF_CHAIN, SPLIT, app, file_offset};
use symidx_test_support::{Sandbox, chain, json, json_lines};

const BY_ID: &str = "build-id:abcdef";
const FIXED_ID: &str = "-Wl,--build-id=0xabcdef";
const ONLY_THE_INDEX: &str = "store/buildid/abcdef/v1.symidx\n";

fn listed(sandbox: &Sandbox, field: &str) -> Vec<symidx_test_support::Value> {
    json_lines(&sandbox.sh("symidx store list --json")).iter_mut().map(|entry| entry[field].take()).collect()
}

#[test]
fn an_elf_is_indexed_on_first_use_and_then_found_by_build_id() {
    let (sandbox, leaf) = app(FIXED_ID);
    assert_eq!(sandbox.ask(BY_ID, "0")["reason"], "missing_symbols");
    let inode = "symidx lookup app main >/dev/null; stat -c %i store/buildid/abcdef/v1.symidx";
    assert_eq!(sandbox.sh(inode), sandbox.sh(&format!("touch app; {inode}")));
    assert_eq!(sandbox.sh("rm app; find store -type f"), ONLY_THE_INDEX);
    assert_eq!(chain(&sandbox.ask("build-id:ABCDEF", &format!("{leaf:x}"))), LEAF_CHAIN);
}

#[test]
fn an_index_of_symbols_is_replaced_once_debug_info_turns_up_and_never_the_reverse() {
    let (sandbox, leaf) = app("");
    sandbox.sh("objcopy --only-keep-debug app app.debug && objcopy -g --add-gnu-debuglink=app.debug app && mv app.debug hidden");
    let ask = || chain(&sandbox.ask("app", &format!("{leaf:x}")));
    assert_eq!(ask(), ["outer"]);
    sandbox.sh("mv hidden app.debug");
    assert_eq!(ask(), LEAF_CHAIN);
    sandbox.sh("rm app.debug && touch app && symidx build app -o bare && symidx store add app bare");
    assert_eq!(ask(), LEAF_CHAIN);
}

#[test]
fn an_executable_and_its_debug_file_complete_each_other_in_any_order() {
    for adds in [&["app", "app.debug"][..], &["app.debug", "app"], &["app.debug app"], &["."]] {
        let (sandbox, leaf) = app(FIXED_ID);
        let offset = file_offset(&sandbox, leaf);
        sandbox.sh(SPLIT);
        adds.iter().for_each(|paths| _ = sandbox.sh(&format!("symidx store add {paths}")));
        assert_eq!(
            chain(&sandbox.ask(&format!("{BY_ID} --file-offset"), &format!("{offset:x}"))),
            LEAF_CHAIN,
            "{adds:?}"
        );
        sandbox.sh("symidx verify store/buildid/abcdef/v1.symidx");
    }
}

#[test]
fn a_file_rebuilt_in_place_never_gets_a_stale_index() {
    // Adding a line leaves the code as it was, and with it a content ID or a fixed build ID.
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none", FIXED_ID] {
        let (sandbox, leaf) = app(flags);
        assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:x}")))[0], "leaf app.c:4");
        sandbox.sh(&format!("sed -i '1i\\\\' app.c && cc -O2 -g {flags} app.c -o app"));
        assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:x}")))[0], "leaf app.c:5", "{flags}");
    }
}

#[test]
fn the_fullest_index_of_all_stores_wins() {
    let (sandbox, leaf) = app(FIXED_ID);
    sandbox.sh("SYMIDX_STORE=packaged symidx store add app && strip -g app && symidx store add app");
    let answer = sandbox.sh(&format!("SYMIDX_STORE=store:packaged symidx lookup --json {BY_ID} {leaf:x}"));
    assert_eq!(chain(&json_lines(&answer)[0]), LEAF_CHAIN);
}

#[test]
fn a_tree_is_added_and_a_bad_file_in_it_is_named() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox.sh("mkdir -p tree/deep && cp app app.c tree && cc -g -Wl,--build-id app.c -o tree/deep/other && ln -s .. tree/deep/loop && symidx store add tree");
    let mut names = listed(&sandbox, "name");
    names.sort_by_key(ToString::to_string);
    assert_eq!(names, ["app", "other"]);
    let output = sandbox.run("head -c 999 app >tree/cut; symidx store add tree");
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("tree/cut: truncated")
    );
}

#[test]
fn a_store_that_cannot_be_written_costs_only_a_warning() {
    let (sandbox, _) = app("");
    let (answer, warning) = sandbox.sh_both("SYMIDX_STORE=app.c/store symidx lookup app outer");
    assert!(answer.contains("app.c:") && warning.contains("cannot write the store"), "{warning}");
    assert_eq!(sandbox.run("SYMIDX_STORE=app.c/store symidx store add app").status.code(), Some(1));
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let (sandbox, leaf) = app(FIXED_ID);
    sandbox.sh("symidx store add app && truncate -s 100 store/buildid/abcdef/v1.symidx");
    assert_eq!(sandbox.ask(BY_ID, "0")["reason"], "missing_symbols");
    assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:x}"))), LEAF_CHAIN);
}

#[test]
fn eight_processes_build_a_missing_index_once() {
    let sandbox = Sandbox::default();
    // Each build of this file warns of its missing .dwo, so warnings count builds. It is large enough to race.
    sandbox
        .write("a.c", "int main(void) { return 0; }")
        .write("b.rs", "#[unsafe(no_mangle)] pub fn b() { println!() }");
    sandbox.sh(&format!(
        "rustc -g --crate-type staticlib b.rs && cc -g -gsplit-dwarf -c a.c && rm a.dwo && cc {FIXED_ID} a.o -u b libb.a -o app -lpthread -ldl"
    ));
    let (answers, warnings) = sandbox.sh_both("for _ in $(seq 8); do symidx lookup --json app main & pids+=($!); done; for pid in ${pids[@]}; do wait $pid; done");
    assert_eq!(json_lines(&answers).iter().filter(|answer| answer["symbol"] == "main").count(), 8);
    assert_eq!(warnings.matches("split DWARF").count(), 1, "{warnings}");
    assert_eq!(sandbox.sh("find store -type f"), ONLY_THE_INDEX);
}

#[test]
fn gc_removes_the_damaged_the_old_and_the_excess() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox.sh("for id in 01 02 03 04; do cc -g -Wl,--build-id=0x$id app.c -o p$id; done; symidx store add p0?
                cd store; mkdir -p .work/05 buildid/06; echo partial >.work/05/v1.symidx; echo 07 >buildid/06/v1.bundle
                printf x | dd of=buildid/01/v1.symidx bs=1 seek=600 conv=notrunc status=none
                touch -d '40 days ago' buildid/02/v1.symidx; touch -d '1 day ago' buildid/03/v1.symidx");
    assert_eq!(sandbox.sh("symidx store gc --max-age 30 --dry-run").matches("would remove").count(), 2);
    sandbox.sh("touch -d '40 days ago' store/buildid/02/v1.symidx; symidx store gc --max-age 30");
    assert_eq!(
        sandbox.sh("cd store; find . -mindepth 2 -type d -o -name '.?*' | sort"),
        "./buildid/03\n./buildid/04\n"
    );
    sandbox.sh("symidx store gc --max-size $(stat -c %s store/buildid/04/v1.symidx)");
    assert_eq!(listed(&sandbox, "build_id"), [json!("04")]);
}

#[test]
fn adding_again_with_path_flags_replaces_the_index() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox.sh("symidx store add app && symidx store add app --strip-prefix $PWD");
    assert_eq!(sandbox.ask("app", "main")["frames"][0]["file"], "app.c");
}

#[test]
fn an_index_with_types_is_not_replaced_by_one_without() {
    let (sandbox, _) = app(FIXED_ID);
    sandbox
        .write("point.c", "struct point { int x, y; } origin;")
        .sh(&format!("cc -g {FIXED_ID} app.c point.c -o app"));
    sandbox.sh("symidx build app -o plain && symidx build app --type point -o typed && symidx store add plain typed plain");
    assert!(sandbox.read("store/buildid/abcdef/v1.symidx") == sandbox.read("typed"));
}

#[test]
fn no_name_or_build_id_in_an_input_leads_a_write_outside_the_store() {
    let sandbox = crate::kernel::kernel();
    let path_as_id: String = "../../../escaped".bytes().map(|byte| format!("{byte:02x}")).collect();
    for release in [
        "9.9.9-test",
        "../../escaped",
        "9/../../../escaped",
        "..",
        &format!("{}", sandbox.path("escaped").display()),
    ] {
        sandbox.sh(&format!(
            "rm -rf a odd; mkdir -p a/b odd; sed 's|9.9.9-test|{release}|' vmlinux.s | cc -g -c -xassembler - -o odd/k.o
             ld -e0 -T k.ld --build-id=0x{path_as_id} odd/k.o -o odd/vmlinux
             {{ sed 's|9.9.9-test|{release}|' a.s; echo '.asciz \"name=../../../escaped\"'; }} | cc -g -c -xassembler - -o odd/m.o
             ld -r --build-id=0x2e2e2f2e2e odd/m.o -o odd/m.ko; symidx build-kernel odd -o odd/bundle"
        ));
        let outside = || sandbox.sh("find . ! -path './a/b/store*' | sort");
        let before = outside();
        let written = sandbox.sh(
            "SYMIDX_STORE=a/b/store symidx store add odd/bundle >&2; cd a/b/store; find . -type f | sort",
        );
        let by_release = if release == "9.9.9-test" {
            "./release/9.9.9-test/v1.bundle\n./release/9.9.9-test/v1.listed\n"
        } else {
            ""
        };
        assert_eq!(
            written,
            format!("./buildid/2e2e2f2e2e/v1.bundle\n./buildid/{path_as_id}/v1.symidx\n{by_release}"),
            "{release}"
        );
        assert_eq!(outside(), before);
    }
}

#[test]
fn a_program_and_its_debug_file_give_the_same_answers_together_and_apart() {
    let (sandbox, _) = app("");
    sandbox.write("more.c", "#include <stdlib.h>\nvoid *one(int n) { return malloc(n + 1); }\nvoid *two(int n) { return malloc(n + 1); }");
    sandbox.sh(&format!(
        "cc -O2 -g -Wl,--build-id app.c more.c -o app; {}; mkdir far; mv app.debug far/x",
        crate::SPLIT
    ));
    let target = format!("build-id:{}", sandbox.build_id("app"));
    let [together, rest @ ..] = ["app far/x", "app; symidx store add far/x", "far/x; symidx store add app", "far/x; symidx store add --unwind app"].map(|add| {
        sandbox.sh(&format!(
            "rm -rf store; {{ symidx store add {add}; }} >/dev/null
             symidx export {target} --format nm; seq 0 20000 | xargs printf '%x\\n' | symidx lookup --json {target}"
        ))
    });
    assert!(together.contains("malloc@plt") && together.contains("more.c"));
    for apart in rest {
        assert!(apart == together, "{:?}", apart.lines().zip(together.lines()).find(|(a, b)| a != b));
    }
}
