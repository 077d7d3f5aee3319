//! Input past a stated limit is refused at once. Each command runs under caps that
//! would kill it if it took all that the input asks for.

use crate::{CAPS, app};
use symidx_test_support::{Sandbox, json_lines};

/// `start`, then 16 GiB of zeros, in 16 MB of gzip.
fn write_bomb(sandbox: &Sandbox, start: &[u8]) {
    sandbox.write("start", start).sh("gzip start; head -c 16M /dev/zero | gzip >zeros.gz");
    sandbox.write("bomb", [sandbox.read("start.gz"), sandbox.read("zeros.gz").repeat(1024)].concat());
}

#[test]
fn a_compressed_file_may_not_expand_without_end() {
    let (sandbox, _) = app("");
    write_bomb(&sandbox, &sandbox.read("app"));
    for command in ["build bomb -o out", "lookup bomb 0"] {
        let error = sandbox.fails(&format!("{CAPS} symidx {command}"));
        assert!(error.contains("bomb: too large: ") && error.contains("256 MiB plus 200 times"), "{error}");
    }
    let error = sandbox.fails("ulimit -d 2500000 -t 20; symidx pprof bomb -o out");
    assert!(error.contains("bomb: too large: a profile has at most 1 GiB"), "{error}");
    assert!(!sandbox.path("out").exists());

    // Within the limit, the same zeros are harmless.
    sandbox.sh(&format!("cat start.gz zeros.gz zeros.gz >padded; {CAPS} symidx build padded -o out"));
}

#[test]
fn a_section_may_not_claim_to_expand_without_end() {
    let (sandbox, _) = app("-gz=zlib");
    let offset = sandbox.sh("objdump -h app | awk '$2 == \".debug_info\" { print $6 }'");
    let size_at = symidx_test_support::hex(&offset) as usize + 8;
    for claim in [300 << 20, 9 << 30, u64::MAX] {
        let mut bytes = sandbox.read("app");
        bytes[size_at..][..8].copy_from_slice(&claim.to_ne_bytes());
        let error = sandbox.write("bomb", bytes).fails(&format!("{CAPS} symidx build bomb"));
        let refusal =
            format!("bomb: too large: section .debug_info claims to expand to {claim} bytes: the limit");
        assert!(error.contains(&refusal), "{error}");
    }
}

/// Assembles `deep`, whose function `f` has `depth` entries of one DWARF tag, each inside the last.
fn nest(tag: u8, depth: usize) -> Sandbox {
    let sandbox = Sandbox::default();
    let source = format!(
        r#".text; .globl f; .type f, %function; f: nop; .size f, . - f
        .section .debug_abbrev
        .byte 1, 0x11, 1, 0, 0
        .byte 2, 0x2e, 1, 3, 8, 0x11, 1, 0x12, 0xb, 0, 0
        .byte 3, {tag}, 1, 3, 8, 0x11, 1, 0x12, 0xb, 0, 0, 0
        .section .debug_info
        .long 2f - 1f; 1: .short 4; .long 0; .byte 8, 1
        .byte 2; .asciz "f"; .quad f; .byte 1
        .rept {depth}; .byte 3; .asciz "g"; .quad f; .byte 1; .endr
        .skip {depth} + 2; 2:
        "#
    );
    sandbox.write("deep.s", source).sh("cc -nostdlib -static -Wl,-ef deep.s -o deep");
    sandbox
}

#[test]
fn calls_may_be_inlined_to_the_stated_depth_and_no_further() {
    const INLINED_CALL: u8 = 0x1d;
    const BLOCK: u8 = 0x0b;
    let frames = |sandbox: Sandbox| {
        let answer = json_lines(&sandbox.sh(&format!("{CAPS} symidx lookup deep f+0 --json"))).remove(0);
        answer["frames"].as_array().unwrap().len()
    };
    assert_eq!(frames(nest(INLINED_CALL, 4095)), 4096);
    assert_eq!(frames(nest(BLOCK, 200_000)), 1);
    for depth in [4096, 200_000] {
        let error = nest(INLINED_CALL, depth).fails(&format!("{CAPS} symidx build deep"));
        assert!(error.contains("deep: too large: calls are inlined over 4096 deep"), "{error}");
    }
}

/// A line longer than the cap on memory.
const LONG_LINE: &str = "head -c 1100M /dev/zero";

#[test]
fn a_long_query_is_refused_and_the_next_is_answered() {
    let (sandbox, leaf) = app("");
    for command in ["lookup app", "addr2line -e app", "llvm-symbolizer --obj app"] {
        let (answers, warnings) =
            sandbox.sh_both(&format!("{{ {LONG_LINE}; echo; echo {leaf:#x}; }} | ({CAPS} symidx {command})"));
        assert!(answers.len() < 1000 && answers.contains("app.c:4"), "{command}: {answers}");
        // A drop-in's warning would land in its caller's report.
        let has_warned = warnings.contains("standard input: a line is over 1 MiB");
        assert_eq!(has_warned, command.starts_with("lookup"), "{command}: {warnings}");
    }
}

