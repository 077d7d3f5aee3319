//! Bundles, layouts and snapshots, on a miniature kernel. The system tests boot real ones.

use symidx_symbolizer::{Indexed, Store};
use symidx_test_support::{Sandbox, Value, address_of, chain, json, json_lines};

pub const STEXT: u64 = 0xffff_ffff_8100_0000;
pub const SLIDE: u64 = 0x1e00_0000;
pub const BASE: u64 = 0xffff_ffff_c000_0000;

/// A function of 0x20 bytes, on one line.
pub fn function(section: &str, name: &str) -> String {
    format!(
        ".section {section}, \"ax\"; .balign 16; .type {name}, %function; {name}: nop; .skip 0x20 - (. - {name}); .size {name}, 0x20\n"
    )
}

fn module(name: &str) -> String {
    let code = [(".text", "work"), (".init.text", "init"), (".exit.text", "exit")]
        .map(|(section, role)| function(section, &format!("{name}_{role}")));
    format!(
        "{}.section .gnu.linkonce.this_module, \"aw\"; .byte 0\n.section .modinfo, \"a\"; .asciz \"vermagic=9.9.9-test SMP\"\n",
        code.concat()
    )
}

fn note(id: u8) -> Vec<u8> {
    [&4u32.to_ne_bytes()[..], &4u32.to_ne_bytes(), &3u32.to_ne_bytes(), b"GNU\0", &[id; 4]].concat()
}

