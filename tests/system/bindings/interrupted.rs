//! Real stacks through a signal and through an interrupt, from a booted kernel, by every interface.

use super::libraries::{ENVIRONMENT, install};
use std::collections::BTreeSet;
use std::path::Path;
use symidx_symbolizer::kernel::Layout;
use symidx_symbolizer::{Addresses, Config, Indexer, OpenOptions, Store, Symbolizer, Target};
use symidx_test_support::{Sandbox, corpus, guest, hex, json_lines};

const KERNEL: &str = corpus::KERNEL_6_12;

/// As `lines.c`.
const GO: &str = r#"package main
import ("fmt"; "os"; "strconv"; "symidx")
func main() {
    var options symidx.OpenOptions
    if os.Args[2] != "-" { options.Layouts = os.Args[2:3] }
    var stack []uint64
    for _, word := range os.Args[3:] { address, _ := strconv.ParseUint(word, 0, 64); stack = append(stack, address) }
    symbolizer, _ := symidx.New(symidx.Options{})
    space, _ := symbolizer.Open(os.Args[1], options)
    frames, _ := space.Symbolize(stack, symidx.Stack)
    for _, frame := range frames {
        if call := append(frame.Inlined, frame.Call)[0]; call.File != "" { fmt.Printf("%s:%d\n", call.File, call.Line) }
    }
}"#;

/// The same.
const PYTHON: &str = r#"import symidx, sys
space = symidx.open(sys.argv[1], layout=None if sys.argv[2] == "-" else sys.argv[2])
for answer in space.lookup_batch([int(word, 16) for word in sys.argv[3:]], stack=True):
    if answer.frames and answer.frames[0].file:
        print(f"{answer.frames[0].file}:{answer.frames[0].line}")"#;

const GUEST: &str = r#"perf record -q -o signal.data -e cpu-clock:u --call-graph dwarf -- /bin/signal 300 >signal.stack
perf record -q -o interrupt.data -a -g --kernel-callchains -e timer:hrtimer_expire_entry -- dd if=/dev/urandom of=/dev/null bs=64 count=60000
perf script -i interrupt.data -F ip,sym >interrupt.txt"#;

struct Scene<'a> {
    sandbox: Sandbox,
    python: &'a Path,
}

/// Each line's `FILE:LINE`, with the file's last component.
fn places(text: &str) -> Vec<String> {
    text.lines().map(|line| line.rsplit('/').next().unwrap().to_owned()).collect()
}

impl Scene<'_> {
    /// By llvm-symbolizer.
    fn expected(&self, elf: &str, addresses: impl Iterator<Item = u64>) -> Vec<String> {
        let addresses: String = addresses.map(|address| format!(" {address:#x}")).collect();
        let answers =
            json_lines(&self.sandbox.sh(&format!(
                "printf '%s\\n'{addresses} | llvm-symbolizer-22 --output-style=JSON -e '{elf}'"
            )));
        let leaves = answers.iter().map(|answer| &answer["Symbol"][0]).filter(|leaf| leaf["Line"] != 0);
        places(
            &leaves
                .map(|leaf| format!("{}:{}\n", leaf["FileName"].as_str().unwrap(), leaf["Line"]))
                .collect::<String>(),
        )
    }

    fn in_rust(&self, target: &str, layout: &str, stack: &[u64]) -> Vec<String> {
        let mut options = OpenOptions::default();
        if layout != "-" {
            options.layout.insert(Layout::default()).read_source(&self.sandbox.path(layout)).unwrap();
        }
        let symbolizer = Symbolizer::new(Config::new(Indexer::new(Store::new([self.sandbox.path("store")]))));
        let space = symbolizer.open(&Target::File(self.sandbox.path(target)), &options).unwrap();
        let answers = space.lookup_batch(stack, Addresses::Stack);
        let leaves = answers.iter().filter_map(|answer| answer.frames().next()?.ok());
        places(
            &leaves.filter_map(|leaf| Some(format!("{}:{}\n", leaf.file?, leaf.line?))).collect::<String>(),
        )
    }

    /// `expected` must be in a stack of `recording`, from the `skipped`th place on.
    fn check(
        &self,
        target: &str,
        layout: &str,
        stack: &[u64],
        expected: &[String],
        (recording, skipped): (&str, usize),
    ) {
        assert_eq!(self.in_rust(target, layout, stack), expected);
        let words: String = stack.iter().map(|address| format!(" {address:#x}")).collect();
        for program in ["./lines", "go/lines", &format!("'{}' lines.py", self.python.display())] {
            assert_eq!(
                places(&self.sandbox.sh(&format!("{ENVIRONMENT}; {program} '{target}' {layout}{words}"))),
                expected,
                "{program}"
            );
        }

        let flag = if layout == "-" { String::new() } else { format!("--layout {layout}") };
        let lines = json_lines(&self.sandbox.sh(&format!(
            "{{ echo '@['; printf '    %s\\n'{words}; }} | symidx decode --json '{target}' {flag}"
        )));
        let leaves = lines.iter().map(|line| &line["sites"][0]["frames"][0]);
        let decoded =
            leaves.filter_map(|leaf| Some(format!("{}:{}\n", leaf["file"].as_str()?, leaf["line"])));
        assert_eq!(places(&decoded.collect::<String>()), expected, "decode");

        let has_stack = |folded: &str| {
            let frames: Vec<_> = folded.rsplit_once(' ').unwrap().0.rsplit(';').collect();
            let mut shown = frames
                .iter()
                .map(|frame| frame.trim_end_matches(')').rsplit(['/', ' ', '(']).next().unwrap());
            expected[skipped..].iter().all(|place| shown.any(|it| it == place))
        };
        let folded = self.sandbox.sh(&format!("PERF_BUILDID_DIR=none symidx profile --lines {recording}"));
        assert!(folded.lines().any(has_stack), "no {expected:?} in\n{folded:.4000}");
    }
}

