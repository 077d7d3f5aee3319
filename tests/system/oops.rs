//! Real oopses through `symidx decode --code`, against objdump.

use symidx_test_support::corpus::{KERNEL_6_12, package};
use symidx_test_support::{Sandbox, Value, guest, hex, json_lines};

/// How to make a machine trap, and how to read its code.
struct Machine {
    objdump: &'static str,
    /// An instruction that every path through the module's init runs, and what replaces it.
    victim: &'static str,
    trap: &'static [u8],
    trap_text: &'static str,
}

const X86_64: Machine =
    Machine { objdump: "i386:x86-64", victim: r"\ttest +%eax,%eax", trap: b"\x0f\x0b", trap_text: "ud2" };
const ARM64: Machine =
    Machine { objdump: "aarch64", victim: r"\tret", trap: b"\x1f\x00\x00\xf9", trap_text: "str xzr, [x0]" };

/// Boots a kernel with a copy of a real module that has a trap in it. No other test's boot will do: after an oops,
/// a panic prints no stack.
fn boot_to_oops(sandbox: &Sandbox, kernel: &str, machine: &Machine) {
    let found = sandbox.sh(&format!("find '{}' -name 'dummy.ko*'", package(kernel)));
    // objcopy drops the signature, which would no longer fit.
    let offsets = sandbox.sh(&format!(
        r#"mkdir -p guest; xz -dcf '{}' >signed.ko; objcopy signed.ko guest/faulty.ko
           objdump -h guest/faulty.ko | awk '$2 == ".init.text" {{ print $6 }}'
           objdump -dj .init.text guest/faulty.ko | awk -F: '/{}/ && !seen++ {{ print $1 }}'"#,
        found.trim(),
        machine.victim
    ));
    let at: u64 = offsets.lines().map(hex).sum();
    let mut module = sandbox.read("guest/faulty.ko");
    module[at as usize..][..machine.trap.len()].copy_from_slice(machine.trap);
    sandbox.write("guest/faulty.ko", module);
    guest::boot(sandbox, kernel, "", "insmod /faulty.ko");
}

fn check(kernel: &str, machine: &Machine) {
    let sandbox = &Sandbox::default();
    boot_to_oops(sandbox, kernel, machine);
    let listings = |log: &str| -> Vec<_> {
        let lines = json_lines(&sandbox.sh(&format!("{log} | symidx decode --code --json")));
        lines.into_iter().filter(|line| line.get("code").is_some()).collect()
    };
    let lines = listings("cat out/console.txt");
    let traps: Vec<_> = lines.iter().map(|line| compare(sandbox, machine, line)).collect();
    assert_eq!(traps[0], machine.trap_text);

    for wrap in ["fold -w 41", "fold -sw 72 | sed 's/^/> /'"] {
        let wrapped = listings(&format!("tr -d '\\r' <out/console.txt | {wrap}"));
        assert!(wrapped.iter().map(|it| &it["code"]).eq(lines.iter().map(|it| &it["code"])), "{wrap}");
    }
}

/// Checks each instruction of a line's listing, and returns the trapping one.
fn compare(sandbox: &Sandbox, machine: &Machine, line: &Value) -> String {
    let (text, code) = (line["text"].as_str().unwrap(), &line["code"][0]);
    let numbers: Vec<_> = text.split_once("Code:").unwrap().1.split_whitespace().collect();
    let width = numbers[0].len() / 2;
    let bytes = numbers.iter().map(|number| hex(number.trim_matches(['<', '>', '(', ')'])).to_le_bytes());
    sandbox.write("code", bytes.flat_map(|bytes| bytes[..width].to_vec()).collect::<Vec<_>>());
    let marked = width * numbers.iter().position(|number| number.starts_with(['<', '('])).unwrap();

    let instructions = code["instructions"].as_array().unwrap();
    let whole: Vec<_> = instructions.iter().filter(|it| it["text"].is_string()).collect();
    assert!(whole.len() >= 5 && whole.len() + 2 >= instructions.len(), "{line}");
    let theirs = sandbox.sh(&format!(
        "objdump -Dz --no-show-raw-insn -b binary -m {} --start-address={} code",
        machine.objdump, whole[0]["offset"]
    ));
    let theirs: Vec<_> = theirs.lines().filter_map(|line| line.split_once(":\t")).collect();
    assert!(theirs.len() >= whole.len(), "{line}");
    for (ours, (offset, theirs)) in whole.iter().zip(theirs) {
        let text = ours["text"].as_str().unwrap();
        assert!(ours["offset"] == hex(offset) && is_same(text, theirs), "{ours} against {offset} {theirs}");
    }
    println!("{}: all {} instructions agree with objdump", machine.objdump, whole.len());
    let trapping: Vec<_> = whole.iter().filter(|it| it["trapping"] == true).collect();
    assert!(trapping.len() == 1 && trapping[0]["offset"] == marked, "{line}");
    trapping[0]["text"].as_str().unwrap().into()
}

/// The two differ in blanks, the base of numbers, x86's size suffixes, and whether they print what is implied.
fn is_same(ours: &str, theirs: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let text = text.split("//").next().unwrap().split("# ").next().unwrap();
        let text =
            text.replace("data16 ", "").replace("cs nop", "nop").replace("%cs:", "").replace("%es:", "");
        let text = text.replace("b.cc", "b.lo").replace("b.cs", "b.hs");
        let text = text.replace("xchg   %ax,%ax", "nop").replace(",1)", ")").replace("0x0(", "(");
        let number =
            |word: &str| word.strip_prefix("0x").map_or(word.parse().ok(), |digits| Some(hex(digits)));
        let value = |word: &str| match word.strip_prefix('-') {
            Some(positive) => number(positive).map(u64::wrapping_neg),
            None => number(word),
        };
        let words =
            text.split([' ', '\t', ',', '#', '$', '(', ')', '[', ']']).filter(|word| !word.is_empty());
        // A negative number may be printed at its operand's width.
        words.map(|word| value(word).map_or(word.into(), |value| (value as u32).to_string())).collect()
    };
    let (ours, theirs) = (words(ours), words(theirs));
    let agree = |(ours, theirs): (&String, &String)| {
        ours == theirs || ours.strip_suffix(['b', 'w', 'l', 'q']) == Some(theirs)
    };
    ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree)
}

#[test]
fn x86_64_code_agrees_with_objdump() {
    check(KERNEL_6_12, &X86_64);
}

#[test]
fn arm64_code_agrees_with_objdump() {
    check("kernel-bookworm-arm64", &ARM64);
}
