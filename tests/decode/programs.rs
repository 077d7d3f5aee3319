//! Frames that are a process's, and not the kernel's or another file's.

use crate::fixture::Kernel;
use symidx_test_support::Sandbox;

#[test]
fn a_frame_gets_no_line_of_another_files_function() {
    let sandbox = Sandbox::default();
    sandbox.write("lib.c", "#include <execinfo.h>\nint parse(void) { void *b[9];\nbacktrace_symbols_fd(b, backtrace(b, 9), 1);\nreturn 0; }\nint entry(void) { return parse(); }");
    sandbox.write("app.c", "int entry(void); volatile int v;\nstatic void parse(void) { v++; v++; v++; v++; v++; v++; v++; }\nint main(void) { parse();\nentry();\nreturn 0; }");
    sandbox.sh("cc -g -shared -fPIC lib.c -o libp.so");
    for flags in ["-fPIE -pie", "-no-pie", "-rdynamic"] {
        sandbox.sh(&format!(
            "cc -g {flags} app.c $PWD/libp.so -o app; ./app >log; objcopy --only-keep-debug app app.debug"
        ));
        let places = |target: &str| {
            sandbox.sh(&format!("symidx decode {target} <log | grep -oE '(app|lib)\\.c:[0-9]+' | xargs"))
        };
        assert_eq!(
            ["app", "app.debug", "libp.so"].map(places),
            ["app.c:4\n", "app.c:4\n", "lib.c:3 lib.c:5\n"],
            "{flags}"
        );
    }
    for frame in [
        "libp.so`parse+0x19",
        "libp.so!parse+0x19",
        "#0 0x7f01 (/bin/parse+0x19)",
        "#01 pc 1 /lib/libp.so (parse+0x19)",
    ] {
        assert_eq!(sandbox.sh(&format!("symidx decode app <<<'{frame}'")).trim(), frame);
    }
}

#[test]
fn a_bare_stack_is_the_kernels_only_on_evidence() {
    let kernel = Kernel::new();
    kernel.write(
        "more.c",
        "#line 7 \"/src/linux/lib/string.c\"\nvoid memcpy(void) {}\nvoid ret_from_fork(void) {}",
    );
    kernel.build("more", "6.1.0-more", "more.c -w -fno-builtin");
    let [copy, root] = ["memcpy+4« (lib/string.c:7)»", "ret_from_fork+4« (lib/string.c:8)»"];
    let user = "memcpy+4\n    copy_reply+44\n    main+71";
    kernel.check(
        "more.symidx",
        &format!("@[\n    {copy}\n    vendor_work+9\n    {root}\n,\n    {user}\n]: 3\n"),
    );
    kernel.check("more.symidx", &format!("@[\n    {copy}\n    {root}\n    {user}\n]: 3\n"));
    for stack in [
        "memcpy+4",
        "leaf+4\n    0x7f0011223344",
        "leaf+4\n    ns::run(int)+4",
        "0x55d0c0de1234\n    memcpy+4\n    own+1",
    ] {
        let warning = kernel.check_warning("more.symidx", &format!("@[\n    {stack}\n]: 3\n"));
        assert!(warning.contains("nothing was decoded"), "{warning}");
    }
}

#[test]
fn glibcs_frame_after_a_trampoline_is_an_instruction() {
    let sandbox = Sandbox::default();
    for flags in ["-fPIE -pie", "-no-pie", "-rdynamic"] {
        let decoded = sandbox.sh(&format!(
            r#"cc -g -Os -fno-toplevel-reorder -fcf-protection=none {flags} "$REPO/symbolizer/tests/subject/signal.c" -o app
               ./app 0 >/dev/null 2>log; symidx decode app <log | sed -n 3,4p | grep -oE 'signal.c:[0-9]+|ambiguous' | xargs"#
        ));
        assert_eq!(decoded, "signal.c:27 signal.c:33\n", "{flags}");
    }
}

#[test]
fn a_backtrace_gets_lines_only_from_the_build_that_ran_by_any_name() {
    let sandbox = Sandbox::default();
    let source = "#include <execinfo.h>\nvolatile int v; int main(void) { void *b[9]; int n;\nMORE n = backtrace(b, 9);\nbacktrace_symbols_fd(b, n, 1); MORE }";
    sandbox.write("app.c", source).sh("mkdir later");
    for flags in ["-fPIE -pie", "-no-pie", "-rdynamic", "-static"] {
        sandbox.sh(&format!(
            "cc -g {flags} -DMORE= app.c -o app; cc -g {flags} -DMORE='v++; v++; v++;' app.c -o later/app"
        ));
        let (decoded, warning) = sandbox.sh_both("./app | symidx decode later/app");
        assert!(
            !decoded.contains("app.c") && warning.contains("the build that ran"),
            "{flags}: {decoded}{warning}"
        );
        for script in [
            "./app | symidx decode app",
            "cp app copy; ./copy | symidx decode copy",
            "ln -sf app link; ./link | symidx decode app",
        ] {
            let (decoded, warning) = sandbox.sh_both(script);
            assert!(
                decoded.contains("app.c:3") && warning.is_empty(),
                "{flags} {script}: {decoded}{warning}"
            );
        }
    }
}

#[test]
fn after_a_frame_of_another_build_the_place_of_a_signal_gets_no_line() {
    let sandbox = Sandbox::default();
    sandbox.write("app.c", "int main(void) { return 0; }").sh("cc -g app.c -o app");
    let main = sandbox.nm("app", "main");
    let frame = |offset| format!("./app(+{:#x})[{:#x}]\n", main + offset, 0x5500_0000 + main + offset);
    let signal = format!("/absent/libc.so.6(+0x3c050)[0x7f000003c050]\n{}", frame(4));
    let decode = |log: String| sandbox.write("log", log).sh("symidx decode --quiet app <log");
    assert!(decode(signal.clone()).contains("app.c:1"));
    assert!(!decode(frame(8) + &signal).contains("app.c"));
}
