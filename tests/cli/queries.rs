//! `lookup`, `find`, `info` and `verify` on good input.

use crate::{LEAF_CHAIN, app, file_offset};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use symidx_test_support::{Sandbox, address_of, chain, hex, json, json_lines};

#[test]
fn an_address_gives_its_symbol_and_whole_chain() {
    let (sandbox, leaf) = app("");
    sandbox.sh("symidx build app");
    let size = hex(&sandbox.sh("nm -S app | awk '$4 == \"outer\" { print $2 }'"));
    let mut answer = sandbox.ask("app.symidx", &format!("{leaf:X}"));
    // Compilers disagree on whether an assignment is at its start or its sign.
    assert!(matches!(answer["frames"][0]["column"].take().as_u64(), Some(5 | 10)));
    let file = sandbox.path("app.c");
    let expected = json!({
        "query": format!("{leaf:X}"), "address": format!("{leaf:#x}"), "module": "app", "build_id": sandbox.build_id("app"),
        "symbol": "outer", "offset": leaf - sandbox.nm("app", "outer"), "size": size, "reason": null,
        "frames": [
            {"function": "leaf", "file": file, "line": 4, "column": null, "start_line": 3},
            {"function": "middle", "file": file, "line": 8, "column": 5, "start_line": 6},
            {"function": "outer", "file": file, "line": 12, "column": 12, "start_line": 11},
        ],
    });
    assert_eq!(answer, expected);
    let text = sandbox.sh(&format!("symidx lookup app.symidx {leaf:x}"));
    assert!(text.contains("app.c:8:5 (inlined)\n    outer at "), "{text}");
}

#[test]
fn every_dwarf_version_and_compression_gives_the_chain() {
    for flags in
        ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gz=zlib", "-no-pie", "-static"]
    {
        let (sandbox, leaf) = app(flags);
        assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:x}"))), LEAF_CHAIN, "{flags}");
    }
}

#[test]
fn names_offsets_and_sizes_are_queries() {
    let (sandbox, leaf) = app("");
    let (outer, add) = (sandbox.nm("app", "outer"), sandbox.nm("app", "add"));
    let (offset, size) = (leaf - outer, sandbox.ask("app", "outer")["size"].as_u64().unwrap());
    for query in [
        format!("outer+{offset:#x}"),
        format!("outer+{offset:#x}/{size:#x}"),
        format!("outer+{offset} [app]"),
    ] {
        assert_eq!(address_of(&sandbox.ask("app", &query)), leaf, "{query}");
    }
    assert_eq!(address_of(&sandbox.ask("app", "add")), add);
    assert_eq!(address_of(&sandbox.ask("app", "0xadd")), 0xadd);
    assert_eq!(address_of(&sandbox.ask("app", "add+0x0")), add);
    assert_eq!(address_of(&sandbox.ask("app --name", "add")), add);

    let data = sandbox.ask("app", &format!("{:x}", sandbox.nm("app", "table") + 4));
    assert_eq!((&data["offset"], &data["size"]), (&json!(4), &json!(32)));
    assert_eq!(
        data["frames"],
        json!([{"function": "table", "file": null, "line": null, "column": null, "start_line": null}])
    );
}

#[test]
fn each_miss_has_its_reason_and_the_rest_are_answered() {
    let (sandbox, _) = app("");
    let queries = [
        "0xffffff00",
        "no_such_name",
        "outer+0x9000",
        "outer+0x1/0x9999",
        "0xzz",
        "",
        "outer [other]",
        "outer",
    ];
    let answers = sandbox.lookup("app", &queries);
    let reasons: Vec<_> = answers.iter().map(|answer| answer["reason"].as_str().unwrap_or("found")).collect();
    let unknown = "unknown_address";
    assert_eq!(
        reasons,
        [
            unknown,
            unknown,
            unknown,
            "build_id_mismatch",
            "invalid_query",
            "invalid_query",
            "missing_symbols",
            "found"
        ]
    );
    assert!(answers[..7].iter().all(|answer| answer["frames"] == json!([]) && answer["symbol"].is_null()));
}

#[test]
fn a_return_address_is_looked_up_one_byte_earlier() {
    let (sandbox, _) = app("");
    let size = sandbox.ask("app", "outer")["size"].as_u64().unwrap();
    for query in [format!("{:x}", sandbox.nm("app", "outer") + size), format!("outer+{size:#x}/{size:#x}")] {
        let answer = sandbox.ask("app --return-address", &query);
        assert_eq!((&answer["symbol"], &answer["offset"]), (&json!("outer"), &json!(size)));
        assert_eq!(address_of(&answer), sandbox.nm("app", "outer") + size);
    }
}

#[test]
fn a_file_offset_goes_through_the_segments() {
    let (sandbox, leaf) = app("-no-pie");
    let answers =
        sandbox.lookup("app --file-offset", &[&format!("{:x}", file_offset(&sandbox, leaf)), "ffffff"]);
    assert_eq!((address_of(&answers[0]), chain(&answers[0])), (leaf, LEAF_CHAIN.map(String::from).into()));
    assert_eq!(answers[1]["reason"], "invalid_file_offset");
}

