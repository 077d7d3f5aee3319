//! Names PLT stubs `name@plt`.
//!
//! Linkers order and size stubs differently, so each stub is decoded for the
//! GOT slot it jumps through, and the slot's relocation gives the name.

use crate::error::Cause;
use crate::input::elf::Elf;
use crate::input::elf::tables::{self, RawSymbol};
use crate::model::symbol_set::{Candidate, SymbolSet};
use foldhash::{HashMap, HashMapExt};
use object::elf;

/// A decoded stub: the slot it jumps through, and its length in bytes.
type Stub = (u64, usize);

pub fn add_stubs(file: &Elf<'_>, set: &mut SymbolSet) -> Result<(), Cause> {
    let got = file.section(".got.plt").or(file.section(".got")).map_or(0, |got| got.address);
    let is_plt = |name: &[u8]| matches!(name, b".plt" | b".plt.sec" | b".plt.got" | b".iplt");
    if !file.sections.iter().any(|section| is_plt(section.name)) {
        return Ok(());
    }
    let names = slot_names(file)?;
    for section in file.sections.iter().filter(|section| is_plt(section.name)) {
        let mut offset = 0;
        while let Some(code) = section.data.get(offset..).filter(|code| !code.is_empty()) {
            let address = section.address.wrapping_add(offset as u64);
            let stub = match file.machine {
                elf::EM_X86_64 | elf::EM_386 if offset % 8 == 0 => {
                    x86(code, address, (file.machine == elf::EM_386).then_some(got))
                }
                elf::EM_AARCH64 => aarch64(code, address),
                elf::EM_ARM => arm(code, address),
                elf::EM_RISCV => riscv(code, address),
                elf::EM_S390 => s390(code, address),
                _ => None,
            };
            offset += match stub.and_then(|(slot, length)| Some((names.get(&slot)?, length.min(code.len()))))
            {
                Some((name, length)) => {
                    set.add(&[name, &b"@plt"[..]].concat(), Candidate::function(address, length as u64));
                    length
                }
                None => 4,
            };
        }
    }
    Ok(())
}

/// The name that the dynamic linker binds each GOT slot to.
fn slot_names<'a>(file: &Elf<'a>) -> Result<HashMap<u64, &'a [u8]>, Cause> {
    let table = file.section_of_kind(elf::SHT_DYNSYM).or(file.section_of_kind(elf::SHT_SYMTAB));
    let symbols = table.map_or(Ok(Vec::new()), |table| tables::symbols(file, table))?;
    let resolvers = symbols.iter().filter(|symbol| symbol.kind == elf::STT_GNU_IFUNC);
    let mut resolver_names = HashMap::new();
    for RawSymbol { value, name, .. } in resolvers {
        let best: &mut &[u8] = resolver_names.entry(*value).or_insert(name);
        if (name.starts_with(b"_"), name.len(), *name) < (best.starts_with(b"_"), best.len(), *best) {
            *best = name;
        }
    }
    let mut names = HashMap::new();
    for table in file.sections.iter().filter(|table| table.is_allocated()) {
        tables::for_each_relocation(file, table, |relocation| {
            let name = match relocation.symbol {
                // An IRELATIVE relocation names its resolver by address.
                0 => relocation.addend.and_then(|addend| resolver_names.get(&(addend as u64)).copied()),
                index => symbols.get(index).map(|symbol| symbol.name),
            };
            names.extend(name.filter(|name| !name.is_empty()).map(|name| (relocation.offset, name)));
            Ok(())
        })?;
    }
    Ok(names)
}

fn word(code: &[u8], index: usize) -> Option<u32> {
    code.get(index * 4..)?.first_chunk().copied().map(u32::from_le_bytes)
}

/// `got` is what `%ebx` holds, in 32-bit code.
fn x86(code: &[u8], address: u64, got: Option<u64>) -> Option<Stub> {
    let mut rest = code;
    if let [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, after_endbr @ ..] = rest {
        rest = after_endbr;
    }
    // mold passes the relocation's index in a register.
    if let [0x41, 0xbb, _, _, _, _, after_move @ ..] | [0xb9, _, _, _, _, after_move @ ..] = rest {
        rest = after_move;
    }
    let [0xff, mode, a, b, c, d, after @ ..] = rest.strip_prefix(&[0xf2]).unwrap_or(rest) else {
        return None;
    };
    let displacement = i32::from_le_bytes([*a, *b, *c, *d]);
    let length = code.len() - after.len();
    let slot = match (mode, got) {
        (0x25, None) => address.wrapping_add(length as u64).wrapping_add_signed(displacement.into()),
        (0x25, Some(_)) => (displacement as u32).into(),
        (0xa3, Some(got)) => got.wrapping_add_signed(displacement.into()),
        _ => return None,
    };
    let is_lazy = after.first() == Some(&0x68);
    Some((slot, if is_lazy { 16 } else { length.next_multiple_of(8) }))
}

fn aarch64(code: &[u8], address: u64) -> Option<Stub> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    let first = usize::from(word(code, 0)? == BTI_C);
    let (adrp, load) = (word(code, first)?, word(code, first + 1)?);
    if adrp & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = ((adrp >> 5 << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
    let page = (address.wrapping_add(4 * first as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    let branch = (first + 2..first + 5).find(|&index| word(code, index) == Some(BR_X17))?;
    Some((page + u64::from(load >> 10 & 0xfff) * 8, ((branch + 1) * 4).next_multiple_of(8)))
}

fn arm(code: &[u8], address: u64) -> Option<Stub> {
    const LOAD_LITERAL: u32 = 0xe59f_c004;
    if word(code, 0)? == LOAD_LITERAL {
        // The long form: ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; .word offset
        return Some(((address as u32).wrapping_add(12).wrapping_add(word(code, 3)?).into(), 16));
    }
    let mut slot = (address as u32).wrapping_add(8);
    for index in 0..4 {
        let instruction = word(code, index)?;
        match (index, instruction >> 12) {
            (0, 0xe28fc) | (1.., 0xe28cc) => {
                slot = slot.wrapping_add((instruction & 0xff).rotate_right((instruction >> 8 & 15) * 2))
            }
            (1.., 0xe5bcf) => return Some((slot.wrapping_add(instruction & 0xfff).into(), (index + 1) * 4)),
            _ => return None,
        }
    }
    None
}

fn riscv(code: &[u8], address: u64) -> Option<Stub> {
    let (auipc, load) = (word(code, 0)?, word(code, 1)?);
    // auipc t3, high; ld t3, low(t3)
    let offset = i64::from((auipc & !0xfff) as i32) + i64::from(load as i32 >> 20);
    (auipc & 0xfff == 0xe17 && load & 0xf_8fff == 0xe_0e03)
        .then_some((address.wrapping_add_signed(offset), 16))
}

fn s390(code: &[u8], address: u64) -> Option<Stub> {
    // larl %r1, slot
    let [0xc0, 0x10, a, b, c, d, rest @ ..] = code else { return None };
    let slot = address.wrapping_add_signed(i64::from(i32::from_be_bytes([*a, *b, *c, *d])) * 2);
    // After the jump, ld.bfd and lld put a lazy-binding half that starts with `basr`; mold has none.
    Some((slot, if rest.get(8..10) == Some(&[0x0d, 0x10]) { 32 } else { 16 }))
}
