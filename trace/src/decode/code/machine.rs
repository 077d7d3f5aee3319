//! Which instruction set a dump is in.

use super::dump::Dump;
use capstone::arch::x86::ArchSyntax;
use capstone::{Arch, Capstone, CsResult, ExtraMode, Mode};
use memchr::memmem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    I386,
    Arm64,
    Arm,
    Thumb,
    Riscv,
    Powerpc,
    Mips,
    /// One for which there is no disassembler.
    Other,
}

/// What each kernel prints among its registers, before the dump. The first that a line has counts.
const LABELS: [(&str, Machine); 13] = [
    // The code segment of a 32-bit process.
    ("RIP: 0023:", Machine::I386),
    ("RIP: ", Machine::X86_64),
    ("EIP: ", Machine::I386),
    ("EIP is at ", Machine::I386),
    ("pstate: ", Machine::Arm64),
    (" psr: ", Machine::Arm),
    ("badaddr: ", Machine::Riscv),
    ("epc : ", Machine::Riscv),
    ("NIP: ", Machine::Powerpc),
    ("NIP [", Machine::Powerpc),
    ("epc   : ", Machine::Mips),
    ("PrId  : ", Machine::Mips),
    (" ERA: ", Machine::Other),
];

impl Machine {
    /// The machine that a line of a report shows.
    pub fn of_line(line: &[u8]) -> Option<Self> {
        let labelled = LABELS.iter().find(|(label, _)| memmem::find(line, label.as_bytes()).is_some());
        labelled.map(|&(_, machine)| machine).or_else(|| Self::of_segfault(line))
    }

    /// x86's `show_signal_msg` prints no registers but two. Only a 32-bit process has its stack below 4 GiB.
    fn of_segfault(line: &[u8]) -> Option<Self> {
        let rest = &line[memmem::find(line, b": segfault at ")?..];
        let digits = rest[memmem::find(rest, b" sp ")? + 4..].split(|&byte| byte == b' ').next()?;
        let stack = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        Some(if stack >> 32 == 0 { Self::I386 } else { Self::X86_64 })
    }

    pub fn of_elf(machine: u16) -> Self {
        match machine {
            3 => Self::I386,
            8 => Self::Mips,
            20 | 21 => Self::Powerpc,
            40 => Self::Arm,
            62 => Self::X86_64,
            183 => Self::Arm64,
            243 => Self::Riscv,
            _ => Self::Other,
        }
    }

    /// The first of `suggested` that prints such a dump, or else the machine that its form shows.
    pub fn of_dump(dump: &Dump, suggested: impl IntoIterator<Item = Self>) -> Option<Self> {
        let fit = |machine| match (machine, dump.width) {
            (Self::X86_64 | Self::I386, 1) | (Self::Riscv, 2) => Some(machine),
            (Self::Arm, 2) => Some(Self::Thumb),
            (Self::Arm | Self::Arm64, 4) if !dump.has_angles => Some(machine),
            (Self::Powerpc | Self::Mips | Self::Other, 4) if dump.has_angles || dump.trap.is_none() => {
                Some(machine)
            }
            _ => None,
        };
        suggested.into_iter().find_map(fit).or_else(|| match dump.width {
            1 => Some(Self::X86_64),
            // Most of arm's instructions start with the condition "always", and few of arm64's with that digit.
            4 if dump.trap.is_some() && !dump.has_angles => {
                let always = dump.bytes.chunks(4).filter(|word| word[3] >> 4 == 0xe).count();
                Some(if always * 8 > dump.bytes.len() { Self::Arm } else { Self::Arm64 })
            }
            _ => None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::I386 => "i386",
            Self::Arm64 => "arm64",
            Self::Arm => "arm",
            Self::Thumb => "thumb",
            Self::Riscv => "riscv",
            Self::Powerpc => "powerpc",
            Self::Mips => "mips",
            Self::Other => "other",
        }
    }

    /// A dump's numbers are values, so it serves for either byte order.
    pub fn disassembler(self) -> CsResult<Capstone> {
        let (arch, mode, extra) = match self {
            Self::X86_64 => (Arch::X86, Mode::Mode64, None),
            Self::I386 => (Arch::X86, Mode::Mode32, None),
            Self::Arm64 => (Arch::ARM64, Mode::Arm, None),
            Self::Arm => (Arch::ARM, Mode::Arm, None),
            Self::Thumb => (Arch::ARM, Mode::Thumb, None),
            Self::Riscv => (Arch::RISCV, Mode::RiscV64, Some(ExtraMode::RiscVC)),
            Self::Powerpc => (Arch::PPC, Mode::Mode64, None),
            Self::Mips => (Arch::MIPS, Mode::Mips64, None),
            Self::Other => return Err(capstone::Error::UnsupportedArch),
        };
        let mut disassembler = Capstone::new_raw(arch, mode, extra.into_iter(), None)?;
        if arch == Arch::X86 {
            disassembler.set_syntax(ArchSyntax::Att.into())?;
        }
        Ok(disassembler)
    }
}
