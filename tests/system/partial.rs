//! What is read of single units, against the whole index, at every address of small programs and at some of large ones.

use crate::toolchains::sources;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::path::Path;
use std::sync::Arc;
use symidx_builder::{Input, Options, Partial, build};
use symidx_reader::{Index, Object};
use symidx_test_support::{Sandbox, corpus};

const CLANG: &str = "clang-22 -fuse-ld=lld-22";

/// All that a lookup can say of `address`.
fn answer(object: Object<'_>, address: u64) -> String {
    let symbol = object.symbol(address).unwrap();
    let twins = symbol.map(|it| Vec::from_iter(object.twins_at(it.start).map(|twin| twin.unwrap().name)));
    let symbol = symbol.map(|it| (it.name, it.start, it.size, it.is_code, it.is_folded));
    format!("{symbol:?} {twins:?} {:?}", Vec::from_iter(object.frames(address)))
}

/// Compares up to `count` bytes of code and as many first bytes of symbols, in a random order.
/// Returns the share of them that took the whole index.
fn compare(path: impl AsRef<Path>, options: &Options<'_>, count: usize, what: &str) -> f64 {
    let input = Arc::new(Input::open(path).unwrap());
    let built = build(&input, options).unwrap().bytes;
    let index = Index::parse(&built).unwrap();
    let whole = index.main_object();
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let mut pick = |all: &mut dyn Iterator<Item = u64>| {
        let mut keyed = Vec::from_iter(all.map(|address| (random.next_u32(), address)));
        keyed.sort_unstable();
        keyed.truncate(count);
        keyed
    };
    let code = Vec::from_iter(whole.sections().flatten().filter(|section| section.executable));
    let step = code.iter().map(|section| section.size as usize).sum::<usize>() / (64 * count) + 1;
    let mut addresses =
        pick(&mut code.iter().flat_map(|it| (it.address..it.address + it.size).step_by(step)));
    addresses.extend(pick(&mut whole.symbols().flatten().map(|symbol| symbol.start)));
    addresses.sort_unstable();

    let (mut partial, outline) =
        Partial::open(input, options).unwrap_or_else(|| panic!("{what}: not opened"));
    let outline = Index::parse(&outline).unwrap();
    let names = |object: Object<'_>| {
        Vec::from_iter(
            object.symbols_starting_with(b"").map(|it| it.map(|it| (it.name.to_string(), it.start))),
        )
    };
    assert!(names(outline.main_object()) == names(whole), "{what}");
    let (mut refused, mut with_lines) = (0, 0);
    for &(_, address) in &addresses {
        let Some(piece) = partial.index_at(address) else {
            refused += 1;
            continue;
        };
        let piece = Index::parse(&piece).unwrap();
        assert_eq!(answer(piece.main_object(), address), answer(whole, address), "{what}: {address:#x}");
        with_lines +=
            usize::from(piece.main_object().frames(address).flatten().any(|frame| frame.line.is_some()));
    }
    println!(
        "{what}: of {} addresses, {with_lines} have lines, and {refused} took the whole index",
        addresses.len()
    );
    assert!(with_lines > 0, "{what}");
    refused as f64 / addresses.len() as f64
}

fn assert_alike(sandbox: &Sandbox, script: &str, most_refused: f64) {
    sandbox.sh(&format!("rm -f *.dwo *.dwp; {script}"));
    assert!(compare(sandbox.path("a"), &Options::default(), 1500, script) <= most_refused, "{script}");
}

