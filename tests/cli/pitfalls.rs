//! Kinds of ELF and DWARF that have misled other symbolizers.

use crate::{LEAF_CHAIN, app};
use symidx_test_support::{Sandbox, address_of, chain, json, json_lines};

/// Links `source`, which is assembly that any machine accepts, with `.text` at 0x10000.
fn assembled(source: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("a.s", source).sh(&format!("cc -nostdlib -static -Wl,-e0,-Ttext=0x10000 {flags} a.s -o a"));
    sandbox
}

fn symbols_at(sandbox: &Sandbox, target: &str, addresses: &[u64]) -> Vec<String> {
    let queries: Vec<_> = addresses.iter().map(|address| format!("{address:x}")).collect();
    sandbox
        .lookup(target, &queries)
        .iter()
        .map(|answer| answer["symbol"].as_str().unwrap_or("-").to_owned())
        .collect()
}

#[test]
fn an_assembly_label_has_its_name_file_and_line() {
    let sandbox = assembled(".text\nentry:\n nop\ninner_label:\n nop\n nop\n.size entry, . - entry\n", "-g");
    let answer = sandbox.ask("a", "inner_label");
    assert_eq!(
        (chain(&answer), &answer["symbol"], &answer["size"]),
        (vec!["inner_label a.s:5".into()], &json!("inner_label"), &json!(null))
    );
}

#[test]
fn a_symbol_without_a_size_stops_at_the_next_or_its_sections_end() {
    let source = ".text\n.globl first, last\nfirst: .skip 0x100\n.type sized, %function\nsized: .skip 4\ninside: .skip 4\n.size sized, 8\n.skip 8\nlast: .skip 0x100\n";
    let sandbox = assembled(source, "");
    let found = symbols_at(&sandbox, "a", &[0x100ff, 0x10103, 0x10107, 0x10108, 0x1020f, 0x10210]);
    assert_eq!(found, ["first", "sized", "inside", "-", "last", "-"]);

    sandbox.sh("cc -nostdlib -shared -s a.s -o a.so");
    let first = address_of(&sandbox.ask("a.so", "first"));
    assert_eq!(symbols_at(&sandbox, "a.so", &[first, first + 1, first + 0x100]), ["first", "-", "-"]);
}

#[test]
fn a_symbol_resumes_after_one_nested_in_it() {
    let sandbox = assembled(
        ".text\nwhole: .skip 8\npart: .skip 4\n.size part, 4\n.skip 8\n.size whole, 20\n.skip 4\n",
        "",
    );
    assert_eq!(
        symbols_at(&sandbox, "a", &[0x10007, 0x10008, 0x1000c, 0x10014]),
        ["whole", "part", "whole", "-"]
    );
}

#[test]
fn aliases_have_one_winner_and_find_knows_them_all() {
    let names = ["__libc_read", "read_local", "read", "_read", "a_label"];
    for order in [names, [4, 3, 2, 1, 0].map(|position| names[position])] {
        let declare = |name: &str| match name {
            "a_label" => ".globl a_label\na_label:\n".to_owned(),
            "read_local" => format!(".type {name}, %function\n.size {name}, 4\n{name}:\n"),
            _ => format!(".globl {name}\n.type {name}, %function\n.size {name}, 4\n{name}:\n"),
        };
        let sandbox = assembled(&format!(".text\n{}.skip 4\n", order.map(declare).concat()), "");
        assert_eq!(symbols_at(&sandbox, "a", &[0x10002]), ["read"]);
        for name in names {
            let found = json_lines(&sandbox.sh(&format!("symidx find a {name} --json"))).remove(0);
            assert_eq!((address_of(&found), &found["symbol"]), (0x10000, &json!(name)));
        }
    }
}

#[test]
fn a_name_that_occurs_twice_is_ambiguous_until_its_size_is_given() {
    let sandbox = Sandbox::default();
    for size in [4, 64] {
        sandbox.write(
            &format!("{size}.s"),
            format!(".text\n.type twin, %function\ntwin: .skip {size}\n.size twin, {size}\n"),
        );
    }
    sandbox.sh("cc -nostdlib -static -Wl,-e0 4.s 64.s -o a");
    let answers = sandbox.lookup("a", &["twin+0x1", "twin+0x1/0x40", "twin+0x20"]);
    assert_eq!(
        (&answers[0]["reason"], answers[0]["candidates"].as_array().unwrap().len()),
        (&json!("ambiguous"), 2)
    );
    assert_eq!((&answers[1]["size"], &answers[2]["size"]), (&json!(64), &json!(64)));
}

