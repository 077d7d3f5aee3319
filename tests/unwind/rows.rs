//! The rows of x86-64 files, in each of their exported forms.

use crate::common::{assert_rows_equal_readelf, parse_rows, sandbox};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use symidx_test_support::{Sandbox, hex, json, json_lines};

const LINK_RULES: &str = "cc -nostdlib -static rules.s -o rules";

/// The flat table's row for `address`, found as `spec/unwind.md` says: three offsets, three kinds and the flags.
fn flat_row(table: &[u8], address: u64) -> ([i32; 3], [u8; 4]) {
    let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
    assert_eq!((&table[..12], word(table, 12)), (&b"SYMIDXUW\x01\0\x3e\0"[..], 24));
    let rows: Vec<_> = table[24..].chunks(24).collect();
    assert_eq!(rows.len(), word(table, 16) as usize);
    let start = |row: &[u8]| u64::from_le_bytes(row[..8].try_into().unwrap());
    let found = (0..word(table, 20)).rev().fold(0, |found, step| {
        let key = found | 1 << step;
        if rows.get(key).is_some_and(|row: &&[u8]| start(row) <= address) { key } else { found }
    });
    ([8, 12, 16].map(|at| word(rows[found], at) as i32), rows[found][20..].try_into().unwrap())
}

fn flat_table(sandbox: &Sandbox, target: &str) -> Vec<u8> {
    sandbox.sh(&format!("symidx export {target} --format unwind --binary >table"));
    sandbox.read("table")
}

#[test]
fn rows_equal_readelf() {
    let sandbox = sandbox();
    for flags in
        ["-O2 -fomit-frame-pointer", "-O0 -no-pie", "-O2 -static", "-O2 -shared -fPIC -fcf-protection"]
    {
        sandbox.sh(&format!("cc {flags} sampler.c -o program && symidx build --unwind program -o index"));
        assert_rows_equal_readelf(&sandbox, "index", "program");
    }
    sandbox.sh(LINK_RULES);
    assert_rows_equal_readelf(&sandbox, "rules", "rules");
}

