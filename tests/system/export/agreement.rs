//! llvm-symbolizer and elfutils give the same answers from an exported file as from the original.

use crate::toolchains::sources;
use symidx_test_support::corpus::{KERNEL_6_12, bundle, package, vmlinux};
use symidx_test_support::oracle::{Agreement, Functions, compare_answers_with_llvm};
use symidx_test_support::{Sandbox, Value, hex, json, json_lines};

const ADDRESSES: usize = 100_000;

/// Exports `target` as `exported`, which LLVM and binutils must find no fault with.
fn export(sandbox: &Sandbox, target: &str) {
    let (_, complaints) = sandbox.sh_both(&format!(
        "symidx export {target} --format debug -o exported
         llvm-dwarfdump-22 --verify exported >verdict || {{ head -60 verdict; false; }}
         llvm-readelf-22 -hSlsn exported >/dev/null; objdump -h exported >/dev/null"
    ));
    assert_eq!(complaints, "", "{target}");
}

/// Compares llvm-symbolizer's answers from `exported` with its answers from `original`.
fn compare(sandbox: &Sandbox, original: &str, limit: usize) -> Agreement {
    let as_lookup = |line: &str| {
        let answer = json_lines(line).remove(0);
        let chain = answer["Symbol"].as_array().unwrap();
        let frame = |it: &Value| {
            let known = |field: &str| Some(&it[field]).filter(|value| **value != 0 && *value != "").cloned();
            json!({"function": it["FunctionName"], "file": known("FileName"), "line": known("Line"),
                   "column": it["Column"], "start_line": it["StartLine"]})
        };
        let frames: Vec<_> = chain.iter().map(frame).collect();
        format!("{}\n", json!({"symbol": chain[chain.len() - 1]["FunctionName"], "frames": frames}))
    };
    compare_answers_with_llvm(sandbox, original, limit, |_| {
        // It would prefer a debug file that this machine has installed.
        let script = "llvm-symbolizer-22 --debug-file-directory=none --no-demangle --output-style=JSON --obj=exported <queries";
        sandbox.sh(script).lines().map(as_lookup).collect()
    })
}

fn assert_agrees(sandbox: &Sandbox, name: &str, original: &str) {
    let agreement = compare(sandbox, original, ADDRESSES);
    println!("{name}: {agreement}");
    assert!(agreement.ratio() >= 0.999, "{agreement}");
    assert!(agreement.with_lines > agreement.compared * 9 / 10 && agreement.with_inlining > 0);
}

/// `exported`, indexed alone, answers the file `queries` as `target` does.
fn assert_indexes_alike(sandbox: &Sandbox, target: &str) {
    sandbox.sh(&format!(
        "symidx build exported -o again
         ask() {{ symidx lookup --json \"$@\" <queries | sed 's/\"module\":\"[^\"]*\"//'; }}
         ask {target} >first; ask again >second; grep -q '\"line\":[1-9]' first; diff first second >differences || {{ wc -l differences; head differences; false; }}"
    ));
}

#[test]
fn vmlinux_agrees_is_small_and_indexes_alike() {
    let (sandbox, original, index) = (Sandbox::default(), vmlinux(KERNEL_6_12), bundle(KERNEL_6_12));
    export(&sandbox, &index);
    let [ours, theirs] =
        [sandbox.path("exported"), original.clone().into()].map(|it| it.metadata().unwrap().len());
    println!("vmlinux: {ours} of {theirs} bytes");
    assert!(ours * 10 <= theirs);
    assert_agrees(&sandbox, "vmlinux", &original);

    // Labels, data and the bytes just past each symbol too. Only the bundle knows the modules' names.
    let listing = sandbox.sh(&format!("nm -S {original} | grep '^ffff'"));
    let edges = listing.lines().flat_map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        let start = hex(words[0]);
        [start, start.wrapping_add(if words.len() == 4 { hex(words[1]) } else { 1 })]
    });
    let addresses = edges.chain(Functions::of(&sandbox, &original).bytes(ADDRESSES));
    sandbox.write("queries", addresses.map(|address| format!("{address:#x}\n")).collect::<String>());
    assert_indexes_alike(&sandbox, &index);
    let release =
        |index: &str| sandbox.sh(&format!("symidx info --json {index} | jq -r '.objects[0].kernel_release'"));
    assert!(release("again").starts_with("6.12") && release("again") == release(&index));
}

