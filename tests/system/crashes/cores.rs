//! `stack` beside gdb and eu-stack.

use super::{CRASHING, HERE, UNDER_GDB};
use symidx_test_support::corpus::{KERNEL_6_12, package};
use symidx_test_support::{Sandbox, chain, guest, json_lines};

fn dump(sandbox: &Sandbox, command: &str) {
    sandbox.sh(&format!(
        "rm -f core; ulimit -s 1024; {UNDER_GDB} -ex 'handle SIGURG nostop noprint' -ex run -ex 'gcore core' --args {command} >gdb.log 2>&1"
    ));
}

/// How many threads there are, and how many frames have lines.
#[track_caller]
fn compare(sandbox: &Sandbox, flags: &str, arguments: &str) -> (usize, usize) {
    let counts =
        sandbox.sh(&format!("symidx stack --json {flags} | python3 {HERE}/against_debuggers.py {arguments}"));
    let (threads, lines) = counts.trim().split_once(' ').unwrap();
    (threads.parse().unwrap(), lines.parse().unwrap())
}

#[test]
fn c_without_frame_pointers() {
    let sandbox = Sandbox::default();
    for compiler in ["gcc", "clang-22 -no-pie -gdwarf-4"] {
        sandbox.sh(&format!("{compiler} -w -g -O2 -fomit-frame-pointer {CRASHING} -o app"));
        for (how, threads) in [("sort", 1000), ("null", 2), ("overflow", 2)] {
            dump(&sandbox, &format!("./app {how} {threads}"));
            let (count, lines) = compare(&sandbox, "core", "app core");
            assert!(count == threads + 1 && lines > count, "{compiler} {how}: {count} {lines}");
        }
    }
}

#[test]
fn cpp_rust_and_go() {
    let sandbox = Sandbox::default();
    sandbox.write("main.rs", "fn main() { std::thread::spawn(|| (0..9).for_each(|n| if n > std::env::args().count() { std::process::abort() })).join().unwrap() }");
    sandbox.write("main.go", "package main\nimport (\"sort\"; \"runtime\")\nfunc main() { n := []int{2, 1}\nsort.Slice(n, func(a, b int) bool { runtime.Breakpoint()\nreturn a < b }) }");
    sandbox.sh(&format!("g++ -g -O2 {HERE}/throwing.cpp -o cpp; rustc -g -O main.rs -o rust; CGO_ENABLED=0 go build -o go main.go"));
    for program in ["cpp", "rust", "go"] {
        dump(&sandbox, &format!("./{program}"));
        let (threads, lines) = compare(&sandbox, "core", &format!("{program} core"));
        assert!(threads > 1 && lines > 3, "{program}: {threads} {lines}");
    }
}

/// gdb and eu-stack both stop at Go's trampoline, so the oracle is Go's own report.
#[test]
fn a_go_panic_is_followed_through_its_signal() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "main.go",
        "package main\n//go:noinline\nfunc load(p *int) int { return *p }\nfunc main() {\nload(nil)\n}",
    );
    let newest = format!("{}/bin/go", package("go-newest"));
    for (go, flags) in [("go", ""), ("go", "-ldflags=-w"), (&newest, ""), (&newest, "-ldflags=-s")] {
        sandbox.sh(&format!(
            "CGO_ENABLED=0 {go} build {flags} -o app main.go
             GOTRACEBACK=crash {UNDER_GDB} -ex 'handle SIGURG nostop noprint' -ex run -ex c -ex c -ex 'gcore core' ./app >log 2>&1"
        ));
        let (stack, log) = (sandbox.sh("symidx stack core"), sandbox.sh("cat log"));
        assert!(
            [&stack, &log].iter().all(|it| it.contains("main.go:3")) && stack.contains("sigreturn"),
            "{flags}: {stack}{log}"
        );
    }
}

#[test]
fn a_server_with_its_debug_package() {
    let sandbox = Sandbox::default();
    let (program, debug) = (
        format!("{}/usr/bin/python3.11", package("python3.11-minimal")),
        format!("{}/usr/lib/debug", package("python3.11-dbg")),
    );
    sandbox.write(
        "serve.py",
        "import http.server as h, os, threading, urllib.request as u\n\
         class Handler(h.BaseHTTPRequestHandler):\n  def do_GET(self): os.abort()\n\
         server = h.ThreadingHTTPServer(('127.0.0.1', 0), Handler)\n\
         threading.Thread(target=server.serve_forever).start()\n\
         u.build_opener(u.ProxyHandler({})).open(f'http://127.0.0.1:{server.server_port}')\n",
    );
    dump(&sandbox, &format!("env PYTHONHOME=/usr {program} serve.py"));
    let (threads, lines) = compare(
        &sandbox,
        &format!("--debug-dir {debug} core"),
        &format!("{program} core {debug}:/usr/lib/debug"),
    );
    assert!(threads == 3 && lines > 20, "{threads} {lines}");
}

