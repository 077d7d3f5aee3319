//! The forms in which kernels, programs and their tools print a place in code, and what each says of it.
//!
//! To add an architecture or a report, read the code that prints it, add its rows here, and add its
//! log to `samples.txt`. Paths are in the kernel's source.

use super::crash::{Meaning, Origin, Printer};
use super::label::ends_with_label;
use super::site::Role::{self, Caller, Fault, Frame, Function, Instruction, Link, Value, Warned};
use symidx_model::{Callee, is_listed};

/// What stands before a place, apart from addresses, and the role that it gives. The first row that fits wins.
///
/// In a label, a blank is any number of blanks, `#` is a word or a number, and `*` is any text.
#[rustfmt::skip]
const LABELS: &[(&str, Role)] = &[
    // x86-64 and i386: `show_ip` in arch/x86/kernel/dumpstack.c. Before Linux 4.10 they lacked the colon.
    ("RIP :", Fault),
    ("EIP :", Fault),
    ("RIP", Fault),
    ("EIP is at", Fault),
    ("IP :", Fault),
    // `ex_handler_msr` in arch/x86/mm/extable.c; `handle_bug` in arch/x86/kernel/traps.c.
    ("at rIP :", Instruction),
    ("UBSAN : * at", Instruction),
    // arm64: `__show_regs` in arch/arm64/kernel/process.c. The capitals are crash's.
    ("pc :", Fault),
    ("lr :", Link),
    ("PC :", Fault),
    // arm: `__show_regs` in arch/arm/kernel/process.c; `dump_backtrace_entry` in arch/arm/kernel/traps.c,
    // whose `CALLEE from PLACE` is an instruction after the entries of arch/arm/kernel/entry-armv.S.
    ("PC is at", Fault),
    ("LR is at", Link),
    ("__ # svc from", Instruction),
    ("__ # svc ) from", Instruction),
    // riscv: `__show_regs` in arch/riscv/kernel/process.c. MIPS: `__show_regs` in arch/mips/kernel/traps.c.
    ("epc :", Fault),
    ("ra :", Link),
    // LoongArch: `__show_regs` in arch/loongarch/kernel/traps.c, which also has `ra:`.
    ("ERA :", Fault),
    // powerpc: `__show_regs` and `show_stack` in arch/powerpc/kernel/process.c, and arch/powerpc/kernel/watchdog.c.
    ("NIP", Fault),
    ("NIP :", Fault),
    ("LR", Link),
    ("LR :", Link),
    ("LR =", Link),
    ("interrupt : # at", Fault),
    ("Exception : # at", Fault),
    ("LOCKUP @", Instruction),
    // s390: `show_registers` in arch/s390/kernel/dumpstack.c.
    ("PSW :", Fault),
    // `kfence_report_error` in mm/kfence/report.c. A bad access is caught by a page fault, the rest by a call.
    ("KFENCE : invalid free in", Frame),
    ("KFENCE : memory corruption in", Frame),
    ("KFENCE : * read in", Fault),
    ("KFENCE : * write in", Fault),
    // `print_error_description` in mm/kasan/report.c. Tags are checked by a call, a trap or the hardware.
    ("KASAN : invalid-access in", Value),
    ("KASAN : * in", Caller),
    // `print_report` in kernel/kcsan/report.c; `kmsan_report` in mm/kmsan/report.c.
    ("KCSAN : * in", Caller),
    ("reordered to :", Caller),
    ("KMSAN : * in", Caller),
    // `nmi_cpu_backtrace` in lib/nmi_backtrace.c, which RCU stalls and lockups use.
    ("idling at", Instruction),
    // `print_lock` and `print_irqtrace_events` in kernel/locking/lockdep.c, for hung tasks too.
    (", at :", Caller),
    ("enabled at ( # ) :", Caller),
    ("disabled at ( # ) :", Caller),
    // `report_bug` in lib/bug.c; `report_cfi_failure` in kernel/cfi.c; `__might_sleep` in kernel/sched/core.c.
    ("Kernel BUG at", Fault),
    ("CFI failure at", Fault),
    ("( target :", Function),
    ("set at", Instruction),
    // `__stack_chk_fail` in kernel/panic.c; lib/smp_processor_id.c; `print_track` in mm/slub.c; `mem_dump_obj` in mm/util.c.
    ("corrupted in :", Frame),
    ("caller is", Caller),
    ("Allocated in", Caller),
    ("Freed in", Caller),
    ("allocated at", Caller),
    // `__warn` in kernel/panic.c: `at FILE:LINE PLACE`, `at PLACE`, or since Linux 6.19 `FILE:LINE at PLACE`.
    ("WARNING : * . # : #", Warned),
    ("WARNING : * at", Warned),
    // Call traces, and the stacks of kmemleak (`print_unreferenced` in mm/kmemleak.c), KASAN and KFENCE.
    // Their frames stand alone on their lines, unless the line ends were lost.
    ("Call Trace :", Frame),
    ("Call trace :", Frame),
    ("backtrace * :", Frame),
    ("by task * :", Frame),
    ("from", Frame),
    ("in frame :", Function),
    // The function tracer and `trace_printk`: `print_fn_trace` in kernel/trace/trace_output.c.
    ("[ # ] * . # :", Instruction),
];

