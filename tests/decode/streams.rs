//! Text as people paste it, hostile text, and live pipes.

use crate::fixture::{Kernel, LAYOUT, OFFSET_LINE, header};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

#[test]
fn prefixes_and_line_ends_are_kept() {
    let kernel = Kernel::new();
    kernel.sh("symidx store add k.symidx");
    let (frame, leaf) = (kernel.call().frame(), kernel.address("leaf"));
    let lines = [
        format!("RIP: 0010:{frame}« (fs/calls.c:33)»"),
        header("6.1.0-test"),
        format!("\u{a0}{}\u{a0}[my_disk]« (drivers/disk.c:72)»", kernel.module_call().frame()),
        format!(" caller{}« (fs/calls.c:32)»", frame["caller".len()..].to_uppercase()),
        format!("function=0X{leaf:X}« (leaf at fs/leaf.c:10)»"),
        OFFSET_LINE.into(),
    ];
    for prefix in [
        "",
        "> > ",
        "[   35.952690] ",
        "<4>[   35.952690][    T1] ",
        "[Fri Dec 25 04:39:18 2026] ",
        "2026-12-25T04:39:18,952690+00:00 ",
        "Dec 25 04:39:18 host kernel: ",
        "4,1021,35952690,-;",
        "\x1b[32m[   35.952690] \x1b[0m\x1b[31m",
    ] {
        for end in ["\n", "\r\n", "\r\r\n", "\x1b[0m\n"] {
            kernel.check(
                "",
                &format!("\u{feff}{}", lines.each_ref().map(|line| format!("{prefix}{line}")).join(end)),
            );
        }
    }
    // `grep --color` and `dmesg --color` put codes inside what is to be read.
    let offsets = &frame["caller".len()..];
    kernel.check(
        "k.symidx",
        &format!(
            "\x1b[33mRIP\x1b[0m: 0010:c\x1b[01;31m\x1b[Kall\x1b[m\x1b[Ker{offsets}« (fs/calls.c:33)»\x1b["
        ),
    );
}

#[test]
fn every_byte_passes_through() {
    let kernel = Kernel::new();
    let frame = kernel.call().frame();
    let pieces: Vec<&[u8]> = "0x|ffffffff|+|/|[|]|<|>|(|)| |\t|\n|\r|\x1b|=|=> |function|RIP:|?|/P/|0|f|.|_stext|WARNING: at |\0|\u{a0}"
        .split('|')
        .map(str::as_bytes)
        .chain([&b"\xff"[..], b"\xc2", b"Tainted: ", b"Kernel Offset: ", b"module_text_offsets: ", b"[unknown]"])
        .collect();
    let mut state = 1u64;
    let mut noise = Vec::new();
    for _ in 0..1_000_000 {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        noise.extend(pieces[(state >> 33) as usize % pieces.len()]);
    }
    noise.extend(b"\n".iter().chain(&b"a [(".repeat(300_000)).chain(&[b'x'; 600_000]).chain(b"\n\xff\xfe "));
    kernel.write("input", [&noise, frame.as_bytes()].concat());
    kernel.sh("symidx decode k.symidx <input >output; symidx decode k.symidx --json <input >json");
    // Some of the noise spells places in `_stext`.
    let output = kernel.read("output");
    let mut rest = output.iter();
    assert!(noise.iter().all(|byte| rest.any(|found| found == byte)));
    assert!(output.len() < noise.len() + 1000 && output.ends_with(b" (fs/calls.c:32)"));
    assert!(String::from_utf8(kernel.read("json")).is_ok());
}

#[test]
fn control_characters_in_an_index_reach_no_terminal() {
    let kernel = Kernel::new();
    kernel.write("evil.c", "#line 1 \"/a\\033]0;\\nb\\302\\233.c\"\nvoid evil(void) {}");
    kernel.build("evil", "6.1.0-evil", "evil.c");
    let link = kernel.nm("evil/vmlinux", "evil");
    let output = kernel
        .write("input", format!("Kernel Offset: disabled\nfn={link:#x}\n{link:#x}/{link:#x}/P/-/-/0\n"))
        .sh(&format!(
            r"objcopy --redefine-sym evil=$'e\033[2J\177' evil/vmlinux named
          symidx decode named <input; symidx decode named --json <input; symidx addr2line -fe named {link:x}
          for style in LLVM JSON; do symidx llvm-symbolizer -e named --output-style=$style {link:#x}; done"
        ));
    assert!(output.contains(r"e\u{1b}[2J\u{7f}") && output.contains(r"b\u009b.c"), "{output}");
    assert!(!output.contains(|c: char| c.is_control() && c != '\n' && c != '\t') && !output.contains("\nb"));
}

#[test]
fn a_live_pipe_is_answered_while_it_stays_open() {
    let kernel = Kernel::new();
    let (frame, leaf) = (kernel.call().frame(), kernel.address("leaf"));
    let mut command = kernel.command("exec symidx decode k.symidx 2>/dev/null");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    let next = || lines.recv_timeout(Duration::from_secs(30)).unwrap();

    writeln!(input, "{frame}").unwrap();
    assert_eq!(next(), format!("{frame} (fs/calls.c:32)"));
    // Neither silence nor chatter holds back a line that waits for the slide.
    writeln!(input, "fn={leaf:#x}").unwrap();
    assert_eq!(next(), format!("fn={leaf:#x}"));
    writeln!(input, "fn={leaf:#x}").unwrap();
    let chatter = (1..600).find(|_| {
        writeln!(input, "chatter").unwrap();
        lines.recv_timeout(Duration::from_millis(50)).is_ok()
    });
    (0..chatter.unwrap()).for_each(|_| assert_eq!(next(), "chatter"));

    input.write_all(format!("fn={leaf:#x}\n{OFFSET_LINE}\n").as_bytes()).unwrap();
    assert_eq!(next(), format!("fn={leaf:#x} (leaf at fs/leaf.c:10)"));
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn failures_name_their_cause() {
    let kernel = Kernel::new();
    assert!(kernel.fails("symidx decode absent").contains("absent"));
    assert!(kernel.fails("symidx decode k.symidx <k").contains("standard input"));
    assert!(kernel.fails("echo a | symidx decode k.symidx >/dev/full").contains("standard output"));
    assert!(kernel.fails("TMPDIR=/absent symidx decode k.symidx --infer-slide").contains("/absent"));
    assert_eq!(kernel.sh(&format!("symidx decode {LAYOUT} < <(yes) | head -n 1")), "y\n");
}
