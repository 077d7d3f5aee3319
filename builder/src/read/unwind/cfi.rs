//! Runs each function's call frame instructions.

use super::expression::{self, Bytes};
use super::rows::{Origin, UnwindRows};
use crate::error::Cause;
use crate::input::elf::{Elf, relocate};
use crate::model::layers::{self, Layer};
use foldhash::{HashMap, HashSet};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, FrameDescriptionEntry, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindOffset, UnwindSection, UnwindTableRow, Vendor,
};
use object::elf::{FileHeader64, PT_GNU_EH_FRAME};
use object::read::elf::{FileHeader, ProgramHeader};
use std::borrow::Cow;
use std::ops::Range;
use symidx_format::unwind::{Architecture, Cfa, Rule, Saved};

/// A common entry's instructions run again for each function, so a long one would take quadratic time.
const MAX_COMMON_ENTRY_SIZE: usize = 1024;

/// `DW_CFA_AARCH64_negate_ra_state_with_pc`.
const SIGN_WITH_PC: u8 = 0x2c;

/// gimli's own storage allows few nested `DW_CFA_remember_state`.
struct Storage;

impl gimli::UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 192];
    type Stack = Box<[UnwindTableRow<usize, Self>; 32]>;
}

pub struct Interpreter<'r> {
    architecture: Architecture,
    code: &'r [Layer<()>],
    rows: &'r mut UnwindRows,
    /// The functions whose instructions could not all be run.
    failures: Vec<(u64, gimli::Error)>,
    /// From [`disguise_augmentations`].
    not_signal_frames: HashSet<usize>,
}

impl<'r> Interpreter<'r> {
    pub fn new(architecture: Architecture, code: &'r [Layer<()>], rows: &'r mut UnwindRows) -> Self {
        Self { architecture, code, rows, failures: Vec::new(), not_signal_frames: HashSet::default() }
    }

    pub fn warning(&self) -> Option<String> {
        let ((address, error), count) = (self.failures.first()?, self.failures.len());
        Some(format!(
            "the unwind info of {count} of its functions cannot be followed to the end (at {address:#x}: {error}): \
             the rest of each is marked unsupported"
        ))
    }

    fn vendor(&self) -> Vendor {
        if self.architecture == Architecture::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
    }

    pub fn eh_frame(&mut self, file: &Elf<'_>) -> Result<(), Cause> {
        let (address, mut bytes) = match file.section(".eh_frame") {
            Some(section) => (section.address, relocate::contents(file, section, &relocate::symbols(file)?)?),
            None if file.sections.is_empty() => {
                let (address, bytes) = eh_frame_by_segment(file).unwrap_or_default();
                (address, bytes.into())
            }
            None => return Ok(()),
        };
        self.not_signal_frames = disguise_augmentations(&mut bytes);
        let address_of = |name| file.section(name).map_or(0, |section| section.address);
        let bases = BaseAddresses::default()
            .set_eh_frame(address)
            .set_text(address_of(".text"))
            .set_got(address_of(".got"));
        if self.architecture == Architecture::Aarch64 {
            let entries = entries_signing_with_pc(&eh_frame(&bytes, self.vendor()), &bases);
            disguise_signing(&mut bytes, entries, |bytes, at| {
                followed(&eh_frame(bytes, self.vendor()), &bases, at)
            });
        }
        self.section(&eh_frame(&bytes, self.vendor()), &bases, Origin::EhFrame)
            .map_err(|error| Cause::Malformed(format!("malformed .eh_frame: {error}")))
    }

    /// Its address is unknown, so the rows are only right relative to each other.
    pub fn lone_eh_frame(&mut self, bytes: &[u8]) {
        let bases = BaseAddresses::default().set_eh_frame(1 << 32);
        let mut bytes = bytes.to_vec();
        // V8 says that no function has an `L`, which gimli refuses. As another `R`, that is read and then overridden.
        if let Some([b'z', letter @ b'L', b'R', 0, _, _, _, 2, 0xff]) = bytes.get_mut(9..18) {
            *letter = b'R';
        }
        let _ = self.section(&eh_frame(&bytes, self.vendor()), &bases, Origin::EhFrame);
    }

    pub fn debug_frame(&mut self, file: &Elf<'_>) -> Result<(), Cause> {
        let Some(section) = file.debug_section(".debug_frame") else { return Ok(()) };
        let mut bytes = relocate::contents(file, section, &relocate::symbols(file)?)?;
        let bases = BaseAddresses::default();
        if self.architecture == Architecture::Aarch64 {
            let entries = entries_signing_with_pc(&debug_frame(&bytes, self.vendor()), &bases);
            disguise_signing(&mut bytes, entries, |bytes, at| {
                followed(&debug_frame(bytes, self.vendor()), &bases, at)
            });
        }
        self.section(&debug_frame(&bytes, self.vendor()), &bases, Origin::DebugFrame)
            .map_err(|error| Cause::Malformed(format!("malformed .debug_frame: {error}")))
    }