#[test]
fn debug_frame_is_read_from_the_debug_file_and_eh_frame_from_the_executable() {
    let sandbox = sandbox();
    sandbox.sh("cc -O2 -g -fno-asynchronous-unwind-tables sorter.c -o whole
         readelf -SW whole | grep -F .debug_frame
         objcopy --only-keep-debug --compress-debug-sections whole debug && strip whole -o stripped
         symidx build --unwind stripped --debug-file debug -o index");
    let (all, _) = assert_rows_equal_readelf(&sandbox, "index", "whole");
    assert!(assert_rows_equal_readelf(&sandbox, "stripped", "stripped").0 < all);
    assert!(sandbox.sh_both("symidx build --unwind debug").1.contains("from .debug_frame alone"));

    sandbox.sh("cc -O2 -g sorter.c -o plain && objcopy --only-keep-debug plain plain.debug");
    assert!(sandbox.fails("symidx build --unwind plain.debug").contains("index the executable"));
    assert!(!sandbox.path("plain.debug.symidx").exists());
}

#[test]
fn functions_that_the_linker_dropped_have_no_rows() {
    let sandbox = Sandbox::default();
    sandbox
        .write("a.c", "int unused(int x) { return x + 1; } int main(void) { return 0; }")
        .sh("cc -g -fno-asynchronous-unwind-tables -ffunction-sections -Wl,--gc-sections a.c -o program
         readelf --debug-dump=frames program | grep 'pc=0*\\.\\.'");
    let rows = parse_rows(&sandbox.sh("symidx export program --format unwind"));
    assert!(rows[0].0 >= sandbox.nm("program", "_init"));
    assert!(rows.iter().any(|row| row.0 == sandbox.nm("program", "main")));
}

#[test]
fn a_file_without_symbols_or_sections_still_has_rows() {
    let sandbox = sandbox();
    sandbox.sh("cc -O2 -static -Wl,--eh-frame-hdr sorter.c -o program && strip program");
    assert!(
        sandbox
            .sh_both("symidx build --unwind program -o index && symidx verify index")
            .1
            .contains("no symbols")
    );
    assert_rows_equal_readelf(&sandbox, "index", "program");

    let mut bytes = sandbox.read("program");
    bytes[0x28..0x30].fill(0); // e_shoff
    bytes[0x3c..0x40].fill(0); // e_shnum and e_shstrndx
    sandbox.write("bare", bytes);
    assert_rows_equal_readelf(&sandbox, "bare", "program");
}

#[test]
fn an_object_file_has_rows_by_section() {
    let sandbox = sandbox();
    sandbox.sh("cc -c rules.s && cc -O2 -ffunction-sections -c sorter.c");
    assert_rows_equal_readelf(&sandbox, "rules.o", "rules.o");
    let rows = parse_rows(&sandbox.sh("symidx export sorter.o --format unwind --section .text.compare"));
    let size = hex(&sandbox.sh("nm -S sorter.o | awk '$4 == \"compare\" { print $2 }'"));
    assert_eq!((rows[0].0, rows.last().unwrap().1), (0, size));
    assert!(sandbox.fails("symidx export sorter.o --format unwind --section .none").contains("--section"));
}

#[test]
fn what_cannot_be_expressed_is_marked() {
    let sandbox = sandbox();
    sandbox.sh(&format!("{LINK_RULES} -Wa,--defsym,BROKEN=1"));
    let (text, warning) = sandbox.sh_both("symidx export rules --format unwind --json");
    let (rows, table) = (json_lines(&text), flat_table(&sandbox, "rules"));
    let row =
        |label| rows.iter().find(|row| row["start"] == format!("{:#x}", sandbox.nm("rules", label))).unwrap();
    let flat = |label| flat_row(&table, sandbox.nm("rules", label));

    assert_eq!((&row("_start")["outermost"], flat("_start").1[0]), (&json!(true), 2));
    assert_eq!(row("in_register")["ra"], json!({"kind": "register", "register": "rdi", "offset": 0}));
    assert_eq!(row("value")["fp"], json!({"kind": "cfa", "offset": -24}));
    assert_eq!(row("own_stack")["sp"], json!({"kind": "register", "register": "r8", "offset": 0}));
    assert_eq!(
        row("indirect")["cfa"],
        json!({"kind": "at_register", "register": "rsp", "offset": 40, "addend": 8})
    );
    assert_eq!(flat("indirect"), ([40, -8, 0], [5, 2, 1, 8]));
    for (label, part) in
        [("product", "cfa"), ("lost_fp", "fp"), ("lost_ra", "ra"), ("huge", "cfa"), ("broken", "cfa")]
    {
        assert_eq!(row(label)[part], json!({"kind": "unsupported"}), "{label}");
    }
    for label in ["in_register", "value", "own_stack", "product", "lost_ra", "huge", "broken"] {
        assert_eq!(flat(label), ([0; 3], [1, 0, 0, 0]), "{label}");
    }
    assert_eq!((flat("lost_fp").1, flat("sound").1, flat("gap").1), ([3, 2, 0, 0], [3, 2, 1, 0], [0; 4]));
    assert!(warning.contains(&format!("{:#x}", sandbox.nm("rules", "broken"))), "{warning}");
}

#[test]
fn the_flat_table_agrees_with_the_text_at_every_address() {
    let sandbox = sandbox();
    sandbox.sh("cc -O2 -fcf-protection=none -Wl,-z,lazy sorter.c -o program");
    let (rows, table) =
        (parse_rows(&sandbox.sh("symidx export program --format unwind")), flat_table(&sandbox, "program"));
    let mut stub_bytes = 0;
    for address in (0..rows.last().unwrap().1 + 16).chain([u64::MAX]) {
        let ([cfa, ra, fp], [cfa_kind, _, fp_kind, _]) = flat_row(&table, address);
        let fp = if fp_kind == 2 { format!("c{fp:+}") } else { "u".into() };
        let spelled = match cfa_kind {
            0 => None,
            2 => Some("rsp+8 u u".into()),
            _ => Some(format!("{}{cfa:+} c{ra:+} {fp}", ["rsp", "rbp"][usize::from(cfa_kind) - 3])),
        };
        let mut expected = rows.iter().find(|row| (row.0..row.1).contains(&address)).map(|row| row.2.clone());
        if expected.as_deref() == Some("exp c-8 u") {
            // A stub's push ends at its eleventh byte.
            expected = Some(format!("rsp+{} c-8 u", if address % 16 < 11 { 8 } else { 16 }));
            stub_bytes += 1;
        }
        assert_eq!(spelled, expected, "{address:x}");
    }
    assert!(stub_bytes >= 32);
}

#[test]
fn a_process_has_the_rows_of_its_files_at_their_run_time_addresses() {
    let sandbox = sandbox();
    sandbox.sh("cc -O2 -g -pie -fPIE sorter.c shapes.c -Wl,-z,muldefs -o program");
    let own = parse_rows(&sandbox.sh("symidx export program --format unwind"));
    let mut child = sandbox.command("exec ./program spin").stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let pid = child.id();
    let output = sandbox.run(&format!(
        "rm program; cat /proc/{pid}/maps >maps
         symidx export pid:{pid} --format unwind >all
         symidx export pid:{pid} --format unwind --module program >one
         symidx export pid:{pid} --format types --type port_t >types"
    ));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(output.status.success(), "{output:?}");

    let [maps, all, one, types] =
        ["maps", "all", "one", "types"].map(|name| sandbox.sh(&format!("cat {name}")));
    let range =
        |line: &str| line.split(' ').next().unwrap().split_once('-').map(|(a, b)| hex(a)..hex(b)).unwrap();
    let bias = range(maps.lines().find(|line| line.contains("/program")).unwrap()).start;
    let moved: Vec<_> =
        own.into_iter().map(|(start, end, rules)| (start + bias, end + bias, rules)).collect();
    assert_eq!(parse_rows(&one), moved);
    let all = parse_rows(&all);
    for line in
        maps.lines().filter(|line| line.contains("r-xp") && (line.contains('/') || line.contains("[vdso]")))
    {
        assert!(all.iter().any(|row| range(line).contains(&row.0)), "{line}");
    }
    assert_eq!(json_lines(&types)[0]["types"][0]["size"], 2);
}
