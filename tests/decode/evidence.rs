//! Instruction or return address, and this build or another. Line 32 is a call, and line 33 follows it.

use crate::fixture::{Kernel, LAYOUT, OFFSET_LINE, SLIDE, TEXT, header};
use symidx_test_support::{chain, json, json_lines};

const CALL: &str = "« (fs/calls.c:32)»";
const OWN: &str = "« (fs/calls.c:33)»";

#[test]
fn each_machine_s_labels_tell_the_instruction() {
    let kernel = Kernel::new();
    let (frame, address) = (kernel.call().frame(), format!("{:x}", kernel.call().address()));
    for log in [
        format!(
            "BUG: KFENCE: use-after-free read in {frame}{OWN}\n\nUse-after-free read at 0x11223344:\n {frame}{OWN}\n {frame}{CALL}"
        ),
        format!("[ 2.1] NIP [{address}] {frame}{OWN}\n[ 2.1]     LR = {frame}{CALL}"),
        format!(
            "[ 2.1] epc : {frame}{OWN}\n[ 2.1] Call Trace:\n[ 2.1] [<{address}>] {frame}{OWN}\n[<{address}>] {frame}{CALL}"
        ),
        format!("[ 2.1] epc   : {address} {frame}{OWN}\n[ 2.1] ra    : {address} {frame}{CALL}"),
        format!("Krnl PSW : 0704c00180000000 {address} ({frame}{OWN})"),
        format!("[ 2.1] EIP is at {frame}{OWN}"),
        format!("[ 2.1] NMI backtrace for cpu 1 skipped: idling at {frame}{OWN}"),
    ] {
        kernel.check("k.symidx", &log);
    }
}

#[test]
fn stacks_in_other_tools_spellings_are_return_addresses() {
    let kernel = Kernel::new();
    let (call, address) = (kernel.call(), format!("{:x}", kernel.call().address()));
    let (place, stext) = (format!("caller+{:#x}", call.offset), TEXT + SLIDE);
    let named = |line| format!("« ({place} at fs/calls.c:{line})»");
    for prefix in ["", "[ 2.0] "] {
        kernel.check(
            "k.symidx",
            &format!(
                "{prefix}Call Trace:\n{prefix} <TASK>\n{prefix} 0x{address}{}\n{OFFSET_LINE}",
                named(32)
            ),
        );
    }
    kernel.check("k.symidx", &format!(" #5 [ffffc90000013d90] caller at {address}{CALL}\n{OFFSET_LINE}"));
    kernel.check("k.symidx", &format!(" #5 [ffffc90000013d90] {place} at {address}{CALL}"));
    kernel.check("k.symidx", &format!(" 0x{address}{}\n{OFFSET_LINE}", named(32)));
    kernel.check(
        LAYOUT,
        &format!("nc-157 [000] 52.3: kernel_stack:         <stack trace >\n=> caller ({address}){CALL}"),
    );
    kernel.check(
        "k.symidx",
        &format!(
            "mount-167 [000] 65.4: kmalloc:   ({place}{CALL}) call_site={place}{CALL} ptr=0xffff8e6345005000"
        ),
    );
    kernel.check(LAYOUT, &format!("  backtrace:\n    [<000000004f1ab2c3>] {}{CALL}", call.frame()));
    kernel.check("k.symidx", &format!(
        "swapper 0 [000] 0.000000: PERF_RECORD_MMAP -1/0: [{stext:#x}(0x1000000) @ {stext:#x}]: x [kernel.kallsyms]_text\n\
         sh 185 [000] 83.556122:    2004008 cpu-clock:\n\t{address}{} [unknown] ([kernel.kallsyms])\n", named(33)
    ));
}

#[test]
fn a_frame_at_the_next_function_s_start_is_the_call_before_it() {
    let kernel = Kernel::new();
    kernel.write("last.c", "void leaf(void);\n#line 7 \"/src/linux/last.c\"\nvoid dies(void) {\nleaf();\n__builtin_unreachable(); }\nvoid next(void) {}");
    kernel.build("last", "6.1.0-last", "last.c -fno-toplevel-reorder");
    let [dies, next] = ["dies", "next"].map(|name| kernel.nm("last/vmlinux", name));
    let size = kernel.ask("last.symidx", "next")["size"].as_u64().unwrap();
    let (frame, call) = (format!("next+0x0/{size:#x}"), format!("« (dies+{:#x} at last.c:8)»", next - dies));
    let log = format!(
        "BUG: x\nlr : {frame}{call}\n {frame}{call}\n [<{:x}>] {frame}{call}\ninitcall {frame}« (last.c:10)» returned\n ? {frame}« (last.c:10)»",
        next + SLIDE
    );
    kernel.check("last.symidx", &log);
    kernel.check(&format!("last.symidx --layout _stext={:x}", TEXT + SLIDE), &log);
}

