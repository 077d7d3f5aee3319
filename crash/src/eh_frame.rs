//! The unwind rule at an address of a loaded file, from the `.eh_frame` that exceptions use.
//!
//! It follows only the four registers that a [`Rule`] has, so its state is small and it needs no allocator.

use arrayvec::ArrayVec;
use symidx_reader::unwind::{Architecture, Cfa, Rule, Saved};

const MAX_REMEMBERED: usize = 16;
/// The encoding of a pointer that is left out.
const OMITTED: u8 = 0xff;

/// Part of a loaded file, which holds its unwind info.
#[derive(Clone, Copy, Debug)]
pub struct UnwindInfo<'a> {
    /// The machine that it is for.
    pub architecture: Architecture,
    /// The address of the first of the bytes.
    pub address: u64,
    /// The bytes.
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    address: u64,
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    fn take(&mut self, size: u64) -> Option<Self> {
        let taken = Self { address: self.address, rest: self.rest.split_off(..usize::try_from(size).ok()?)? };
        self.address = self.address.wrapping_add(size);
        Some(taken)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N as u64)?.rest.first_chunk().copied()
    }

    fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A LEB128 number, and how many bits it had.
    fn bits(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    fn unsigned(&mut self) -> Option<u64> {
        Some(self.bits()?.0)
    }

    fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.bits()?;
        let spare = 64u32.saturating_sub(bits);
        Some((value << spare) as i64 >> spare)
    }

    fn block(&mut self) -> Option<Self> {
        let size = self.unsigned()?;
        self.take(size)
    }

    fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let base = match encoding & 0x70 {
            0 => 0,
            0x10 => self.address,
            _ => return None,
        };
        Some(base.wrapping_add(match encoding & 0xf {
            0 | 4 | 12 => u64::from_le_bytes(self.array()?),
            1 => self.unsigned()?,
            2 => u16::from_le_bytes(self.array()?).into(),
            3 => u32::from_le_bytes(self.array()?).into(),
            9 => self.signed()? as u64,
            10 => i16::from_le_bytes(self.array()?) as u64,
            11 => i32::from_le_bytes(self.array()?) as u64,
            _ => return None,
        }))
    }

    /// The next entry, and for a function's, the address of its common entry. `None` at the end of the section.
    fn entry(&mut self) -> Option<(Self, Option<u64>)> {
        let size = u32::from_le_bytes(self.array()?);
        let mut entry = self.take(size.into())?;
        let field = entry.address;
        let distance = u32::from_le_bytes(entry.array()?);
        Some((entry, (distance != 0).then(|| field.wrapping_sub(distance.into()))))
    }

    /// The register and the offset of a `DW_OP_breg`.
    fn register_and_offset(&mut self) -> Option<(u8, i32)> {
        let register = self.byte()?.checked_sub(0x70).filter(|&it| it < 32)?;
        Some((register, self.signed()?.try_into().ok()?))
    }
}

/// What the entries of several functions share.
struct Common<'a> {
    code_factor: u64,
    data_factor: i64,
    return_register: u8,
    encoding: u8,
    has_augmentation: bool,
    is_signal_frame: bool,
    instructions: Cursor<'a>,
}

impl<'a> Common<'a> {
    fn parse(mut entry: Cursor<'a>) -> Option<Self> {
        let version = entry.byte()?;
        let letters = entry.take(entry.rest.iter().position(|&byte| byte == 0)? as u64 + 1)?.rest;
        let (code_factor, data_factor) = (entry.unsigned()?, entry.signed()?);
        let return_register = if version == 1 { entry.byte()? } else { entry.unsigned()?.try_into().ok()? };
        let has_augmentation = letters[0] == b'z';
        let mut data = if has_augmentation { entry.block()? } else { entry.take(0)? };
        let mut encoding = 0;
        for letter in letters {
            match letter {
                b'R' => encoding = data.byte()?,
                b'L' => _ = data.byte()?,
                b'P' => _ = data.byte().and_then(|encoding| data.pointer(encoding & 0xf))?,
                b'z' | b'S' | b'B' | b'G' | 0 => {}
                _ => return None,
            }
        }
        let is_signal_frame = letters.contains(&b'S');
        Some(Self {
            code_factor,
            data_factor,
            return_register,
            encoding,
            has_augmentation,
            is_signal_frame,
            instructions: entry,
        })
    }
}

