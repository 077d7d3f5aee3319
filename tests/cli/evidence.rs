//! A name or a line is given only where the evidence picks one build and one reading.

use crate::kernel::{BASE, SLIDE, STEXT, at, kernel};
use crate::{SPLIT, app};
use symidx_builder::{Input, Options};
use symidx_test_support::{Sandbox, address_of, chain, json};

#[test]
fn a_word_is_a_name_unless_it_is_an_address_too() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "a.cc",
        "struct Pool { static void *operator new(unsigned long) { static char b[8]; return b; } };
                           extern \"C\" int face() { return !new Pool; }\nint main() { return face(); }",
    );
    sandbox.write("b.s", ".text; .globl big; .type big, %function; big: .skip 0x10000; .size big, 0x10000");
    sandbox
        .sh("cc -g -fPIE -pie -fno-exceptions a.cc -o app; cc -g -fPIE -pie -fno-exceptions a.cc b.s -o big");
    assert_eq!(address_of(&sandbox.ask("app", "face")), sandbox.nm("app", "face"));
    assert_eq!(sandbox.ask("app", "Pool::operator new(unsigned long)")["frames"][0]["line"], 1);
    assert_eq!(sandbox.ask("app", "two words")["reason"], "invalid_query");

    let both = sandbox.ask("big", "face");
    assert_eq!(
        json!([both["reason"], both["candidates"][0]["symbol"], both["candidates"][1]["symbol"]]),
        json!(["ambiguous", "face", "big"])
    );
    assert!(sandbox.sh_both("symidx lookup big face").1.contains("write 0x before an address"));
    assert_eq!(
        ["0xface", "face+0", "fade"].map(|query| sandbox.ask("big", query)["symbol"].clone()),
        ["big", "face", "big"]
    );
}

