//! Layouts as other tools write them, and as other architectures have them.

use crate::kernel::{BASE, SLIDE, STEXT, at, function, kernel, summary};
use symidx_test_support::{Sandbox, address_of, json_lines};

const TEXT: u64 = STEXT + SLIDE;
const VFS_READ: &str = "vfs_read vmlinux.s:3 [vmlinux]";
const A_WORK: &str = "a_work a.s:1 [net_a]";

const EM_386: u16 = 3;
const EM_PPC64: u16 = 21;
const EM_S390: u16 = 22;
const EM_X86_64: u16 = 62;
const EM_AARCH64: u16 = 183;

/// Names and sections mean the same on every machine, so this machine's assembler can stand in for another's.
fn set_machine(sandbox: &Sandbox, file: &str, machine: u16) {
    let mut elf = sandbox.read(file);
    elf[18..20].copy_from_slice(&machine.to_ne_bytes());
    sandbox.write(file, elf);
}

/// The bundle `k` of a kernel with no banner that claims to be for `machine`, and of its module `m`.
///
/// The image has `start` at `stext`, and then the functions `more`. Each of the module's `sections` has a
/// function that is named after it, as `m_exit_text` is, or else, like `.plt`, one byte that is not code.
fn foreign(machine: u16, stext: u64, more: &[&str], sections: &[&str]) -> Sandbox {
    let sandbox = Sandbox::default();
    let functions: String = ["start"].iter().chain(more).map(|name| function(".text", name)).collect();
    let marks = ".section .init.text, \"ax\"; nop\n.section __param, \"a\"; .byte 0\n";
    let section = |name: &&str| match *name {
        ".plt" => ".section .stand_in, \"a\"; .byte 0\n".to_owned(),
        name => function(name, &format!("m{}", name.replace('.', "_"))),
    };
    let module: String = sections.iter().map(section).collect();
    let order =
        sections.iter().map(|name| format!("{name} 0 : {{ *({}) }}", name.replace(".plt", ".stand_in")));
    sandbox
        .write("k.s", functions + marks)
        .write("m.s", module + ".section .gnu.linkonce.this_module, \"aw\"; .byte 0\n");
    sandbox.write("m.ld", format!("SECTIONS {{ {} }}", order.collect::<Vec<_>>().join(" ")));
    sandbox.write(
        "k.ld",
        format!("SECTIONS {{ . = {stext:#x}; .text : {{ _text = .; _stext = .; *(.text) }} }}"),
    );
    sandbox
        .sh("mkdir tree; cc -c k.s m.s; ld -e0 -T k.ld k.o -o tree/vmlinux; ld -r -T m.ld m.o -o tree/m.ko");
    for file in ["tree/vmlinux", "tree/m.ko"] {
        set_machine(&sandbox, file, machine);
    }
    sandbox.sh("symidx build-kernel tree -o k");
    sandbox
}

/// The answers at each 0x20 bytes of the module, when its line of `/proc/modules` has `base` and `uses`.
fn from_base<const N: usize>(sandbox: &Sandbox, base: u64, uses: &str) -> [String; N] {
    sandbox.write("modules", format!("m 4096 {uses} - Live {base:#x}\n"));
    std::array::from_fn(|step| {
        at(sandbox, "k --layout _stext=0x100000 --layout modules", base + 0x20 * step as u64)
    })
}

#[test]
fn code_that_follows_the_loaders_stubs_is_a_miss() {
    let arm64 = foreign(EM_AARCH64, STEXT, &[], &[".text", ".plt", ".exit.text"]);
    assert_eq!(from_base(&arm64, BASE, "0"), ["m_text [m]", "missing_component", "missing_component"]);

    // ppc64 keeps its init code with the rest.
    let ppc64 = foreign(EM_PPC64, STEXT, &[], &[".text", ".init.text", ".exit.text", ".stubs", ".text.cold"]);
    assert_eq!(
        from_base(&ppc64, BASE, "0"),
        ["m_text [m]", "m_init_text [m]", "m_exit_text [m]", "missing_component", "missing_component"]
    );
}

#[test]
fn s390s_modules_need_more_than_a_base() {
    const BASE: u64 = 0x3ff_8000_0000;
    let sandbox = foreign(EM_S390, 0x10_0000, &[], &[".text", ".exit.text"]);
    assert_eq!(from_base(&sandbox, BASE, "0"), ["missing_component"; 2]);
    // perf gives the address of `.text` instead.
    assert_eq!(from_base(&sandbox, BASE + 0x870, "0"), ["m_text [m]", "m_exit_text [m]"]);

    // kallsyms shows where each section is, unless it is of another build of the module.
    sandbox.write("modules", format!("m 4096 0 - Live {BASE:#x}\n"));
    for (name, expected) in [("m_exit_text", "m_exit_text [m]"), ("other", "missing_component")] {
        let list =
            format!("00100000 T _stext\n{:x} t m_text\t[m]\n{:x} t {name}\t[m]\n", BASE + 0x40, BASE + 0x60);
        assert_eq!(
            at(sandbox.write("list", list), "k --layout list --layout modules", BASE + 0x64),
            expected
        );
    }
}