impl<'a> UnwindInfo<'a> {
    fn at(&self, address: u64) -> Option<Cursor<'a>> {
        Some(Cursor {
            address,
            rest: self.bytes.get(usize::try_from(address.checked_sub(self.address)?).ok()?..)?,
        })
    }

    /// The rule at `pc`, by the `.eh_frame_hdr` that is at the address `table`.
    pub fn rule_by_table(&self, table: u64, pc: u64) -> Option<Rule> {
        /// Pairs of 32-bit offsets from the table's start, as every linker writes them.
        const USUAL: u8 = 0x3b;
        let mut header = self.at(table)?;
        let [1, section_encoding, count_encoding, row_encoding] = header.array()? else { return None };
        let section = header.pointer(section_encoding)?;
        if count_encoding == OMITTED || row_encoding != USUAL {
            return self.rule_by_search(section, pc);
        }
        let count = header.pointer(count_encoding)?;
        let (rows, _) = header.take(count.checked_mul(8)?)?.rest.as_chunks::<8>();
        let address = |offset: u64| table.wrapping_add(offset as i32 as u64);
        let after = rows.partition_point(|row| address(u64::from_le_bytes(*row)) <= pc);
        let row = u64::from_le_bytes(*rows.get(after.checked_sub(1)?)?);
        let (entry, common) = self.at(address(row >> 32))?.entry()?;
        self.rule_in(entry, common?, pc)
    }

    /// The same for a file without that table, by reading the `.eh_frame` at the address `section`.
    pub fn rule_by_search(&self, section: u64, pc: u64) -> Option<Rule> {
        let mut entries = self.at(section)?;
        core::iter::from_fn(|| entries.entry()).find_map(|(entry, common)| self.rule_in(entry, common?, pc))
    }

    fn rule_in(&self, mut entry: Cursor<'a>, common: u64, pc: u64) -> Option<Rule> {
        let common = Common::parse(self.at(common)?.entry()?.0)?;
        let start = entry.pointer(common.encoding)?;
        let offset =
            pc.checked_sub(start).filter(|&offset| Some(offset) < entry.pointer(common.encoding & 0xf))?;
        if common.has_augmentation {
            entry.block()?;
        }
        let mut rule = Rule::default();
        rule.return_register = common.return_register;
        rule.is_signal_frame = common.is_signal_frame;
        let mut machine =
            Machine { architecture: self.architecture, common: &common, rule, initial: rule, operand: 0 };
        machine.run(common.instructions, offset)?;
        machine.initial = machine.rule;
        machine.run(entry, offset)?;
        // Some producers state these for every register. Unwinders take both to mean the CFA.
        if matches!(machine.rule.stack_pointer, Saved::Same | Saved::Undefined) {
            machine.rule.stack_pointer = Saved::Unspecified;
        }
        Some(machine.rule)
    }
}

struct Machine<'a> {
    architecture: Architecture,
    common: &'a Common<'a>,
    rule: Rule,
    initial: Rule,
    /// The CFA's offset, which outlasts an expression.
    operand: i32,
}

