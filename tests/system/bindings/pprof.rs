//! Completed profiles, as `go tool pprof` reads them and beside llvm-symbolizer.

use super::protobuf::Message;
use super::subject::{Subject, library, program};
use symidx_test_support::{Sandbox, corpus, json_lines};

/// The frames of each of a profile's traces, as `function file:line`, with `(inline)` where pprof says so.
fn traces(sandbox: &Sandbox, profile: &Message, flags: &str) -> Vec<Vec<String>> {
    sandbox.write("in.pb", profile.encode()).sh(&format!("symidx pprof in.pb -o out.gz {flags}"));
    let report = sandbox.sh("go tool pprof -symbolize=none -traces -lines out.gz");
    let frame = |line: &str| {
        let words = line.split_whitespace().skip_while(|word| word.parse::<u64>().is_ok());
        words.map(|word| word.rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let traces = report
        .split("-----------+")
        .skip(1)
        .map(|trace| trace.lines().skip(1).map(frame).collect::<Vec<_>>());
    traces.filter(|frames| !frames.is_empty()).collect()
}

#[test]
fn pprof_shows_the_inlined_lines_of_a_process() {
    let sandbox = Sandbox::default();
    program(&sandbox, "alpha", "-fno-PIE -no-pie");
    library(&sandbox, "one", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let (mut profile, mut stack, mut expected) = (Message::profile(), Vec::new(), Vec::new());
    for (name, file, command) in [("one", "one.so", "open ./one.so"), ("alpha", "alpha", "probe")] {
        let site = subject.site(command);
        let mapping = profile.mapping(subject.range_of(site.address), file, &sandbox.build_id(file));
        stack.push(profile.location(mapping, site.address - 1));
        expected.push(format!("inner probe.c:{} (inline)", site.inner_line));
        expected.push(format!("{name} probe.c:{}", site.outer_line));
    }
    profile.sample(&stack);
    assert_eq!(traces(&sandbox, &profile, ""), [expected]);
}

#[test]
fn pprof_shows_a_real_kernel_as_llvm_does() {
    const SLIDE: u64 = 0x1a00_0000;
    let (sandbox, vmlinux) = (Sandbox::default(), corpus::vmlinux(corpus::KERNEL_6_1));
    sandbox.sh(&format!("symidx store add '{vmlinux}'"));
    let start = sandbox.nm(&vmlinux, "_text") + SLIDE;
    let (first, mut profile) = (sandbox.nm(&vmlinux, "vfs_write"), Message::profile());
    let mapping =
        profile.mapping([start, u64::MAX, start], "[kernel.kallsyms]_text", &sandbox.build_id(&vmlinux));
    let addresses: Vec<_> = (first + 16..first + 800).step_by(8).collect();
    let stack: Vec<_> = addresses.iter().map(|address| profile.location(mapping, address + SLIDE)).collect();
    profile.sample(&stack);

    let queries: String = addresses.iter().map(|address| format!(" {address:#x}")).collect();
    let theirs =
        json_lines(&sandbox.sh(&format!(
            "printf '%s\\n' {queries} | llvm-symbolizer-22 --output-style=JSON --obj='{vmlinux}'"
        )));
    let expected = theirs.iter().flat_map(|answer| {
        let frames = answer["Symbol"].as_array().unwrap();
        frames.iter().zip(1..).map(|(frame, depth)| {
            let [name, file] = ["FunctionName", "FileName"].map(|field| frame[field].as_str().unwrap());
            let mark = if depth < frames.len() { " (inline)" } else { "" };
            format!("{name} {}:{}{mark}", file.rsplit('/').next().unwrap(), frame["Line"])
        })
    });
    let expected: Vec<_> = expected.collect();
    assert!(expected.len() > addresses.len() * 3 / 2);
    // These addresses follow no calls.
    assert_eq!(traces(&sandbox, &profile, "--exact-addresses"), [expected]);
}