/// `python` has the module installed.
pub fn assert_all_agree(python: &Path) {
    let scene = Scene { sandbox: Sandbox::default(), python };
    let sandbox = &scene.sandbox;
    let bundle = corpus::bundle(KERNEL);
    install(sandbox);
    guest::install(sandbox, "perf");
    sandbox.write("go/main.go", GO).write("lines.py", PYTHON).sh(&format!(
        r#"{ENVIRONMENT}; export GOFLAGS=-buildvcs=false
           cc -g -Os -static -fno-toplevel-reorder -fcf-protection=none -Wl,--build-id "$REPO/symbolizer/tests/subject/signal.c" -o guest/bin/signal
           symidx store add --unwind guest/bin/signal '{bundle}'
           cc "$REPO/tests/system/bindings/lines.c" $(pkg-config --cflags --libs symidx) -o lines
           cd go; go mod init lines; go mod edit -require symidx@v0.0.0 -replace "symidx=$REPO/bindings/go"; go build"#
    ));
    guest::boot(sandbox, KERNEL, "", GUEST);

    // The handler, the trampoline, the instruction, and its caller.
    let stack: Vec<_> = sandbox.sh("cat out/signal.stack").split(' ').take(4).map(hex).collect();
    assert_eq!(stack[2], sandbox.nm("guest/bin/signal", "crashes"));
    let expected = scene.expected("guest/bin/signal", [stack[0], stack[2], stack[3] - 1].into_iter());
    scene.check("guest/bin/signal", "-", &stack, &expected, ("out/signal.data", 1));

    let (vmlinux, layout) = (corpus::vmlinux(KERNEL), "out/interrupt.data");
    let linked = |arguments: &str| {
        symidx_test_support::address_of(&sandbox.ask(&format!("'{bundle}' {arguments}"), "vfs_read"))
    };
    let slide = linked(&format!("--layout {layout}")) - linked("");
    let text = sandbox.sh("cat out/interrupt.txt");
    let samples = text
        .split("\n\n")
        .map(|sample| Vec::from_iter(sample.lines().filter_map(|it| it.trim().split_once(' '))));
    let mut telling = BTreeSet::from_iter(samples).into_iter().filter_map(|frames| {
        let stopped = 1 + frames.iter().position(|(_, name)| name.starts_with("asm_sysvec_"))?;
        let stack = Vec::from_iter(frames.get(..stopped + 2)?.iter().map(|(address, _)| hex(address)));
        let read = |is_exact: &dyn Fn(usize) -> bool| {
            scene.expected(
                &vmlinux,
                stack.iter().enumerate().map(|(at, address)| address - slide - u64::from(!is_exact(at))),
            )
        };
        let expected = read(&|at| at == 0 || at == stopped);
        (expected != read(&|at| at == 0)).then_some((stack, expected))
    });
    let (stack, expected) = telling.next().expect("some interrupt stopped at the start of a line");
    scene.check(&bundle, layout, &stack, &expected, (layout, 0));
}
