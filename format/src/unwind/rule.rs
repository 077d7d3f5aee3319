//! How to get from a frame to its caller's.

use crate::table::Table;

/// The rules section. [`Rule::from_columns`] reads a row.
pub type Rules<'a> = Table<'a, 10>;

/// A machine whose stacks can be unwound. Registers go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// Little-endian aarch64.
    Aarch64,
}

impl Architecture {
    /// That of this program, if its stacks can be unwound.
    pub const NATIVE: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
        Some(Self::Aarch64)
    } else {
        None
    };

    /// That of the ELF file that starts with these bytes, which must be of 64 bits and little-endian.
    pub fn of_elf_header(header: &[u8]) -> Option<Self> {
        let machine = u16::from_le_bytes(*header.get(18..)?.first_chunk()?);
        Self::of_machine(machine).filter(|_| header.starts_with(b"\x7fELF\x02\x01"))
    }

    /// From ELF `e_machine`.
    pub fn of_machine(machine: u16) -> Option<Self> {
        match machine {
            62 => Some(Self::X86_64),
            183 => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// `rsp` or `sp`.
    pub fn stack_pointer(self) -> u8 {
        match self {
            Self::X86_64 => 7,
            Self::Aarch64 => 31,
        }
    }

    /// `rbp` or `x29`.
    pub fn frame_pointer(self) -> u8 {
        match self {
            Self::X86_64 => 6,
            Self::Aarch64 => 29,
        }
    }

    /// `x30`, which a call leaves its return address in. x86-64 has none.
    pub fn link_register(self) -> Option<u8> {
        (self == Self::Aarch64).then_some(30)
    }

    /// Where Linux keeps the interrupted registers while a handler runs: the program counter's
    /// offset from the stack pointer in the signal trampoline, then each register's.
    pub fn signal_context(self) -> (i32, impl Iterator<Item = (u8, i32)>) {
        const X86_64: [i32; 16] = [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96];
        let (pc, count) = match self {
            Self::X86_64 => (168, 16),
            Self::Aarch64 => (568, 32),
        };
        let offset = move |register: u8| match self {
            Self::X86_64 => X86_64[usize::from(register)],
            Self::Aarch64 => 312 + 8 * i32::from(register),
        };
        (pc, (0..count).map(move |register| (register, offset(register))))
    }
}

/// How to compute the canonical frame address: the stack pointer before the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Cfa {
    /// By a DWARF expression that the index cannot hold.
    #[default]
    Unsupported,
    /// `register + offset`.
    Register { register: u8, offset: i32 },
    /// The word at `register + offset`, plus `addend`.
    AtRegister { register: u8, offset: i32, addend: u32 },
    /// In x86-64 PLT stubs: `rsp + offset`, plus 8 if `rip % 16 >= threshold`.
    Plt { offset: i32, threshold: u8 },
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Saved {
    /// The file does not say, so the register still holds it. For the stack pointer, it is the CFA.
    #[default]
    Unspecified,
    /// Nowhere. For the return address, this marks the outermost frame.
    Undefined,
    /// The register still holds it.
    Same,
    /// In the word at the CFA plus this.
    AtCfa(i32),
    /// It is the CFA plus this.
    CfaPlus(i32),
    /// In this register.
    InRegister(u8),
    /// In the word at `register + offset`.
    AtRegister { register: u8, offset: i32 },
    /// At an address that the index cannot express.
    Unsupported,
    /// It is a value that the index cannot express.
    UnsupportedValue,
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rule {
    /// The canonical frame address.
    pub cfa: Cfa,
    /// The caller's program counter.
    pub return_address: Saved,
    /// The caller's frame pointer.
    pub frame_pointer: Saved,
    /// The caller's stack pointer. Only code such as `longjmp` specifies it.
    pub stack_pointer: Saved,
    /// The register that holds a return address which is `Unspecified` or `Same`.
    pub return_register: u8,
    /// The caller was interrupted, so its program counter is not a return address.
    pub is_signal_frame: bool,
    /// The return address carries an aarch64 pointer authentication code.
    pub is_return_address_signed: bool,
    /// The file has no rule here: the builder read this one off the instructions, as of a PLT stub, or off Go's table.
    pub is_derived: bool,
}

fn zigzag(value: i32) -> u32 {
    (value << 1 ^ value >> 31) as u32
}

fn unzigzag(value: u32) -> i32 {
    (value >> 1) as i32 ^ -((value & 1) as i32)
}

/// A kind and a register share a column.
fn join(kind: u32, register: u8) -> u32 {
    kind | u32::from(register) << 4
}

fn split(column: u32) -> (u32, u8) {
    (column & 15, (column >> 4) as u8)
}

impl Cfa {
    fn columns(self) -> [u32; 3] {
        match self {
            Self::Unsupported => [0; 3],
            Self::Register { register, offset } => [join(1, register), zigzag(offset), 0],
            Self::AtRegister { register, offset, addend } => [join(2, register), zigzag(offset), addend],
            Self::Plt { offset, threshold } => [3, zigzag(offset), threshold.into()],
        }
    }

    fn from_columns(kind: u32, offset: u32, extra: u32) -> Self {
        let offset = unzigzag(offset);
        match split(kind) {
            (1, register) => Self::Register { register, offset },
            (2, register) => Self::AtRegister { register, offset, addend: extra },
            (3, _) => Self::Plt { offset, threshold: extra as u8 },
            _ => Self::Unsupported,
        }
    }
}

impl Saved {
    fn columns(self) -> [u32; 2] {
        match self {
            Self::Unspecified => [0, 0],
            Self::Undefined => [1, 0],
            Self::Same => [2, 0],
            Self::AtCfa(offset) => [3, zigzag(offset)],
            Self::CfaPlus(offset) => [4, zigzag(offset)],
            Self::InRegister(register) => [join(5, register), 0],
            Self::AtRegister { register, offset } => [join(6, register), zigzag(offset)],
            Self::Unsupported => [7, 0],
            Self::UnsupportedValue => [8, 0],
        }
    }

    fn from_columns(kind: u32, offset: u32) -> Self {
        let offset = unzigzag(offset);
        match split(kind) {
            (0, _) => Self::Unspecified,
            (1, _) => Self::Undefined,
            (2, _) => Self::Same,
            (3, _) => Self::AtCfa(offset),
            (4, _) => Self::CfaPlus(offset),
            (5, register) => Self::InRegister(register),
            (6, register) => Self::AtRegister { register, offset },
            (8, _) => Self::UnsupportedValue,
            _ => Self::Unsupported,
        }
    }
}

impl Rule {
    /// That of code which has moved the stack pointer down by `depth` since it was called, and has saved nothing.
    pub fn after_entry(architecture: Architecture, depth: i32) -> Self {
        const RIP: u8 = 16;
        let link = architecture.link_register();
        let offset = if link.is_some() { depth } else { depth.saturating_add(8) };
        Self {
            cfa: Cfa::Register { register: architecture.stack_pointer(), offset },
            return_address: if link.is_some() { Saved::Unspecified } else { Saved::AtCfa(-8) },
            return_register: link.unwrap_or(RIP),
            is_derived: true,
            ..Self::default()
        }
    }

    /// That of code whose frame pointer leads to its caller's, which the return address follows.
    pub fn of_frame_pointer(architecture: Architecture) -> Self {
        Self {
            cfa: Cfa::Register { register: architecture.frame_pointer(), offset: 16 },
            frame_pointer: Saved::AtCfa(-16),
            return_address: Saved::AtCfa(-8),
            is_return_address_signed: architecture == Architecture::Aarch64,
            ..Self::default()
        }
    }

    /// That of code which calls `rt_sigreturn`, and so has the interrupted registers at its stack pointer.
    pub fn of_signal_trampoline(architecture: Architecture) -> Self {
        let register = architecture.stack_pointer();
        let (pc_offset, context) = architecture.signal_context();
        let return_address = Saved::AtRegister { register, offset: pc_offset };
        let mut rule = Self { is_derived: true, is_signal_frame: true, return_address, ..Self::default() };
        for (saved, offset) in context {
            if saved == register {
                rule.cfa = Cfa::AtRegister { register, offset, addend: 0 };
            } else if saved == architecture.frame_pointer() {
                rule.frame_pointer = Saved::AtRegister { register, offset };
            }
        }
        rule
    }

    /// The same rule without the stack pointer, if its function has a frame record.
    pub fn by_frame_pointer(self, architecture: Architecture) -> Option<Self> {
        let register = architecture.frame_pointer();
        match (self.cfa, self.frame_pointer) {
            (Cfa::Register { register: base, .. }, _) if base == register => Some(self),
            (Cfa::Register { .. }, Saved::AtCfa(offset)) => {
                Some(Self { cfa: Cfa::Register { register, offset: offset.checked_neg()? }, ..self })
            }
            _ => None,
        }
    }

    /// Whether the frame has no caller, as at `_start` or the start of a thread.
    pub fn is_outermost(&self) -> bool {
        self.return_address == Saved::Undefined
    }

    /// Its row of the rules section.
    pub fn columns(&self) -> [u32; 10] {
        let [cfa, cfa_offset, cfa_extra] = self.cfa.columns();
        let [[ra, ra_offset], [fp, fp_offset], [sp, sp_offset]] =
            [self.return_address, self.frame_pointer, self.stack_pointer].map(Saved::columns);
        let flags = u32::from(self.is_signal_frame)
            | u32::from(self.is_return_address_signed) << 1
            | u32::from(self.is_derived) << 2;
        let flags = join(flags, self.return_register);
        [cfa, cfa_offset, cfa_extra, ra, ra_offset, fp, fp_offset, sp, sp_offset, flags]
    }

    /// From a row of the rules section. A kind from a later version reads as unsupported.
    #[inline]
    pub fn from_columns(columns: [u32; 10]) -> Self {
        let [cfa, cfa_offset, cfa_extra, ra, ra_offset, fp, fp_offset, sp, sp_offset, flags] = columns;
        let (flags, return_register) = split(flags);
        Self {
            cfa: Cfa::from_columns(cfa, cfa_offset, cfa_extra),
            return_address: Saved::from_columns(ra, ra_offset),
            frame_pointer: Saved::from_columns(fp, fp_offset),
            stack_pointer: Saved::from_columns(sp, sp_offset),
            return_register,
            is_signal_frame: flags & 1 != 0,
            is_return_address_signed: flags & 2 != 0,
            is_derived: flags & 4 != 0,
        }
    }
}

/// The instructions that call `rt_sigreturn` on an ELF machine, and their alignment.
pub fn sigreturn_code(machine: u16) -> Option<(&'static [u8], u64)> {
    match machine {
        3 => Some((b"\xb8\xad\0\0\0\xcd\x80", 1)), // mov $173, %eax; int $0x80
        62 => Some((b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 1)), // mov $15, %rax; syscall
        183 => Some((b"\x68\x11\x80\xd2\x01\0\0\xd4", 4)), // mov x8, #139; svc #0
        243 => Some((b"\x93\x08\xb0\x08\x73\0\0\0", 2)), // li a7, 139; ecall
        _ => None,
    }
}

#[cfg(all(test, feature = "write"))]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_rule_survives_the_table(columns in any::<[u32; 10]>()) {
            let rule = Rule::from_columns(columns);
            let bytes = crate::table::write(&[rule.columns()]);
            prop_assert_eq!(Rules::parse(&bytes).unwrap().get(0).map(Rule::from_columns), Some(rule));
        }
    }
}
