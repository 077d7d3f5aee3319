//! `--code`, on constructed logs. The system tests compare real oopses with objdump.

use symidx_test_support::{Sandbox, json_lines};

const X86: &str = "Code: 55 48 89 e5 48 8b 47 08 48 85 c0 <0f> 0b c3";
const X86_LISTING: &str = "    x86-64 code
          0:  55           pushq %rbp
          1:  48 89 e5     movq %rsp, %rbp
          4:  48 8b 47 08  movq 8(%rdi), %rax
          8:  48 85 c0     testq %rax, %rax
      >   b:  0f 0b        ud2  <-- trapping instruction
          d:  c3           retq
";

fn decode(flags: &str, log: &str) -> (String, String) {
    Sandbox::default().write("log", log).sh_both(&format!("symidx decode {flags} <log"))
}

#[test]
fn the_listing_follows_the_dump_however_it_was_passed_on() {
    assert_eq!(decode("", X86).0, X86);
    for dump in [
        format!("[  1.5] {X86}\n"),
        format!("Dec 25 04:39:18 host kernel: {}\r\n", X86.replace("0f", "0F")),
        format!("> [  1.5] {}\n", X86.replace("08 ", "08\n> ").replace("<0", "<0\n> ")),
        format!("{}<br>\n", X86.replace('<', "&lt;").replace('>', "&gt;")),
        format!("{}\n", X86.replace(' ', "\u{a0}")),
        format!("[  1.5] {X86} [  1.6] RSP: 0018:0\n"),
    ] {
        let listing =
            if dump.contains('\r') { X86_LISTING.replace('\n', "\r\n") } else { X86_LISTING.into() };
        let after = "[  1.7] RAX: 00\n";
        assert_eq!(
            decode("--code", &format!("{dump}{after}")),
            (format!("{dump}{listing}{after}"), "".into())
        );
    }
    assert_eq!(decode("--code", X86).0, format!("{X86}\n{X86_LISTING}"));
}

#[test]
fn the_registers_or_the_form_show_the_machine() {
    for (log, machine, trap) in [
        ("RIP: 0023:0xf7f00000\nCode: <40> 90", "i386", "incl %eax"),
        ("EIP: 0xc1000000\nRIP: 0033:0x401000\nCode: <40> 90", "x86-64", "nop"),
        (
            "a[1]: segfault at 0 ip 0000000008049000 sp 00000000ffd0a000 error 4\nCode: <40>",
            "i386",
            "incl %eax",
        ),
        ("Code: <67> 48 0f b9 3a c3", "x86-64", "ud1q (%edx), %rdi"),
        ("Code: <48> c7 c2 e0 ff ff ff", "x86-64", "movq $0xffffffffffffffe0, %rdx"),
        ("Code: d503201f (39000001) ", "arm64", "strb w1, [x0]"),
        ("Code: e3a03000 (e5c32000) ", "arm", "strb r2, [r3]"),
        (
            "pc : [<c0100000>] lr : [<c0100000>] psr: 60000033\nCode: 2300 (f8d3) 2000",
            "thumb",
            "ldr.w r2, [r3]",
        ),
        ("status: 0 badaddr: 0 cause: 3\nCode: 0513 ff85 (9002) 1141", "riscv", "c.ebreak"),
        (
            "NIP:  c000000000010000 LR: 0\nInstruction dump:\n[ 1.5] 60000000\n[ 1.6] <7c0802a6>",
            "powerpc",
            "mflr r0",
        ),
        ("PrId  : 00019300\nCode: 00000000  24020001 <a0020000> 03e00008", "mips", "sb $v0, ($zero)"),
    ] {
        let lines = json_lines(&decode("--code --json", log).0);
        let (last, others) = lines.split_last().unwrap();
        assert!(others.iter().all(|line| line.get("code").is_none()), "{log}");
        let instructions = last["code"][0]["instructions"].as_array().expect(log);
        let trapping = instructions.iter().filter(|it| it["trapping"] == true).map(|it| it["text"].as_str());
        assert_eq!(
            (last["code"][0]["machine"].as_str(), trapping.collect()),
            (Some(machine), vec![Some(trap)])
        );
    }
}

#[test]
fn what_cannot_be_read_for_sure_gets_a_warning() {
    for (log, why) in [
        ("Code: 0513 ff85 (9002) 1141\n", "nothing shows its machine"),
        ("   ERA: 9000000000200000\nCode: 02c04063 <002a0001> 4c000020\n", "no disassembler"),
    ] {
        let (output, warnings) = decode("--code", log);
        assert!(output == log && warnings.contains(why), "{output}{warnings}");
    }
    let (output, warnings) = decode("--code", &X86[..X86.find('<').unwrap() + 2]);
    assert!(output.ends_with("testq %rax, %rax\n") && !output.contains("trapping"), "{output}");
    assert!(warnings.contains("marks no trapping instruction"), "{warnings}");

    let endless = format!("Code: {}\n{}", "90 ".repeat(50_000), "90 90\n".repeat(50_000));
    assert!(decode("--code", &endless).0.matches("nop").count() < 400);
}
