//! Replays the inputs in `cases/TARGET/`: the fuzzers' seeds, and each small input that found a fault.

mod targets;

use std::fs;
use std::path::Path;
// A file of the store's looks for this at the crate's root.
use targets::settings;

fn replay(name: &str, target: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz_cases/cases").join(name);
    let cases: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!cases.is_empty());
    for case in cases {
        println!("{}", case.display());
        target(&fs::read(case).unwrap());
    }
}

macro_rules! replay_each {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), targets::$target);
        }
    )*};
}

replay_each!(
    reader,
    builder,
    package,
    embed,
    eh_frame,
    snapshot,
    kallsyms,
    trace_dat,
    decode,
    source,
    demangle,
    pprof,
    profile,
    jit_dump,
    requests,
    queries,
    dump,
    core_file,
    elf_image,
    drop_in_file,
    servers,
    child
);