#[test]
fn an_unknown_form_gets_both_lines_where_they_differ() {
    let kernel = Kernel::new();
    let (call, frame) = (kernel.call(), kernel.call().frame());
    let both = "« (ambiguous: fs/calls.c:33 as an instruction; or fs/calls.c:32 as a return address)»";
    let within = format!("caller+{:#x}/{:#x}", call.offset - 1, call.size);
    kernel.check(
        "k.symidx",
        &format!(
            "[ 1.0] disk: stuck near {frame}{both}\n[ 1.0] disk: stuck near {within}{CALL}\n{frame}{CALL}"
        ),
    );

    let site =
        &json_lines(&kernel.decode("k.symidx --json", &format!("stuck near {frame}")).0)[0]["sites"][0];
    assert_eq!((&site["kind"], &site["reason"]), (&json!("unknown"), &json!("ambiguous")));
    assert_eq!(
        [0, 1].map(|at| chain(&site["candidates"][at])),
        [["caller calls.c:33"], ["caller calls.c:32"]]
    );
}

#[test]
fn either_spelling_finds_a_function_that_lto_renamed() {
    let kernel = Kernel::new();
    kernel
        .sh("objcopy --redefine-sym caller=caller.llvm.123 k/vmlinux && symidx build-kernel k -o lto.symidx");
    let frame = kernel.before_line("k/vmlinux", "caller.llvm.123", 33).frame();
    for (bundle, frame) in [("lto", &frame), ("lto", &frame.replace(".llvm.123", "")), ("k", &frame)] {
        assert!(
            kernel.decode(&format!("{bundle}.symidx"), frame).0.ends_with("fs/calls.c:32)"),
            "{frame} in {bundle}"
        );
    }
}

#[test]
fn a_rebuilt_kernel_gets_no_line_and_one_message() {
    let kernel = Kernel::new();
    let (frame, module) = (kernel.call().frame(), kernel.module_call().frame());
    let frames = format!(" {frame}\n {module} [my_disk]\n");
    let banner =
        |date: &str| format!("Linux version 6.1.0-test (a@b) (gcc 12) #1 SMP Debian 6.1.0-1 ({date})");
    kernel.check(
        "k.symidx",
        &format!("{}\n{} Debian 6.1.0-1\n {frame}{CALL}", banner("2026-01-02"), header("6.1.0-test")),
    );
    for (log, difference) in [
        (format!("{}\n{frames}", header("6.1.0-test").replace("#1", "#2")), "not #2"),
        (format!("{} Debian 6.1.0-2\n{frames}", header("6.1.0-test")), "not #1 Debian 6.1.0-2"),
        (format!("{}\n{}\n{frames}", banner("2026-01-03"), header("6.1.0-test")), "(2026-01-03)"),
        (format!("{frames}6.1.0-test #7 Not tainted\n"), "not #7"),
        (format!("[ 1.0] CPU: 2 Comm: a Not tainted\n6.1.9-other #1\n[ 1.1] {frames}"), "not 6.1.9-other"),
        (format!("[ 1.0] CPU: 2 Comm: a Not tainted 6.1.0-ot>\n[ 1.1] {frames}"), "not 6.1.0-ot…"),
        (format!("RIP: 0010:{frame}\n{frames} leaf+0x4/0x99\n{frames}"), "leaf is not 0x99 bytes long"),
    ] {
        let warnings = kernel.check_warning("k.symidx", &log);
        assert!(warnings.contains(difference) && warnings.lines().count() == 1, "{log}: {warnings}");
    }

    // A rebuilt module costs only itself, and the next boot starts afresh.
    let warnings = kernel.check_warning("k.symidx", &format!(
        " {module} [my_disk]\n {frame}{CALL}\n disk_work+0x1/0x2 [my_disk]\n{}\n {module} [my_disk]« (drivers/disk.c:72)»", banner("2026-01-02")
    ));
    assert!(warnings.contains("the frames of my_disk are left"), "{warnings}");
}

#[test]
fn a_layout_of_another_boot_gives_no_raw_address_a_line() {
    let kernel = Kernel::new();
    let (call, leaf) = (kernel.call(), kernel.address("leaf"));
    let (address, other) = (call.address(), call.address() + 0x20_0000);
    let log = format!(
        "Call Trace:\n {address:#x}\n {other:#x}« (caller+{:#x} at fs/calls.c:32)»\nKernel Offset: 0x12600000 from {TEXT:#x}",
        call.offset
    );
    assert!(kernel.check_warning(LAYOUT, &log).contains("the layout does not match"));
    let log =
        format!("fn={leaf:#x}« (leaf at fs/leaf.c:10)»\n [<{other:x}>] {}{CALL}\nfn={leaf:#x}", call.frame());
    assert!(kernel.check_warning(LAYOUT, &log).contains("the layout does not match"));
}
