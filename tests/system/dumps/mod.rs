//! One boot of a guest, which loads a BPF program and is dumped by QEMU.

use serde_json::Value;
use std::collections::BTreeMap;
use symidx_test_support::corpus::{self, KERNEL_6_1};
use symidx_test_support::{Sandbox, chain, guest, hex, json_lines};

/// The guest's functions, each with its names.
type Kallsyms = BTreeMap<u64, Vec<String>>;

#[test]
fn a_guest_s_bpf_program_has_lines_and_its_dumps_place_its_addresses() {
    let sandbox = Sandbox::default();
    sandbox.sh(r#"cp "$REPO"/tests/system/dumps/*.[ch] .; mkdir guest
         clang-22 -target bpf -O2 -g -idirafter "/usr/include/$(cc -print-multiarch)" -c stacks.bpf.c -o guest/stacks.bpf.o
         cc load.c -o load -lbpf"#);
    ["./load", "symidx"].iter().for_each(|program| guest::install(&sandbox, program));
    let flags = "-m 384 -device vmcoreinfo -qmp unix:monitor,server=on,wait=off -serial unix:monitor";
    let environment = format!("MODULES=qemu_fw_cfg QEMU_FLAGS='{flags}'");
    guest::boot(&sandbox, KERNEL_6_1, &environment, include_str!("guest.sh"));
    println!("{}", sandbox.sh("cat out/errors out/replies"));

    let mut kallsyms = Kallsyms::new();
    for line in sandbox.sh("awk 'tolower($2) == \"t\" { print $1, $3 }' out/kallsyms").lines() {
        let (address, name) = line.split_once(' ').unwrap();
        kallsyms.entry(hex(address)).or_default().push(name.into());
    }
    let bundle = corpus::bundle(KERNEL_6_1);
    check_bpf_lines(&sandbox, &kallsyms, &bundle);
    check_dumps(&sandbox, &kallsyms, &bundle);
}

fn address_named(kallsyms: &Kallsyms, name: &str) -> u64 {
    *kallsyms.iter().find(|(_, names)| names.iter().any(|it| it == name)).unwrap().0
}

/// The addresses are from the kernel's unwinder, and the lines from the source.
fn check_bpf_lines(sandbox: &Sandbox, kallsyms: &Kallsyms, bundle: &str) {
    let calls: Vec<_> = sandbox.sh("cat out/calls").lines().map(hex).collect();
    let function = |address: u64| kallsyms.range(..=address).next_back().unwrap();
    let own: Vec<_> =
        calls.iter().copied().filter(|&it| function(it).1[0].starts_with("bpf_prog_")).collect();
    let line_of = |mark| sandbox.sh(&format!("grep -n '/\\* {mark} ' record.h stacks.bpf.c | cut -d: -f1,2"));
    let places = ["helper", "first", "helper", "second"].map(line_of);
    assert_eq!(own.len(), places.len(), "{calls:x?}");
    let expected: Vec<_> = own
        .iter()
        .zip(&places)
        .map(|(&it, place)| format!("{} {}", function(it).1[0], place.trim()))
        .collect();
    println!("{expected:#?}");

    let lines = |answers: Vec<Value>| -> Vec<_> {
        answers.iter().filter(|answer| answer["module"] == "bpf").flat_map(chain).collect()
    };
    assert_eq!(lines(json_lines(&sandbox.sh("cat out/live.json"))), expected);
    for (form, origin) in [("json", 0), ("binary", 0), ("relative", address_named(kallsyms, "_stext"))] {
        let queries: Vec<_> = calls.iter().map(|it| format!("{:#x}", it.wrapping_sub(origin))).collect();
        let answers = sandbox.lookup(&format!("{bundle} --layout out/snapshot.{form}"), &queries);
        assert_eq!(lines(answers), expected, "{form}");
    }

    // As a tracer prints a stack, with return addresses.
    let frame = |&call: &u64| format!("        {}+{}\n", function(call).1[0], call + 1 - function(call).0);
    sandbox.write("trace", format!("@[\n{}]: 1\n", calls.iter().map(frame).collect::<String>()));
    let decoded = sandbox.sh(&format!("symidx decode {bundle} --layout out/snapshot.json <trace"));
    assert!(places.iter().all(|place| decoded.contains(place.trim())), "{decoded}");
}

fn check_dumps(sandbox: &Sandbox, kallsyms: &Kallsyms, bundle: &str) {
    sandbox.sh(include_str!("convert.sh"));
    let text = address_named(kallsyms, "_stext")..address_named(kallsyms, "_etext");
    let functions: Vec<_> = kallsyms.range(text).step_by(10).collect();
    let queries: Vec<_> = functions.iter().map(|(address, _)| format!("{address:#x}")).collect();
    assert!(functions.len() > 2000);

    // Nothing but the dump's build ID and release says which bundle it is.
    sandbox.sh(&format!("symidx store add {bundle}"));
    let build_id = sandbox.build_id(&corpus::vmlinux(KERNEL_6_1));
    let by_qemu = ["qemu.elf", "qemu.flat", "qemu.kdump", "huge.elf", "out/kcore.start"];
    for dump in by_qemu.into_iter().chain(["made.kdump", "made.flat", "made.elf", "made.elf.flat"]) {
        let answers = sandbox.lookup(&format!("kernel --layout {dump}"), &queries);
        for ((_, names), answer) in functions.iter().zip(&answers) {
            let is_right = answer["offset"] == 0 && names.iter().any(|name| answer["symbol"] == **name);
            assert!(is_right && answer["build_id"] == build_id, "{dump}: {names:?}: {answer}");
        }
        println!("{dump}: {} functions are where kallsyms has them", answers.len());
    }
    // The guest has no bundle, and says which one it lacks.
    let in_guest = json_lines(&sandbox.sh("cat out/kcore.json"));
    assert!(in_guest.iter().any(|answer| answer["build_id"] == build_id), "{in_guest:?}");

    let error = sandbox.fails("symidx lookup kernel --layout bare.elf 0");
    assert!(error.contains("bare.elf: ") && error.contains("-device vmcoreinfo"), "{error}");
    let error = sandbox.fails("symidx lookup kernel --layout <(head -c 4K qemu.flat) 0");
    assert!(error.contains("must be a regular file"), "{error}");
}
