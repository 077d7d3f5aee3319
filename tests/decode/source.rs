//! `--source` and `--context`, for `decode` and `lookup`.

use crate::fixture::Kernel;
use symidx_test_support::{Sandbox, json_lines};

const PROGRAM: &str = "volatile int sink;
static inline __attribute__((always_inline)) void store(int x) {
\tsink = x; /* café */
}
int main(int count, char **words)
{
\tstore(count);
\treturn 0;
}
";

/// `app`, built from `/build/1/lib/app.c`, and the query for its store.
fn program() -> (Sandbox, String) {
    let sandbox = Sandbox::default();
    sandbox.write("tree/lib/app.c", PROGRAM);
    let address = sandbox
        .sh(r#"cd tree; cc -g -O0 -ffile-prefix-map=$PWD=/build/1 lib/app.c -o ../app; cd ..
           objdump -dl app | awk '/app.c:3$/ && !seen++ { getline; print $1 }' | tr -d ':\n'"#);
    (sandbox, format!("app 0x{address}"))
}

/// The lines of source that are shown, and the warnings.
fn shown(sandbox: &Sandbox, arguments: &str) -> (Vec<String>, String) {
    let (output, warnings) = sandbox.sh_both(&format!("symidx lookup {arguments}"));
    assert!(output.contains("store at /build/1/lib/app.c:3"), "{output}");
    (output.lines().filter(|line| line.contains(" |")).map(|line| line.trim().to_owned()).collect(), warnings)
}

const BOTH_LINES: [&str; 2] = [">     3 |         sink = x; /* café */", ">     7 |         store(count);"];

#[test]
fn lookup_shows_each_frame_s_line_from_any_folder_that_holds_it() {
    let (sandbox, query) = program();
    sandbox.sh("mkdir empty; ln -s tree link");
    for folders in ["tree", "tree/lib/", "link", "empty --source tree"] {
        let (lines, warnings) = shown(&sandbox, &format!("{query} --source {folders}"));
        assert_eq!((lines, warnings), (BOTH_LINES.map(String::from).into(), "".into()), "{folders}");
    }
    let (lines, _) = shown(&sandbox, &format!("{query} --source tree --context 3"));
    let numbers: Vec<_> = lines.iter().map(|line| line.split('|').next().unwrap().replace(' ', "")).collect();
    assert_eq!(numbers.join(" "), "1 2 >3 4 5 6 4 5 6 >7 8 9");

    let answer = json_lines(&sandbox.sh(&format!("symidx lookup {query} --source tree --json"))).remove(0);
    assert_eq!(
        answer["frames"][1]["source"],
        json_lines(r#"{"path":"lib/app.c","line":7,"lines":[{"line":7,"text":"\tstore(count);"}]}"#)[0]
    );
}

#[test]
fn source_is_read_as_people_save_it_and_stays_text() {
    let (sandbox, query) = program();
    let utf_16 = format!("\u{feff}{PROGRAM}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    // A byte that is not UTF-8 spoils no other line.
    let stray = [PROGRAM.as_bytes(), b"/* \xe9 */\n"].concat();
    let windows = format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n")).into_bytes();
    for saved in [utf_16, stray, windows, PROGRAM.replace('\n', "\r").into_bytes()] {
        sandbox.write("tree/lib/app.c", saved);
        assert_eq!(shown(&sandbox, &format!("{query} --source tree")).0, BOTH_LINES);
    }
    sandbox.write("tree/lib/app.c", PROGRAM.replace("café", &format!("\x1b[2J\u{202e}{}", "x".repeat(9000))));
    let line = shown(&sandbox, &format!("{query} --source tree")).0.remove(0);
    assert!(line.contains(r"\u{1b}[2J\u{202e}x") && line.ends_with("x...") && line.len() < 600, "{line}");
}

#[test]
fn nothing_is_shown_from_outside_or_from_the_wrong_file() {
    let (sandbox, query) = program();
    for (setup, why) in [
        ("", "not in the source folder"),
        ("ln -s ../tree/lib given/lib", "a link leads out"),
        ("ln -s ../tree/lib/app.c given", "a link leads out"),
        ("mkfifo given/app.c", "not a regular file"),
        ("truncate -s 65M given/app.c", "limit of 64 MiB"),
        ("seq 20 >given/app.c", "may be another file"),
        ("mkdir given/lib; seq 2 >given/lib/app.c", "has no line 3"),
        ("(echo; cat tree/lib/app.c) >given/app.c", "another version: store is not on line 2"),
    ] {
        sandbox.sh(&format!("rm -rf given; mkdir given; {setup}"));
        let (lines, warnings) = shown(&sandbox, &format!("{query} --source given"));
        assert!(
            lines.is_empty() && warnings.contains(why) && warnings.lines().count() == 1,
            "{setup}: {warnings}"
        );
    }
    // Neither the recorded path nor its `..` leads anywhere but into the folder.
    for path in ["$PWD/tree/lib/app.c", "../tree/lib/app.c"] {
        let output = sandbox.sh(&format!(
            "rm -rf given; mkdir given; cd given; cc -g -ffile-prefix-map=$PWD=. {path} -o ../other; cd ..
             symidx lookup other main --source given",
            path = path.replace("$PWD", "$OLDPWD")
        ));
        assert!(output.contains("lib/app.c:6") && !output.contains('|'), "{output}");
    }
    for (folder, why) in
        [("nowhere", "nowhere: No such file"), ("app", "app: not a folder, a tarball or a source package")]
    {
        assert!(sandbox.fails(&format!("symidx lookup {query} --source {folder}")).contains(why));
        assert!(sandbox.fails(&format!("symidx decode --source {folder}")).contains(why));
    }
    for flags in ["--context 1", "--source tree --context 101"] {
        assert_eq!(sandbox.run(&format!("symidx lookup {query} {flags}")).status.code(), Some(2));
    }
}

#[test]
fn decode_puts_the_source_below_each_frame() {
    let kernel = Kernel::new();
    // Each `#line` of the fixture starts a file of the tree.
    kernel.sh(r#"mkdir -p linux/{fs,include,init}
           awk -F'[ "]+' '/^#line/ { file = substr($3, 6); for (n = 1; n < $2; n++) print "" >file; next }
                          file { print >file }' "$REPO/tests/decode/sources/kernel.c""#);
    let frame = kernel.call().frame();
    let source = "    fs/calls.c:32\n           31 | {\n      >    32 |         leaf();\n           33 |         counter = 2;\n";
    kernel.check(
        "k.symidx --source linux --context 1",
        &format!(
            "Call Trace:\n {frame}« (fs/calls.c:32)»\n«{source}» {frame}« (fs/calls.c:32)»\r\n«{}» {frame}« (fs/calls.c:32)\n{source}»",
            source.replace('\n', "\r\n")
        ),
    );
    let (output, _) = kernel.decode("k.symidx --source linux --json", &format!(" {frame}\n"));
    assert_eq!(json_lines(&output)[0]["sites"][0]["frames"][0]["source"]["lines"][0]["text"], "\tleaf();");

    let missing = format!(" {}« (drivers/disk.c:72)»\n", kernel.module_call().frame() + " [my_disk]");
    let warnings = kernel.check_warning("k.symidx --source linux", &missing.repeat(2));
    assert_eq!(warnings.matches("drivers/disk.c: it is not in the source folder").count(), 1, "{warnings}");
}

#[test]
fn a_tarball_or_a_source_package_is_as_good_as_its_folder() {
    let (sandbox, query) = program();
    sandbox.sh("echo other >tree/app.c; tar -cf plain.tar -C tree .; tar -czf app-1.tgz tree
                mkdir -p usr/src/debug; cp app-1.tgz usr/src/app-1.tar.gz; echo 2.0 >debian-binary
                tar -cf data.tar ./usr; ar rc nested.deb debian-binary data.tar
                rm usr/src/*.gz; cp -r tree usr/src/debug; tar -cf data.tar ./usr; ar rc loose.deb debian-binary data.tar");
    let expected = sandbox.sh(&format!("symidx lookup {query} --source tree --json"));
    for archive in ["plain.tar", "app-1.tgz", "nested.deb", "loose.deb"] {
        assert_eq!(
            sandbox.sh_both(&format!("symidx lookup {query} --source {archive} --json")),
            (expected.clone(), "".into())
        );
    }
    for (prepare, cause) in [("head -c 150 app-1.tgz >it", "truncated"), ("cp app it", "not a folder")] {
        let error = sandbox.fails(&format!("{prepare}; symidx lookup {query} --source it"));
        assert!(error.contains("it: ") && error.contains(cause), "{error}");
    }
}