#[test]
fn dropped_functions_leave_no_rows_even_over_real_code_at_0() {
    let sandbox = Sandbox::default();
    let long_body = "sink++;\n".repeat(200);
    sandbox.write(
        "a.c",
        format!(
            "volatile int sink;\nvoid dropped(void) {{\n{long_body}}}\nvoid _start(void) {{ sink = 1; }}\n"
        ),
    );
    sandbox.write("b.c", format!("extern volatile int sink;\nvoid also_dropped(void) {{\n{long_body}}}\n"));
    sandbox.write(
        "at0.ld",
        "ENTRY(_start) SECTIONS { . = 0; .text : { *(.text*) . += 0x100; } .bss : { *(.bss*) } }",
    );
    for version in [4, 5] {
        sandbox.sh(&format!("cc -O1 -gdwarf-{version} -ffunction-sections -nostdlib -static -Wl,--gc-sections,--build-id=none,-T,at0.ld b.c a.c -o a"));
        let size = sandbox.ask("a", "_start")["size"].as_u64().unwrap();
        for (address, answer) in sandbox
            .lookup("a", &(0..0x100).map(|address| format!("{address:x}")).collect::<Vec<_>>())
            .iter()
            .enumerate()
        {
            let expected: &[&str] = if (address as u64) < size { &["_start a.c:204"] } else { &[] };
            assert_eq!(chain(answer), expected, "DWARF {version} at {address:#x}");
        }
    }
}

/// DWARF that no compiler at hand writes. `f` has the 0x40 bytes at 0x10000.
fn handmade(calls: &str, line_program: &str) -> Sandbox {
    let source = format!(
        r#"
        .text
        .type f, %function
        f: .skip 0x40
        .size f, 0x40
        .macro inlined name, line, list
          .byte 3; .asciz "\name"; .byte 1, \line; .4byte \list
        .endm
        .macro row advance, line_change
          .byte 2; .uleb128 \advance; .byte 3; .sleb128 \line_change; .byte 1
        .endm
        .macro start address
          .byte 0, 9, 2; .8byte \address
        .endm
        .macro finish advance
          .byte 2, \advance, 0, 1, 1
        .endm
        .section .debug_abbrev
          .byte 1, 0x11, 1, 0x10, 0x17, 0, 0                                    /* unit: lines */
          .byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0            /* function: name, start, size */
          .byte 3, 0x1d, 1, 0x03, 0x08, 0x58, 0x0b, 0x59, 0x0b, 0x55, 0x17, 0, 0 /* call: name, file, line, ranges */
          .byte 0
        .section .debug_info
          .4byte 2f - 1f
        1: .2byte 4; .4byte 0; .byte 8
          .byte 1; .4byte 0
          .irp tombstone, 0, 1, -1, -2
            .byte 2; .asciz "dead"; .8byte \tombstone; .byte 0x40, 0
          .endr
          .byte 2; .asciz "f"; .8byte f; .byte 0x40
          {calls}
          .byte 0, 0
        2:
        .section .debug_ranges
          holed: .8byte f + 0x10, f + 0x14, f + 0x20, f + 0x24, 0, 0
          hole: .8byte f + 0x14, f + 0x20, 0, 0
          overlap: .8byte f + 0x22, f + 0x28, 0, 0
          empty: .8byte f + 0x30, f + 0x30, f + 0x38, f + 0x34, 0, 0
        .section .debug_line
          .4byte 2f - 1f
        1: .2byte 4; .4byte 4f - 3f
        3: .byte 1, 1, 1, -5, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1
          .byte 0; .asciz "f.c"; .byte 0, 0, 0, 0
        4: .irp tombstone, 0, 1, -1, -2
            start \tombstone; row 0, 998; finish 0x40
          .endr
          start f
          {line_program}
        2:
        "#
    );
    assembled(&source, "")
}

#[test]
fn calls_in_gaps_and_overlapping_or_empty_ranges_keep_their_chains() {
    let calls = "inlined holed, 10, holed; .byte 0; inlined hole, 20, hole; .byte 0
                 inlined overlap, 30, overlap; .byte 0; inlined empty, 40, empty; .byte 0";
    let sandbox = handmade(calls, "row 0, 4; finish 0x40");
    for (address, expected) in [
        ("10010", &["holed f.c:5", "f f.c:10"][..]),
        ("10014", &["hole f.c:5", "f f.c:20"]),
        ("10021", &["holed f.c:5", "f f.c:10"]),
        ("10022", &["overlap f.c:5", "f f.c:30"]),
        ("10030", &["f f.c:5"]),
        ("10036", &["f f.c:5"]),
        ("0", &[]),
        ("1", &[]),
        ("fffffffffffffffe", &[]),
        ("ffffffffffffffff", &[]),
    ] {
        assert_eq!(chain(&sandbox.ask("a", address)), expected, "{address}");
    }
}

