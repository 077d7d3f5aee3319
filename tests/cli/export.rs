//! Indexes as debug files. The system tests give them to gdb, perf, elfutils and LLVM.

use crate::kernel::kernel;
use crate::{LEAF_CHAIN, SPLIT, app};
use symidx_test_support::{Sandbox, chain};

fn tree_file(sandbox: &Sandbox, elf: &str) -> String {
    let id = sandbox.build_id(elf);
    format!("tree/.build-id/{}/{}.debug", &id[..2], &id[2..])
}

#[test]
fn binutils_reads_the_same_chain_and_symbols() {
    for flags in ["", "-no-pie", "-shared -fPIC", "-Wl,--build-id=none"] {
        let (sandbox, address) = app(flags);
        sandbox.sh("symidx build app -o index; symidx export index --format debug -o out");
        for tool in [&format!("addr2line -fi {address:x} -e"), "nm -S --defined-only"] {
            // Without contents, all data looks like `.bss`.
            let ask =
                |file: &str| sandbox.sh(&format!("{tool} {file} | grep -v ' [^tT] ' | sed 's/ (disc.*//'"));
            let (ours, theirs) = (ask("out"), ask("app"));
            assert!(
                ours.contains("outer") && theirs.lines().all(|line| ours.contains(line)),
                "{ours}\n{theirs}"
            );
        }
        assert_eq!(sandbox.build_id("out"), sandbox.build_id("app"));
        assert_eq!(chain(&sandbox.ask("out", &format!("{address:#x}"))), LEAF_CHAIN);
    }
}

