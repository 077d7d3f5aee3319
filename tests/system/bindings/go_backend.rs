//! The backend in pure Go, and the example agent that feeds it.

use super::libraries::{ENVIRONMENT, install};
use std::collections::BTreeMap;
use symidx_test_support::corpus::{self, KERNEL_6_1};
use symidx_test_support::{Sandbox, guest};

/// Debian has the examples' two dependencies as source, which Go finds without modules.
const BUILD: &str = r#"mkdir -p gopath/src; cp -r "$REPO/bindings/go" gopath/src/symidx; cp -r "$REPO/examples/go" gopath/src/example
    export GO111MODULE=off GOPATH=$PWD/gopath:/usr/share/gocode
    go vet example/...; CGO_ENABLED=0 go build -o backend example/backend"#;

/// Serves the folder `served` to a backend that has nothing else, whose address is then in `$url`.
const START: &str = r#"mkfifo said; trap 'kill $(jobs -p)' EXIT
    python3 -u -m http.server -b 127.0.0.1 -d served 0 >said 2>requests & exec 3<said; read -r _ _ _ _ _ port _ <&3
    SYMIDX_STORE=empty XDG_CACHE_HOME=$PWD/cache SYMIDX_URLS=127.0.0.1:$port ./backend 127.0.0.1:0 >said & read -r url <&3"#;

/// Each line of the workload's sources that a pprof file has, with its function and its share of the samples there.
fn shares(sandbox: &Sandbox, profile: &str) -> BTreeMap<String, f64> {
    let pprof = corpus::package("google-pprof");
    let table = sandbox
        .sh(&format!("'{pprof}/pprof' -symbolize=none -top -lines -nodefraction=0 -unit=ms {profile}"));
    let rows = table.lines().filter(|row| row.contains("work.c:") || row.contains("mixed.cpp:"));
    let row = |row: &str| {
        let words: Vec<_> = row.split_whitespace().filter(|word| !word.ends_with("inline)")).collect();
        (words[5..].join(" "), words[4].trim_end_matches('%').parse().unwrap())
    };
    rows.map(row).collect()
}

#[test]
fn the_example_agent_and_backend_give_the_functions_and_lines_of_profile() {
    let sandbox = Sandbox::default();
    install(&sandbox);
    sandbox.sh(&format!(
        r#"{ENVIRONMENT}; {BUILD}; go build -o agent example/agent; cp "$REPO"/tests/system/profile/{{work.c,mixed.cpp}} .
           flags='-g -O2 -fno-omit-frame-pointer -Wl,--build-id'
           cc $flags work.c -o work -ldl; c++ $flags mixed.cpp -o mixed -pthread
           SYMIDX_STORE=served symidx store add work mixed; strip work mixed
           {START}
           perf record -q -g -e cpu-clock -c 1000000 -o perf.data ./agent $url sh -c './work x & ./mixed & ./mixed; ./work x; ./mixed; ./mixed; wait'
           curl -sSf $url/profile >agent.pb.gz
           SYMIDX_STORE=served symidx profile perf.data -o perf.pb.gz"#
    ));
    let [of_agent, of_perf] = ["agent.pb.gz", "perf.pb.gz"].map(|profile| shares(&sandbox, profile));
    println!("{of_agent:#?}\n{of_perf:#?}");
    for (one, other) in [(&of_agent, &of_perf), (&of_perf, &of_agent)] {
        let hot: Vec<_> = one.keys().filter(|line| one[*line] >= 5.0).collect();
        assert!(hot.len() >= 10 && hot.iter().any(|line| line.contains("::")), "{hot:?}");
        assert_eq!(
            Vec::from_iter(hot.iter().filter(|line| !other.contains_key(**line))),
            Vec::<&&String>::new()
        );
    }
    assert_eq!(sandbox.sh("test ! -e store; ls cache/symidx-backend/buildid | wc -l"), "2\n");
}

/// The guest has no index. It prints addresses with kallsyms' names, and what it makes of them for a backend.
const GUEST: &str = r#"package main

import (
    "encoding/json"
    "fmt"
    "os"

    "symidx"
)

func main() {
    symbolizer, _ := symidx.New(symidx.Options{})
    var ips []uint64
    for {
        var ip uint64
        if _, err := fmt.Scanf("%x", &ip); err != nil {
            break
        }
        ips = append(ips, ip+5)
    }
    offsets, err := symbolizer.NormalizeKernel(ips, symidx.Return)
    if err != nil {
        panic(err)
    }
    json.NewEncoder(os.Stdout).Encode(offsets)
}
"#;

/// Prints the frames of both kinds of backend.
const HOST: &str = r#"package main

import (
    "context"
    "encoding/json"
    "fmt"
    "io"
    "os"

    "symidx"
    "symidx/backend"
)

