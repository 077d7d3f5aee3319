//! Flags that several commands share, in each command, and the fields of the JSON that describes an index.

use crate::kernel::{SLIDE, STEXT, kernel};
use crate::{LEAF_CHAIN, SPLIT, app};
use symidx_test_support::{Value, address_of, chain, json, json_lines};

fn assert_has_fields(value: &Value, names: &str) {
    for name in names.split_whitespace() {
        assert!(value.get(name).is_some(), "no {name} in {value}");
    }
}

#[test]
fn each_command_is_told_where_debug_info_is() {
    let (sandbox, leaf) = app("");
    sandbox
        .sh(&format!("{SPLIT}; objcopy --add-gnu-debuglink=app.debug app; mkdir debug; mv app.debug debug"));
    for flag in ["--debug-dir debug", "--debug-file debug/app.debug"] {
        let run = |command: &str| sandbox.sh(&format!("rm -rf store; symidx {command} {flag}"));
        run("build app --remap-path $PWD=/src --jobs 2 --output index");
        assert!(run("verify index --against app --remap-path $PWD=/src").contains("agrees at all"));
        assert_eq!(chain(&json_lines(&run(&format!("lookup --json app {leaf:x}")))[0]), LEAF_CHAIN);
        assert_eq!(json_lines(&run("find --json app outer"))[0]["symbol"], "outer");
        let added = run("store add app --unwind --keep-going -j 1");
        assert!(added.contains("lines") && added.contains("unwind_rows"), "{added}");
    }
}

#[test]
fn a_bundle_takes_the_flags_of_a_build() {
    let sandbox = kernel();
    for (flags, file) in [("--strip-prefix $PWD", "a.s"), ("--remap-path $PWD=/src", "/src/a.s")] {
        sandbox.sh(&format!("symidx build-kernel tree --no-columns -j 1 {flags}"));
        assert_eq!(sandbox.ask("kernel.symidx", "a_work")["frames"][0]["file"], file);
    }
}

#[test]
fn find_takes_a_layout() {
    let found = json_lines(&kernel().sh("symidx find --json k --layout root 'vfs_*'"));
    assert_eq!(Vec::from_iter(found.iter().map(address_of)), [0x30, 0x60].map(|at| STEXT + SLIDE + at));
}

#[test]
fn info_and_store_list_have_the_fields_that_the_manual_names() {
    let sandbox = kernel();
    let info = json_lines(&sandbox.sh("symidx info --json k")).remove(0);
    assert_has_fields(&info, "version builder_revision first_use size sections objects");
    assert_has_fields(&info["sections"][0], "name size");
    let image = &info["objects"][0];
    assert_has_fields(image, "name build_id content_id machine holds symbols unwind_rows types");
    assert_has_fields(&image["segments"][0], "address memory_size file_offset file_size");
    assert_has_fields(&image["sections"][0], "name address size executable");
    assert_eq!(image["kernel_release"], "9.9.9-test");
    assert_eq!([&image["relocatable"], &info["objects"][1]["relocatable"]], [false, true]);

    let listed = json_lines(&sandbox.sh("symidx store add k >/dev/null; symidx store list --json"));
    let expected = json!({
        "build_id": "11111111",
        "name": "vmlinux",
        "size": info["size"],
        "objects": 3,
        "holds": image["holds"],
        "path": sandbox.path("store/buildid/11111111/v1.symidx"),
        "release": "9.9.9-test",
    });
    assert_eq!(listed, [expected]);
}
