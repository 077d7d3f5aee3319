//! What a debug file must say of its architecture.

use crate::error::Error;
use object::elf::{self, RelocationType};
use symidx_reader::{Object, Section};

#[derive(Clone, Copy)]
pub struct Machine {
    pub number: elf::Machine,
    pub is_64: bool,
    pub is_big_endian: bool,
}

impl Machine {
    pub fn of(object: Object<'_>, sections: &[Section<'_>]) -> Result<Self, Error> {
        let number = elf::Machine(object.machine());
        // Indexes of release 1.0 record neither, but most machines have only one form that Linux commonly runs on.
        let (is_64, is_big_endian) = match (object.elf_kind(), number) {
            (Some(kind), _) => (kind.is_64, kind.is_big_endian),
            (_, elf::EM_X86_64 | elf::EM_AARCH64 | elf::EM_RISCV | elf::EM_LOONGARCH) => (true, false),
            (_, elf::EM_386 | elf::EM_ARM) => (false, false),
            (_, elf::EM_S390) => (true, true),
            (_, elf::EM_PPC) => (false, true),
            (_, elf::EM_PPC64) => (true, sections.iter().any(|section| section.name == ".opd")),
            _ => {
                let why = "its index does not record the word size and byte order; build it again";
                return Err(Error::Unsuitable(why.into()));
            }
        };
        Ok(Self { number, is_64, is_big_endian })
    }

    pub fn address_size(self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }

    /// The low `size` bytes of `value`, in the machine's order.
    pub fn integer(self, value: u64, size: u8) -> impl Iterator<Item = u8> {
        (0..size).map(move |at| (value >> (8 * if self.is_big_endian { size - 1 - at } else { at })) as u8)
    }

    /// `e_flags`, where zero would name an obsolete ABI. The index does not record them.
    pub fn file_flags(self) -> elf::FileFlags {
        const ARM_EABI_5: u32 = 0x0500_0000;
        const PPC64_ELF_V2: u32 = 2;
        const LOONGARCH_V1_DOUBLE_FLOAT: u32 = 0x43;
        elf::FileFlags(match self.number {
            elf::EM_ARM => ARM_EABI_5,
            elf::EM_PPC64 if !self.is_big_endian => PPC64_ELF_V2,
            elf::EM_LOONGARCH => LOONGARCH_V1_DOUBLE_FLOAT,
            _ => 0,
        })
    }

    /// Whether addends are in the relocations, rather than in the bytes that are relocated.
    pub fn has_explicit_addends(self) -> bool {
        self.is_64 || !matches!(self.number, elf::EM_386 | elf::EM_ARM | elf::EM_MIPS)
    }

    /// The relocation that stores an address.
    pub fn address_relocation(self) -> Result<RelocationType, Error> {
        let (narrow, wide) = match self.number {
            elf::EM_X86_64 => (elf::R_X86_64_32, elf::R_X86_64_64),
            elf::EM_386 => (elf::R_386_32, elf::R_386_32),
            elf::EM_AARCH64 => (elf::R_AARCH64_P32_ABS32, elf::R_AARCH64_ABS64),
            elf::EM_ARM => (elf::R_ARM_ABS32, elf::R_ARM_ABS32),
            elf::EM_S390 => (elf::R_390_32, elf::R_390_64),
            elf::EM_PPC | elf::EM_PPC64 => (elf::R_PPC_ADDR32, elf::R_PPC64_ADDR64),
            elf::EM_MIPS => (elf::R_MIPS_32, elf::R_MIPS_64),
            elf::EM_RISCV => (elf::R_RISCV_32, elf::R_RISCV_64),
            elf::EM_LOONGARCH => (elf::R_LARCH_32, elf::R_LARCH_64),
            elf::Machine(other) => {
                return Err(Error::Unsuitable(format!("relocations for machine {other} are not supported")));
            }
        };
        Ok(if self.is_64 { wide } else { narrow })
    }
}