func main() {
    sent, _ := io.ReadAll(os.Stdin)
    var offsets []symidx.FileOffset
    var pureOffsets []backend.FileOffset
    json.Unmarshal(sent, &offsets)
    json.Unmarshal(sent, &pureOffsets)
    symbolizer, _ := symidx.New(symidx.Options{})
    pure, _ := backend.New(backend.Options{})
    frames, _ := symbolizer.SymbolizeOffsets(offsets)
    pureFrames, _ := pure.Symbolize(context.Background(), pureOffsets)
    for i, frame := range frames {
        if other := pureFrames[i]; other.Call != (backend.Call{Name: frame.Name, MangledName: frame.Name, File: frame.File, Line: frame.Line, Column: frame.Column, StartLine: frame.StartLine}) {
            panic(fmt.Sprint(frame, other))
        }
        fmt.Println(frame.Module, frame.Name, frame.Line, frame.Reason)
    }
}
"#;

#[test]
fn a_guest_s_kernel_addresses_are_symbolized_on_another_machine() {
    let sandbox = Sandbox::default();
    install(&sandbox);
    sandbox.write("programs/guest/main.go", GUEST).write("programs/host/main.go", HOST).sh(&format!(
        r#"{ENVIRONMENT}; export GOFLAGS=-buildvcs=false; cd programs
           go mod init programs; go mod edit -require symidx@v0.0.0 -replace "symidx=$REPO/bindings/go"
           go build -tags symidx_static -o ../normalize ./guest; go build -o ../host ./host"#
    ));
    ["./normalize", "symidx"].iter().for_each(|program| guest::install(&sandbox, program));
    let script = r#"modprobe xfs; modprobe loop; symidx snapshot -o snapshot.json
        awk '$2 ~ /[tT]/ && $3 !~ /^(__pfx|bpf_|ftrace)/ && (NR % 97 == 0 || $4 == "[loop]") { print $1 }' /proc/kallsyms >starts
        normalize <starts >by_section
        mount -t tmpfs none /sys/module/loop/sections; normalize <starts >by_symbol"#;
    guest::boot(&sandbox, KERNEL_6_1, "MODULES='xfs loop'", script);
    let bundle = corpus::bundle(KERNEL_6_1);
    let expected = sandbox.sh(&format!(
        r#"symidx store add '{bundle}' >/dev/null
           while read -r start; do printf '%#x\n' $((0x$start + 4)); done <out/starts |
             symidx lookup --json '{bundle}' --layout out/snapshot.json |
             jq -r '"\(.module) \(.frames[-1].function) \(.frames[-1].line // 0) \(.reason // "")"'"#
    ));
    let with_lines =
        |module: &str| expected.lines().filter(|it| it.starts_with(module) && !it.contains(" 0 ")).count();
    assert!(with_lines("vmlinux") > 300 && with_lines("xfs") > 10 && with_lines("loop") > 30, "{expected}");
    for sent in ["by_section", "by_symbol"] {
        let got = sandbox.sh(&format!("{ENVIRONMENT}; ./host <out/{sent}"));
        let pairs = || got.lines().zip(expected.lines()).filter(|(_, expected)| expected.ends_with(' '));
        assert_eq!(Vec::from_iter(pairs().filter(|(got, expected)| got != expected)), [], "{sent}");
    }
    assert_eq!(sandbox.sh(r#"jq '[.[].Offset] | max < 100000000' out/by_section; grep -c '"\.text\.unlikely"' out/by_section"#), "true\n1\n");
}

#[test]
fn its_own_tests_pass_under_the_race_detector() {
    Sandbox::default()
        .sh(r#"cd "$REPO/bindings/go"; GOFLAGS=-buildvcs=false go test -race -count=1 ./backend"#);
}

#[test]
fn a_library_that_has_copied_the_packages_needs_nothing_of_its_users() {
    let sandbox = Sandbox::default();
    install(&sandbox);
    let library = r#"package library
        import ("example.test/library/internal/symidx"; "example.test/library/internal/symidx/backend")
        func Name() string { backend.New(backend.Options{}); return symidx.Demangle("_Z4workv") }"#;
    let user = r#"package main
        import ("fmt"; "example.test/library")
        func main() { fmt.Println(library.Name()) }"#;
    let output = sandbox.write("library/library.go", library).write("user/main.go", user).sh(&format!(
        r#"{ENVIRONMENT}; export GOFLAGS=-buildvcs=false GOPROXY=off; cd library; go mod init example.test/library
           for _ in 1 2; do "$REPO/bindings/go/copy-into" internal/symidx; done; ls internal/symidx/LICENSE-*
           cd ../user; go mod init user; go mod edit -require example.test/library@v0.0.0 -replace example.test/library=../library
           go run ."#
    ));
    let copied = "example.test/library/internal/symidx\n".repeat(2);
    assert_eq!(output, copied + "internal/symidx/LICENSE-APACHE\ninternal/symidx/LICENSE-MIT\nwork()\n");
    assert!(!sandbox.run(r#"cd library; "$REPO/bindings/go/copy-into" internal"#).status.success());
}