#[test]
fn a_long_line_of_a_trace_passes_through() {
    let (sandbox, _) = app("");
    let line = "head -c 80M /dev/zero";
    sandbox.sh(&format!("{line} | ({CAPS} ulimit -d 60000; symidx decode app) | cmp - <({line})"));
}

#[test]
fn a_layout_may_not_be_endless_or_claim_to_be() {
    let (sandbox, _) = app("");
    let error = sandbox.fails(&format!("{CAPS} symidx lookup app 0 --layout /dev/zero"));
    assert!(error.contains("/dev/zero: too large: a layout has at most 256 MiB"), "{error}");

    // The release, a string of 2^40 bytes; then no release, ID or `_stext`, and as many modules.
    for before in [&[1][..], &[0, 0, 0, 1]] {
        let bytes = [b"\x89SYMSNP\n\x01\0\0\0", before, &[253], &(1u64 << 40).to_le_bytes()].concat();
        let error =
            sandbox.write("claim", bytes).fails(&format!("{CAPS} symidx lookup app 0 --layout claim"));
        assert!(error.contains("claim: malformed snapshot"), "{error}");
    }
}

/// Little-endian numbers, each with its size, after `start`.
fn packed(start: &[u8], numbers: &[(u64, usize)]) -> Vec<u8> {
    let numbers = numbers.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size));
    start.iter().copied().chain(numbers).collect()
}