fn assert_package_agrees(name: &str, file: &str) {
    let sandbox = Sandbox::default();
    let elf = format!("{}/{file}", package(name));
    let (id, debug_dir) =
        (sandbox.build_id(&elf), format!("{}/usr/lib/debug", package(&format!("{name}-dbg"))));
    sandbox.sh(&format!("symidx build {elf} --debug-dir {debug_dir} -o index"));
    export(&sandbox, "index");
    assert_agrees(&sandbox, name, &format!("{debug_dir}/.build-id/{}/{}.debug", &id[..2], &id[2..]));
    assert_indexes_alike(&sandbox, "index");
}

#[test]
fn libc_agrees() {
    assert_package_agrees("libc6", "lib/x86_64-linux-gnu/libc.so.6");
}

#[test]
#[ignore = "longer suite"]
fn ceph_osd_agrees() {
    assert_package_agrees("ceph-osd", "usr/bin/ceph-osd");
}

/// Each answer of `eu-addr2line -afi`. The name of the outer function is left out: it may be any alias.
fn elfutils_chains(output: &str) -> Vec<Vec<&str>> {
    let answers = output.split("\n0x").map(|answer| answer.lines().skip(1).collect::<Vec<_>>());
    let chain = |lines: Vec<_>| {
        let outer = lines.len() - 2;
        let name =
            |(at, line): (usize, _)| (at != outer).then(|| str::split(line, " inlined at ").next().unwrap());
        lines.into_iter().enumerate().filter_map(name).collect()
    };
    answers.map(chain).collect()
}

/// The share of a module's sampled addresses at which elfutils gives the same chain from the exported file.
fn elfutils_agreement(module: &str, text_step: usize) -> f64 {
    let sandbox = Sandbox::default();
    let [shipped, debug] = ["", "-dbg"].map(|suffix| package(&format!("{KERNEL_6_12}{suffix}")));
    let target = format!("{} --module {module}", bundle(KERNEL_6_12));
    export(&sandbox, &target);
    sandbox.sh(&format!(
        "ln -s $(find {debug} -name {module}.ko) original; xz -dc $(find {shipped} -name {module}.ko.xz) >stripped
         symidx export {target} --format debug-tree -o tree"
    ));
    let functions =
        sandbox.sh("objdump -t original | awk '$3 == \"F\" && $6 !~ /^__pfx_/ { print $4, $1, $5 }'");
    let (mut compared, mut inlined, mut differences) = (0, 0, 0);
    for (section, step) in [(".text", text_step), (".init.text", 3), (".exit.text", 3)] {
        let ranges = functions
            .lines()
            .filter_map(|line| line.strip_prefix(section)?.strip_prefix(' ')?.split_once(' '));
        let offsets = ranges.flat_map(|(start, size)| hex(start)..hex(start) + hex(size)).step_by(step);
        let queries: Vec<_> = offsets.map(|offset| format!("{offset:#x}")).collect();
        let answers = sandbox.lookup(&format!("{target} --section {section}"), &queries);
        // It exits 1 if the last address has no line.
        let [original, exported, found] = ["original", "exported", "stripped --debuginfo-path=$PWD/tree"]
            .map(|file| {
                sandbox.sh(&format!("eu-addr2line -afiA -e {file} -j {section} <queries || test $? = 1"))
            });
        let [original, exported, found] =
            [&original, &exported, &found].map(|output| elfutils_chains(output));
        assert!(found == exported && [original.len(), exported.len()] == [queries.len(); 2], "{section}");
        for ((original, exported), answer) in original.iter().zip(&exported).zip(&answers) {
            // Where elfutils reads the original otherwise than the index does, the export must be true to the index.
            let place = |frame: &Value| {
                let column = frame["column"].as_u64().map(|column| format!(":{column}")).unwrap_or_default();
                format!(
                    "{}:{}{column}",
                    frame["file"].as_str().unwrap_or("??"),
                    frame["line"].as_u64().unwrap_or(0)
                )
            };
            let indexed: Vec<_> = answer["frames"].as_array().unwrap().iter().map(place).collect();
            assert_eq!(
                Vec::from_iter(exported.iter().copied().filter(|line| line.contains(':'))),
                indexed,
                "{answer}"
            );
            compared += 1;
            inlined += usize::from(exported.len() > 1);
            differences += usize::from(original != exported);
        }
    }
    println!("{module}: {differences} of {compared} addresses differ");
    assert!(compared > 3000 && inlined > compared / 10);
    1.0 - differences as f64 / compared as f64
}

#[test]
fn a_module_agrees_in_elfutils() {
    assert!(elfutils_agreement("loop", 3) >= 0.999);
}