#[test]
fn a_kernel_that_never_unloads_puts_exit_code_with_init_code() {
    let sections = [".text", ".exit.text", ".text.cold"];
    let with = foreign(EM_X86_64, STEXT, &["load_module", "module_refcount"], &sections);
    assert_eq!(from_base(&with, BASE, "0"), ["m_text [m]", "m_exit_text [m]", "m_text_cold [m]"]);
    // Either the image or `/proc/modules` may show it.
    let without = foreign(EM_X86_64, STEXT, &["load_module"], &sections);
    let silent = foreign(EM_X86_64, STEXT, &[], &sections);
    for answers in [from_base(&without, BASE, "0"), from_base(&silent, BASE, "-")] {
        assert_eq!(answers, ["m_text [m]", "m_text_cold [m]", "unmapped"]);
    }
}

#[test]
fn a_kernel_may_be_at_a_low_address() {
    let sandbox = foreign(EM_S390, 0x10_0000, &["next"], &[".text"]);
    sandbox.write("boot_info", "3ffe0100000\t[kernel]\n");
    sandbox.write("root/proc/kallsyms", "0000000000304000 T _stext\n0000000000304020 T next\n");
    sandbox.sh("symidx snapshot --root root --relative --all-names -o relative");
    for (layout, stext) in [
        ("_stext=0x100000", 0x10_0000),
        ("next=0x304020", 0x30_4000),
        ("boot_info", 0x3ff_e010_0000),
        ("relative", 0),
    ] {
        assert_eq!(at(&sandbox, &format!("k --layout {layout}"), stext + 0x24), "next [vmlinux]", "{layout}");
    }
}

#[test]
fn a_32_bit_kernels_addresses_wrap_around() {
    let sandbox = foreign(EM_386, 0xc100_0000, &[], &[".text"]);
    // The image moved down by 16 MiB, and the module lies 16 MiB below that.
    sandbox.write(
        "log",
        "Kernel Offset: 0xff000000 from 0xc1000000\nx 1.0: module_text_offsets: m text_offset=0xff000000\n",
    );
    sandbox.write("boot_info", "c0000000\t[kernel]\nbf000000\tm\n");
    for arguments in ["k --layout log", "k --layout boot_info"] {
        for (flag, address, expected) in [
            ("", 0xc000_0004, "start [vmlinux]"),
            ("", 0xffff_ffff_c000_0004, "start [vmlinux]"),
            ("", 0xbf00_0004, "m_text [m]"),
            ("--relative", 0xff00_0004, "m_text [m]"),
            ("", 0x7f_c000_0004, "unmapped"),
        ] {
            assert_eq!(
                at(&sandbox, &format!("{arguments} {flag}"), address),
                expected,
                "{arguments} {address:x}"
            );
        }
        assert_eq!(address_of(&sandbox.ask(arguments, "start")), 0xc000_0000);
    }
}

