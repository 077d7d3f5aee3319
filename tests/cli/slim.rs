//! `--slim`: the same answers about code, from a smaller index.

use crate::kernel::{BASE, SLIDE, STEXT, at, kernel};
use crate::{LEAF_CHAIN, app};
use symidx_test_support::{Sandbox, chain};

fn is_slim(sandbox: &Sandbox, target: &str) -> bool {
    sandbox.sh(&format!("symidx info --json {target}")).contains("\"slim\"")
}

#[test]
fn it_has_the_lines_but_no_columns_or_variables() {
    let (sandbox, leaf) = app("");
    sandbox.sh("symidx build app -o full; symidx build app --slim -o slim; symidx verify slim --against app");
    let answer = sandbox.ask("slim", &format!("{leaf:x}"));
    assert_eq!(chain(&answer), LEAF_CHAIN);
    assert!(answer["frames"][0]["column"].is_null());
    let table = format!("{:x}", sandbox.nm("app", "table"));
    assert_eq!(sandbox.ask("full", &table)["symbol"], "table");
    assert_eq!(sandbox.ask("slim", &table)["reason"], "unknown_address");
    assert!(is_slim(&sandbox, "slim") && !is_slim(&sandbox, "full"));
}

#[test]
fn a_slim_bundle_is_placed_as_a_full_one_is() {
    let sandbox = kernel();
    sandbox.sh("symidx build-kernel tree --slim -o slim; symidx snapshot --root root -o snapshot");
    assert_eq!(sandbox.ask("slim", "linux_banner")["reason"], "unknown_address");
    for layout in ["snapshot", "root/proc/kallsyms --layout root/proc/modules"] {
        for (address, expected) in
            [(STEXT + SLIDE + 0x34, "vfs_read vmlinux.s:3 [vmlinux]"), (BASE + 4, "a_work a.s:1 [net_a]")]
        {
            assert_eq!(at(&sandbox, &format!("slim --layout {layout}"), address), expected);
        }
    }
}

#[test]
fn a_full_index_wins_in_a_store() {
    let (sandbox, _) = app("-Wl,--build-id=0xabcdef");
    for order in ["--slim --no-columns", "--no-columns --slim", "--slim -j1", "-j1 --slim"] {
        sandbox.sh(&format!("rm -rf store; for flag in {order}; do symidx store add app $flag; done"));
        assert!(!is_slim(&sandbox, "build-id:abcdef"), "{order}");
    }
    sandbox.sh("SYMIDX_STORE=first symidx store add --slim app");
    let holds = |stores: &str| sandbox.sh(&format!("SYMIDX_STORE={stores} symidx info build-id:abcdef"));
    assert!(holds("first").contains("slim") && !holds("first:store").contains("slim"));
}

#[test]
fn an_image_alone_does_not_hide_a_slim_bundles_modules() {
    let sandbox = kernel();
    sandbox.sh("symidx store add --slim tree; symidx store add tree/vmlinux tree/fs_b.ko");
    assert!(is_slim(&sandbox, "build-id:11111111") && is_slim(&sandbox, "build-id:aaaaaaaa"));
    assert!(!is_slim(&sandbox, "build-id:bbbbbbbb"));
    sandbox.sh("symidx store add k; cmp k store/buildid/11111111/v1.symidx");
}