#[test]
fn c_of_each_compiler_linker_and_form() {
    let sandbox = sources();
    let flags = [
        "",
        "-O0",
        "-g1",
        "-gdwarf-4",
        "-gdwarf64",
        "-gz=zlib",
        "-Wl,--compress-debug-sections=zstd",
        "-flto",
        "-flto -gz",
        "-gsplit-dwarf",
        "-gsplit-dwarf -gdwarf-4",
        "-ffunction-sections -Wl,--gc-sections",
    ];
    for (compiler, flags) in ["gcc", CLANG].into_iter().flat_map(|it| flags.map(|flags| (it, flags))) {
        // Under LTO, a function that has two names takes the whole index.
        let most = if flags.contains("lto") { 0.1 } else { 0.0 };
        assert_alike(&sandbox, &format!("{compiler} -O2 -g {flags} one.c two.c -o a"), most);
    }
    for script in [
        "clang-22 -O2 -g -c one.c; gcc -O2 -g one.o two.c -o a",
        "gcc -O2 -g one.c two.c -o a; objcopy -R .debug_aranges a",
        "clang-22 -O2 -g -gdwarf-aranges one.c two.c -o a",
        "clang-22 -fuse-ld=lld-22 -O2 -g -flto=thin one.c two.c -o a",
        "gcc -O2 -g -gsplit-dwarf -gdwarf-4 -c one.c two.c; gcc one.o two.o -o a; llvm-dwp-22 *.dwo -o a.dwp; rm *.dwo",
        "gcc -O2 -g one.c two.c -o a; objcopy --only-keep-debug a a.debug; objcopy -S --add-gnu-debuglink=a.debug a",
        "aarch64-linux-gnu-gcc -O2 -g -fpatchable-function-entry=2 one.c two.c -o a",
        "s390x-linux-gnu-gcc -O2 -g -gz one.c two.c -o a",
        "gcc -O2 -g -static one.c two.c -o a",
        "gnatmake -q -g -O2 -gnatn lists.adb -o a",
    ] {
        assert_alike(&sandbox, script, 0.02);
    }
    for linker in ["clang-22 -fuse-ld=lld-22", "clang-22 -fuse-ld=mold", "gcc -fuse-ld=gold -fno-ipa-icf"] {
        assert_alike(
            &sandbox,
            &format!("{linker} -O2 -g -ffunction-sections -Wl,--icf=all one.c two.c -o a"),
            0.2,
        );
    }
}

#[test]
fn cpp_dwz_rust_and_go() {
    let sandbox = sources();
    let twice = |compiler: &str| {
        format!(
            "{compiler} -O2 -g -c -DENTRY=other shapes.cpp -o other.o; {compiler} -O2 -g -DENTRY=main shapes.cpp other.o -o a"
        )
    };
    for compiler in [
        "g++",
        "g++ -flto",
        "g++ -gsplit-dwarf",
        "g++ -fdebug-types-section",
        "clang++-22",
        "clang++-22 -fuse-ld=lld-22",
    ] {
        assert_alike(&sandbox, &twice(compiler), 0.02);
    }
    for dwz in [
        "dwz a",
        "cp a b; dwz -m common -M common a b",
        "cp a b; dwz -5 -m common -M common a b; objcopy --compress-debug-sections a",
    ] {
        assert_alike(&sandbox, &format!("{}; {dwz}", twice("g++")), 0.02);
    }
    sandbox.write(
        "a.rs",
        "fn main() { let mut all: Vec<_> = std::env::args().collect(); all.sort(); println!(\"{all:?}\") }",
    );
    for flags in ["", "-O", "-O -C lto", "-O -C split-debuginfo=packed"] {
        assert_alike(&sandbox, &format!("rustc -g {flags} a.rs -o a"), 0.02);
    }
    for flags in ["", "-ldflags=-w", "'-ldflags=-s -w'"] {
        assert_alike(&sandbox, &format!("go build {flags} -o a main.go"), 0.02);
    }
}

fn assert_large_alike(path: &str, debug_package: &str, count: usize) {
    let mut options = Options::default();
    options.debug_dirs.push(format!("{}/usr/lib/debug", corpus::package(debug_package)).into());
    assert!(compare(path, &options, count, path) <= 0.02);
}

#[test]
fn a_kernel_and_a_large_cpp_program() {
    assert_large_alike(&corpus::vmlinux(corpus::KERNEL_6_12), "libc6-dbg", 2000);
    assert_large_alike(&format!("{}/usr/bin/ceph-osd", corpus::package("ceph-osd")), "ceph-osd-dbg", 500);
}

#[test]
#[ignore = "longer suite"]
fn many_addresses_of_kernels_and_programs() {
    for kernel in [corpus::KERNEL_6_1, corpus::KERNEL_6_12, "kernel-bookworm-arm64"] {
        assert_large_alike(&corpus::vmlinux(kernel), "libc6-dbg", 20_000);
    }
    assert_large_alike(&format!("{}/usr/bin/ceph-osd", corpus::package("ceph-osd")), "ceph-osd-dbg", 10_000);
}
