//! Slim indexes of real kernels, against the default ones and against GSYM.

use symidx_test_support::Sandbox;
use symidx_test_support::corpus::{KERNEL_6_12, bundle, package, vmlinux};
use symidx_test_support::oracle::Functions;

const GSYM: &str = "llvm-gsymutil-22 --quiet --convert";

fn size(sandbox: &Sandbox, files: &str) -> f64 {
    sandbox.sh(&format!("cat {files} | wc -c")).trim().parse().unwrap()
}

/// `slim` must give all that `full` does, but for columns.
fn assert_same_answers(sandbox: &Sandbox, elf: &str) {
    let addresses = Functions::of(sandbox, elf).bytes(1_000_000);
    sandbox.write("queries", addresses.iter().map(|address| format!("{address:#x}\n")).collect::<String>());
    let with_lines = sandbox.sh("symidx lookup full <queries | sed -E 's/(:[0-9]+):[0-9]+/\\1/' >expected
         symidx lookup slim <queries | cmp - expected; grep -cE ':[0-9]+' expected");
    assert!(with_lines.trim().parse::<usize>().unwrap() > addresses.len() / 2);
}

#[test]
#[ignore = "longer suite"]
fn a_slim_image_has_the_same_lines_in_a_fraction_of_gsyms_size() {
    for kernel in [KERNEL_6_12, "kernel-bookworm-arm64"] {
        let (sandbox, elf) = (Sandbox::default(), vmlinux(kernel));
        sandbox.sh(&format!("symidx build {elf} -o full; symidx build {elf} --slim -o slim; {GSYM} {elf} -o gsym >/dev/null; symidx verify slim"));
        let ratio = size(&sandbox, "slim") / size(&sandbox, "gsym");
        println!("{kernel}: {} bytes, {ratio:.3} of GSYM's", size(&sandbox, "slim"));
        assert!(ratio <= 0.38);
        assert_same_answers(&sandbox, &elf);
    }
}

#[test]
#[ignore = "longer suite"]
fn so_has_a_slim_bundle() {
    let (sandbox, root) = (Sandbox::default(), package(&format!("{KERNEL_6_12}-dbg")));
    // llvm-gsymutil refuses a module that has only data.
    sandbox.sh(&format!(
        r#"ln -s {} full; symidx build-kernel {root} --slim -o slim; mkdir gsym; {GSYM} {} -o gsym/vmlinux >/dev/null
           find {root} -type f -name '*.ko' | xargs -P2 -I% sh -c '{GSYM} % -o gsym/$(basename %) >/dev/null 2>&1 || true'"#,
        bundle(KERNEL_6_12),
        vmlinux(KERNEL_6_12)
    ));
    let ratio = size(&sandbox, "slim") / size(&sandbox, "gsym/*");
    println!("{} bytes, {ratio:.3} of GSYM's", size(&sandbox, "slim"));
    assert!(ratio <= 0.55);

    // The middle of every function of every module, as an oops would name it.
    let count = sandbox.sh(&format!(
        r#"find {root} -type f -name '*.ko' | xargs nm -A -S -t d --defined-only |
             awk '$3 ~ /^[tT]$/ {{ sub(/\.ko:.*/, "", $1); sub(/.*\//, "", $1); printf "%s+0x%x/0x%x [%s]\n", $4, $2 / 2, $2, $1 }}' >queries
           symidx lookup full <queries | sed -E 's/(:[0-9]+):[0-9]+/\1/' >expected; symidx lookup slim <queries | cmp - expected
           grep -cE ':[0-9]+' expected"#
    ));
    assert!(count.trim().parse::<usize>().unwrap() > 50_000);
}
