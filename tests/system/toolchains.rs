//! Real compilers and linkers, against llvm-symbolizer at every address.

use symidx_test_support::oracle::{Functions, compare_with_llvm};
use symidx_test_support::{Sandbox, address_of, chain, hex, json_lines};

const CLANG: &str = "clang-22 -fuse-ld=lld-22";
const CROSS_TARGETS: [&str; 5] =
    ["i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf", "riscv64-linux-gnu", "s390x-linux-gnu"];

pub fn sources() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.sh("cp \"$REPO\"/tests/system/sources/* .");
    sandbox
}

/// Runs `script`, and compares symidx's answers for `target` with llvm's for `a`.
fn assert_agrees(sandbox: &Sandbox, script: &str, target: &str) {
    let warnings =
        sandbox.sh_both(&format!("rm -f *.dwo *.dwp; {script}; symidx build -o index {target} 2>&1")).0;
    let agreement = compare_with_llvm(sandbox, "index", "a", usize::MAX);
    assert!(
        agreement.differences.is_empty() && agreement.with_inlining > 0 && warnings.is_empty(),
        "{script}: {agreement}\n{warnings}"
    );
}

fn assert_c_agrees(compilers: impl IntoIterator<Item = String>) {
    let sandbox = sources();
    compilers
        .into_iter()
        .for_each(|compiler| assert_agrees(&sandbox, &format!("{compiler} -O2 -g one.c two.c -o a"), "a"));
}

#[test]
fn every_dwarf_version_and_form() {
    let flags = [
        "-gdwarf-2",
        "-gdwarf-3",
        "-gdwarf-4",
        "-gdwarf-5",
        "-gdwarf-4 -gdwarf64",
        "-gdwarf-5 -gdwarf64",
        "-gz=zlib",
        "-Wl,--compress-debug-sections=zstd",
    ];
    assert_c_agrees(
        ["gcc", CLANG].into_iter().flat_map(|compiler| flags.map(|flags| format!("{compiler} {flags}"))),
    );
}

#[test]
fn every_linker_with_collection_folding_and_lto() {
    let linkers = ["bfd", "lld-22", "mold"]
        .map(|linker| format!("-fuse-ld={linker} -ffunction-sections -Wl,--gc-sections"));
    let gcc =
        ["bfd", "mold"].map(|linker| format!("gcc -fuse-ld={linker} -ffunction-sections -Wl,--gc-sections"));
    assert_c_agrees(linkers.iter().map(|flags| format!("clang-22 {flags}")).chain(gcc));
    assert_c_agrees([
        "gcc -flto".into(),
        "gcc -flto -fuse-ld=mold".into(),
        format!("{CLANG} -flto"),
        format!("{CLANG} -flto=thin"),
    ]);
}

/// Folded functions have several right answers, but a name and its lines must be of the same one.
#[test]
fn folded_functions_keep_their_own_lines() {
    let sandbox = sources();
    for compiler in ["clang-22 -fuse-ld=lld-22", "clang-22 -fuse-ld=mold", "gcc -fuse-ld=gold -fno-ipa-icf"] {
        sandbox.sh(&format!("{compiler} -O2 -g -ffunction-sections -Wl,--icf=all one.c two.c -o a"));
        let answer = sandbox.ask("a", "twin_a");
        assert!(["twin_a two.c:6", "twin_b two.c:10"].contains(&&*chain(&answer)[0]), "{compiler}: {answer}");
        assert_eq!(address_of(&answer), address_of(&sandbox.ask("a", "twin_b")), "{compiler}");
        assert_eq!(answer["symbol"], "twin_a");
        let other = if answer["frames"][0]["function"] == "twin_a" { "twin_b" } else { "twin_a" };
        assert_eq!(answer["folded"], symidx_test_support::json!([other]), "{compiler}");
    }
    assert_c_agrees([format!("{CLANG} -ffunction-sections -Wl,--icf=all")]);
}