/// The bar is that of the index itself against elfutils, which resolves overlapping inlined calls in its own way.
#[test]
#[ignore = "longer suite"]
fn larger_modules_agree_in_elfutils() {
    for (module, step) in [("overlay", 23), ("nf_tables", 47), ("xfs", 151)] {
        assert!(elfutils_agreement(module, step) >= 0.995);
    }
}

#[test]
#[ignore = "longer suite"]
fn every_architecture_linked_and_relocatable() {
    let sandbox = sources();
    sandbox
        .write("stdio.h", "int printf(const char *, ...), puts(const char *); void abort(void);")
        .write("stdlib.h", "");
    for target in [
        "x86_64-linux-gnu",
        "i686-linux-gnu",
        "aarch64-linux-gnu",
        "aarch64_be-linux-gnu",
        "arm-linux-gnueabihf",
        "thumbv7-linux-gnueabihf",
        "riscv32-linux-gnu",
        "riscv64-linux-gnu",
        "s390x-linux-gnu",
        "powerpc-linux-gnu",
        "powerpc64le-linux-gnu",
        "loongarch64-linux-gnu",
        "mips-linux-gnu -mno-abicalls",
        "mipsel-linux-gnu -mno-abicalls",
        "mips64-linux-gnuabi64 -mno-abicalls",
        "mips64el-linux-gnuabi64 -mno-abicalls",
    ] {
        println!("{target}");
        sandbox.sh(&format!(
            "clang-22 --target={target} -I. -O2 -g -fno-pic -ffunction-sections -c one.c two.c; ld.lld-22 -r --build-id one.o two.o -o a.ko
             ld.lld-22 --discard-locals --unresolved-symbols=ignore-all --defsym printf=main --defsym puts=main --defsym abort=main -e main a.ko -o linked"
        ));
        let header =
            |file: &str| sandbox.sh(&format!("readelf -h {file} | grep -E '(Class|Data|Type|Machine):'"));
        export(&sandbox, "linked");
        let agreement = compare(&sandbox, "linked", usize::MAX);
        assert!(agreement.differences.is_empty() && agreement.with_inlining > 0, "{agreement}");
        assert_eq!(header("exported"), header("linked"));

        // LLVM applies the relocations, and its symbolizer cannot be told a section.
        export(&sandbox, "a.ko");
        assert_eq!(header("exported"), header("a.ko"));
        let starts = |file: &str| {
            sandbox.sh(&format!(
                "llvm-dwarfdump-22 -v --debug-info {file} | sed -n '/DW_TAG_subprogram/,/^$/p' | grep DW_AT_low_pc | grep -o '0x[0-9a-f]* \"[^\"]*\"' | sort"
            ))
        };
        assert!(starts("a.ko").lines().count() > 5);
        assert_eq!(starts("exported"), starts("a.ko"));
        sandbox.sh("llvm-nm-22 -S a.ko | while read -r _ size kind name; do
                        if [[ $kind = [tT] && $name != [$.]* ]]; then seq -f \"$name+%g\" 0 $((0x$size - 1)); fi
                    done >queries");
        assert_indexes_alike(&sandbox, "a.ko");
    }
}

#[test]
fn cpp_rust_go_and_function_descriptors() {
    let sandbox = sources();
    sandbox.write(
        "a.rs",
        "fn main() { let mut v: Vec<_> = std::env::args().collect(); v.sort(); println!(\"{v:?}\") }",
    );
    for script in ["g++ -O2 -g -DENTRY=main shapes.cpp -o a", "rustc -g -O a.rs"] {
        sandbox.sh(script);
        export(&sandbox, "a");
        let agreement = compare(&sandbox, "a", 20_000);
        assert!(agreement.differences.is_empty() && agreement.with_inlining > 0, "{script}: {agreement}");
        assert_indexes_alike(&sandbox, "a");
    }
    // These originals are no oracle: Go's has no DWARF, and the other's symbols name descriptors.
    for script in [
        "GOCACHE=$PWD/cache CGO_ENABLED=0 go build -ldflags='-w -B 0x01020304' -o a main.go",
        "powerpc64le-linux-gnu-gcc -mbig -mabi=elfv1 -O2 -g -nostdlib -shared -fPIC two.c -o a",
    ] {
        sandbox.sh(script);
        export(&sandbox, "a");
        let agreement = compare_answers_with_llvm(&sandbox, "exported", 20_000, |_| {
            sandbox.sh("symidx lookup --json --no-demangle a <queries")
        });
        assert!(agreement.differences.is_empty() && agreement.with_inlining > 0, "{script}: {agreement}");
        assert_indexes_alike(&sandbox, "a");
    }
}
