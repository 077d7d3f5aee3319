//! The manual's examples in Go and Python. `tests/manual` has those in Rust and C.

use super::examples::{Scene, Setting, blocks, pair};
use super::libraries::{ENVIRONMENT, install};
use std::path::Path;

const GO_SETTINGS: &[Setting] = &[
    Setting {
        place: "docs/agents.md: Go",
        // Whether or not this kernel shows its addresses, it has no name for this one.
        before: "pid := uint32($PID)
                 kernelIPs := []uint64{16}
                 userIPs := []uint64{$ADDRESS}
                 log.SetOutput(io.Discard)",
        after: "for _, frame := range leafFirst {
                    fmt.Println(frame.Name, frame.Line)
                }",
        prints: &["0x10 0", "inner $INNER", "app $OUTER"],
    },
    Setting {
        place: "docs/agents.md: A backend in pure Go",
        before: r#"ctx, demangle := context.Background(), strings.ToUpper
                   agent, _ := symidx.New(symidx.Options{})
                   normalized, _ := agent.Normalize($PID, []uint64{$ADDRESS}, symidx.Stack)
                   offsets := []backend.FileOffset{{BuildID: normalized[0].BuildID, Offset: normalized[0].Offset}}"#,
        after: "",
        prints: &["INNER …/probe.c:$INNER ", "APP …/probe.c:$OUTER "],
    },
    Setting {
        place: "docs/agents.md: A backend in pure Go",
        before: "address := uint64($ADDRESS)",
        after: "for _, frame := range frames {
                    fmt.Println(frame.Function, frame.Line)
                }",
        prints: &["inner $INNER", "app $OUTER"],
    },
];

const GO_PROGRAM: &str = r#"package main

import (
    "context"
    "fmt"
    "io"
    "log"
    "os"
    "strings"

    "symidx"
    "symidx/backend"
    "symidx/index"
)

func main() {
    if err := examples[os.Getenv("EXAMPLE")](); err != nil {
        panic(err)
    }
}

var examples = map[string]func() error{
"#;

#[test]
fn the_go_examples_run() {
    let scene = Scene::new();
    let examples = pair(blocks(), "go", GO_SETTINGS);
    let mut source = String::from(GO_PROGRAM);
    for (position, example) in examples.iter().enumerate() {
        source += &format!("\"{position}\": func() error {{\n{}return nil\n}},\n", scene.source(example));
    }
    install(&scene.sandbox);
    // A shared Go cache would keep the paths of an earlier sandbox's library.
    scene.sandbox.write("agent/main.go", source + "}\n").sh(&format!(
        r#"{ENVIRONMENT}; export GOFLAGS=-buildvcs=false; cd agent
           go mod init agent; go mod edit -require symidx@v0.0.0 -replace "symidx=$REPO/bindings/go"; go build"#
    ));
    scene.check(&examples, &format!("{ENVIRONMENT}; symidx store add app >/dev/null; agent/agent"));
}

const PYTHON_SETTINGS: &[Setting] = &[
    Setting {
        place: "docs/python.md: Python",
        before: "import os; os.chdir('example')",
        after: "",
        prints: &[
            "0x… count_request+0x7/0x… [app]",
            "    increment at …/app.c:18:5 (inlined)",
            "    count_request at …/app.c:22:5",
            "increment …/app.c 18",
            "count_request …/app.c 22",
        ],
    },
    Setting {
        place: "docs/python.md: Kernels",
        before: "import symidx\n\
                 log = 'RIP: 0010:vfs_read+0x55/0x80'",
        after: "print(space.lookup(0xFFFFFFFF9F000055).symbol, space.lookup(0xFFFFFFFFC0400000).symbol)",
        prints: &["RIP: 0010:vfs_read+0x55/0x80 (…vmlinux.s:3)", "vfs_read xfs_work"],
    },
];

/// In assembly, so that the offset which the log has is on a known line.
const VMLINUX: &str = r#".text; .type vfs_read, %function
_stext: vfs_read: nop; .skip 0x54 - (. - vfs_read)
nop; .skip 0x80 - (. - vfs_read); .size vfs_read, 0x80
.section .init.text, "ax"; start_kernel: nop
.section __param, "a"; linux_banner: .asciz "Linux version 9.9.9-test (x)"
"#;

/// `python` has the wheel. The wheel's own test calls this, since it takes long to build.
pub fn run_python_examples(python: &Path) {
    let scene = Scene::new();
    let examples = pair(blocks(), "python", PYTHON_SETTINGS);
    for (position, example) in examples.iter().enumerate() {
        scene.sandbox.write(&format!("example{position}.py"), scene.source(example));
    }
    scene.sandbox.write("panic.log", "Kernel Offset: 0x1e000000 from 0xffffffff81000000\n");
    scene.sandbox.write("vmlinux.s", VMLINUX).sh(
        r#"mkdir linux-build; cc -g -c vmlinux.s
           ld -e0 -Ttext=0xffffffff81000000 --build-id vmlinux.o -o vmlinux; cp vmlinux linux-build
           cc -g -r -nostdlib -Wl,--build-id -Ddisk_work=xfs_work "$REPO/tests/decode/sources/module.c" -o linux-build/xfs.ko
           mkdir example; cc -g -O2 "$REPO/examples/app.c" -o example/app"#,
    );
    scene.check(&examples, &format!("'{}' example$EXAMPLE.py", python.display()));
}
