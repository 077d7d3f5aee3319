//! Logs as people pass them on, and text as they save it.

use crate::fixture::{Kernel, LAYOUT, OFFSET_LINE, SLIDE, TEXT, header};
use symidx_test_support::{json_lines, mangle};

const CALL: &str = "« (fs/calls.c:32)»";
const OWN: &str = "« (fs/calls.c:33)»";

#[test]
fn wrapped_joined_and_escaped_logs_give_the_clean_lines() {
    let kernel = Kernel::new();
    let frame = kernel.call().frame();
    let entry = kernel.before_line("k/vmlinux", "asm_sysvec_timer", 39).frame() + "« (fs/calls.c:38)»";
    for log in [
        format!("> [ 47.6] RIP:\n> 0010:{frame}{OWN}"),
        format!(
            "[ 47.6] pc :\n{frame}{OWN}\n[ 47.6] Call trace:\n[ 47.6]\n{frame}{OWN}\n[ 47.6]\n{frame}{CALL}"
        ),
        format!(
            "[ 2.0] RIP: 0010:leaf+0x0 [ 2.1] Call Trace: [ 2.2]  {frame}{CALL} [ 2.2]  {entry} [ 2.3]  {frame}{OWN}"
        ),
        format!("Mar  2 10:11:12 host kernel: #011{frame}{CALL}"),
        format!(r#""Call Trace:\n{frame}{CALL}\n\t{entry}\n{frame}{OWN}\n""#),
        format!(
            r#"{{"PRIORITY":"4","MESSAGE":" {}{CALL}","_TRANSPORT":"kernel"}}"#,
            frame.replace('/', r"\/")
        ),
        format!("MESSAGE={frame}{CALL}"),
        format!("6.1.0-test,4,1021,35952690,-,caller=T1;pc : {frame}{OWN}"),
        format!("Panic#1 Part1\n<4>[ 2.1]  {frame}{CALL}"),
        format!("RIP: 0010:{frame}{OWN}\r {frame}{OWN}\r {frame}{CALL}\r"),
    ] {
        kernel.check("k.symidx", &log);
    }
    let lines =
        json_lines(&kernel.decode("k.symidx --json", &format!("a\r\r{frame}\\n{frame}\r\r\nb\n\rc")).0);
    let counts =
        lines.iter().map(|line| (line["line"].as_u64().unwrap(), line["sites"].as_array().unwrap().len()));
    assert_eq!(counts.collect::<Vec<_>>(), [(1, 0), (2, 0), (3, 2), (4, 0), (5, 0)]);
}

#[test]
fn what_was_cut_is_left_alone() {
    let kernel = Kernel::new();
    let frame = kernel.call().frame();
    for log in [
        "Mar 02 10:11:12 host kernel:  caller+0x4>".into(),
        "[ 1.0]  caller+0x4\n[ 1.0]  caller+0x4/\n[ 1.0] RIP: 0010:caller+0".into(),
        "Call Trace:\n caller+0x4\n => caller+0x4\n => 0xff".into(),
        "a-1 [000] d..1. 1.5: kfree_skb: location=caller+0x4".into(),
        format!("[ 1.0] pc : call>\n[ 1.0] Call trace:\n[ 1.0]  {frame}"),
        format!("[ 1.0]  {frame}{CALL}\n[ 1.0]  asm_sysv>\n[ 1.0]  {frame}"),
    ] {
        kernel.check("--quiet k.symidx", &log);
    }
    let leaf = kernel.address("leaf") - SLIDE + 0x124_0000;
    kernel.check_warning("k.symidx", &format!("fn={leaf:#x}\nKernel Offset: 0x1240000"));
}

#[test]
fn no_wrap_quote_or_cut_gives_a_line_that_the_clean_log_lacks() {
    let kernel = Kernel::new();
    // Each place stands once, so that a wrong reading cannot hide behind a right one.
    let (call, module) = (kernel.call(), kernel.module_call().frame());
    let inlined = kernel.before_line("k/vmlinux", "caller", 23).frame();
    let entry = kernel.before_line("k/vmlinux", "asm_sysvec_timer", 39).frame();
    let (frame, address) = (call.frame(), call.address());
    for report in [
        format!(
            "WARNING: CPU: 0 PID: 1 at fs/calls.c:33 {frame}\n{}\nRIP: 0010:{frame}\nRAX: {address:x} RBX: {address:x}\nCall Trace:\n ? {frame}\n {inlined}\n {module} [my_disk]",
            header("6.1.0-test")
        ),
        format!("pc : {frame}\nlr : {inlined}\nCall trace:\n {frame}\n {inlined}"),
        format!(
            "Krnl PSW : 0704c00180000000 {address:x} ({frame})\nCall Trace:\n [<{address:x}>] {frame} \n [<{:x}>] {inlined} ",
            TEXT & 0xffff
        ),
        format!("Allocated by task 1:\n {entry}\n {frame}\n {inlined}"),
    ] {
        let log: String =
            report.lines().chain([OFFSET_LINE]).map(|line| format!("[   35.952690] {line}\n")).collect();
        mangle::assert_no_new_lines(&kernel, "k.symidx", &log, 100);
    }
}

#[test]
fn every_text_input_may_be_utf_16_or_have_any_line_ends() {
    let kernel = Kernel::new();
    let (frame, leaf) = (kernel.call().frame(), kernel.address("leaf"));
    kernel.write("log", format!("é\n{}\nRIP: 0010:{frame}\n {frame}\nfn={leaf:#x}\n", header("6.1.0-test")));
    kernel.write("queries", format!("0\n{frame}\n{leaf:x}\n"));
    for (command, file) in [("decode", "log"), ("lookup", "queries")] {
        let clean = kernel.sh(&format!("symidx {command} {LAYOUT} <{file}"));
        assert!(clean.contains("calls.c:33") && clean.contains("leaf.c:10"), "{clean}");
        for encoding in ["UTF-8", "UTF-16LE", "UTF-16BE"] {
            for ends in ["cat", r"sed 's/$/\r/'", r"tr '\n' '\r'"] {
                let saved =
                    format!(r"{{ printf '\357\273\277'; {ends} <{file}; }} | iconv -f UTF-8 -t {encoding}");
                let output = kernel.sh(&format!("{saved} | symidx {command} {LAYOUT}"));
                assert_eq!(
                    output.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"),
                    clean,
                    "{saved}"
                );
            }
        }
    }
}

#[test]
fn a_web_page_or_a_raw_mail_may_have_changed_the_spaces() {
    let kernel = Kernel::new();
    let frame = kernel.call().frame();
    let log = format!(
        "[ 2.1] RIP: 0010:{frame}« (fs/calls.c:33)»\n[ 2.1] Call Trace:\n[ 2.1]  {frame}« (fs/calls.c:33)»\n[ 2.1]  {frame}{CALL}\n"
    );
    for space in ["\u{a0}", "\u{202f}", "\u{2002}", " \u{200b}", "=C2=A0", "&nbsp;", "&#160;", "&#xa0;"] {
        kernel.check("k.symidx", &log.replace(' ', space).replace(&format!("«{space}"), "« "));
    }
    kernel.check("k.symidx", &format!("kfree_skb: location=3D{frame}{CALL}=20\n=09{frame}{CALL}"));
}

#[test]
fn a_log_that_starts_below_its_fault_may_start_with_it() {
    let kernel = Kernel::new();
    let frame = kernel.call().frame();
    let both = "« (ambiguous: fs/calls.c:33 as an instruction; or fs/calls.c:32 as a return address)»";
    kernel.check("k.symidx", &format!("10:{frame}{both}"));
    kernel.check("k.symidx", &format!("Call trace:\n {frame}{both}\n {frame}{CALL}"));
    kernel
        .check("k.symidx", &format!("{}\nCall trace:\n {frame}{CALL}", crate::fixture::header("6.1.0-test")));
}

#[test]
fn an_offset_that_cannot_have_lost_a_digit_needs_no_size() {
    let kernel = Kernel::new();
    let adds = "v++; ".repeat(30);
    kernel.write("more.c", format!("volatile int v;\n#line 7 \"/src/linux/more.c\"\nvoid small(void) {{ v++; v++; }}\nvoid large(void) {{ {adds} }}"));
    kernel.build("more", "6.1.0-more", "more.c");
    kernel.check(
        "more.symidx",
        "[ 2.1] RIP: 0010:small+0x10« (more.c:7)»\n[ 2.1] RIP: 0010:large+0x10\n[ 2.1]  small+0x10/0x=",
    );
}