#[test]
fn a_dump_may_be_of_any_size_and_its_vmcoreinfo_may_not() {
    let (sandbox, _) = app("");
    let dump = |size: u64| {
        let header = [(4, 8), (0, 8), (64, 8), (0, 8), (0, 6), (56, 2), (1, 8)];
        let segment =
            [(4, 8), (120, 8), (0, 8), (0, 8), (24 + size, 8), (0, 8), (0, 8), (11, 4), (size, 4), (0, 4)];
        let start = packed(&packed(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0", &header), &segment);
        [&start[..], b"VMCOREINFO\0\0OSRELEASE=6\nKERNELOFFSET=0\n"].concat()
    };
    let lookup = format!("truncate -s 1T dump; {CAPS} symidx lookup app 0 --layout dump");
    sandbox.write("dump", dump(1 << 20)).sh(&lookup);
    let error = sandbox.write("dump", dump(1 << 30)).fails(&lookup);
    assert!(error.contains("dump: too large: a dump has at most 64 MiB of notes"), "{error}");
    let error = sandbox.write("dump", dump(2 << 20)).fails(&lookup);
    assert!(error.contains("dump: too large: a dump's VMCOREINFO has at most 1 MiB"), "{error}");

    // A flattened dump without a single write.
    let flattened = packed(b"makedumpfile\0\0\0\0", &[(1 << 56, 8), (1 << 56, 8)]);
    assert!(sandbox.write("dump", flattened).fails(&lookup).contains("dump: cut short or damaged"));
    let error = sandbox.fails("head -c 1M dump | gzip >dump.gz; symidx lookup app 0 --layout dump.gz");
    assert!(error.contains("dump.gz: it is compressed"), "{error}");
}

#[test]
fn a_compressed_record_of_perf_s_may_not_expand_without_end() {
    // A zstd frame, whose every block of 4 bytes repeats one byte for 128 KiB: 2 GB in all.
    let frame = [&b"\x28\xb5\x2f\xfd\0\x38"[..], &b"\x02\0\x10\x09".repeat(16_000)].concat();
    let event =
        [(16, 8), (64, 6), (72, 2), (1, 4), (64, 4), (0, 8), (1, 8), (7, 8), (0, 8), (0, 8), (0, 8), (0, 8)];
    let start = packed(&packed(b"PERFILE2", &event), &[(81, 6), (8 + frame.len() as u64, 2)]);
    let sandbox = Sandbox::default();
    sandbox.write("bomb", [start, frame].concat());
    for command in ["profile bomb -o out.svg", "lookup kernel 0 --layout bomb"] {
        let error = sandbox.fails(&format!("{CAPS} symidx {command}"));
        assert!(error.contains("bomb: too large: a compressed record expands to at most 64 MiB"), "{error}");
    }
    assert!(!sandbox.path("out.svg").exists());
}

#[test]
fn what_the_drop_ins_read_themselves_has_limits_too() {
    let (sandbox, leaf) = app("-gz=zlib");
    let error = sandbox.fails(&format!("truncate -s 8G flags; {CAPS} symidx addr2line @flags"));
    assert!(error.contains("flags: too large: response files have at most 16 MiB"), "{error}");

    let context = format!(
        "truncate -s 8G app.c; {CAPS} symidx llvm-symbolizer --obj app --print-source-context-lines 40"
    );
    assert!(sandbox.sh(&format!("{context} {leaf:#x} --no-inlines | cut -c -80")).contains("sink = x;"));
}

#[test]
fn a_file_of_headers_may_not_be_endless() {
    let settings =
        "mkdir server; export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_HEADERS_FILE=/dev/zero;";
    let output = Sandbox::default().run(&format!("{settings} {CAPS} symidx store fetch abcd"));
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains("/dev/zero: larger than 1048576 bytes"), "{error}");
}

/// An x86-64 core with `segments` segments, of which the first holds `notes` and claims `notes_size` bytes.
fn core(segments: u64, notes: &[u8], notes_size: u64) -> Vec<u8> {
    let header = [
        (0, 8),
        (4, 2),
        (62, 2),
        (1, 4),
        (0, 8),
        (128, 8),
        (64, 8),
        (0, 4),
        (64, 2),
        (56, 2),
        (0xffff, 2),
        (64, 2),
        (1, 2),
        (0, 2),
    ];
    let section = [(0, 8), (0, 8), (0, 8), (0, 8), (0, 8), (0, 4), (segments, 4), (0, 8), (0, 8)];
    let segment = [(4, 4), (0, 4), (184, 8), (0, 8), (0, 8), (notes_size, 8), (0, 8), (4, 8)];
    [&packed(b"\x7fELF\x02\x01\x01\0", &[&header[..], &section, &segment].concat()), notes].concat()
}

#[test]
fn a_core_may_be_of_any_size_and_its_lists_may_not() {
    let sandbox = Sandbox::default();
    let note = |kind, size| [&packed(b"", &[(5, 4), (size, 4), (kind, 4)])[..], b"CORE\0\0\0\0"].concat();
    let threads = [note(1, 336), vec![0; 336]].concat().repeat((1 << 17) + 1);
    for (core, refusal) in [
        (core(1 << 31, &[], 0), "a core has at most 1048576 segments"),
        (core(1, &note(0, 0).repeat(1 << 21), 1 << 36), "a core has at most 2097152 notes"),
        (core(1, &threads, 1 << 36), "a core has at most 131072 threads"),
        (core(1, &note(0x4649_4c45, 1 << 31), 1 << 36), "a core's list of files has at most 64 MiB"),
    ] {
        sandbox.write("core", core).sh("truncate -s 100G core");
        let error = sandbox.fails(&format!("{CAPS} symidx stack core"));
        assert!(error.contains(&format!("core: too large: {refusal}")), "{error}");
    }
}

#[test]
fn xz_may_not_claim_a_dictionary_of_any_size() {
    let sandbox = Sandbox::default();
    // The headers of a stream and of its first block, whose dictionary has 4 GiB.
    sandbox.write("bomb", hex::decode("fd377a585a0000016922de360200210128000000e6a011b301000061").unwrap());
    for command in ["stack", "profile", "build"] {
        let error = sandbox.fails(&format!("{CAPS} symidx {command} bomb"));
        assert!(error.contains("bomb: ") && error.contains("memory limit"), "{command}: {error}");
    }
}

#[test]
fn a_recording_may_not_expand_without_end_or_be_one_line() {
    let sandbox = Sandbox::default();
    write_bomb(&sandbox, b"app;main 1\n");
    for recording in ["bomb", "<(echo 'app;main 1'; yes | tr -d '\\n')"] {
        let error = sandbox.fails(&format!("{CAPS} symidx profile {recording}"));
        assert!(error.contains("1 MiB"), "{error}");
    }
}

#[test]
fn a_crash_s_text_may_be_endless_and_its_list_of_mappings_may_not() {
    let (sandbox, _) = app("");
    let error = sandbox.fails(&format!("{CAPS} symidx decode --maps /dev/zero"));
    assert!(error.contains("/dev/zero: too large: a list of mappings has at most 256 MiB"), "{error}");
    // Five times what is judged at once.
    let frames =
        "awk 'BEGIN { for (i = 1; i <= 500000; i++) printf \"    #%d 0x%x  (/gone/app+0x%x)\\n\", i, i, i }'";
    assert_eq!(sandbox.sh(&format!("{CAPS} {frames} | symidx decode | wc -l")).trim(), "500000");
}

#[test]
fn a_tarball_of_source_may_not_expand_without_end() {
    let (sandbox, _) = app("");
    sandbox.sh("truncate -s 7G a.c; { tar -c a.c || true; } | head -c 512 >header");
    write_bomb(&sandbox, &sandbox.read("header"));
    let error = sandbox.fails(&format!("{CAPS} symidx lookup app main --source bomb"));
    assert!(error.contains("bomb") && error.contains("200 times"), "{error}");
}

#[test]
fn a_file_with_too_many_sections_gets_no_index_embedded() {
    let sandbox = Sandbox::default();
    let sections = String::from_iter((0..65_280).map(|it| format!(".section .s{it}; .byte 0\n")));
    sandbox
        .write("a.s", sections + ".text; .globl _start; _start: nop\n")
        .sh("cc -g -nostdlib -static a.s -o app; cp app copy");
    let error = sandbox.fails(&format!("{CAPS} symidx embed app"));
    assert!(error.contains("app: too large: it has over 65,278 sections"), "{error}");
    sandbox.sh("cmp app copy");
}