#[test]
fn the_same_index_gives_the_same_bytes() {
    let (sandbox, _) = app("");
    sandbox.sh("symidx build app -o index; symidx export index --format debug -o one
                symidx export index --format debug -o - | cmp - one
                mkdir elsewhere; mv index elsewhere/copy; rm app app.c; cp one two
                symidx export elsewhere/copy --format debug -o two; cmp one two");
}

#[test]
fn a_slim_index_exports_and_stays_slim() {
    let (sandbox, address) = app("");
    sandbox.sh("symidx build --slim app -o index; symidx export index --format debug -o out; symidx build out -o again");
    let ask = |file: &str| sandbox.sh(&format!("addr2line -fi {address:x} -e {file} | sed 's/ (disc.*//'"));
    assert_eq!(ask("out"), ask("app"));
    assert_eq!(chain(&sandbox.ask("again", &format!("{address:#x}"))), LEAF_CHAIN);
    assert!(sandbox.ask("again", &format!("{:#x}", sandbox.nm("app", "table")))["symbol"].is_null());
    assert!(sandbox.sh("symidx info --json again").contains("\"slim\""));
}

#[test]
fn indexes_of_release_1_0_export() {
    let sandbox = Sandbox::default();
    let listing = sandbox
        .sh("cp -r \"$REPO\"/tests/golden/v1/store store; symidx export --store --format debuginfod -o out");
    assert!(listing.lines().count() >= 3, "{listing}");
    for id in sandbox.sh("ls out/buildid").lines() {
        let symbols = |target: &str| {
            sandbox.sh(&format!("symidx find {target} '*' --json | grep -o '\"symbol\":\"[^\"]*\"'"))
        };
        let file = format!("out/buildid/{id}/debuginfo");
        assert_eq!(sandbox.build_id(&file), id);
        sandbox.sh(&format!("symidx build {file} -o again"));
        let (all, own) = (symbols(&format!("build-id:{id}")), symbols("again"));
        // A kernel's index lists its modules' symbols too.
        assert!(
            own.lines().all(|line| all.contains(line)) && (own.len() == all.len() || id == "11111111"),
            "{id}"
        );
    }
}

#[test]
fn a_bundle_gives_a_file_for_each_module() {
    let sandbox = kernel();
    sandbox.sh("symidx export k --format debug-tree -o out; symidx export k --format debug --module net-a -o a.debug");
    assert_eq!(sandbox.sh("cd out/.build-id; echo */*"), "11/111111.debug aa/aaaaaa.debug bb/bbbbbb.debug\n");
    assert_eq!(sandbox.read("a.debug"), sandbox.read("out/.build-id/aa/aaaaaa.debug"));
    for section in [".text", ".init.text", ".exit.text"] {
        let ask = |file: &str| sandbox.sh(&format!("addr2line -f -j {section} -e {file} 0"));
        assert_eq!(ask("a.debug"), ask("tree/drivers/net-a.ko"));
    }
    sandbox.sh("symidx store add k; symidx export --store --format debug-tree -o all; diff -r out all");
    assert!(sandbox.fails("symidx export k --format debug --module no -o x").contains("no module named no"));
}

#[test]
fn a_tree_replaces_only_its_own_files() {
    let (sandbox, _) = app("");
    let (file, export) = (tree_file(&sandbox, "app"), "symidx export --store --format debug-tree -o tree");
    sandbox.sh("symidx store add --no-columns app");
    assert_eq!(sandbox.sh(export), format!("wrote {file} app\n"));
    assert_eq!(sandbox.sh(export), format!("unchanged {file} app\n"));
    sandbox.sh("rm -r store; symidx store add app");
    assert_eq!(sandbox.sh(export), format!("wrote {file} app\n"));

    sandbox.sh(&format!("mv {file} exported; {SPLIT}"));
    for make in ["cp app.debug", "cp app.c", "ln -s $PWD/exported", "ln -s nowhere"] {
        let describe = format!("stat -c '%i %s %y' {file}");
        let before = sandbox.sh(&format!("rm -f {file}; {make} {file}; {describe}"));
        assert_eq!(sandbox.sh(export), format!("kept {file} app\n"));
        assert_eq!(sandbox.sh(&describe), before);
    }
}

#[test]
fn a_tree_leaves_out_what_would_only_hide_or_mislead() {
    let (sandbox, _) = app("");
    sandbox.write("twin.c", "int other(void) { return 7; }\nint main(void) { return other(); }\n");
    sandbox.sh("cc -g app.c -Wl,--build-id=none -o nameless; cc -s -shared -fPIC -Wl,--build-id app.c -o bare
                cc -g app.c -Wl,--build-id=0x12345678 -o first; cc -g twin.c -Wl,--build-id=0x12345678 -o second
                symidx store add app nameless bare first; symidx lookup second main");
    let (listing, warnings) = sandbox.sh_both("symidx export --store --format debug-tree -o tree");
    assert_eq!(listing, format!("wrote {} app\n", tree_file(&sandbox, "app")));
    for why in ["nameless: it has no build ID", "bare: its index has only", "has the same build ID"] {
        assert!(warnings.contains(why), "{warnings}");
    }
}

#[test]
fn a_fuller_debug_file_is_preferred_to_an_exported_one() {
    let (sandbox, address) = app("");
    let file = tree_file(&sandbox, "app");
    sandbox.sh(&format!(
        "symidx build app --no-columns -o index; symidx export index --format debug-tree -o tree; {SPLIT}
         mkdir -p $(dirname full/{file}); mv app.debug full/{file}"
    ));
    for (folders, has_column) in [("tree", false), ("tree --debug-dir full/tree", true)] {
        sandbox.sh(&format!("symidx build app --debug-dir {folders} -o index"));
        let answer = sandbox.ask("index", &format!("{address:#x}"));
        assert_eq!(chain(&answer), LEAF_CHAIN);
        assert_eq!(answer["frames"][0]["column"].is_u64(), has_column);
    }
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let (sandbox, _) = app("");
    sandbox.write("list", "ffffffff81000000 T _stext\nffffffff81000010 T vfs_read\n");
    sandbox.sh("symidx build app -o index; gzip -k app; cp index damaged
                printf '\\125\\252' | dd of=damaged bs=1 seek=$(grep -abo outer index | head -1 | cut -d: -f1) conv=notrunc status=none
                cksum app app.gz index >before");
    for (arguments, why) in [
        ("index --format debug -o app", "would replace an ELF file"),
        ("index --format debug -o app.gz", "would replace an ELF file"),
        ("index --format debug -o index", "would replace the input"),
        ("index --format debug -o absent/out", "absent/out"),
        ("index --format debug-tree -o app.c", "app.c/.build-id"),
        ("damaged --format debug -o out", "checksum"),
        ("damaged --format debuginfod -o out", "checksum"),
        ("list --format debug -o out", "a list of symbols"),
        ("build-id:0123 --format debug -o out", "0123"),
        ("--store --format debug-tree -o out", "the store has no index"),
    ] {
        let error = sandbox.fails(&format!("symidx export {arguments}"));
        assert!(error.contains(why), "{arguments}: {error}");
    }
    for arguments in [
        "index --format debug",
        "index --format debug-tree -o -",
        "index --format nm -o out",
        "index --format debug -o out --json",
        "index --format debug -o out --layout list",
        "index --store --format debuginfod -o out",
        "--store --format debug -o out",
        "--format debug-tree -o out",
    ] {
        assert_eq!(sandbox.run(&format!("symidx export {arguments}")).status.code(), Some(2), "{arguments}");
    }
    sandbox.sh("cksum app app.gz index | cmp - before; test ! -e out");
}

#[test]
fn the_deepest_chain_of_inlined_calls_exports() {
    let sandbox = Sandbox::default();
    let depth = symidx_format::limits::MAX_DEPTH;
    // A unit, a function and its nested calls, each with an address and a size of 1.
    sandbox.write(
        "deep.s",
        format!(
            ".text; .globl f; f: .long 0
             .section .debug_abbrev; .byte 1,0x11,1,0,0, 2,0x2e,1,0x11,1,0x12,0x0b,3,8,0,0, 3,0x1d,1,0x11,1,0x12,0x0b,3,8,0,0, 0
             .section .debug_info; .long 2f - 1f; 1: .short 4; .long 0; .byte 8, 1
             .byte 2; .quad f; .byte 1; .asciz \"f\"
             .rept {}; .byte 3; .quad f; .byte 1; .asciz \"g\"; .endr
             .skip {}; 2:\n",
            depth - 1,
            depth + 1
        ),
    );
    sandbox.sh("cc -c deep.s; ld -e f deep.o -o deep; symidx export deep --format debug -o out");
    assert_eq!(chain(&sandbox.ask("out --name", "f")).len(), depth);
}