impl Machine<'_> {
    fn slot<'r>(&self, rule: &'r mut Rule, register: u64) -> Option<&'r mut Saved> {
        match u8::try_from(register).ok()? {
            register if register == self.common.return_register => Some(&mut rule.return_address),
            register if register == self.architecture.frame_pointer() => Some(&mut rule.frame_pointer),
            register if register == self.architecture.stack_pointer() => Some(&mut rule.stack_pointer),
            _ => None,
        }
    }

    fn set(&mut self, register: u64, saved: Option<Saved>) {
        let mut rule = self.rule;
        self.slot(&mut rule, register)
            .into_iter()
            .for_each(|slot| *slot = saved.unwrap_or(Saved::Unsupported));
        self.rule = rule;
    }

    fn restore(&mut self, register: u64) {
        let mut initial = self.initial;
        self.set(register, self.slot(&mut initial, register).copied());
    }

    fn scaled(&self, offset: i64) -> Option<i32> {
        offset.checked_mul(self.common.data_factor)?.try_into().ok()
    }

    fn define_cfa(&mut self, register: Option<u64>, offset: Option<i32>) -> Option<()> {
        self.operand = offset?;
        self.rule.cfa = match (register, self.rule.cfa) {
            (Some(register), _) => {
                Cfa::Register { register: register.try_into().ok()?, offset: self.operand }
            }
            (None, Cfa::Register { register, .. }) => Cfa::Register { register, offset: self.operand },
            (None, other) => other,
        };
        Some(())
    }

    /// Runs the instructions that apply `offset` bytes into the function. The numbers are those of `DW_CFA_*`.
    fn run(&mut self, mut code: Cursor<'_>, mut offset: u64) -> Option<()> {
        let mut remembered = ArrayVec::<_, MAX_REMEMBERED>::new();
        while let Some(operation) = code.byte() {
            let low = u64::from(operation & 0x3f);
            let mut advance = 0;
            match operation {
                0x40..0x80 => advance = low,
                0x02 => advance = code.byte()?.into(),
                0x03 => advance = u16::from_le_bytes(code.array()?).into(),
                0x04 => advance = u32::from_le_bytes(code.array()?).into(),
                0x80..0xc0 => self.set(low, self.scaled(code.unsigned()? as i64).map(Saved::AtCfa)),
                0x05 => self.set(code.unsigned()?, self.scaled(code.unsigned()? as i64).map(Saved::AtCfa)),
                0x11 => self.set(code.unsigned()?, self.scaled(code.signed()?).map(Saved::AtCfa)),
                0x14 => self.set(code.unsigned()?, self.scaled(code.unsigned()? as i64).map(Saved::CfaPlus)),
                0x15 => self.set(code.unsigned()?, self.scaled(code.signed()?).map(Saved::CfaPlus)),
                0xc0.. => self.restore(low),
                0x06 => self.restore(code.unsigned()?),
                0x07 => self.set(code.unsigned()?, Some(Saved::Undefined)),
                0x08 => self.set(code.unsigned()?, Some(Saved::Same)),
                0x09 => self.set(code.unsigned()?, code.unsigned()?.try_into().ok().map(Saved::InRegister)),
                0x10 => self.set(code.unsigned()?, saved_at(code.block()?)),
                0x16 => self.set(code.unsigned()?, code.block().map(|_| Saved::UnsupportedValue)),
                0x0a => remembered.try_push((self.rule, self.operand)).ok()?,
                0x0b => (self.rule, self.operand) = remembered.pop()?,
                0x0c => self.define_cfa(Some(code.unsigned()?), code.unsigned()?.try_into().ok())?,
                0x12 => self.define_cfa(Some(code.unsigned()?), self.scaled(code.signed()?))?,
                0x0d => self.define_cfa(Some(code.unsigned()?), Some(self.operand))?,
                0x0e => self.define_cfa(None, code.unsigned()?.try_into().ok())?,
                0x13 => self.define_cfa(None, self.scaled(code.signed()?))?,
                0x0f => self.rule.cfa = cfa_of(code.block()?).unwrap_or(Cfa::Unsupported),
                0x2c | 0x2d => self.rule.is_return_address_signed ^= true,
                0x2e => _ = code.unsigned()?,
                0 => {}
                _ => return None,
            }
            let Some(rest) = offset.checked_sub(advance.checked_mul(self.common.code_factor)?) else { break };
            offset = rest;
        }
        Some(())
    }
}

fn saved_at(mut expression: Cursor<'_>) -> Option<Saved> {
    let (register, offset) = expression.register_and_offset()?;
    expression.rest.is_empty().then_some(Saved::AtRegister { register, offset })
}

/// The expressions that the builder knows too.
fn cfa_of(mut expression: Cursor<'_>) -> Option<Cfa> {
    const DEREF: u8 = 0x06;
    const PLUS_CONSTANT: u8 = 0x23;
    let (register, offset) = expression.register_and_offset()?;
    match *expression.rest {
        [] => Some(Cfa::Register { register, offset }),
        [DEREF] => Some(Cfa::AtRegister { register, offset, addend: 0 }),
        [DEREF, PLUS_CONSTANT, ..] => {
            expression.take(2)?;
            let addend = expression.unsigned()?.try_into().ok().filter(|_| expression.rest.is_empty())?;
            Some(Cfa::AtRegister { register, offset, addend })
        }
        [0x80, 0, 0x3f, 0x1a, threshold @ 0x30..0x40, 0x2a, 0x33, 0x24, 0x22] => {
            Some(Cfa::Plt { offset, threshold: threshold - 0x30 })
        }
        _ => None,
    }
}