/// A kernel with build ID 11111111 and the modules `net-a` (aaaaaaaa) and `fs_b` (bbbbbbbb), bundled as
/// `k`; and in `root`, its `proc` and `sys` with `net_a` and the out-of-tree `vendor` loaded.
pub fn kernel() -> Sandbox {
    let sandbox = Sandbox::default();
    let padded =
        ".text; .type __pfx_vfs_read, %function; __pfx_vfs_read: .skip 16; .size __pfx_vfs_read, 16\n";
    let data = ".section __param, \"a\"; linux_banner: .asciz \"Linux version 9.9.9-test (x)\"\n.section .data..percpu, \"aw\"; .skip 8; cpu_number: .skip 8\n";
    let code = [
        function(".text", "start"),
        padded.into(),
        function(".text", "vfs_read"),
        ".skip 0x10\n".into(),
        function(".text", "vfs_write"),
    ];
    sandbox.write("vmlinux.s", format!("{}{}{data}", code.concat(), function(".init.text", "start_kernel")));
    sandbox.write("k.ld", format!("SECTIONS {{ .data..percpu 0 : {{ *(.data..percpu) }} . = {STEXT:#x}; .text : {{ _text = .; _stext = .; *(.text) }} .init.text : {{ *(.init.text) }} __param : {{ *(__param) }} .notes : {{ *(.note*) }} }}"));
    sandbox.write("a.s", module("a")).write("b.s", module("b")).write("v.s", module("v"));
    sandbox.sh("mkdir -p tree/drivers; cc -g -c vmlinux.s a.s b.s v.s; ld -e0 -T k.ld --build-id=0x11111111 vmlinux.o -o tree/vmlinux
                ld -r --build-id=0xaaaaaaaa a.o -o tree/drivers/net-a.ko; ld -r --build-id=0xbbbbbbbb b.o -o tree/fs_b.ko; ld -r --build-id=0xcccccccc v.o -o vendor.ko
                symidx build-kernel tree -o k");
    let text = STEXT + SLIDE;
    let (vendor, bpf) = (BASE + 0x10000, BASE + 0x20000);
    sandbox.write("root/proc/kallsyms", format!(
        "{text:x} T _stext\n{text:x} T start\n{:x} T vfs_read\n{:x} T vfs_write\n{:x} T _etext\n{BASE:x} t a_work\t[net_a]\n{vendor:x} t v_work\t[vendor]\n{bpf:x} t bpf_prog_1_f\t[bpf]\n",
        text + 0x30, text + 0x60, text + 0x80
    ));
    sandbox.write(
        "root/proc/modules",
        format!("vendor 8192 0 - Live {vendor:#x} (OE)\nnet_a 8192 0 - Live {BASE:#x}\n"),
    );
    sandbox
        .write("root/proc/sys/kernel/osrelease", "9.9.9-test\n")
        .write("root/sys/kernel/notes", note(0x11));
    for (name, id, base) in [("net_a", 0xaa, BASE), ("vendor", 0xcc, vendor)] {
        sandbox.write(&format!("root/sys/module/{name}/notes/.note.gnu.build-id"), note(id));
        sandbox.write(&format!("root/sys/module/{name}/sections/.text"), format!("{base:#x}\n"));
    }
    // The init code was freed, and `vendor` now lies where it was.
    sandbox.write("root/sys/module/net_a/sections/.init.text", format!("{vendor:#x}\n"));
    sandbox
}

pub fn summary(answer: &Value) -> String {
    match answer["reason"].as_str() {
        Some(reason) => reason.to_owned(),
        None => format!("{} [{}]", chain(answer).join(", "), answer["module"].as_str().unwrap()),
    }
}

pub fn at(sandbox: &Sandbox, arguments: &str, address: u64) -> String {
    summary(&sandbox.ask(arguments, &format!("{address:x}")))
}

#[test]
fn a_modules_sections_do_not_overlap() {
    let sandbox = kernel();
    assert_eq!(at(&sandbox, "k --module net-a", 4), "a_work a.s:1 [net_a]");
    assert_eq!(at(&sandbox, "k --module net_a --section .init.text", 4), "a_init a.s:2 [net_a]");
    assert_eq!(at(&sandbox, "k --module net_a", 0x20), "unknown_address");
    assert_eq!(at(&sandbox, "k --module absent", 0), "missing_symbols");
    assert_eq!(at(&sandbox, "vendor.ko --section .exit.text", 0), "v_exit v.s:3 [vendor]");
    let named = sandbox.ask("k", "b_exit+0x4/0x20 [fs-b]");
    assert_eq!(
        (address_of(&named), &named["section"], summary(&named)),
        (4, &json!(".exit.text"), "b_exit b.s:3 [fs_b]".into())
    );
}

#[test]
fn the_kernels_size_of_a_symbol_is_accepted_and_padding_keeps_its_name() {
    let sandbox = kernel();
    for query in ["vfs_read+0x4/0x20", "vfs_read+0x4/0x30"] {
        assert_eq!(address_of(&sandbox.ask("k", query)), STEXT + 0x34);
    }
    assert_eq!(address_of(&sandbox.ask("k", "start+0x0/0x20")), STEXT);
    assert_eq!(address_of(&sandbox.ask("k", "__pfx_vfs_read")), STEXT + 0x20);
    assert_eq!(sandbox.ask("k", &format!("{:x}", STEXT + 0x2f))["symbol"], "__pfx_vfs_read");
}

#[test]
fn a_symbol_list_or_log_of_another_kernel_names_nothing() {
    let sandbox = kernel();
    let (text, vfs_read) = (STEXT + SLIDE, STEXT + SLIDE + 0x30);
    let report = |release: &str| format!("CPU: 0 PID: 1 Comm: sh Not tainted {release} #1\n");
    let offset = format!("Kernel Offset: {SLIDE:#x} from 0xffffffff81000000\n");
    sandbox.write("list", format!("{text:x} T _stext\n{vfs_read:x} T vfs_write\n"));
    sandbox.write("other", report("1.0") + &offset + &report("9.9.9-test"));
    sandbox.write("own", report("9.9.9-test") + &offset + &report("1.0"));
    for layout in ["list", "other"] {
        assert_eq!(at(&sandbox, &format!("k --layout {layout}"), vfs_read), "build_id_mismatch", "{layout}");
    }
    // The log says which bundle of the store is meant.
    sandbox.sh("symidx store add k");
    assert_eq!(sandbox.ask("kernel --layout own", &format!("{vfs_read:x}"))["symbol"], "vfs_read");
}

#[test]
fn no_build_replaces_an_elf_file() {
    let sandbox = kernel();
    let before = sandbox.read("tree/vmlinux");
    for command in ["build-kernel tree", "build vendor.ko"] {
        let error = sandbox.fails(&format!("symidx {command} -o tree/vmlinux"));
        assert!(error.contains("tree/vmlinux: the output would replace an ELF file"), "{error}");
    }
    assert!(sandbox.read("tree/vmlinux") == before);
    sandbox.sh("symidx build-kernel tree -o - | cmp - k; test ! -e ./-");
}

#[test]
fn the_install_step_takes_flags_without_a_destination() {
    let script = "INSTALL_MOD_PATH=stage $REPO/packaging/install-kernel-bundle tree --keep-going";
    kernel().sh(&format!("{script}; cmp k stage/usr/lib/symidx/buildid/11111111/v1.symidx"));
}

#[test]
fn every_source_of_the_slide_places_the_image() {
    let sandbox = kernel();
    let text = STEXT + SLIDE;
    sandbox.write("oops", format!("[ 1.5] flags=0x10\r\n[ 1.6] Kernel Offset: {SLIDE:#x} from 0xffffffff81000000 (relocation range: x)\r\n"));
    sandbox
        .write("boot_info", format!("{text:x}\t[kernel]\nsomething new\n{BASE:x}\tnet_a\n"))
        .write("early_info", format!("{SLIDE:x}\t[kernel]\n"));
    sandbox.write("delta", "text delta:\t-2097152\ndata delta:\t-2097152\n");
    sandbox.sh("symidx snapshot --root root -o json && symidx snapshot --root root --binary -o binary");
    for layout in [
        "json",
        "root",
        "binary",
        "oops",
        "boot_info",
        "early_info",
        "root/proc/kallsyms",
        &format!("vfs_write={:x}", text + 0x60),
    ] {
        let arguments = format!("k --layout {layout}");
        assert_eq!(at(&sandbox, &arguments, text + 0x34), "vfs_read vmlinux.s:3 [vmlinux]", "{layout}");
        assert_eq!(at(&sandbox, &arguments, STEXT + 0x34), "unmapped");
        assert_eq!(at(&sandbox, &arguments, 8), "cpu_number [vmlinux]");
        assert_eq!(at(&sandbox, &format!("{arguments} --relative"), 0x34), "vfs_read vmlinux.s:3 [vmlinux]");
        assert_eq!(address_of(&sandbox.ask(&arguments, "vfs_read")), text + 0x30);
    }
    assert_eq!(at(&sandbox, "k --layout boot_info", BASE), "a_work a.s:1 [net_a]");
    assert_eq!(
        at(&sandbox, "k --layout json --layout delta", text + 0x200034),
        "vfs_read vmlinux.s:3 [vmlinux]"
    );
    assert_eq!(at(&sandbox, "k --layout json --layout delta", BASE), "missing_component");
}

#[test]
fn a_slide_is_never_assumed() {
    let sandbox = kernel();
    let arguments = format!("k --layout '[fs-b]={BASE:x}'");
    assert_eq!(at(&sandbox, &arguments, STEXT), "missing_component");
    assert_eq!(at(&sandbox, &arguments, BASE + 0x24), "b_exit b.s:3 [fs_b]");
    assert_eq!(at(&sandbox, &format!("k --layout vfs_read={:x}", STEXT + 0x31), STEXT), "build_id_mismatch");
    assert!(sandbox.fails("symidx lookup k --layout a.s 0").contains("a.s: no line in it gives"));
}

#[test]
fn a_snapshot_is_private_and_names_what_no_index_holds() {
    let sandbox = kernel();
    assert_eq!(sandbox.sh("umask 0; echo old >s; symidx snapshot --root root -o s; stat -c %a s"), "600\n");
    assert_eq!(
        sandbox.sh("umask 0; symidx snapshot --root root >redirected; stat -c %a redirected"),
        "600\n"
    );
    let names: Vec<_> = json_lines(&sandbox.sh("cat s"))[0]["names"]
        .as_array()
        .unwrap()
        .iter()
        .map(|names| names["module"].clone())
        .collect();
    assert_eq!(names, ["vendor", "bpf"]);
    assert_eq!(at(&sandbox, "k --layout s", BASE + 0x20010), "bpf_prog_1_f [bpf]");
    assert_eq!(at(&sandbox, "k --layout s", BASE + 0x10004), "v_work [vendor]");
    sandbox.sh("symidx store add vendor.ko");
    assert_eq!(at(&sandbox, "k --layout s", BASE + 0x10004), "v_work v.s:1 [vendor]");
}

#[test]
fn a_relative_snapshot_holds_no_absolute_address() {
    let sandbox = kernel();
    let snapshot = sandbox.sh("symidx snapshot --root root --relative --with-modules --all-names | tee s");
    assert!(!snapshot.contains("ffffffff") && !snapshot.contains(&format!("{SLIDE:x}")), "{snapshot}");
    assert_eq!(at(&sandbox, "k --layout s", 0x34), "vfs_read vmlinux.s:3 [vmlinux]");
    assert_eq!(at(&sandbox, "k --layout s", BASE - STEXT - SLIDE), "a_work a.s:1 [net_a]");
    // With no bundle in the store, the snapshot's own names answer.
    assert_eq!(at(&sandbox, "kernel --layout s", 0x34), "vfs_read [vmlinux]");
}

#[test]
fn saved_kallsyms_is_of_the_running_kernel_only_if_its_bundle_fits() {
    use symidx_kernel::{Layout, select};
    let sandbox = kernel();
    sandbox.sh("sed '/vfs_write/s/60 T/70 T/' root/proc/kallsyms >other; ! cmp -s other root/proc/kallsyms");
    let bundle = symidx_model::Indexed::open(sandbox.path("k")).unwrap();
    let release = |file: &str, found: Result<_, _>| {
        let mut layout = Layout::default();
        layout.read_source(&sandbox.path(file)).unwrap();
        select::or_running(Some(layout), &sandbox.path("root"), |_| found).release
    };
    assert_eq!(release("root/proc/kallsyms", Ok(bundle.clone())).unwrap(), "9.9.9-test");
    assert_eq!(release("other", Ok(bundle)), None);
    assert_eq!(
        release("root/proc/kallsyms", Err(symidx_model::Reason::MissingSymbols.because("none"))),
        None
    );

    let (answer, warning) =
        sandbox.sh_both("symidx lookup --json kernel --layout root/proc/kallsyms vfs_read");
    assert!(answer.contains(r#""build_id":null,"symbol":"vfs_read""#), "{answer}");
    assert!(warning.contains("names only: the layout does not say which kernel"), "{warning}");
}

#[test]
fn decode_says_when_kallsyms_stands_in_for_the_bundle() {
    let sandbox = kernel();
    for (layout, advice) in [("root/proc/kallsyms", "give a TARGET"), ("root", "symidx store add")] {
        let (_, warning) =
            sandbox.sh_both(&format!("echo ' vfs_read+0x5' | symidx decode --layout {layout}"));
        assert!(warning.contains(advice), "{warning}");
    }
}

#[test]
fn a_layout_varies_with_time() {
    let sandbox = kernel();
    let load = |time: &str, name: &str| {
        format!(
            " insmod-7 [000] ..... {time}: module_text_offsets: {name} text_offset=0xffffffffff000000 text_size=64 init_offset=0x9000000 init_size=32\n"
        )
    };
    sandbox.write(
        "trace",
        [
            load("10.5", "net_a"),
            " rmmod-8 [000] ..... 20.0: module_free: net_a\n".into(),
            load("30.000001", "fs_b"),
        ]
        .concat(),
    );
    sandbox.sh("echo _stext=ffffffff9f000000 >slide");
    for (time, expected) in [
        ("--time 5", "unmapped"),
        ("--time 11", "a_work a.s:1 [net_a]"),
        ("--time 25", "unmapped"),
        ("--time 31", "b_work b.s:1 [fs_b]"),
        ("", "b_work b.s:1 [fs_b]"),
    ] {
        assert_eq!(
            at(&sandbox, &format!("k --layout trace --layout slide {time}"), 0xffff_ffff_9e00_0000),
            expected,
            "{time}"
        );
        // With no slide, the events' own offsets are the addresses.
        assert_eq!(
            at(&sandbox, &format!("k --layout trace {time}"), 0xffff_ffff_ff00_0000),
            expected,
            "{time}"
        );
    }
    assert_eq!(at(&sandbox, "k --layout trace --time 11", 0x9000000), "a_init a.s:2 [net_a]");
}

#[test]
fn another_build_is_a_mismatch_and_never_a_name() {
    let sandbox = kernel();
    sandbox
        .write("root/sys/module/net_a/notes/.note.gnu.build-id", note(0xab))
        .sh("symidx store add k; symidx snapshot --root root -o s");
    assert_eq!(at(&sandbox, "k --layout s", BASE), "build_id_mismatch");
    assert_eq!(summary(&sandbox.ask("k --layout s", "a_work+0x0 [net_a]")), "build_id_mismatch");
    assert_eq!(at(&sandbox, "kernel --layout s", STEXT + SLIDE), "start vmlinux.s:1 [vmlinux]");

    sandbox.write("root/sys/kernel/notes", note(0x12)).sh("symidx snapshot --root root --all-names -o s");
    assert_eq!(at(&sandbox, "k --layout s", STEXT + SLIDE), "build_id_mismatch");
    assert_eq!(summary(&sandbox.ask("k --layout s", "vfs_read")), "build_id_mismatch");
}

#[test]
fn hidden_addresses_and_bad_snapshots_are_refused() {
    let sandbox = kernel();
    sandbox.sh("symidx snapshot --root root --binary -o binary; head -c 40 binary >cut; symidx snapshot --root root | sed 's/\"version\":1/\"version\":2/' >newer
                sed -i 's/^[0-9a-f]*/0000000000000000/' root/proc/kallsyms");
    for command in
        ["snapshot --root root -o s", "build root/proc/kallsyms", "lookup k 0 --layout root/proc/kallsyms"]
    {
        assert!(sandbox.fails(&format!("symidx {command}")).contains("kptr_restrict"));
    }
    assert!(!sandbox.path("s").exists());
    assert!(
        sandbox.fails("symidx lookup k 0 --layout cut").contains("cut: malformed snapshot: it is truncated")
    );
    assert!(sandbox.fails("symidx lookup k 0 --layout newer").contains("newer: snapshot has version 2"));
}

#[test]
fn a_stored_bundle_is_found_from_a_modules_build_id() {
    let sandbox = kernel();
    assert_eq!(sandbox.sh("symidx store add k >/dev/null; cat store/release/9.9.9-test/v1.bundle store/buildid/bbbbbbbb/v1.bundle"), "11111111\n11111111\n");
    assert_eq!(at(&sandbox, "build-id:bbbbbbbb", 0), "b_work b.s:1 [fs_b]");
    let fetched = sandbox.sh("SYMIDX_STORE=other SYMIDX_URLS=file://$PWD/store symidx lookup --json build-id:aaaaaaaa 0; test -f other/buildid/11111111/v1.symidx");
    assert_eq!(summary(&json_lines(&fetched)[0]), "a_work a.s:1 [net_a]");
}

#[test]
fn inserting_a_module_files_its_whole_bundle() {
    let sandbox = kernel();
    let [image, module] = ["11111111", "aaaaaaaa"].map(|hex| hex.parse().unwrap());
    let indexed = Indexed::open(sandbox.path("k")).unwrap().sibling_with_id(&module).unwrap();
    let store = Store::new([sandbox.path("store")]);
    assert_eq!(store.insert(indexed).unwrap().indexed.name(), "net_a");
    assert!(store.gc(Default::default()).unwrap().removed.is_empty());
    assert!(store.find(&image).is_some() && store.find(&module).is_some());
}

#[test]
fn signed_compressed_and_stripped_modules_make_the_same_bundle() {
    let sandbox = kernel();
    sandbox.sh("cd tree; printf 'signature~Module signature appended~\\n' >>fs_b.ko; gzip fs_b.ko
                mkdir -p usr/lib/debug; objcopy --only-keep-debug drivers/net-a.ko usr/lib/debug/net-a.ko.debug; strip -g drivers/net-a.ko
                symidx build-kernel . -j3 -o ../again");
    for (module, expected) in [("net_a", "a_exit a.s:3 [net_a]"), ("fs_b", "b_exit b.s:3 [fs_b]")] {
        assert_eq!(at(&sandbox, &format!("again --module {module} --section .exit.text"), 0), expected);
    }
    assert_eq!(
        json_lines(&sandbox.sh("symidx info again --json"))[0]["objects"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn a_bad_module_fails_the_build_unless_told_to_keep_going() {
    let sandbox = kernel();
    let mut unknown_relocation = sandbox.read("vendor.ko");
    let table = sandbox
        .sh("readelf -rW vendor.ko | sed -n \"s/.*'.rela.debug_line' at offset \\(0x[0-9a-f]*\\).*/\\1/p\"");
    unknown_relocation[symidx_test_support::hex(&table) as usize + 8] = 0xee;
    let other_release = String::from_utf8_lossy(&sandbox.read("v.s")).replace("9.9.9", "1.0.0");
    sandbox.write("other.s", other_release).sh("cc -g -c other.s");
    for (bytes, cause) in [
        (sandbox.read("vendor.ko")[..500].to_vec(), "truncated"),
        (unknown_relocation, "relocation type"),
        (sandbox.read("other.o"), "a module for kernel 1.0.0"),
    ] {
        sandbox.write("tree/bad.ko", bytes);
        assert!(
            sandbox.fails("symidx build-kernel tree -o out").contains(&format!("tree/bad.ko: {cause}")),
            "{cause}"
        );
        assert!(!sandbox.path("out").exists());
        assert!(
            sandbox
                .sh_both("symidx build-kernel tree --keep-going -o kept && cmp kept k")
                .1
                .contains("left out tree/bad.ko")
        );
    }
    assert!(sandbox.fails("symidx build-kernel root").contains("root: no vmlinux"));
}

#[test]
fn symbol_lists_give_names_alone() {
    let sandbox = kernel();
    sandbox.sh("nm -n tree/vmlinux >System.map; symidx build System.map -o map; symidx build root/proc/kallsyms -o live");
    assert_eq!(at(&sandbox, "map", STEXT + 0x34), "vfs_read [vmlinux]");
    assert_eq!(
        at(&sandbox, &format!("map --layout _stext={:x}", STEXT + SLIDE), STEXT + SLIDE),
        "start [vmlinux]"
    );
    assert_eq!(at(&sandbox, "live", BASE + 4), "a_work [net_a]");
    assert_eq!(at(&sandbox, "live", STEXT + SLIDE + 0x1000), "unknown_address");
    sandbox.write(
        "placeholder",
        "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n",
    );
    assert!(sandbox.fails("symidx build placeholder").contains("linux-image-VERSION-dbg"));
}

#[test]
fn decode_asks_for_a_layout_for_kernel_addresses_but_not_for_stack_garbage() {
    let sandbox = kernel();
    let warnings = |address: &str| {
        sandbox.sh_both(&format!("printf 'dd\\n\\t{address} [unknown] ([unknown])\\n' | symidx decode k")).1
    };
    assert!(warnings("ffffffff9f000034").contains("slide is unknown"));
    assert!(warnings("cfca200000003070").contains("nothing was decoded"));
}

#[test]
fn a_packaged_bundle_has_no_file_for_each_module() {
    let sandbox = kernel();
    let files = "find store -type f | sort | xargs";
    let packaged = "store/buildid/11111111/v1.symidx store/packaged/11111111 store/release/9.9.9-test/v1.bundle store/release/9.9.9-test/v1.listed\n";
    assert_eq!(
        sandbox.sh(&format!("symidx store add --packaged k >&2; symidx store gc >&2; {files}")),
        packaged
    );
    for (target, name) in [("build-id:aaaaaaaa", "a_work"), ("tree/fs_b.ko", "b_work")] {
        assert_eq!(sandbox.ask(target, name)["frames"][0]["function"], name);
    }
    assert_eq!(sandbox.sh(files), packaged);
    // For a server, it gets them after all.
    assert!(sandbox.sh(&format!("symidx store add k >&2; {files}")).contains("aaaaaaaa/v1.bundle"));
    assert_eq!(sandbox.sh(&format!("symidx store gc --max-size 0 >&2; {files}")), "\n");
}
