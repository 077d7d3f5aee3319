//! gdb, elfutils and perf, given only a stripped program and exported files.

use crate::servers::{free_port, serve_folder, wait_for};
use crate::toolchains::sources;
use symidx_test_support::Sandbox;

const GDB: &str = "gdb -nx -batch -iex 'set print frame-arguments presence'";
const TREE: &str = "root/usr/lib/debug";
const CRASH: [&str; 4] = ["leaf crash.c:9", "middle crash.c:13", "outer crash.c:19", "main crash.c:23"];

/// Compiles `a`, adds `indexed` to an empty store, and leaves only the stripped `a`, its `core` and the tree.
fn crash(sandbox: &Sandbox, compile: &str, indexed: &str) {
    sandbox.sh(&format!(
        "rm -rf store root core; {compile} -g -Wl,--build-id -o a; objcopy --only-keep-debug a a.debug
         symidx store add {indexed}; objcopy --strip-all --add-gnu-debuglink=a.debug a; rm a.debug
         symidx export --store --format debug-tree -o {TREE}
         {GDB} -ex run -ex 'generate-core-file core' ./a; test -s core"
    ));
}

/// The frames that have a line, as `function file:line`.
fn gdb_frames(sandbox: &Sandbox, environment: &str, setting: &str) -> Vec<String> {
    let (output, complaints) = sandbox
        .sh_both(&format!("{environment} {GDB} -iex \"set {setting}\" -ex 'echo STACK\\n' -ex bt ./a core"));
    assert!(!complaints.to_lowercase().contains("dwarf") && !complaints.contains("BFD"), "{complaints}");
    let frame = |line: &str| {
        let (call, place) = line.rsplit_once(" at ")?;
        let name = call.rsplit_once(" (")?.0.rsplit(' ').next()?;
        Some(format!("{name} {}", place.rsplit('/').next()?))
    };
    output.split_once("STACK\n").unwrap().1.lines().filter_map(frame).collect()
}

fn gdb_frames_from_tree(sandbox: &Sandbox) -> Vec<String> {
    gdb_frames(sandbox, "", &format!("debug-file-directory $PWD/{TREE}"))
}

fn elfutils_frames(sandbox: &Sandbox) -> Vec<String> {
    let output = sandbox.sh(&format!("eu-stack -is -e a --core core --debuginfo-path=$PWD/{TREE}"));
    let frame = |frame: &str| {
        let (head, place) = frame.trim_end().split_once('\n')?;
        let place: Vec<_> = place.rsplit('/').next()?.trim().split(':').take(2).collect();
        Some(format!("{} {}", head.rsplit(' ').next()?, place.join(":")))
    };
    output.split("\n#").skip(1).filter_map(frame).collect()
}

/// An index of a debug file alone has no segments, and each linker lays them out in its own way.
#[test]
fn gdb_and_eu_stack_show_a_cores_lines_and_inlined_calls() {
    let sandbox = sources();
    for (compiler, indexed) in [
        ("gcc", "a"),
        ("gcc -static", "a"),
        ("gcc", "a.debug"),
        ("gcc -no-pie -Wl,-z,noseparate-code", "a.debug"),
        ("gcc -fuse-ld=gold", "a.debug"),
        ("gcc -fuse-ld=mold", "a.debug"),
        ("clang-22 -fuse-ld=lld-22", "a.debug"),
    ] {
        crash(&sandbox, &format!("{compiler} -O2 crash.c"), indexed);
        assert_eq!(gdb_frames_from_tree(&sandbox), CRASH, "{compiler} {indexed}");
        assert_eq!(elfutils_frames(&sandbox), CRASH, "{compiler} {indexed}");
    }
}

#[test]
fn gdb_qualifies_cpp_names_and_sets_breakpoints() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.cpp",
        "int *volatile nowhere;
         namespace ns { struct Box {
             __attribute__((always_inline)) void put(int x) { *nowhere = x; }
             __attribute__((noinline)) int fill(int x) { nowhere = 0; put(x); return x; }
         }; }
         int main(int count, char **) { return ns::Box().fill(count) + 1; }",
    );
    crash(&sandbox, "g++ -O0 a.cpp", "a");
    let frames = gdb_frames_from_tree(&sandbox);
    assert_eq!(frames, ["ns::Box::put a.cpp:3", "ns::Box::fill a.cpp:4", "main a.cpp:6"]);
    let stops = sandbox.sh(&format!(
        "{GDB} -iex \"set debug-file-directory $PWD/{TREE}\" -ex 'break ns::Box::fill' -ex 'break a.cpp:3' ./a"
    ));
    assert!(stops.contains("a.cpp, line 4.") && stops.contains("a.cpp, line 3."), "{stops}");
}

#[test]
fn gdb_fetches_from_a_static_server() {
    let (sandbox, port) = (sources(), free_port());
    crash(&sandbox, "gcc -O2 crash.c", "a");
    sandbox.sh("symidx export --store --format debuginfod -o served; rm -r root store; mkdir -p cache");
    let _server = serve_folder(&sandbox, port, "");
    wait_for(&sandbox, &format!("http://127.0.0.1:{port}/buildid/{}/debuginfo", sandbox.build_id("a")));
    assert!(!gdb_frames(&sandbox, "", "debuginfod enabled on").iter().any(|frame| frame.contains("crash.c")));
    let urls = format!("DEBUGINFOD_URLS=http://127.0.0.1:{port}");
    assert_eq!(gdb_frames(&sandbox, &urls, "debuginfod enabled on"), CRASH);
}

#[test]
fn perf_reports_inlined_calls() {
    let sandbox = sources();
    for compiler in ["gcc", "gcc -static"] {
        crash(&sandbox, &format!("{compiler} -O2 crash.c"), "a");
        let report = sandbox.sh("export HOME=$PWD; mkdir -p root$PWD; cp a root$PWD
             SURVIVE=1 perf record -q -N --call-graph dwarf,512 -F 499 -e cpu-clock:u -o perf.data ./a
             perf report --stdio --inline --no-children -g address --symfs=$PWD/root");
        for frame in ["outer crash.c:19", "middle crash.c:13 (inlined)", "leaf crash.c:7 (inlined)"] {
            assert!(report.contains(frame), "{compiler}: no {frame} in {report}");
        }
    }
}
