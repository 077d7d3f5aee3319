//! A store loses nothing that was added, and what lookups put there stays bounded.

use crate::kernel::{BASE, STEXT, at, kernel};
use crate::{PROGRAM, app};
use std::process::Stdio;
use symidx_test_support::{Sandbox, json, json_lines};

fn names(sandbox: &Sandbox) -> Vec<String> {
    let listed = json_lines(&sandbox.sh("symidx store list --json"));
    let mut names: Vec<String> = listed.iter().map(|index| index["name"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

/// Programs with these names, each of its own build.
fn programs(names: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("app.c", PROGRAM);
    sandbox
        .sh(&format!("cc -g -c app.c; for name in {names}; do cc app.o -Wl,--build-id=uuid -o $name; done"));
    sandbox
}

#[test]
fn indexes_of_one_build_merge_in_any_order() {
    let (sandbox, _) = app("");
    sandbox.write("types.c", "struct a { int x : 3, y : 9; } a; struct b { char c; struct a in[2]; } b;");
    sandbox.sh("cc -g app.c types.c -Wl,--build-id -o app; objcopy --strip-debug app names
                symidx build app --type a --slim -o a; symidx build app --type b -o b; symidx build names --unwind -o rows
                symidx build app --type a --type b --unwind -o all");
    let contents = |target: &str| {
        sandbox.sh(&format!("for it in types unwind nm; do symidx export {target} --format $it; done; symidx lookup {target} outer+4"))
    };
    for order in ["a b rows", "rows a b", "b rows a"] {
        sandbox.sh(&format!("rm -rf store; for it in {order}; do symidx store add $it; done; symidx verify store/*/*/v1.symidx"));
        assert_eq!(contents("store/*/*/v1.symidx"), contents("all"), "{order}");
    }
}

#[test]
fn no_module_is_lost_with_its_bundle() {
    let sandbox = kernel();
    sandbox.sh("mkdir few; cp tree/vmlinux vendor.ko few; symidx build-kernel few -o few.symidx");
    sandbox.write(
        "layout",
        format!("OSRELEASE=9.9.9-test\n_stext={STEXT:x}\n[vendor]={BASE:x}\n[fs_b]={:x}", BASE + 0x1000),
    );
    for order in ["k few.symidx", "few.symidx k"] {
        sandbox.sh(&format!("rm -rf store; symidx store add {order}; symidx store gc"));
        assert_eq!(at(&sandbox, "kernel --layout layout", BASE), "v_work v.s:1 [vendor]");
        assert_eq!(at(&sandbox, "kernel --layout layout", BASE + 0x1000), "b_work b.s:1 [fs_b]");
        assert_eq!(at(&sandbox, "build-id:cccccccc", 0), "v_work v.s:1 [vendor]");
    }
}

#[test]
fn only_what_a_lookup_made_or_fetched_goes_by_itself() {
    let sandbox = programs("added upgraded asked fetched first last");
    sandbox.sh("SYMIDX_STORE=server symidx store add asked fetched; objcopy --strip-debug upgraded names; symidx store add added names");
    let [asked, fetched] = ["asked", "fetched"].map(|name| sandbox.build_id(name));
    sandbox.sh(&format!(
        "export SYMIDX_URLS=file://$PWD/server SYMIDX_CACHE_SIZE=1
         symidx store fetch {asked}; for it in build-id:{fetched} upgraded first last; do symidx lookup $it main; done"
    ));
    assert_eq!(names(&sandbox), ["added", "asked", "last", "upgraded"]);

    // The most recent goes first, since it can be made again.
    let size: u64 = json_lines(&sandbox.sh("symidx store list --json"))
        .iter()
        .map(|it| it["size"].as_u64().unwrap())
        .sum();
    sandbox.sh(&format!("symidx store gc --max-size {}", size - 1));
    assert_eq!(names(&sandbox), ["added", "asked", "upgraded"]);
    assert!(sandbox.fails("SYMIDX_CACHE_SIZE=much symidx store list").contains("SYMIDX_CACHE_SIZE"));
}

#[test]
fn a_lookup_is_a_use_and_going_through_the_store_is_none() {
    let sandbox = programs("used idle");
    sandbox.sh(&format!(
        "symidx store add used idle; touch -d '60 days ago' store/buildid/*/v1.symidx
         symidx store list; symidx store gc; symidx export --store --format debuginfod -o www
         symidx lookup build-id:{} main; symidx store gc --max-age 30",
        sandbox.build_id("used")
    ));
    assert_eq!(names(&sandbox), ["used"]);
}

#[test]
fn a_stopped_builder_blocks_nobody() {
    let (sandbox, _) = app("-Wl,--build-id=0xabcdef");
    let script = "mkdir -p store/.work/abcdef; exec flock -F store/.work/abcdef/lock sh -c 'touch held; kill -STOP $$'";
    let mut holder = sandbox.command(script).stdout(Stdio::null()).spawn().unwrap();
    let answer = sandbox.run("until [[ -e held ]]; do sleep 0.01; done; timeout 20 symidx lookup app main");
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert!(String::from_utf8(answer.stdout).unwrap().contains("app.c:15"));
    assert_eq!(names(&sandbox), ["app"]);
}

#[test]
fn a_long_wait_says_whom_it_is_for() {
    let (sandbox, _) = app("-Wl,--build-id=0xabcdef");
    let said = sandbox.sh(
        "mkdir -p store/.work/abcdef; flock -F store/.work/abcdef/lock sh -c 'touch held; exec sleep 25' & holder=$!
         until [[ -e held ]]; do sleep 0.01; done
         symidx lookup app main 2>said & until [[ -s said ]] || ! kill -0 $!; do sleep 0.05; done
         kill $holder; wait $!; sed \"s/$holder/N/\" said",
    );
    assert!(said.contains("app.c:15") && said.contains("waiting for process N,"), "{said}");
}

#[test]
fn a_bad_package_or_an_unreadable_folder_costs_only_itself() {
    let sandbox = programs("one two");
    sandbox.sh("mkdir pool; echo 2.0 >debian-binary
                for it in one two; do tar czf data.tar.gz $it; ar q pool/$it.deb debian-binary data.tar.gz; done
                head -c 300 pool/one.deb >pool/cut.deb");
    assert!(sandbox.fails("symidx store add pool >added").contains("pool/cut.deb"));
    assert_eq!(names(&sandbox), ["one", "two"]);

    // Not even root can open a path that is too long.
    sandbox.sh("rm -r store; mkdir tree; cp one tree; cd tree; for _ in {1..21}; do mkdir $(printf %0200d 0); cd 0*; done");
    assert!(sandbox.fails("symidx store add tree >added").contains("File name too long"));
    assert_eq!(json!(names(&sandbox)), json!(["one"]));
}
