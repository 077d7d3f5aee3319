//! Every command that takes `-o`, with each kind of output that is precious or special.

use crate::PROGRAM;
use crate::kernel::{SLIDE, STEXT, kernel};
use symidx_test_support::Sandbox;

/// Each command, one of its inputs, and whether its output reveals a slide.
const COMMANDS: [(&str, &str, bool); 9] = [
    ("build app", "app", false),
    ("build kallsyms", "kallsyms", true),
    ("build-kernel tree", "tree/vmlinux", false),
    ("export app.symidx --format debug", "app.symidx", false),
    ("snapshot --root root", "root/proc/kallsyms", true),
    ("profile --format folded stacks", "stacks", false),
    ("profile --format flamegraph - <stacks", "stacks", false),
    ("profile --format pprof stacks --layout kallsyms", "kallsyms", false),
    ("pprof cpu.pb.gz --layout kallsyms", "kallsyms", false),
];

/// Each makes the file `out`.
const PRECIOUS: [&str; 13] = [
    "cp app out",
    "gzip <app >out",
    "cp vendor.ko out",
    "printf '#!/bin/sh\\n' >out",
    "printf PERFILE2 >out",
    "printf PERFILE2 | gzip >out",
    "printf '\\x17\\x08\\x44tracing7' >out",
    "printf 'KDUMP   ' >out",
    "printf makedumpfile >out",
    "ar q out a.o",
    "tar cf - app.c | gzip >out",
    "gzip <app.c >out",
    "printf 'MDMP\\0\\0' >out",
];

fn inputs() -> Sandbox {
    let sandbox = kernel();
    sandbox.write("app.c", PROGRAM).write("stacks", "@[\n  work+1\n  main+2\n]: 3\n");
    sandbox.sh(
        "cc -g app.c -o app; symidx build app; symidx profile stacks -o cpu.pb.gz; cp root/proc/kallsyms .",
    );
    sandbox
}

#[test]
fn nothing_precious_is_replaced() {
    let sandbox = inputs();
    for (command, input, _) in COMMANDS {
        let aliases = [format!("ln {input} out"), format!("ln -s {input} out")];
        for make in PRECIOUS.into_iter().chain(aliases.iter().map(String::as_str)) {
            sandbox.sh(&format!("rm -f out; {make}"));
            let before = sandbox.read("out");
            let error = sandbox.fails(&format!("symidx {command} -o out"));
            assert!(error.contains("out: the output would replace"), "{command}, {make}: {error}");
            assert!(sandbox.read("out") == before, "{command}, {make}");
        }
        sandbox.write("other.c", "int x;");
        assert!(
            sandbox.fails(&format!("symidx {command} -o other.c")).contains("would replace a source file")
        );
        for (own, make) in [
            ("build", "cp app.symidx out"),
            ("snapshot", "symidx snapshot --root root -o out"),
            ("pprof", "cp cpu.pb.gz out"),
        ] {
            let is_replaced =
                sandbox.run(&format!("rm -f out; {make}; symidx {command} -o out")).status.success();
            assert_eq!(is_replaced, command.contains(own), "{command}, {make}");
        }
    }
}

#[test]
fn links_are_followed_streams_are_written_into_and_modes_are_kept() {
    let sandbox = inputs();
    for (command, _, is_secret) in COMMANDS {
        let [new, old] = if is_secret { [600, 600] } else { [644, 640] };
        let scripts = [
            format!("symidx {command} -o plain; [[ $(stat -c %a plain) == {new} ]]"),
            format!(
                "echo old >out; chmod 640 out; symidx {command} -o out; cmp out plain; [[ $(stat -c %a out) == {old} ]]"
            ),
            format!("cp plain out; chmod 600 out; symidx {command} -o out; [[ $(stat -c %a out) == 600 ]]"),
            format!(
                "mkdir sub; ln -s ../far sub/link; ln -s sub/link out; symidx {command} -o out; [[ -L out ]]; cmp far plain"
            ),
            format!("mkfifo out; cat out >far & symidx {command} -o out; wait; [[ -p out ]]; cmp far plain"),
            format!("symidx {command} -o /dev/null; [[ -c /dev/null ]]"),
            format!("symidx {command} -o - >out; cmp out plain; [[ $(stat -c %a out) == {new} ]]"),
            format!(
                "echo a >out; {{ symidx {command} -o /dev/stdout; echo b; }} >>out; cmp out <(echo a; cat plain; echo b)"
            ),
            format!(
                "{{ echo a >&3; symidx {command} -o /dev/fd/3; echo b >&3; }} 3>out; cmp out <(echo a; cat plain; echo b)"
            ),
        ];
        sandbox.sh("rm -f plain");
        for script in scripts {
            sandbox.sh(&format!("umask 022; rm -rf out sub far; {script}"));
        }
        for output in ["out", "tree", "absent/out"] {
            sandbox.fails(&format!("rm -f out; ln -s out out; symidx {command} -o {output}"));
        }
    }
}

#[test]
fn a_file_of_a_kernels_addresses_is_private_or_has_none() {
    let sandbox = inputs();
    let address = STEXT + SLIDE + 0x34;
    sandbox.write("stacks", format!("@[\n  {address:#x}\n]: 3\n"));
    let mode = |command: &str| sandbox.sh(&format!("umask 022; rm -f out; symidx {command}; stat -c %a out"));
    for command in
        ["export k --format nm --layout root", "lookup k --layout root vfs_read", "find kallsyms 'vfs_*'"]
    {
        assert_eq!(mode(&format!("{command} >out")), "600\n", "{command}");
    }
    assert_eq!(mode("export k --format nm >out"), "644\n");

    sandbox.sh("symidx store add k");
    assert_eq!(mode("profile stacks --layout root --format pprof -o out"), "644\n");
    let varint = |number: u64| (0..9).map(|at| (number >> (7 * at)) as u8 | 0x80).collect::<Vec<_>>();
    let profile = sandbox.run("gzip -d <out").stdout;
    let has = |bytes: &[u8]| profile.windows(bytes.len()).any(|window| window == bytes);
    assert!(has(b"vfs_read") && has(&varint(address - SLIDE)) && !has(&varint(address)));

    sandbox.write("raw.pb", [&b"\x32\0\x22\x0d\x08\x01\x18"[..], &varint(address), &[1]].concat());
    assert_eq!(mode("pprof raw.pb --layout root -o out"), "600\n");
}

#[test]
fn an_export_hides_no_fuller_debug_file() {
    let sandbox = inputs();
    sandbox.sh("objcopy --strip-debug app names; symidx build names; symidx build --slim app -o slim.symidx");
    for poorer in ["names.symidx", "slim.symidx"] {
        let listed = sandbox.sh(&format!(
            "for index in {poorer} app.symidx {poorer}; do symidx export $index --format debuginfod -o www.{poorer}; done | cut -d' ' -f1"
        ));
        assert_eq!(listed, "wrote\nwrote\nkept\n");
        sandbox.sh("symidx export app.symidx --format debug -o app.debug");
        assert!(
            sandbox.fails(&format!("symidx export {poorer} --format debug -o app.debug")).contains("fuller")
        );
    }
    sandbox.sh("mkdir -p debug/usr/bin; objcopy --only-keep-debug app debug/usr/bin/app.debug");
    assert!(
        sandbox
            .sh("symidx export app --format debug-tree -o debug; [[ ! -e debug/.build-id ]]")
            .starts_with("kept")
    );
}
