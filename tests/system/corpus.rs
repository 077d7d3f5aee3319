//! Real binaries, against llvm-symbolizer.

use symidx_test_support::corpus::{KERNEL_6_12, package, vmlinux};
use symidx_test_support::{Sandbox, oracle};

const ADDRESSES: usize = 200_000;

/// `symidx` indexes `elf`, and llvm-symbolizer reads `debug`.
fn assert_agrees(sandbox: &Sandbox, name: &str, elf: &str, debug: &str) {
    sandbox.sh(&format!("symidx build {elf} -o index && symidx verify index"));
    let agreement = oracle::compare_with_llvm(sandbox, "index", debug, ADDRESSES);
    println!("{name}: {agreement}");
    assert!(agreement.ratio() >= 0.999, "{agreement}");
    assert!(agreement.with_lines > agreement.compared * 9 / 10 && agreement.with_inlining > 0);
}

/// Indexes a stripped file, whose debug file symidx must find in the debug package.
fn assert_package_agrees(name: &str, file: &str) {
    let sandbox = Sandbox::default();
    let elf = format!("{}/{file}", package(name));
    let (id, debug_dir) =
        (sandbox.build_id(&elf), format!("{}/usr/lib/debug", package(&format!("{name}-dbg"))));
    let debug = format!("{debug_dir}/.build-id/{}/{}.debug", &id[..2], &id[2..]);
    assert_agrees(&sandbox, name, &format!("{elf} --debug-dir {debug_dir}"), &debug);
}

#[test]
fn vmlinux_agrees() {
    assert_agrees(&Sandbox::default(), "vmlinux", &vmlinux(KERNEL_6_12), &vmlinux(KERNEL_6_12));
}

#[test]
fn python_agrees() {
    let elf = format!("{}/usr/bin/python3.11d", package("python3.11-dbg"));
    assert_agrees(&Sandbox::default(), "python3.11d", &elf, &elf);
}

#[test]
fn libc_agrees() {
    assert_package_agrees("libc6", "lib/x86_64-linux-gnu/libc.so.6");
}

#[test]
fn ceph_osd_agrees() {
    assert_package_agrees("ceph-osd", "usr/bin/ceph-osd");
}