#[test]
fn each_line_of_input_is_answered_before_the_next_is_awaited() {
    let (sandbox, _) = app("");
    let mut child = sandbox
        .command("timeout 60 symidx lookup --json app")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for name in ["outer", "main"] {
        writeln!(child.stdin.as_ref().unwrap(), "{name}\r").unwrap();
        assert_eq!(json_lines(&answers.next().unwrap().unwrap())[0]["symbol"], name);
    }
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn find_takes_names_globs_lines_and_inlined_functions() {
    let (sandbox, leaf) = app("");
    let find = |arguments: &str| json_lines(&sandbox.sh(&format!("symidx find app --json {arguments}")));
    assert_eq!(address_of(&find("outer")[0]), sandbox.nm("app", "outer"));
    let globbed: Vec<_> = find("'[ot]??[el][er]'")
        .iter()
        .map(|found| (found["symbol"].clone(), found["kind"].clone()))
        .collect();
    assert_eq!(globbed, [(json!("outer"), json!("function")), (json!("table"), json!("data"))]);

    assert!(find("leaf").is_empty() && find("pp.c:4").is_empty());
    let site = &find("leaf --inlined")[0];
    assert_eq!(
        (address_of(site), &site["caller"]["function"], &site["caller"]["line"]),
        (leaf, &json!("middle"), &json!(8))
    );
    let line = &find("app.c:4")[0];
    assert_eq!((address_of(line), &line["end"]), (leaf, &site["end"]));
    // A line that only calls an inlined function has that function's code.
    assert_eq!(address_of(&find("app.c:8")[0]), leaf);
}

#[test]
fn rust_and_cpp_names_are_demangled() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.c",
        "int area(int) __asm__(\"_ZN2ns5Shape4areaEi\"); int area(int x) { return x; } int main() {}",
    );
    sandbox.write(
        "b.rs",
        "mod shapes { #[inline(never)] pub fn area() { println!() } } fn main() { shapes::area() }",
    );
    sandbox
        .sh("cc -g a.c -o a && rustc -g b.rs -o legacy && rustc -g -Csymbol-mangling-version=v0 b.rs -o v0");
    assert_eq!(chain(&sandbox.ask("a", "ns::Shape::area")), ["ns::Shape::area(int) a.c:1"]);
    assert_eq!(sandbox.ask("a --no-demangle", "ns::Shape::area")["symbol"], "_ZN2ns5Shape4areaEi");
    for program in ["legacy", "v0"] {
        assert_eq!(chain(&sandbox.ask(program, "b::shapes::area")), ["b::shapes::area b.rs:1"]);
    }
}

#[test]
fn output_is_the_same_whatever_the_threads_or_folder() {
    let sandbox = Sandbox::default();
    sandbox.write("b.rs", "fn main() { println!(\"{:?}\", std::env::args().collect::<Vec<_>>()) }");
    sandbox.sh("rustc -g -O b.rs && mkdir other && cp b other && symidx build b -j1 -o one && (cd other && symidx build $PWD/b -j7 -o ../seven)");
    assert!(sandbox.read("one").len() > 100_000 && sandbox.read("one") == sandbox.read("seven"));
    assert!(sandbox.sh("symidx verify one --against b").contains("agrees at all"));
}

#[test]
fn columns_and_path_prefixes_can_be_left_out() {
    let (sandbox, leaf) = app("");
    sandbox.sh("symidx build app --no-columns --strip-prefix $PWD -o bare && symidx build app --remap-path $PWD/=/src -o moved
                symidx build app --strip-prefix ${PWD%?} -o partial && symidx verify bare --against app --strip-prefix $PWD");
    let frame = |index: &str| sandbox.ask(index, &format!("{leaf:x}"))["frames"][1].take();
    assert_eq!(
        frame("bare"),
        json!({"function": "middle", "file": "app.c", "line": 8, "column": null, "start_line": 6})
    );
    assert_eq!(frame("moved")["file"], "/src/app.c");
    assert_eq!(frame("partial")["file"], json!(sandbox.path("app.c")));
}

#[test]
fn info_accounts_for_the_file() {
    let (sandbox, _) = app("");
    let info = json_lines(&sandbox.sh("symidx build app && symidx info app.symidx --json")).remove(0);
    assert_eq!(info["size"], sandbox.read("app.symidx").len());
    assert_eq!(info["objects"][0]["build_id"], sandbox.build_id("app"));
    assert_eq!(info["objects"][0]["holds"], json!(["symbols", "lines", "columns", "segments"]));
}

#[test]
fn verify_fails_on_an_index_of_other_lines() {
    let (sandbox, _) = app("-Wl,--build-id=0xabcd");
    sandbox.sh("symidx build app && symidx verify app.symidx --against app && sed -i '1i\\\\' app.c && cc -O2 -g -Wl,--build-id=0xabcd app.c -o app");
    let output = sandbox.run("symidx verify app.symidx --against app");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("app.symidx: mismatch with app at "));
    let error = sandbox.fails("strip app; symidx verify app.symidx --against app");
    assert!(error.contains("app: no DWARF to compare with"), "{error}");
    assert!(
        sandbox
            .fails("cc -g -Wl,--build-id app.c -o other && symidx verify app.symidx --against other")
            .contains("build ID differs")
    );
}

#[test]
fn a_warning_finds_its_file_whatever_that_is_called() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "int main(void) {}").sh("cc a.c -o 'copy: app'");
    let (_, warnings) = sandbox.sh_both("symidx lookup 'copy: app' main");
    assert!(warnings.contains("copy: app: no debug info"), "{warnings}");
}
