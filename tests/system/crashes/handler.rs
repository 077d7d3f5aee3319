//! The crash handler as it is packaged, on both machines.

use super::{HERE, UNDER_GDB};
use symidx_test_support::{Sandbox, corpus};

const SUBJECT: &str = r#""$REPO/tests/crash/subject.c""#;

fn build(sandbox: &Sandbox, environment: &str, flags: &str) {
    sandbox.sh(&format!(
        r#"binaries=$(dirname "$(command -v symidx)"); {environment} "$REPO/crash/build" lib --target-dir "${{binaries%/*}}"{flags}"#
    ));
}

/// The file and line of each frame that has them.
fn lines(text: &str) -> Vec<String> {
    let places = text
        .lines()
        .filter(|line| line.trim_start().starts_with('#'))
        .filter_map(|line| line.rsplit([' ', '/']).next());
    places
        .filter(|it| it.contains(':'))
        .map(|it| it.split(':').take(2).collect::<Vec<_>>().join(":"))
        .collect()
}

fn assert_safe(sandbox: &Sandbox, compiler: &str, run: &str) {
    sandbox.sh(&format!(
        "{compiler} -g -O2 -pthread {SUBJECT} -Wl,--no-as-needed,-rpath,$PWD/lib lib/libsymidx_crash.so -o app
         echo 'void plugin(void) {{ *(volatile int *)8 = 1; }}' >plugin.c; {compiler} -g -O2 -shared -fPIC plugin.c -o plugin.so
         symidx embed --strip app; symidx embed --strip plugin.so"
    ));
    for (words, status, frames) in [
        ("forbid", 139, &["store", "fault", "compare", "through_libc", "main"][..]),
        ("forbid abort", 134, &["abort", "compare", "main"]),
        ("forbid null", 139, &["compare", "main"]),
        ("library forbid", 139, &["plugin", "compare", "main"]),
        ("forbid overflow", 139, &["recurse", "overflow", "main"]),
        ("thread-overflow", 139, &["recurse", "overflow"]),
        ("forbid watchdog", 0, &["watchdog", "raise", "main"]),
        ("race", 139, &["store", "fault", "race"]),
        ("exits forbid", 11, &["store", "main"]),
    ] {
        let report = sandbox
            .sh(&format!("ulimit -c 0; status=0; {run} ./app {words} 2>&1 || status=$?; echo $status"));
        let mut rest = report.split(" in ").skip(1).map(|it| it.split(' ').next().unwrap());
        let has_frames = frames.iter().all(|frame| rest.any(|name| name == *frame));
        assert!(
            has_frames && report.ends_with(&format!("\n{status}\n")) && !report.contains("early"),
            "{words}: {report}"
        );
    }
}

#[test]
fn it_is_small_and_calls_nothing_unsafe() {
    let sandbox = Sandbox::default();
    build(&sandbox, "", "");
    assert_safe(&sandbox, "gcc", "");
    assert!(sandbox.read("lib/libsymidx_crash.so").len() < 600_000);
    let imports = sandbox.sh("nm -Du lib/libsymidx_crash.so; readelf -d lib/libsymidx_crash.so");
    assert!(
        ["alloc", "mutex", "socket", "printf", "libgcc"].iter().all(|word| !imports.contains(word)),
        "{imports}"
    );
}

#[test]
fn it_calls_nothing_unsafe_on_arm64() {
    let sandbox = Sandbox::default();
    let environment = format!(
        "PATH={}/bin:$PATH OBJCOPY=aarch64-linux-gnu-objcopy CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc",
        corpus::package(concat!("rust-", env!("CARGO_PKG_RUST_VERSION")))
    );
    build(&sandbox, &environment, "/arm64 --target aarch64-unknown-linux-gnu");
    for compiler in ["aarch64-linux-gnu-gcc", "aarch64-linux-gnu-gcc -mbranch-protection=standard"] {
        assert_safe(&sandbox, compiler, "qemu-aarch64 -L /usr/aarch64-linux-gnu");
    }
}

#[test]
fn a_cpp_program_alone_in_a_root_prints_the_frames_that_gdb_does() {
    let sandbox = Sandbox::default();
    build(&sandbox, "", "");
    for compiler in ["g++", "clang++-22 -fuse-ld=lld"] {
        sandbox.sh(&format!(
            "{compiler} -g -O2 -static -pthread -I$REPO/crash/include {HERE}/uncaught.cpp lib/libsymidx_crash.a -o whole
             mkdir -p root; symidx embed whole --strip -o root/app"
        ));
        for words in ["", "throw", "in thread"] {
            let report = sandbox.sh(&format!("ulimit -c 0; ! chroot root /app {words} 2>&1"));
            let gdb = sandbox.sh(&format!("{UNDER_GDB} -ex run -ex 'bt -past-main' --args ./whole {words}"));
            assert!(
                lines(&report).len() > 3 && report.contains(" in shapes::Shelf<double>::take("),
                "{report}"
            );
            assert_eq!(lines(&report), lines(&gdb), "{report}{gdb}");
        }
    }
}

#[test]
fn the_core_is_that_of_the_crash() {
    let sandbox = Sandbox::default();
    build(&sandbox, "", "");
    sandbox.sh(&format!("cc -g -O2 -pthread {SUBJECT} -o app"));
    for words in ["", "abort"] {
        // gdb sees the signal before the handler, and again as it is about to end the program.
        let stops = sandbox.sh(&format!(
            "{UNDER_GDB} -ex \"set environment LD_PRELOAD=$PWD/lib/libsymidx_crash.so\" -ex run -ex 'echo STOP' -ex bt -ex 'p $_siginfo' \
               -ex 'echo END' -ex continue -ex 'echo STOP' -ex bt -ex 'p $_siginfo' -ex 'echo END' --args ./app {words} | sed 's/^.[12] = //'"
        ));
        let seen = Vec::from_iter(stops.split("STOP").skip(1).map(|it| it.split("END").next().unwrap()));
        assert!(seen.len() == 2 && seen[0] == seen[1] && seen[0].contains("through_libc"), "{stops}");
    }
}

#[test]
fn a_program_with_a_sanitizer_starts_its_threads() {
    let sandbox = Sandbox::default();
    build(&sandbox, "", "");
    sandbox.write("app.c", "#include <pthread.h>\n#include <stdlib.h>
        void *work(void *fails) { if (fails) abort(); return 0; }
        int main(int count, char **words) {
            for (int turn = 0; turn < 20; turn++) { pthread_t it; pthread_create(&it, 0, work, words[1]); pthread_join(it, 0); }
        }");
    for (compiler, sanitizer) in
        ["gcc", "clang-22"].iter().flat_map(|it| ["address", "thread", "undefined"].map(|kind| (it, kind)))
    {
        for (flags, preload) in [
            ("-Wl,--no-as-needed,-rpath,$PWD/lib lib/libsymidx_crash.so", ""),
            ("", "LD_PRELOAD=$PWD/lib/libsymidx_crash.so ASAN_OPTIONS=verify_asan_link_order=0"),
        ] {
            let run = format!("timeout -s KILL 20 setarch -R env {preload} ./app");
            let report = sandbox.sh(&format!(
                "{compiler} -g -fsanitize={sanitizer} -pthread app.c {flags} -o app; symidx embed app
                 {run}; ulimit -c 0; ! {run} fail 2>&1"
            ));
            assert!(report.contains(" in work "), "{compiler} {sanitizer} {flags}: {report}");
        }
    }
}