#[test]
fn repeated_rows_line_0_and_bad_file_indexes() {
    let sandbox = handmade(
        "",
        "row 0, 4; row 0, 2; row 4, -7; .byte 4, 9; row 4, 3; .byte 4, 1; row 4, 1; finish 0x34",
    );
    let warning = sandbox.sh_both("symidx build a").1;
    assert!(warning.contains("warning: a: a file index is out of range"), "{warning}");
    let chains: Vec<_> =
        sandbox.lookup("a.symidx", &["10000", "10004", "10008", "1000c"]).iter().flat_map(chain).collect();
    assert_eq!(chains, ["f f.c:7", "f f.c:null", "f", "f f.c:4"]);
}

#[test]
fn a_huge_function_has_one_start_and_an_image_may_span_over_4_gib() {
    let source = ".text\n.type huge, %function\nhuge: nop\n.skip 0x30000\nnop\n.size huge, . - huge
                  .section .far, \"ax\"\n.type distant, %function\ndistant: nop\n.size distant, . - distant\n";
    let sandbox = assembled(source, "-g -Wl,--section-start=.far=0x500010000");
    let size = sandbox.ask("a", "huge")["size"].as_u64().unwrap();
    let end = sandbox.ask("a", &format!("{:x}", 0x10000 + size - 1));
    assert_eq!((chain(&end), &end["offset"]), (vec!["huge a.s:5".into()], &json!(size - 1)));
    assert_eq!(chain(&sandbox.ask("a", "500010000")), ["distant a.s:9"]);
    assert!(sandbox.sh("symidx build a; stat -c %s a.symidx").trim().parse::<u32>().unwrap() < 20_000);
}

#[test]
fn file_offsets_are_bounded_by_the_file_size_of_a_segment() {
    let sandbox = Sandbox::default();
    sandbox.write("a.s", ".data\nfirst: .byte 1\n.bss\nzeros: .skip 0x100000\n.text\n.type late, %function\nlate: .skip 16\n.size late, 16\n");
    sandbox.write("a.ld", "SECTIONS { . = 0x10000; .data : { *(.data) } .bss : { *(.bss) } . = 0x400000; .text : { *(.text) } }");
    sandbox.sh("cc -nostdlib -static -Wl,-e0,--build-id=none,-T,a.ld a.s -o app");
    assert_eq!(
        sandbox.ask("app --file-offset", &format!("{:x}", crate::file_offset(&sandbox, 0x400004)))["symbol"],
        "late"
    );
}

#[test]
fn plt_stubs_are_named_in_a_stripped_file() {
    let sandbox = Sandbox::default();
    sandbox
        .write(
            "a.c",
            "#include <stdio.h>\n#include <stdlib.h>\nint main(int n, char **v) { puts(*v); exit(n); }",
        )
        .sh("cc -s a.c -o a");
    let stubs = sandbox.sh("objdump -d a | sed -n 's/^\\([0-9a-f]*\\) <\\([a-z_]*@plt\\)>:/\\1 \\2/p'");
    assert!(stubs.contains("puts@plt"));
    for (address, name) in stubs.lines().map(|line| line.split_once(' ').unwrap()) {
        assert_eq!(symbols_at(&sandbox, "a", &[symidx_test_support::hex(address) + 5]), [name]);
    }
}

#[test]
fn a_file_without_a_build_id_shares_a_content_id_with_its_stripped_copy() {
    let (sandbox, leaf) = app("-Wl,--build-id=none");
    sandbox.sh("strip app -o stripped && symidx store add app");
    let (whole, stripped) =
        (sandbox.ask("app", &format!("{leaf:x}")), sandbox.ask("stripped", &format!("{leaf:x}")));
    assert_eq!((whole["build_id"].as_str().unwrap().len(), &whole["build_id"]), (40, &stripped["build_id"]));
    assert_eq!(chain(&stripped), LEAF_CHAIN);
}

#[test]
fn a_library_without_a_section_table_keeps_its_exported_names() {
    for style in ["gnu", "sysv"] {
        let (sandbox, leaf) = app(&format!("-shared -fPIC -Wl,--hash-style={style}"));
        let mut bytes = sandbox.read("app");
        // e_shoff; then e_shnum and e_shstrndx.
        [40..48, 60..64].into_iter().for_each(|field| bytes[field].fill(0));
        sandbox.write("cut", bytes).sh("symidx build cut");
        assert_eq!(symbols_at(&sandbox, "cut.symidx", &[leaf]), ["outer"]);
        assert_eq!(
            sandbox.sh("symidx export cut.symidx --format nm | cut -c20- | sort | xargs"),
            "add main outer sink table\n"
        );
    }
}