#[test]
fn a_core_needs_only_the_store_and_never_takes_another_build() {
    let sandbox = Sandbox::default();
    sandbox.write("main.c", "int start(int, char **); int main(int n, char **a) { return start(n, a); }");
    sandbox.sh(&format!(
        "cc -w -g -O2 -shared -fPIC -Dmain=start {CRASHING} -o libcrash.so; cc main.c $PWD/libcrash.so -o app"
    ));
    sandbox.sh(&format!("cp libcrash.so kept; {UNDER_GDB} -ex run -ex 'shell rm libcrash.so' -ex 'gcore core' --args ./app sort >log 2>&1"));
    sandbox.sh(&format!("cc -w -g -O1 -shared -fPIC -Dmain=start {CRASHING} -o libcrash.so"));
    let (text, warning) = sandbox.sh_both("symidx stack core");
    assert!(
        !text.contains("crashing.c") && text.contains("cut short") && warning.contains("libcrash.so"),
        "{text}{warning}"
    );

    sandbox.sh("symidx store add --unwind --calls kept; rm libcrash.so");
    let json = sandbox.sh("symidx stack --json core | tee stack.json");
    sandbox.sh(&format!("cp kept libcrash.so; ln -s kept 'libcrash.so (deleted)'; python3 {HERE}/against_debuggers.py app core <stack.json"));
    for other in [
        "zstd -qk core; symidx stack --json core.zst",
        "xz -0k core; symidx stack --json core.xz",
        "gzip -1 <core | symidx stack --json -",
    ] {
        assert_eq!(sandbox.sh(other), json, "{other}");
    }
}

/// Crashes in each way, and checks the cores.
fn in_guest(kernel: &str, compiler: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.sh(&format!("mkdir -p guest/work; {compiler} -w -g -O2 -fomit-frame-pointer -static {CRASHING} -o app; cp app guest/work"));
    let script = "ulimit -c unlimited; ulimit -s 512
         for how in sort null overflow handler trap; do /work/app $how 2 2>$how.txt || mv core* $how.core; done; dmesg >log";
    guest::boot(&sandbox, kernel, "", script);
    for how in ["sort", "null", "overflow", "handler"] {
        let (threads, lines) =
            compare(&sandbox, &format!("--root guest out/{how}.core"), &format!("app out/{how}.core"));
        assert!(threads == 3 && lines > 3, "{how}: {threads} {lines}");
    }
    let crashed = json_lines(&sandbox.sh("symidx stack --json --root guest out/sort.core")).remove(0);
    assert_eq!(
        (&crashed["signal"], chain(&crashed["stack"][0])),
        (&11.into(), vec!["store crashing.c:16".into(), "fault crashing.c:20".into()])
    );
    let cut = sandbox.sh("head -c 65536 out/sort.core >cut; symidx stack --root guest cut");
    assert!(cut.contains("crashing.c:16") && cut.contains("the core was cut"), "{cut}");
    sandbox
}

#[test]
fn cores_and_lines_of_old_and_new_x86_64_kernels() {
    for kernel in ["linux-image-cloud-amd64", KERNEL_6_12] {
        let sandbox = in_guest(kernel, "gcc");
        let decoded = sandbox.sh(
            "symidx store add app; strip guest/work/app; symidx decode <out/log | grep -E 'segfault|traps'",
        );
        let lines = ["crashing.c:16", "crashing.c:69"];
        assert!(lines.iter().all(|line| decoded.contains(line)), "{kernel}: {decoded}");
        // One byte of the code differs.
        let warning =
            sandbox.sh_both("sed -E 's/<..>/<00>/' out/log | grep -m1 -A1 segfault | symidx decode app");
        assert!(!warning.0.contains("crashing.c") && warning.1.contains("the build that ran"), "{warning:?}");
    }
}

#[test]
fn cores_of_an_arm64_kernel() {
    in_guest("kernel-bookworm-arm64", "aarch64-linux-gnu-gcc");
}