/// Texts that each give the slide, with their names.
fn sources_of_the_slide() -> [(&'static str, String); 7] {
    let list = format!("{TEXT:x} T _stext\n{:x} T vfs_read\n", TEXT + 0x30);
    let offset = format!("Kernel Offset: {SLIDE:#x} from {STEXT:#x}");
    [
        ("livepatch", format!("{list}{:x} u vfs_read\t[fix]\n{BASE:x} t patched\t[fix]\n", TEXT + 0x30)),
        (
            "trace-cmd",
            format!(
                "\t[Section 19 @ 3871: \"kallsyms\", flags 0x1, 99 bytes]\n\t[Kallsyms, 512 bytes]\n{list}"
            ),
        ),
        (
            "vmcoreinfo",
            format!(
                "OSRELEASE=9.9.9-test\nPAGESIZE=4096\nSYMBOL(_stext)={TEXT:x}\nSYMBOL(mem_section)=ffff888000000000\nKERNELOFFSET={SLIDE:x}\nCRASHTIME=1700000000\n"
            ),
        ),
        (
            "dmesg.json",
            format!("{{\n \"dmesg\": [\n  {{\n   \"pri\": 0,\n   \"msg\": \"{offset}\"\n  }}\n ]\n}}\n"),
        ),
        ("journal.json", format!("{{\"MESSAGE\":\"hello\"}}\n{{\"MESSAGE\":\"{offset}\"}}\n")),
        ("loongarch", format!("[ 1.0] hello\n[ 1.0] Kernel relocated by {SLIDE:#x}\n")),
        (
            "perf",
            format!(
                "swapper 0 0.000000: PERF_RECORD_MMAP -1/0: [{TEXT:#x}(0x1000) @ {TEXT:#x}]: x [kernel.kallsyms]_text\n\
             swapper 0 0.000000: PERF_RECORD_MMAP2 -1/0: [{BASE:#x}(0x2000) @ 0 <aaaaaaaa>]: r-xp /lib/modules/9/net-a.ko.xz\n"
            ),
        ),
    ]
}

#[test]
fn other_tools_output_is_a_layout() {
    let sandbox = kernel();
    for (name, text) in sources_of_the_slide() {
        assert_eq!(
            at(sandbox.write(name, text), &format!("k --layout {name}"), TEXT + 0x34),
            VFS_READ,
            "{name}"
        );
    }
    assert_eq!(at(&sandbox, "k --layout perf", BASE), A_WORK);

    // Some say which build they are of.
    sandbox
        .sh("sed -i s/9.9.9/1.0.0/ vmcoreinfo; sed -i s/aaaaaaaa/abababab/ perf; head -n 5 dmesg.json >cut");
    assert_eq!(at(&sandbox, "k --layout vmcoreinfo", TEXT), "build_id_mismatch");
    assert_eq!(at(&sandbox, "k --layout perf", BASE), "build_id_mismatch");
    assert!(sandbox.fails("symidx lookup k 0 --layout cut").contains("cut: malformed JSON log"));
}

#[test]
fn a_pasted_layout_is_read_or_refused_with_the_cause() {
    let sandbox = kernel();
    sandbox.write("mail", format!("> Kernel\u{a0}Offset:\u{a0}{SLIDE:#x} from {STEXT:#x}\n"));
    assert_eq!(at(&sandbox, "k --layout mail", TEXT + 0x34), VFS_READ);
    sandbox.sh("(echo '```'; symidx snapshot --root root) >fenced; : >empty");
    assert!(sandbox.fails("symidx lookup k 0 --layout fenced").contains("other text comes before"));
    assert!(sandbox.fails("symidx lookup k 0 --layout empty").contains("empty: it is empty"));
}

#[test]
fn every_text_may_be_saved_in_any_encoding_and_with_any_line_ends() {
    let sandbox = kernel();
    let mut texts = sources_of_the_slide().to_vec();
    texts.push(("snapshot", sandbox.sh("symidx snapshot --root root | sed 's/,/,\\n/g'")));
    for name in
        ["proc/kallsyms", "proc/modules", "proc/sys/kernel/osrelease", "sys/module/net_a/sections/.text"]
    {
        texts.push((name, sandbox.sh(&format!("cat root/{name}"))));
    }
    let expected =
        sandbox.sh("symidx snapshot --root root --all-names; symidx build root/proc/kallsyms -o list");

    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (encode, line_end) in encodings.into_iter().zip(["\r", "\r\n", "\n"]) {
        for (name, text) in &texts {
            sandbox
                .write(&format!("root/{name}"), encode(&format!("\u{feff}{}", text.replace('\n', line_end))));
            if !name.contains('/') {
                assert_eq!(at(&sandbox, &format!("k --layout root/{name}"), TEXT + 0x34), VFS_READ, "{name}");
            }
        }
        assert_eq!(at(&sandbox, "k --layout root/proc/modules", BASE), A_WORK);
        assert_eq!(sandbox.sh("symidx snapshot --root root --all-names"), expected);
        sandbox.sh("symidx build root/proc/kallsyms -o - | cmp - list");
    }
}

#[test]
fn only_a_relative_snapshot_without_modules_is_the_same_in_every_boot() {
    let sandbox = kernel();
    let snapshots = || {
        ["--with-modules", "", "--no-modules --all-names", "--all-names --binary"].map(|flags| {
            let output = sandbox.run(&format!("symidx snapshot --root root --relative {flags}"));
            assert!(output.status.success());
            output.stdout
        })
    };
    // A per-CPU symbol stays where it is, like the modules.
    sandbox.sh("sed -i '1i 0000000000000008 D cpu_number' root/proc/kallsyms");
    let first = snapshots();
    sandbox.sh(&format!("sed -i 's/^{:x}/ffffffffa44/' root/proc/kallsyms", TEXT >> 20));
    let second = snapshots();
    assert!(first[0] != second[0] && first[1..] == second[1..]);

    sandbox.write("hidden", &first[1]);
    assert_eq!(at(&sandbox, "k --layout hidden", 0x34), VFS_READ);
    assert_eq!(summary(&sandbox.ask("k --layout hidden", "a_work+0x4 [net_a]")), A_WORK);
}

#[test]
fn the_assemblers_and_linkers_own_symbols_are_not_names() {
    let labels =
        ["\"__kvm_nvhe_$x\"", "\"__pi_$d.1\"", "__pi_.L0", "\"e843419@0613_0000ea39_124\"", "__pi_memset"];
    let sandbox = Sandbox::default();
    let code: String = labels.iter().map(|label| format!("{label}: nop\n")).collect();
    sandbox.write("a.s", code).sh("cc -c a.s");
    set_machine(&sandbox, "a.o", EM_AARCH64);
    let found = json_lines(&sandbox.sh("symidx find a.o '*' --json"));
    let mut names: Vec<_> = found.iter().map(|symbol| symbol["symbol"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["__pi_memset", "e843419@0613_0000ea39_124"]);
}