#[test]
fn an_index_that_is_named_by_its_path_is_checked_again_once_it_has_changed() {
    let (sandbox, _) = app("");
    // One is large enough for the store to remember that it has passed.
    sandbox.sh("symidx build app -o small; head -c 2400000 /dev/urandom | base32 -w 20 | awk '{ printf \"%016x T f%s\\n\", 16 * NR, $1 }' >list
                echo 0000000010000000 T main >>list; symidx build list -o large; sleep 0.05");
    for index in ["small", "large"] {
        sandbox.sh(&format!("symidx lookup {index} main; symidx lookup {index} main"));
        sandbox.sh(&format!(
            "touch -r {index} time; printf '\\377\\0\\377' | dd of={index} bs=1 seek=$(($(stat -c %s {index}) - 20)) conv=notrunc; touch -r time {index}"
        ));
        for command in ["lookup {} main", "find {} main", "decode {}", "export {} --format nm"] {
            let error = sandbox.fails(&format!("symidx {}", command.replace("{}", index)));
            assert!(error.contains(&format!("{index}: index is corrupt")), "{error}");
        }
        assert!(symidx_reader::MappedIndex::open(sandbox.path(index)).is_err());
    }
    assert_eq!(sandbox.sh("ls store/.checked | wc -l"), "1\n");
}

#[test]
fn a_debug_files_index_is_refused_for_another_program_of_the_same_size() {
    let sandbox = Sandbox::default();
    let [short, long] = ["int f(int x) { return x; }\n", "int g(int x) { return x * x + 7 * x; }\n"];
    sandbox
        .write("app.c", format!("{short}{long}int main(void) {{}}"))
        .write("other.c", format!("{long}{short}int main(void) {{}}"));
    sandbox.sh(&format!(
        "for it in app other; do cc -g -Wl,--build-id=0xabcdef $it.c -o $it; done; cp other full; strip other; {SPLIT}"
    ));
    let name_in = |file: &str, address: u64| {
        sandbox.sh("rm -rf store; symidx store add app.debug");
        sandbox.ask(file, &format!("{address:#x}"))["symbol"].clone()
    };
    assert_eq!(name_in("app", sandbox.nm("app.debug", "g")), "g");
    assert_eq!(name_in("other", sandbox.nm("full", "g")), json!(null));
}

#[test]
fn a_file_that_is_cut_while_it_is_indexed_is_an_error() {
    let (sandbox, _) = app("-static");
    let input = Input::open(sandbox.path("app")).unwrap();
    let cut = |_| drop(sandbox.sh("truncate -s 4096 app"));
    let mut options = Options::default();
    options.progress = Some(&cut);
    let error = symidx_builder::build(&input, &options).unwrap_err();
    assert!(error.to_string().ends_with("app: it changed while it was read"), "{error}");
}

#[test]
fn a_layout_is_of_no_kernel_and_no_modules_that_it_does_not_name() {
    let sandbox = kernel();
    let text = STEXT + SLIDE;
    sandbox.sh("symidx store add k");
    let (answer, warning) =
        sandbox.sh_both(&format!("symidx lookup kernel --layout _stext={text:x} {text:x}"));
    assert!(answer.contains("??") && warning.contains("does not say which kernel"), "{answer}{warning}");

    assert_eq!(at(&sandbox, &format!("k --layout _stext={text:x}"), BASE), "missing_component");
    assert_eq!(at(&sandbox, "k --layout root", BASE + 0x80000), "unmapped");

    let with = |other: &str, address: u64| {
        at(&sandbox, &format!("k --layout {other}={address:x} --layout _stext={text:x}"), text)
    };
    assert_eq!(with("vfs_read", text + 0x30), "start vmlinux.s:1 [vmlinux]");
    assert_eq!(with("vfs_read", text + 0x40), "build_id_mismatch");
}

#[test]
fn an_earlier_boot_moves_the_names_and_drops_the_modules_of_a_later_one() {
    let sandbox = kernel();
    let earlier = STEXT + 0x400000;
    sandbox.write("last_boot_info", format!("{earlier:x}\t[kernel]\n{:x}\tfs_b\n", BASE + 0x5000));
    sandbox.sh(&format!("sed -i '1i {:x} T _text' root/proc/kallsyms", STEXT + SLIDE));
    let layout = "--layout root --layout last_boot_info";
    assert_eq!(at(&sandbox, &format!("kernel {layout}"), earlier + 0x34), "vfs_read [vmlinux]");
    assert_eq!(at(&sandbox, &format!("k {layout}"), BASE + 0x5000), "b_work b.s:1 [fs_b]");
    assert_eq!(at(&sandbox, &format!("k {layout}"), BASE), "unmapped");
}

#[test]
fn a_lone_module_says_itself_where_its_exit_code_is() {
    let sandbox = kernel();
    sandbox.sh("sed 's/test SMP/test SMP mod_unload /' v.s >with.s; cp v.s without.s; grep -v modinfo v.s >unknown.s
                for it in with without unknown; do
                  echo '.section .text.late, \"ax\"; .balign 16; .type late, %function; late: .skip 32; .size late, 32' >>$it.s
                  mkdir $it; cc -g -r -nostdlib $it.s -o $it/vendor.ko
                done");
    let found = ["with", "without", "unknown"].map(|it| {
        let answer = sandbox
            .ask(&format!("{it}/vendor.ko --layout '[vendor]={BASE:x}'"), &format!("{:x}", BASE + 0x24));
        answer["symbol"].as_str().or(answer["reason"].as_str()).unwrap().to_owned()
    });
    assert_eq!(found, ["v_exit", "late", "missing_component"]);
}

#[test]
fn builds_that_share_a_release_are_ambiguous() {
    let sandbox = kernel();
    sandbox.write("layout", format!("OSRELEASE=9.9.9-test\n_stext={STEXT:x}\n[vendor]={BASE:x}"));
    sandbox
        .sh("mkdir again; ld -r --build-id=0xdddddddd b.o -o again/vendor.ko; symidx store add k vendor.ko");
    assert_eq!(at(&sandbox, "kernel --layout layout", BASE), "v_work v.s:1 [vendor]");
    sandbox.sh("symidx store add again/vendor.ko");
    assert_eq!(at(&sandbox, "kernel --layout layout", BASE), "ambiguous");
    // As release 1.1 left a store.
    sandbox.sh("rm -r store/release/*/modules/vendor/*/ store/release/*/v1.listed; symidx store gc");
    assert_eq!(at(&sandbox, "kernel --layout layout", BASE), "ambiguous");

    sandbox.sh(
        "ld -e0 -T k.ld --build-id=0x22222222 vmlinux.o -o again/vmlinux; symidx store add again/vmlinux",
    );
    let (answer, warning) = sandbox.sh_both(&format!("symidx lookup kernel --layout layout {STEXT:x}"));
    assert!(answer.contains("ambiguous") && warning.contains("build-id:11111111"), "{answer}{warning}");
}

#[test]
fn a_call_without_a_file_is_in_its_callers() {
    let (sandbox, leaf) = app("");
    sandbox.sh(r"cc -O2 -g -dA -S app.c -o whole.s; sed -E 's/(0x58|88)(\s+(#|\/\/) \(?DW_AT_call_file)/0x5a\2/' whole.s >app.s
                 ! cmp -s whole.s app.s; cc app.s -o app");
    assert_eq!(chain(&sandbox.ask("app", &format!("{leaf:#x}"))), crate::LEAF_CHAIN);
}

#[test]
fn a_later_version_of_dwarf_is_unsupported_and_not_malformed() {
    let (sandbox, _) = app("");
    sandbox
        .sh(r"objcopy --dump-section .debug_info=info app; printf '\6' | dd of=info bs=1 seek=4 conv=notrunc
                 objcopy --update-section .debug_info=info app");
    assert!(sandbox.fails("symidx build app").contains("DWARF 6 is not supported"));
}

#[test]
fn only_the_files_that_answers_are_in_are_warned_of() {
    let sandbox = Sandbox::default();
    sandbox
        .write("a.c", "#include <unistd.h>\nint main(void) { close(1); pause(); }")
        .write("b.c", "void bare(void) {}");
    sandbox.sh("cc -shared b.c -o libb.so; cc -g a.c -Wl,--no-as-needed $PWD/libb.so -o app");
    let warnings = |command: &str| {
        sandbox
            .sh_both(&format!(
                "rm -f up; mkfifo up; ./app >up & trap 'kill $!' EXIT; cat up; symidx {command}"
            ))
            .1
    };
    assert_eq!(
        warnings("lookup pid:$! main")
            + &warnings("find pid:$! main")
            + &warnings("decode pid:$! <<<' main+0x4 (app)'"),
        ""
    );
    assert_eq!(warnings("lookup pid:$! bare main bare").matches("libb.so: no debug info").count(), 1);
    assert_eq!(warnings("lookup --quiet pid:$! bare"), "");
}

#[test]
fn an_alias_in_assembly_or_over_a_weak_function_is_no_twin() {
    let sandbox = Sandbox::default();
    let names =
        ["one", "two"].map(|name| format!(".globl {name}; .type {name}, %function; {name}:\n")).concat();
    sandbox.write("a.s", format!("{names}nop\n.size one, .-one; .size two, .-two; .section .note.GNU-stack"));
    sandbox.write("weak.c", "__attribute__((weak)) int stub(void) { return 38; }\n__attribute__((weak)) int call(void) { return 38; }");
    sandbox.write(
        "main.c",
        "int main(int n) { return n * 9; }\nint call(int) __attribute__((alias(\"main\")));",
    );
    let text = sandbox.sh("cc -O2 -g a.s weak.c main.c -o app; symidx lookup app one two main call");
    assert!(text.contains("main.c:1") && !text.contains("folded"), "{text}");
}