    fn section<'a, S: UnwindSection<Bytes<'a>>>(
        &mut self,
        section: &S,
        bases: &BaseAddresses,
        origin: Origin,
    ) -> gimli::Result<()> {
        let mut context = UnwindContext::<usize, Storage>::new_in();
        let mut common: HashMap<usize, gimli::Result<CommonInformationEntry<Bytes<'a>>>> = HashMap::default();
        let mut entries = section.entries(bases);
        while let Some(entry) = entries.next()? {
            let CieOrFde::Fde(partial) = entry else { continue };
            let function = partial.parse(|section, bases, offset| {
                let parsed = common.entry(UnwindOffset::into(offset));
                parsed.or_insert_with(|| section.cie_from_offset(bases, offset)).clone()
            })?;
            // The linker leaves a dropped function's entry at 0 or -1.
            let (start, end) = (function.initial_address(), function.end_address());
            if layers::find(self.code, start).is_none() {
                continue;
            }
            let mut position = start;
            let mut run = || {
                if function.cie().entry_len() > MAX_COMMON_ENTRY_SIZE {
                    return Err(gimli::Error::TooManyIterations);
                }
                let mut table = function.rows(section, bases, &mut context)?;
                while let Some(row) = table.next_row()? {
                    let row_end = row.end_address().min(end);
                    if position < row_end {
                        let mut rule = rule_of(row, &function, section, self.architecture);
                        rule.is_signal_frame &= origin != Origin::EhFrame
                            || !self.not_signal_frames.contains(&function.cie().offset());
                        self.rows.add(origin, start, position..row_end, rule);
                        position = row_end;
                    }
                }
                Ok(())
            };
            if let Err(error) = run() {
                self.failures.push((position, error));
                let mut rule = Rule::default();
                rule.return_address = Saved::Unsupported;
                rule.frame_pointer = Saved::Unsupported;
                self.rows.add(origin, start, position..end, rule);
            }
        }
        Ok(())
    }
}

fn eh_frame(bytes: &[u8], vendor: Vendor) -> gimli::EhFrame<Bytes<'_>> {
    let mut section = gimli::EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(vendor);
    section
}

fn debug_frame(bytes: &[u8], vendor: Vendor) -> gimli::DebugFrame<Bytes<'_>> {
    let mut section = gimli::DebugFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(vendor);
    section
}

/// gimli does not know `DW_CFA_AARCH64_negate_ra_state_with_pc`. Only what checks a signature needs the address, so each
/// becomes `DW_CFA_AARCH64_negate_ra_state`.
///
/// `followed` is the function of that name, for the section that has these bytes.
fn disguise_signing(
    bytes: &mut Cow<'_, [u8]>,
    entries: Vec<Range<usize>>,
    followed: impl Fn(&[u8], usize) -> Option<usize>,
) {
    /// A function signs once, and checks at each of its returns.
    const MAX_TRIED: usize = 256;
    for entry in entries {
        let own = bytes.get(entry.clone()).unwrap_or_default();
        let candidates: Vec<_> = memchr::memchr_iter(SIGN_WITH_PC, own).take(MAX_TRIED).collect();
        // gimli does not say where it stopped. An operand may have that value too, and changing one leads no further.
        for at in candidates.into_iter().map(|at| entry.start + at) {
            let Some(before) = followed(bytes, entry.start) else { break };
            bytes.to_mut()[at] = gimli::DW_CFA_AARCH64_negate_ra_state.0;
            if followed(bytes, entry.start).is_some_and(|after| after <= before) {
                bytes.to_mut()[at] = SIGN_WITH_PC;
            }
        }
    }
}

/// Where the entries are of the functions that have such an instruction.
fn entries_signing_with_pc<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Vec<Range<usize>> {
    let mut entries = section.entries(bases);
    let functions = std::iter::from_fn(|| entries.next().ok()?).filter_map(|entry| match entry {
        CieOrFde::Fde(function) => Some(function.offset()..function.offset() + 4 + function.entry_len()),
        CieOrFde::Cie(_) => None,
    });
    functions.filter(|entry| followed(section, bases, entry.start).is_some()).collect()
}

/// How many instructions of the entry at `offset` come before the first such one. `None` if it has none.
fn followed<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<usize> {
    let function = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    let unknown = gimli::Error::UnknownCallFrameInstruction(gimli::DwCfa(SIGN_WITH_PC));
    function.instructions(section, bases).position(|instruction| instruction == Err(unknown))
}