/// Words that give their role to a place on the next line, whatever stands before that. A wrap may tear
/// a word, so each form has two.
#[rustfmt::skip]
const ANNOUNCEMENTS: &[(&str, Role)] = &[
    // `show_last_breaking_event` in arch/s390/kernel/dumpstack.c: a branch.
    ("Breaking-", Instruction),
    ("Event-Address", Instruction),
    // `print_address_stack_frame` in mm/kasan/report_generic.c.
    ("and is located", Function),
    ("frame:", Function),
];

/// Functions whose own address is put on a stack to be returned to. No call stands before them.
#[rustfmt::skip]
const PLANTED: &[&str] = &[
    // The graph tracer and return probes.
    "return_to_handler", "arch_rethook_trampoline", "kretprobe_trampoline", "__kretprobe_trampoline",
    // `copy_thread`, and the entry code of arm, riscv and MIPS.
    "ret_from_fork*", "ret_from_kernel_thread", "ret_fast_syscall", "ret_from_syscall", "ret_from_irq",
    // riscv starts its own stack here.
    "walk_stackframe",
];

/// The lines of programs' crashes: the words that each has, its pattern, and what it is. The first row that fits wins.
///
/// Each line of a trace is searched for every row's first word. A number must have something after it, to show that it
/// was not cut. `HEX`, `PATH`, `BUILD_ID` and `END` stand for parts that many rows have.
/// A note goes where the group `end` starts, or else after the match.
#[rustfmt::skip]
pub const CRASHES: &[(&[&str], &str, Meaning)] = {
    use Meaning::{BuildId, Code, Frame, FrameWithLine, Killed, Mapping, Other, Program, Start};
    use Origin::{FirstPage, Link};
    use Printer::{Android, Breakpoint, Debugger, Fault, Sanitizer, Unwinder};
    &[
    // `show_signal_msg` in arch/x86/mm/fault.c, `show_signal` in arch/x86/kernel/traps.c, and `print_vma_addr` in
    // mm/memory.c, which gives the offset since Linux 6.10.
    (&["segfault at"], r"segfault at HEX +ip (?<pc>HEX) +sp HEX +error HEX +in (?<file>[^\[]+)\[(?:(?<offset>HEX),)?(?<start>HEX)\+(?<size>HEX)\]", Killed(Fault)),
    (&["traps: ", "int3"], r"trap int3 ip:(?<pc>HEX) +sp:HEX +error:HEX +in (?<file>[^\[]+)\[(?:(?<offset>HEX),)?(?<start>HEX)\+(?<size>HEX)\]", Killed(Breakpoint)),
    (&["traps: "], r"ip:(?<pc>HEX) +sp:HEX +error:HEX +in (?<file>[^\[]+)\[(?:(?<offset>HEX),)?(?<start>HEX)\+(?<size>HEX)\]", Killed(Fault)),
    (&["Code: "], r"Code: (?<before>(?:[0-9a-f]{2} )*)<(?<after>[0-9a-f]{2}>(?: [0-9a-f]{2})*)", Code),
    // Android's tombstones.
    (&["#", " pc "], r#"#(?<n>\d+) pc (?<offset>[0-9a-f]{8,16}) +(?<file>[/\[<][^\s"]*)(?: \(deleted\))?(?: \(offset 0xHEX\))?(?: \((?<name>[^\s(].*?)\+(?<decimal>\d+)\))?BUILD_ID"#, Frame(Android, Link)),
    // gdb, sanitizers and glog, where they have found the line themselves.
    (&["#", " 0x", " in "], r"#(?<n>\d+) +0x(?<pc>HEX) in (?<name>[^\s(]+).* [^\s(]+:\d+(?::\d+)?END", FrameWithLine),
    (&["#", "+0x"], r"#(?<n>\d+) [^\s\d#].* [^\s(]+:\d+(?::\d+)? \([^()]+\+0xHEX\)", FrameWithLine),
    // Sanitizers. ThreadSanitizer has no run-time address, and a place for the line.
    (&["#", "+0x"], r"#(?<n>\d+) +0x(?<pc>HEX) *(?:in (?<name>.+?) )?\((?<file>PATH)\+0x(?<offset>HEX)\)BUILD_ID", Frame(Sanitizer, Link)),
    (&["#", "+0x"], r"#(?<n>\d+) (?<name>[^\s\d#].*?) \S+ *\((?<file>PATH)\+0x(?<offset>HEX)\)BUILD_ID", Frame(Sanitizer, Link)),
    (&["Sanitizer: ", "SUMMARY"], r"SUMMARY: \w+Sanitizer: [^(]*\((?<file>PATH)\+0x(?<offset>HEX)\)BUILD_ID", Frame(Sanitizer, Link)),
    (&["runtime error: ", "+0x"], r"\((?<file>PATH)\+0x(?<offset>HEX)\)BUILD_ID", Frame(Sanitizer, Link)),
    (&["Location is "], r"Location is global", Other),
    (&["Sanitizer: "], r"(?:ERROR|WARNING): \w+Sanitizer: ", Start),
    // systemd-coredump.
    (&["#", " + 0x"], r"#(?<n>\d+) +0x(?<pc>[0-9a-f]{8,16}) (?<name>\S.*?) *\((?<file>[^()]+?)(?: \(deleted\))? *\+ 0x(?<offset>HEX)\)", Frame(Unwinder, FirstPage)),
    (&[" build-id"], r"[Mm]odule (?<file>\S+)(?: \(deleted\))? (?:from \S+ \S+ )?with build-id:? (?<id>[0-9a-f]+)", BuildId),
    (&["dumped core"], r"Process \d+ \(.*\) of user \d+ dumped core", Start),
    (&["Executable: "], r#"Executable: (?<file>/[^"]*)"#, Program),
    (&["COREDUMP_EXE"], r#"COREDUMP_EXE"? ?[=:] ?"?(?<file>/[^"]*)"#, Program),
    // gdb.
    (&["#", "<signal"], r"#(?<n>\d+) +(?<name><signal handler called>)", FrameWithLine),
    (&["#", " 0x", " in "], r#"#(?<n>\d+) +0x(?<pc>[0-9a-f]{8,16}) in (?<name>\S.*?) +\(\)(?: +from +(?:target:)?(?<file>[^\s"]+)|(?<end>)END)"#, Frame(Debugger, Link)),
    (&["Core was generated by "], r"Core was generated by `(?<file>[^ ']+)", Start),
    (&["Starting program: "], r#"Starting program: (?<file>[^\s"]+)"#, Start),
    (&["000 ", " 0x", " /"], r#"^\s*0x(?<start>HEX) +0x(?<stop>HEX) +0xHEX +0x(?<offset>HEX) +(?:[-rwxps]{4} +)?(?<file>/[^"]*)"#, Mapping),
    // eu-stack. With `-b`, the next line has the build ID.
    (&["#", "]@0x"], r"#(?<n>\d+) +0x(?<pc>[0-9a-f]{16})(?: - 1)? *(?<name>.*?) *(?:- (?<file>\S+?) *)?\[(?<id>[0-9a-f]+)(?<whole>\])@0x(?<start>HEX)\+0xHEX", Frame(Unwinder, FirstPage)),
    (&["#", " 0x"], r#"#(?<n>\d+) +0x(?<pc>[0-9a-f]{16})(?: - 1)?(?: +(?<name>[^\s"-][^"]*?))??(?: +- (?<file>[^\s"]+))?(?<end>)END"#, Frame(Unwinder, Link)),
    (&[" - process"], r"PID \d+ - process", Start),
    (&[" - core"], r"PID \d+ - core", Start),
    // glibc's `backtrace_symbols`, and the map that follows its own reports.
    (&["[0x", "+"], r#"(?<file>^\.?/[^"\[\]:]*?|[^\s"'`()\[\]:]+)\(\+0x(?<offset>HEX)\) ?\[0x(?<pc>HEX)\]"#, Frame(Unwinder, Link)),
    (&["[0x", "+"], r#"(?<file>^\.?/[^"\[\]:]*?|[^\s"'`()\[\]:]+)\((?<name>[^\s()+]+)\+(?:0x)?(?<delta>HEX)\) ?\[0x(?<pc>HEX)\]"#, Frame(Unwinder, Link)),
    (&["[0x", "/"], r#"(?<file>^\.?/[^"\[\]:]*?|[^\s"'`()\[\]:]*/[^\s"'`()\[\]:]+)(?:\(\) ?)?\[0x(?<fixed>HEX)\](?<end>)END"#, Frame(Unwinder, Link)),
    (&["[0x"], r"^\s*\[0x(?<pc>HEX)\](?<end>)END", Frame(Unwinder, Link)),
    (&[" r-xp "], r#"(?<start>HEX)-(?<stop>HEX) r-xp (?<offset>HEX) HEX:HEX \d+ +(?<file>[^\s"][^"]*)"#, Mapping),
    // glog and Abseil, which has each frame's size too.
    (&["PC: @"], r#"PC: @ +0x(?<pc>HEX) +(?:\(unknown\) +)?(?:\((?<file>/[^()]+)\+0x(?<near>HEX)\)|(?<name>[^"]*[^\s"]))"#, Frame(Fault, Link)),
    (&["@ ", " 0x"], r#"(?:^@ +|@  +)0x(?<pc>HEX) +(?:(?:\(unknown\)|\d+) +)?(?:\((?<file>/[^()]+)\+0x(?<near>HEX)\)|(?<name>[^"]*[^\s"]))"#, Frame(Unwinder, Link)),
    (&["*** "], r"\*\*\* (?:Aborted at|SIG\w+ received at|Check failure|\*\*\* \*\*\*)", Start),
    // Rust, with `RUST_BACKTRACE=full`. Its numbers count from a return address.
    (&[" - ", ": ", " 0x"], r#"\d+: +0x(?<pc>[0-9a-f]{6,16}) - (?<name>[A-Za-z_<][^"]*[^\s"])"#, Frame(Unwinder, Link)),
    (&[":     0x", " -"], r"\d+: +0x(?<pc>HEX) -(?<end>) *$", Frame(Unwinder, Link)),
    (&["stack backtrace:"], r"^\s*stack backtrace:", Start),
    ]
};

/// The role of the place that follows `text`.
pub fn role_after_label(text: &[u8]) -> Option<Role> {
    // Most labels can be ruled out by their last byte.
    let last = *text.iter().rfind(|byte| !byte.is_ascii_whitespace())?;
    let mut rows = LABELS
        .iter()
        .filter(|(label, _)| matches!(label.as_bytes(), [.., end] if *end == last || *end == b'#'));
    rows.find(|(label, _)| ends_with_label(text, label.as_bytes())).map(|&(_, role)| role)
}

/// The role that `text`, from the start of a word, gives the next place.
pub fn announced_role(text: &[u8]) -> Option<Role> {
    ANNOUNCEMENTS.iter().find(|(words, _)| text.starts_with(words.as_bytes())).map(|&(_, role)| role)
}

/// The role of a field of a trace event.
pub fn role_of_field(key: &[u8]) -> Role {
    match key {
        b"function" | b"func" | b"fn" | b"callback" | b"work_func" => Function,
        b"location" | b"call_site" | b"callsite" | b"caller" | b"parent" | b"parent_ip" | b"ret_ip"
        | b"__probe_ret_ip" => Caller,
        b"ip" | b"pc" | b"__probe_ip" => Instruction,
        _ => Value,
    }
}

pub fn is_planted(name: &[u8]) -> bool {
    is_listed(PLANTED, name) || Callee::named(name) == Callee::Trampoline
}

/// Whether a stack that starts in this function was not started by a fault.
pub fn takes_own_stack(name: &[u8]) -> bool {
    is_listed(
        &["dump_backtrace*", "show_stack", "dump_stack*", "__dump_stack", "__switch_to*", "__schedule"],
        name,
    )
}