#[test]
fn twins_are_told_from_aliases() {
    let sandbox = Sandbox::default();
    let twins = |prefix: &str| {
        ["on_login", "on_logout"]
            .map(|name| {
                format!("{prefix} void {name}(int *p) {{ for (int i = 0; i < *p; i++) p[i + 1] = i * i; }}\n")
            })
            .concat()
    };
    let rest = "void real(int *p) { *p = 7; }\nint main(int n, char **w) { on_login(&n); on_logout((int *)w); return n; }\n";
    sandbox.write(
        "a.c",
        twins("__attribute__((noinline)) static")
            + rest
            + "void other(int *) __attribute__((alias(\"real\")));",
    );
    sandbox.write(
        "a.cc",
        twins("__attribute__((noinline))") + rest + "struct A { A(); int x; }; A::A() : x(9) {}",
    );
    let function = |name| {
        format!(
            "#[inline(never)] #[unsafe(export_name = \"_ZN{}{name}17h0123456789abcdefE\")] pub fn {name}(p: &mut [u32; 9]) {{ p[3] = p[5] ^ 7 }}\n",
            str::len(name)
        )
    };
    sandbox.write(
        "a.rs",
        function("on_login") + &function("on_logout") + "#[unsafe(no_mangle)] pub fn alone() -> u32 { 7 }",
    );
    let lld = "-O2 -g -ffunction-sections -fuse-ld=lld-22 -Wl,--icf=all";
    for (build, alias) in [
        (format!("clang-22 {lld} a.c"), "other"),
        (format!("clang-22 {lld} -gline-tables-only a.c"), "other"),
        ("gcc -O2 -g -fipa-icf a.c".into(), "other"),
        (format!("clang++-22 {lld} a.cc"), "A::A"),
        (format!("clang++-22 {lld} -g0 a.cc"), "A::A"),
        ("rustc -g -O --crate-type cdylib a.rs".into(), "alone"),
    ] {
        let text = sandbox.sh(&format!("{build} -o a; symidx lookup a $(symidx find a --json '*on_logout*' | grep -o '0x[0-9a-f]*' | head -1)"));
        let exported = sandbox.sh("symidx export a --format debug -o - >debug; symidx build debug -o again
             symidx lookup again $(symidx find a --json '*on_logout*' | grep -o '0x[0-9a-f]*' | head -1)");
        assert_eq!(exported.lines().last(), text.lines().last(), "{build}");
        assert!(
            text.contains("on_login")
                && text.contains("on_logout")
                && text.matches("folded with").count() == 1,
            "{build}: {text}"
        );
        let answer = sandbox.ask("a", alias);
        assert!(answer["reason"].is_null() && answer["folded"].is_null(), "{build}: {answer}");
    }
}

#[test]
fn every_architecture() {
    assert_c_agrees(CROSS_TARGETS.map(|target| format!("{target}-gcc")));
    assert_c_agrees(CROSS_TARGETS.map(|target| format!("{CLANG} --target={target}")));
}

#[test]
fn cpp_and_rust() {
    let sandbox = sources();
    for compiler in ["g++", "g++ -flto", "g++ -fdebug-types-section", "clang++-22 -fuse-ld=lld-22"] {
        // Two units, so that the linker drops duplicate template instances.
        let script = format!(
            "{compiler} -O2 -g -c -DENTRY=other shapes.cpp -o other.o; {compiler} -O2 -g -DENTRY=main shapes.cpp other.o -o a"
        );
        assert_agrees(&sandbox, &script, "a");
    }
    sandbox.write(
        "a.rs",
        "fn main() { let mut v: Vec<_> = std::env::args().collect(); v.sort(); println!(\"{v:?}\") }",
    );
    assert_agrees(&sandbox, "rustc -g -O --crate-type cdylib -A dead_code a.rs", "a");
}

#[test]
fn split_dwarf_answers_as_the_unsplit_build() {
    let sandbox = sources();
    for compiler in ["gcc", CLANG] {
        for version in [4, 5] {
            let build = |flags: &str, output: &str| {
                format!(
                    "{compiler} -w -O2 -gdwarf-{version} {flags} -c one.c two.c; {compiler} one.o two.o -o {output}"
                )
            };
            let script = format!("{}; {}", build("", "a"), build("-gsplit-dwarf", "split"));
            assert_agrees(&sandbox, &script, "split");
            assert_agrees(
                &sandbox,
                &format!("{script}; llvm-dwp-22 one.dwo two.dwo -o split.dwp; rm *.dwo"),
                "split",
            );
        }
    }
}

#[test]
fn split_dwarf_with_type_units_answers_as_the_unsplit_build() {
    let sandbox = sources();
    for compiler in ["g++", "clang++-22 -fuse-ld=lld-22"] {
        for version in [4, 5] {
            let build =
                format!("{compiler} -w -O2 -gdwarf-{version} -fdebug-types-section -DENTRY=main shapes.cpp");
            let script = format!("{build} -o a; {build} -gsplit-dwarf -o split");
            assert_agrees(&sandbox, &script, "split");
            let types = sandbox.sh("symidx export split --format types --type 'Box<int>'");
            assert!(types.contains("\"side\""), "{script}: {types}");
            sandbox.sh("llvm-dwp-22 *.dwo -o package");
            assert_agrees(&sandbox, "mv package split.dwp", "split");
        }
    }
}

/// The unit's lines run on through the functions that GNAT makes up, which have no source.
#[test]
fn ada() {
    assert_agrees(&sources(), "gnatmake -q -g -O2 -gnatn lists.adb -o a", "a");
}

/// A function's symbol names its descriptor, and its code is elsewhere.
#[test]
fn functions_of_big_endian_powerpc_are_at_their_code() {
    let sandbox = sources();
    let source = "volatile int sink;\nstatic __attribute__((noinline)) void inner(void) { sink++; }\nint outer(void) { inner(); return 7; }\n";
    sandbox.write("f.c", source);
    for flags in [
        "-c",
        "-static -nostdlib -Wl,-eouter",
        "-shared -fPIC -nostdlib",
        "-shared -fPIC -nostdlib -mcall-aixdesc",
    ] {
        sandbox.sh(&format!(
            "powerpc64le-linux-gnu-gcc -mbig-endian -mabi=elfv1 -O1 -g {flags} f.c -o a; readelf -S a | grep -F .opd
             objcopy --only-keep-debug a debug; objcopy -g a names"
        ));
        for (arguments, lines) in [("a", true), ("debug", true), ("names", false)] {
            sandbox.sh(&format!("symidx build {arguments} -o index"));
            for (name, line) in [("inner", 2), ("outer", 3)] {
                let answer = sandbox.ask("index", &format!("{name}+0x4"));
                let place = if lines { format!(" f.c:{line}") } else { String::new() };
                let found = chain(&answer).concat();
                assert_eq!(found, format!("{name}{place}"), "{flags}, {arguments}: {answer}");
            }
        }
    }
}

#[test]
fn dwz_answers_as_the_file_before_it() {
    let sandbox = sources();
    sandbox.sh("g++ -O2 -g -DENTRY=main shapes.cpp -o a; g++ -O1 -g -DENTRY=main shapes.cpp -o b");
    for flags in ["-M common", "-M /usr/lib/debug/.dwz/common", "-5 -M common"] {
        assert_agrees(
            &sandbox,
            &format!("cp a x; cp b y; dwz -m common {flags} x y; install -D common dir/.dwz/common"),
            "x --debug-dir dir",
        );
    }
    // dh_dwz leaves it in the package's staging folder.
    let (found, warnings) = sandbox.sh_both(
        "mkdir -p stage/usr/{bin,lib/debug/.dwz}; cp a b stage/usr/bin; common=/usr/lib/debug/.dwz/app.debug
         dwz -m stage$common -M $common stage/usr/bin/*; $REPO/packaging/install-indexes --embed stage --strip >/dev/null
         rm stage$common; SYMIDX_STORE=none symidx find stage/usr/bin/a '*::area' --inlined",
    );
    assert!(found.contains("geometry::Box<int>::area() const") && warnings.is_empty(), "{found}{warnings}");
    let inlined =
        |store: &str| sandbox.sh_both(&format!("SYMIDX_STORE={store} symidx find x '*::area' --inlined"));
    sandbox.sh("mv common hidden");
    let (found, warning) = inlined("store");
    assert!(found.is_empty() && warning.contains("its dwz file common is missing"), "{found}{warning}");
    sandbox.sh("mv hidden common");
    assert!(inlined("store").0.contains("geometry::Box<int>::area() const"));
}

#[test]
fn a_piece_of_a_function_has_its_own_symbol_and_the_functions_frames() {
    let sandbox = sources();
    sandbox.sh("gcc -O2 -g one.c two.c -o a");
    let pieces = sandbox.sh("nm a | awk '$3 ~ /^scaled\\./ { print $3 }'");
    assert!(pieces.contains(".cold") && pieces.contains(".constprop"), "{pieces}");
    for piece in pieces.lines() {
        let answer = sandbox.ask("a", &format!("{piece}+0x1"));
        assert!(
            answer["symbol"] == piece
                && answer["offset"] == 1
                && chain(&answer).last().unwrap().starts_with("scaled one.c:"),
            "{answer}"
        );
    }
}

#[test]
fn without_linkage_names_the_outer_name_is_the_symbols() {
    let sandbox = sources();
    for compiler in ["clang++-22 -g1", "g++ -g"] {
        sandbox.sh(&format!("{compiler} -O2 -DENTRY=main shapes.cpp -o a"));
        let found = json_lines(&sandbox.sh("symidx find a 'geometry::largest*' --json")).remove(0);
        let outer = chain(&sandbox.ask("a", found["address"].as_str().unwrap())).pop().unwrap();
        assert!(
            outer.starts_with("geometry::largest(std::vector<")
                && outer.contains("shapes.cpp:")
                && !outer.contains("clone"),
            "{outer}"
        );
    }
}

#[test]
fn compressed_inputs_and_mini_debug_info() {
    let sandbox = sources();
    sandbox.sh("gcc -O2 -g one.c two.c -o a; symidx build a");
    for (tool, suffix) in [("xz", "xz"), ("zstd -q", "zst"), ("gzip", "gz")] {
        sandbox.sh(&format!("{tool} -k a; symidx build a.{suffix} -o packed; cmp packed a.symidx"));
    }
    sandbox.sh("objcopy --only-keep-debug a mini; objcopy -g mini; xz mini; strip a -o stripped; objcopy --add-section .gnu_debugdata=mini.xz stripped");
    assert_eq!(chain(&sandbox.ask("stripped", &format!("{:x}", sandbox.nm("a", "twin_b")))), ["twin_b"]);
}

#[test]
fn plt_stubs_of_every_linker_and_architecture() {
    let sandbox = sources();
    sandbox.write(
        "call.c",
        "#include <stdio.h>\n#include <stdlib.h>\nint main(int n, char **v) { puts(*v); exit(n); }",
    );
    let native = [
        "gcc",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fuse-ld=mold",
        CLANG,
        "i686-linux-gnu-gcc -no-pie -fno-pic",
    ]
    .map(String::from);
    let cross = CROSS_TARGETS
        .into_iter()
        .flat_map(|target| [format!("{target}-gcc"), format!("{CLANG} --target={target}")]);
    for compiler in native.into_iter().chain(cross) {
        sandbox.sh(&format!("{compiler} call.c -o a; llvm-strip-22 a -o stripped"));
        // The source calls these two in this order, so the last two call targets are their stubs.
        let calls = sandbox.sh(r"llvm-objdump-22 -d --disassemble-symbols=main a | grep -E '\s(call[lq]?|blx?|jalr?|brasl)\s' | grep -oE '0x[0-9a-f]+( <.*)?$' | cut -d' ' -f1 | tail -n 2");
        let queries: Vec<_> = calls.lines().map(|target| format!("{:x}", hex(target) + 4)).collect();
        let stubs: Vec<_> = sandbox.lookup("stripped", &queries).iter().flat_map(chain).collect();
        assert_eq!(stubs, ["puts@plt", "exit@plt"], "{compiler}: {calls}");
    }
}

#[test]
fn arm_mapping_symbols_are_never_shown_and_the_thumb_bit_is_cleared() {
    let sandbox = sources();
    for target in ["arm-linux-gnueabihf", "aarch64-linux-gnu", "riscv64-linux-gnu"] {
        let listing = sandbox.sh(&format!("{target}-gcc -O2 one.c two.c -o a; llvm-readelf-22 -sW a"));
        let names = sandbox.sh("symidx export a --format nm");
        assert!(listing.contains(" $") && !names.contains(" $") && names.contains(" T main\n"), "{names}");
        let main = address_of(&sandbox.ask("a", "main"));
        assert!(
            main.is_multiple_of(2)
                && Functions::of(&sandbox, "a").ranges.iter().any(|&(start, _)| start == main)
        );
    }
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let sandbox = sources();
    assert_eq!(sandbox.sh_both("gcc -g one.c two.c -o a; symidx build a").1, "");
    assert!(sandbox.sh("TERM=xterm script -qec 'symidx build a' /dev/null").contains("reading DWARF"));
}