/// gimli refuses aarch64's augmentations `B` (signed with the second key) and `G` (tagged stack), which
/// change no rule. Each becomes `S`, the one letter without data that it knows.
///
/// Returns the offsets of the common entries that only seem to be of signal frames now.
fn disguise_augmentations(bytes: &mut Cow<'_, [u8]>) -> HashSet<usize> {
    const STRING_OFFSET: usize = 9;
    let (mut disguised, mut offset) = (HashSet::default(), 0);
    while let Some(length) =
        bytes.get(offset..).and_then(<[u8]>::first_chunk).map(|length| u32::from_le_bytes(*length))
    {
        let Some(entry) = bytes[offset + 4..].get(..length as usize).filter(|entry| !entry.is_empty()) else {
            break;
        };
        if let [0, 0, 0, 0, _version, rest @ ..] = entry {
            let letters = rest.split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
            let is_signal_frame = letters.contains(&b'S');
            for (position, _) in letters.iter().enumerate().filter(|(_, letter)| b"BG".contains(letter)) {
                bytes.to_mut()[offset + STRING_OFFSET + position] = b'S';
                disguised.extend((!is_signal_frame).then_some(offset));
            }
        }
        offset += 4 + length as usize;
    }
    disguised
}

fn rule_of<'a>(
    row: &UnwindTableRow<usize, Storage>,
    function: &FrameDescriptionEntry<Bytes<'a>>,
    section: &impl UnwindSection<Bytes<'a>>,
    architecture: Architecture,
) -> Rule {
    let parse = |found: gimli::UnwindExpression<usize>| {
        expression::operations(found.get(section).ok()?, function.cie().encoding())
    };
    let cfa = || match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Some(Cfa::Register { register: register.0.try_into().ok()?, offset: offset.try_into().ok()? })
        }
        CfaRule::Expression(found) => expression::cfa(&parse(found)?, architecture),
    };
    let saved = |register: Register| {
        let exact = match row.register(register) {
            None => Some(Saved::Unspecified),
            Some(RegisterRule::Undefined) => Some(Saved::Undefined),
            Some(RegisterRule::SameValue) => Some(Saved::Same),
            Some(RegisterRule::Offset(offset)) => offset.try_into().ok().map(Saved::AtCfa),
            Some(RegisterRule::ValOffset(offset)) => offset.try_into().ok().map(Saved::CfaPlus),
            Some(RegisterRule::Register(other)) => other.0.try_into().ok().map(Saved::InRegister),
            Some(RegisterRule::Expression(found)) => parse(found).and_then(|found| expression::saved(&found)),
            Some(_) => Some(Saved::UnsupportedValue),
        };
        exact.unwrap_or(Saved::Unsupported)
    };

    let mut rule = Rule::default();
    rule.cfa = cfa().unwrap_or(Cfa::Unsupported);
    let column = function.cie().return_address_register();
    (rule.return_register, rule.return_address) =
        column.0.try_into().map_or((0, Saved::Unsupported), |register| (register, saved(column)));
    rule.frame_pointer = saved(Register(architecture.frame_pointer().into()));
    rule.stack_pointer = match saved(Register(architecture.stack_pointer().into())) {
        // Some producers state these for every register. Unwinders take both to mean the CFA.
        Saved::Same | Saved::Undefined => Saved::Unspecified,
        other => other,
    };
    rule.is_signal_frame = function.is_signal_trampoline();
    if architecture == Architecture::Aarch64 {
        match row.register(gimli::AArch64::RA_SIGN_STATE) {
            None => {}
            Some(RegisterRule::Constant(state)) => rule.is_return_address_signed = state & 1 != 0,
            Some(_) => rule.return_address = Saved::Unsupported,
        }
    }
    rule
}

/// Finds `.eh_frame` as the loader does, for a file without a section table.
fn eh_frame_by_segment<'a>(file: &Elf<'a>) -> Option<(u64, &'a [u8])> {
    let loaded_from = |address: u64| {
        file.segments.iter().find_map(|segment| {
            let contents =
                file.bytes.get(segment.file_offset as usize..)?.get(..segment.file_size as usize)?;
            contents.get(address.checked_sub(segment.address)? as usize..).filter(|rest| !rest.is_empty())
        })
    };
    let headers = FileHeader64::parse(file.bytes).ok()?.program_headers(file.endian, file.bytes).ok()?;
    let address =
        headers.iter().find(|header| header.p_type(file.endian) == PT_GNU_EH_FRAME)?.p_vaddr(file.endian);
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    let header = gimli::EhFrameHdr::new(loaded_from(address)?, LittleEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;

    // Nothing need mark the section's end, so its last entry does.
    let (table, mut last) = (header.table()?, start);
    let mut entries = table.iter(&bases);
    while let Some((_, entry)) = entries.next().ok()? {
        last = last.max(entry.direct().ok()?);
    }
    let length = u32::from_le_bytes(*loaded_from(last)?.first_chunk()?);
    Some((start, loaded_from(start)?.get(..(last - start).checked_add(4 + u64::from(length))? as usize)?))
}
