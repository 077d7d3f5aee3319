//! The rows of real binaries, against readelf.

use super::common::{assert_rows_equal_readelf, parse_rows, sandbox};
use symidx_test_support::corpus::{KERNEL_6_12, package, vmlinux};
use symidx_test_support::{Sandbox, hex, json_lines};

/// Returns how many rows are derived.
fn assert_exact_and_small(file: &str) -> usize {
    let sandbox = Sandbox::default();
    sandbox.sh(&format!(
        "symidx build {file} -o plain; symidx build --unwind {file} -o index; symidx verify index"
    ));
    let (rows, derived) = assert_rows_equal_readelf(&sandbox, "index", file);
    let bytes = sandbox.read("index").len() - sandbox.read("plain").len();
    println!(
        "{file}: {rows} rows ({derived} derived) add {bytes} bytes, {:.2} a row",
        bytes as f64 / rows as f64
    );
    assert!(rows > 10_000 && bytes <= 4 * rows);
    derived
}

#[test]
fn libc_equals_readelf_in_4_bytes_a_row() {
    // It leaves a part of `clone` and of `clone3` without rules.
    assert!(assert_exact_and_small(&format!("{}/lib/x86_64-linux-gnu/libc.so.6", package("libc6"))) <= 2);
}

#[test]
fn python_equals_readelf_in_4_bytes_a_row() {
    assert_eq!(assert_exact_and_small(&format!("{}/usr/bin/python3.11", package("python3.11-minimal"))), 0);
    assert_eq!(assert_exact_and_small(&format!("{}/usr/bin/python3.11d", package("python3.11-dbg"))), 0);
}

#[test]
fn aarch64_libc_equals_readelf_in_4_bytes_a_row() {
    assert_exact_and_small("/usr/aarch64-linux-gnu/lib/libc.so.6");
}

#[test]
fn a_kernel_has_rows_that_move_with_its_layout() {
    let (sandbox, vmlinux) = (Sandbox::default(), vmlinux(KERNEL_6_12));
    sandbox.sh(&format!("symidx build --unwind {vmlinux} -o index"));
    let text = hex(sandbox.ask("index", "_text")["address"].as_str().unwrap());
    let [linked, loaded] = ["".into(), format!("--layout _text={:#x}", text + 0x20_0000)]
        .map(|layout| parse_rows(&sandbox.sh(&format!("symidx export index --format unwind {layout}"))));
    let moved: Vec<_> =
        linked.into_iter().map(|(start, end, rules)| (start + 0x20_0000, end + 0x20_0000, rules)).collect();
    assert!(moved.len() > 100_000 && moved == loaded, "{} rows, then {}", moved.len(), loaded.len());
}

#[test]
fn an_aarch64_plt_has_rows_from_either_linker() {
    let sandbox = sandbox();
    for compiler in [
        "aarch64-linux-gnu-gcc",
        "aarch64-linux-gnu-gcc -no-pie -Wl,-z,force-bti,-z,pac-plt",
        "clang-22 --target=aarch64-linux-gnu -fuse-ld=lld",
    ] {
        sandbox.sh(&format!("{compiler} -O2 sorter.c -o program"));
        assert_rows_equal_readelf(&sandbox, "program", "program");
        let rows = parse_rows(&sandbox.sh("symidx export program --format unwind"));
        let (listing, mut pushed) =
            (sandbox.sh("aarch64-linux-gnu-objdump -d -j .plt program | grep ':\t'"), 0);
        assert!(listing.lines().count() > 20);
        for line in listing.lines() {
            let address = hex(line.split(':').next().unwrap());
            let row = rows.iter().find(|row| (row.0..row.1).contains(&address));
            assert_eq!(row.map(|row| &*row.2), Some(&*format!("sp+{pushed} u u")), "{compiler}: {line}");
            pushed = if line.contains("\tbr\t") {
                0
            } else {
                pushed + 16 * usize::from(line.contains("[sp, #-16]!"))
            };
        }
    }
}

#[test]
fn signed_return_addresses_are_marked_with_either_key() {
    let sandbox = sandbox();
    for protection in ["pac-ret", "pac-ret+b-key"] {
        sandbox
            .sh(&format!("aarch64-linux-gnu-gcc -O2 -mbranch-protection={protection} sorter.c -o program"));
        let (rows, start) = (
            json_lines(&sandbox.sh("symidx export program --format unwind --json")),
            sandbox.nm("program", "compare"),
        );
        let is_signed = |address| {
            rows.iter().rfind(|row| hex(row["start"].as_str().unwrap()) <= address).unwrap()["ra_signed"]
                == true
        };
        assert!(!is_signed(start) && is_signed(start + 4), "{protection}");
        assert!(rows.iter().all(|row| row["signal_frame"] == false));
    }
}

#[test]
fn another_machine_is_refused() {
    let error = Sandbox::default().fails("symidx build --unwind /usr/s390x-linux-gnu/lib/libc.so.6");
    assert!(error.contains("x86-64 and aarch64 is not supported"), "{error}");
}

#[test]
fn a_return_address_that_is_signed_with_the_pc_has_the_same_rows() {
    let sandbox = sandbox();
    // An operand has the instruction's value too.
    sandbox.sh("aarch64-linux-gnu-gcc -O2 -mbranch-protection=pac-ret -S sorter.c -o plain.s
         sed -i -E 's/\\.cfi_(window_save|negate_ra_state)/.cfi_escape 0x2e, 0x2c; .cfi_escape 0x2d/' plain.s
         sed 's/escape 0x2d/escape 0x2c/' plain.s >with_pc.s; ! cmp -s plain.s with_pc.s");
    let [plain, with_pc] = ["plain", "with_pc"].map(|name| {
        sandbox.sh_both(&format!(
            "aarch64-linux-gnu-gcc {name}.s -o {name} 2>linker.log; symidx export {name} --format unwind --json"
        ))
    });
    assert!(plain.0.contains(r#""ra_signed":true"#));
    assert_eq!(plain, with_pc);
}
