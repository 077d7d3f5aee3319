//! What each printer says of a stripped program, beside what it or gdb says of the whole one.

use super::{CRASHING, HERE, UNDER_GDB};
use symidx_test_support::Sandbox;
use symidx_test_support::corpus::package;

/// The lines of the sandbox's programs in what `script` prints.
fn lines(sandbox: &Sandbox, script: &str) -> String {
    sandbox.sh(&format!(r"({script} || true) | grep -v SUMMARY | grep -oE '(crashing\.c|logging\.cpp|own\.rs):[0-9]+' | xargs || true"))
}

/// Leaves `whole`, which is in the store, and `app`, which is stripped.
fn build(sandbox: &Sandbox, command: &str, strip: &str) {
    sandbox.sh(&format!(
        "rm -rf store; {command} -o app; symidx store add app; cp app whole; strip {strip} app"
    ));
}

fn by_gdb(sandbox: &Sandbox, arguments: &str) -> String {
    let found =
        lines(sandbox, &format!("{UNDER_GDB} -ex run -ex bt --args ./whole {arguments} 2>&1 | grep '^#'"));
    assert!(found.split(' ').count() >= 3, "{found}");
    found
}

#[test]
fn sanitizers_of_gcc_and_clang() {
    let sandbox = Sandbox::default();
    let run = "ASAN_SYMBOLIZER_PATH=$(which llvm-symbolizer-22) TSAN_SYMBOLIZER_PATH=$(which llvm-symbolizer-22) UBSAN_OPTIONS=print_stacktrace=1 setarch -R";
    for compiler in ["gcc", "gcc -no-pie", "clang-22"] {
        for sanitizer in ["address", "thread"] {
            build(&sandbox, &format!("{compiler} -w -g -O1 -fsanitize={sanitizer} {CRASHING}"), "");
            let expected = lines(&sandbox, &format!("{run} ./whole sort 2>&1"));
            assert!(expected.contains("crashing.c:16"), "{compiler} {sanitizer}: {expected}");
            for options in ["", "ASAN_OPTIONS=symbolize=0 TSAN_OPTIONS=symbolize=0"] {
                let log = sandbox.sh(&format!("{options} {run} ./app sort >log 2>&1 || cat log"));
                assert_eq!(lines(&sandbox, "symidx decode <log"), expected, "{compiler} {sanitizer}: {log}");
            }
        }
    }
}

#[test]
fn glibc_gdb_eu_stack_and_systemd() {
    let sandbox = Sandbox::default();
    let systemd = package("systemd-coredump");
    for flags in ["-rdynamic", "-no-pie", ""] {
        build(&sandbox, &format!("cc -w -g -O1 {flags} {CRASHING}"), "");
        let expected = by_gdb(&sandbox, "sort");
        let handled = format!("crashing.c:42 {expected}");
        assert_eq!(lines(&sandbox, "./app handler 2>&1 | symidx decode"), handled, "{flags}");

        sandbox.write(
            "report",
            format!(
                "cp /proc/$1/maps maps; unshare -m sh -c \"mount -t tmpfs none /run; mount -t tmpfs none /var/lib
                 LD_LIBRARY_PATH=$(echo {systemd}/usr/lib/*/systemd) python3 $REPO/tests/system/crashes/journal.py {systemd}/lib/systemd/systemd-coredump $1 core\" >journal"
            ),
        );
        sandbox.sh(&format!(
            r#"{UNDER_GDB} -ex run -ex bt -ex 'gcore core' -ex 'pipe info proc mappings | cat >mappings' \
                 -ex 'python gdb.execute(f"shell sh report {{gdb.selected_inferior().pid}}")' --args ./app sort >gdb.log 2>&1
               grep '^#' gdb.log >bt; eu-stack -e app --core core >plain; eu-stack -bm -e app --core core >with-ids"#
        ));
        for script in [
            "symidx decode <journal",
            "symidx decode <with-ids",
            "cat bt mappings | symidx decode",
            "symidx decode --maps maps <bt",
            "symidx decode --maps maps <plain",
        ] {
            assert_eq!(
                lines(&sandbox, script),
                expected,
                "{flags} {script}: {}",
                sandbox.sh("tail -n 30 journal gdb.log with-ids")
            );
        }
        // Without names or a fixed address, nothing says where it was loaded.
        let known = if flags.is_empty() { "\n" } else { &expected };
        for log in ["bt", "plain"] {
            assert_eq!(
                lines(&sandbox, &format!("symidx decode app <{log} | grep -v cmp=")),
                known,
                "{flags} {log}"
            );
        }
    }
}

#[test]
fn glog_and_abseil() {
    let sandbox = Sandbox::default();
    for flags in ["-lglog", "-DABSEIL $(pkg-config --libs absl_failure_signal_handler absl_symbolize)"] {
        build(&sandbox, &format!("g++ -g -O1 -fno-omit-frame-pointer {HERE}/logging.cpp {flags}"), "-g");
        let (expected, log) = (by_gdb(&sandbox, ""), sandbox.sh("./app 2>log || cat log"));
        // The fault may come again among the frames, and Abseil's walk by frame pointers may stop early.
        let decoded = lines(&sandbox, "symidx decode app <log");
        let mut decoded = Vec::from_iter(decoded.split_whitespace());
        decoded.dedup();
        let names = ["Till::add", "shop::sell", "main"];
        let printed =
            expected.split_whitespace().zip(names).filter(|(_, name)| log.contains(name)).map(|it| it.0);
        assert!(!decoded.is_empty(), "{log}");
        assert_eq!(decoded, Vec::from_iter(printed), "{log}");
    }
}

#[test]
fn rust() {
    let sandbox = Sandbox::default();
    sandbox.write("own.rs", "#[inline(never)]\nfn divide(by: usize) -> usize {\n  9 / by\n}\nfn main() {\n  println!(\"{}\", divide(std::env::args().count() - 1));\n}");
    build(&sandbox, "rustc -g -O own.rs", "-g");
    let expected = lines(&sandbox, "RUST_BACKTRACE=full ./whole 2>&1 | grep -v panicked");
    assert_eq!(expected, "own.rs:3 own.rs:6\n");
    assert_eq!(
        lines(&sandbox, "RUST_BACKTRACE=full ./app 2>&1 | grep -v panicked | symidx decode app"),
        expected
    );
}
