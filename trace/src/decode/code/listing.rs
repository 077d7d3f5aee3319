//! A dump's instructions.

use super::dump::Dump;
use super::machine::Machine;
use capstone::{Capstone, CsResult};
use serde::Serialize;
use std::fmt;
use std::ops::Range;

/// x86's, the longest.
const MAX_INSTRUCTION_SIZE: usize = 15;

#[derive(Debug, Serialize)]
pub struct Listing {
    machine: &'static str,
    instructions: Vec<Instruction>,
}

#[derive(Debug, Serialize)]
struct Instruction {
    /// From the dump's start, as the targets of branches are.
    offset: usize,
    /// Its numbers, as the dump spells them.
    bytes: String,
    /// `None` if it is cut off, or unknown to the disassembler.
    text: Option<String>,
    trapping: bool,
    #[serde(skip)]
    is_cut: bool,
}

impl Listing {
    pub fn new(dump: &Dump, machine: Machine) -> CsResult<Self> {
        let reader = Reader { dump, machine, disassembler: machine.disassembler()? };
        let trap = dump.trap.unwrap_or(0);
        let mut instructions = reader.leading_to(trap);
        instructions.extend(reader.read(trap..dump.bytes.len()));
        Ok(Self { machine: machine.name(), instructions })
    }
}

/// Each line comes after a line end.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n    {} code", self.machine)?;
        let width = self.instructions.iter().map(|it| it.bytes.len()).max().unwrap_or(0);
        for Instruction { offset, bytes, text, trapping, is_cut } in &self.instructions {
            let text = text.as_deref().unwrap_or(if *is_cut { "(cut off)" } else { "(unknown)" });
            let (mark, remark) = if *trapping { ('>', "  <-- trapping instruction") } else { (' ', "") };
            write!(f, "\n      {mark}{offset:4x}:  {bytes:width$}  {text}{remark}")?;
        }
        Ok(())
    }
}

struct Reader<'a> {
    dump: &'a Dump,
    machine: Machine,
    disassembler: Capstone,
}

impl Reader<'_> {
    /// A dump may start inside an instruction. This skips as little as it must to arrive at the trap.
    fn leading_to(&self, trap: usize) -> Vec<Instruction> {
        let longest = if self.dump.width == 1 { MAX_INSTRUCTION_SIZE } else { 4 };
        let starts = (0..longest.min(trap + 1)).step_by(self.dump.width);
        let flaws = |read: &[Instruction]| {
            (read.last().is_some_and(|it| it.is_cut), read.iter().filter(|it| it.text.is_none()).count())
        };
        let best = starts.map(|start| (start, self.read(start..trap))).min_by_key(|(_, read)| flaws(read));
        let (start, mut read) = best.unwrap_or_default();
        if start > 0 {
            read.insert(0, self.instruction(0..start, None, true));
        }
        read
    }

    fn read(&self, mut range: Range<usize>) -> Vec<Instruction> {
        // With more bytes to read, an instruction that is cut off shows by its size.
        let padded = [&self.dump.bytes[..range.end], &[0; MAX_INSTRUCTION_SIZE]].concat();
        let mut read = Vec::new();
        while !range.is_empty() {
            let (size, text) = self.first(&padded[range.start..], range.start);
            let (is_cut, end) = (size > range.len(), range.end.min(range.start + size));
            read.push(self.instruction(range.start..end, text.filter(|_| !is_cut), is_cut));
            range.start = end;
        }
        read
    }

    /// The size and the text of the instruction that `bytes` start with.
    fn first(&self, bytes: &[u8], offset: usize) -> (usize, Option<String>) {
        let decoded = self.disassembler.disasm_count(bytes, offset as u64, 1);
        let Some(first) = decoded.as_ref().ok().and_then(|decoded| decoded.first()) else {
            let is_long = match self.machine {
                Machine::Riscv => bytes[0] & 3 == 3,
                Machine::Thumb => bytes[1] >= 0xe8,
                _ => false,
            };
            return (if is_long { 4 } else { self.dump.width }, None);
        };
        if first.mnemonic() == Some("ud1") && bytes[..first.len()].ends_with(b"\x0f\xb9") {
            return self.ud1(bytes, first.len() - 1, offset);
        }
        let operands = with_hex_immediate(first.op_str().unwrap_or_default());
        let text = format!("{} {operands}", first.mnemonic().unwrap_or_default());
        (first.len().max(1), Some(text.trim().into()))
    }

    /// Capstone leaves out the operands of this trap, which the kernel uses. They are encoded as `imul`'s are.
    fn ud1(&self, bytes: &[u8], opcode_at: usize, offset: usize) -> (usize, Option<String>) {
        let mut imul = bytes.to_vec();
        imul[opcode_at] = 0xaf;
        let (size, text) = self.first(&imul, offset);
        (size, text.map(|text| text.replacen("imul", "ud1", 1)))
    }

    fn instruction(&self, range: Range<usize>, text: Option<String>, is_cut: bool) -> Instruction {
        let spell = |number: &[u8]| number.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>();
        let numbers: Vec<_> = self.dump.bytes[range.clone()].chunks(self.dump.width).map(spell).collect();
        let trapping = self.dump.trap == Some(range.start);
        Instruction { offset: range.start, bytes: numbers.join(" "), text, trapping, is_cut }
    }
}

/// Capstone prints some of x86's negative numbers as unsigned decimals.
fn with_hex_immediate(operands: &str) -> String {
    let (first, rest) = operands.split_at(operands.find(',').unwrap_or(operands.len()));
    match first.strip_prefix('$').and_then(|digits| digits.parse::<u64>().ok()) {
        Some(value @ 10..) => format!("${value:#x}{rest}"),
        _ => operands.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::dump::DumpText;
    use super::{Listing, Machine};

    #[test]
    fn a_dump_that_starts_and_ends_inside_instructions_is_read_around_its_trap() {
        // From its first byte, a `call` would swallow the trap.
        let dump = DumpText::start(b"Code: e8 90 <0f> 0b 06 48 8b").unwrap().parse().unwrap();
        let listing = Listing::new(&dump, Machine::X86_64).unwrap().to_string();
        let expected = "
    x86-64 code
          0:  e8     (cut off)
          1:  90     nop
      >   2:  0f 0b  ud2  <-- trapping instruction
          4:  06     (unknown)
          5:  48 8b  (cut off)";
        assert_eq!(listing, expected);
    }
}
