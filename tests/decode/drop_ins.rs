//! `symidx addr2line` against GNU's, and the protocols of both drop-ins' callers.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use symidx_test_support::{Sandbox, json, json_lines};

/// A sandbox with `program`, the addresses of its code in `addresses`, and links in `bin`.
fn program() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.sh(r#"cp "$REPO/tests/decode/sources/program.c" . && cc -g -Wl,--build-id program.c -o program
                  mkdir bin; for name in addr2line llvm-symbolizer-22; do ln -s "$(command -v symidx)" bin/$name; done
                  nm -S program | while read -r start size _ name; do
                    [[ $name != outer && $name != main ]] || printf '%x\n' $(seq $((0x$start)) $((0x$start + 0x$size - 1)))
                  done >addresses"#);
    sandbox
}

#[test]
fn addr2line_prints_what_gnu_prints() {
    let sandbox = program();
    sandbox.sh("printf '%s\n' , 0xffffffffffffffff '' 0X0zz >>addresses
                cc -g -ffunction-sections -c program.c; echo \"-f '-e' program\" >options");
    for arguments in [
        "-e program",
        "-afi -e program",
        "-fisCe program",
        "--functions --pretty-print --inlines --addresses --exe=program",
        "-pi --exe program --demangle=auto --base -f -f",
        "@options",
        "-afi -e program.o --section=.text.outer 0 1 10 18 999",
        "-af -e program.o -j .text.main 4",
        "-af -e program.o 4",
    ] {
        let [ours, theirs] = ["bin/addr2line", "addr2line"]
            .map(|tool| sandbox.sh(&format!("{tool} {arguments} <addresses | sed 's/ (discriminator.*//'")));
        assert_eq!(ours, theirs, "{arguments}");
        assert!(ours.contains("program.c:"));
    }
    let outer = sandbox.nm("program", "outer");
    assert_eq!(
        sandbox.sh("symidx addr2line -afe program outer+0x10"),
        sandbox.sh(&format!("addr2line -afe program {:x}", outer + 16))
    );
    assert!(sandbox.fails("symidx addr2line 1").contains("a.out"));
    assert!(
        sandbox.fails("symidx addr2line -e program -j .absent 1").contains("cannot find section .absent")
    );
}

#[test]
fn the_sentinel_misses_even_where_code_is_at_zero() {
    assert_eq!(program().sh("cc -g -c program.c; symidx addr2line -fe program.o ,"), "??\n??:0\n");
}

#[test]
fn a_stripped_file_finds_its_index_by_build_id() {
    let sandbox = program();
    let expected = sandbox.sh("addr2line -fie program <addresses | sed 's/ (discriminator.*//'");
    let (id, outer) = (sandbox.build_id("program"), sandbox.nm("program", "outer"));
    sandbox.sh("symidx store add program; strip program -o 'stripped file'; rm program");
    assert_eq!(sandbox.sh("bin/addr2line -fie 'stripped file' <addresses"), expected);
    for request in [
        format!("'\"stripped file\" {outer:#x}'"),
        format!("'CODE BUILDID:{id} {outer}'"),
        format!("--build-id {id} {outer}"),
    ] {
        assert_eq!(sandbox.sh(&format!("bin/llvm-symbolizer-22 -s {request}")), "outer\nprogram.c:7:1\n\n");
    }
}

#[test]
fn json_suits_pprof_and_perfetto() {
    let sandbox = program();
    let (outer, table) = (sandbox.nm("program", "outer"), sandbox.nm("program", "table"));
    sandbox.write(
        "requests",
        format!(
            "CODE program {outer:#x}\nDATA program {:#x}\n\"program\" 0xfffff\nabsent 0x1\njunk\n",
            table + 4
        ),
    );
    let output =
        sandbox.sh("symidx llvm-symbolizer --inlining -demangle=false --output-style=JSON <requests");
    let answers = json_lines(&output);
    assert_eq!(
        (&answers[0]["Symbol"][0]["FunctionName"], &answers[0]["Symbol"][0]["StartLine"]),
        (&json!("outer"), &json!(6))
    );
    assert_eq!(answers[1]["Data"], json!({"Name": "table", "Size": "0x28", "Start": format!("{table:#x}")}));
    assert_eq!(answers[2]["Symbol"][0]["Line"], 0);
    assert!(answers[3]["Error"]["Message"].is_string() && answers.len() == 5 && !output.contains("null"));
}

#[test]
fn each_request_is_answered_before_the_next_is_read() {
    let sandbox = program();
    let outer = sandbox.nm("program", "outer");
    for tool in ["addr2line -fe", "llvm-symbolizer -e"] {
        let mut command = sandbox.command(&format!("exec timeout 30 symidx {tool} program"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "{outer:#x}").unwrap();
        assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "outer");
        assert!(child.wait().unwrap().success());
    }
}
