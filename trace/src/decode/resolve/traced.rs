//! What a text is from, and what each of its sites is there.

use super::description::{Description, Outcome};
use super::in_kernel::InKernel;
use super::in_program::{Program, seek_in_program};
use super::question::Question;
use crate::decode::kernel::{Boot, X86, X86_64_IMAGE_AREA};
use crate::decode::scan::{Reading, Role, Site};
use crate::decode::warnings::{Topic, Warnings};
use std::ops::Range;
use symidx_symbolizer::{AddressKind, Reason, WarningKind};

/// On arm and MIPS, `WARN` calls `warn_slowpath_fmt`, which prints its return address. Elsewhere it traps.
const WARNS_BY_CALLING: [u16; 2] = [40, 8];

pub enum Traced {
    Kernel(Box<Boot>),
    Program(Box<Program>),
}

/// One site, and all that is known of how to read it.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub site: &'a Site,
    pub text: &'a [u8],
    pub reading: Reading,
    /// Whether its address is an offset from `_stext`.
    pub is_relative: bool,
}

impl Traced {
    pub fn boot(&self) -> Option<&Boot> {
        if let Self::Kernel(boot) = self { Some(boot) } else { None }
    }

    /// Whether a site's address is an offset from `_stext`; `None` if the site is not worth looking up.
    ///
    /// `all_relative` says that every number in a stack is one.
    pub fn sift(
        &self,
        site: &Site,
        text: &[u8],
        reading: Reading,
        all_relative: bool,
        warnings: &Warnings,
    ) -> Option<bool> {
        if site.is_cut && !self.has_whole_offset(site, text)
            || site.whole_name.as_deref().is_some_and(|name| self.has_symbol(name))
        {
            return None;
        }
        let (Some(address), None) = (site.address, &site.name) else { return Some(false) };
        let address = address.saturating_sub((reading == Reading::Return).into());
        let boot = match self {
            Self::Kernel(boot) => boot,
            Self::Program(program) => {
                return program
                    .space
                    .locate(address)
                    .module
                    .map(|_| false)
                    .or(site.file.as_ref().map(|_| false));
            }
        };
        if all_relative || boot.is_relative() {
            let is_in_stack = matches!(site.role, Role::Entry | Role::Sample | Role::Frame | Role::Guess);
            let is_pointer = matches!(site.role, Role::Function | Role::Caller | Role::Instruction);
            return ((is_in_stack || is_pointer) && address != 0).then_some(true);
        }
        let (kernel, is_low) = (&boot.placed().kernel, address < boot.placed().lowest_address());
        if !is_low && kernel.locate(address, boot.time()).module.is_some() {
            return Some(false);
        }
        // Offsets below `_stext` wrap around, and so look like addresses.
        if site.role == Role::Entry && address != 0 && (is_low || boot.has_relative_modules()) {
            return Some(true);
        }
        if is_raw_kernel_code(site) {
            if kernel.image().miss().is_some() {
                return Some(false);
            }
            if kernel.stext().is_none() {
                let reason = kernel.unavailable().map_or("", |miss| &miss.detail);
                let message =
                    format_args!("raw addresses are left as they are: {reason}; or try --infer-slide");
                warnings.about(Topic::UnknownSlide, WarningKind::UnknownSlide, message);
            }
        }
        None
    }

    /// Whether the one function of the site's name is too short for an offset of two digits or more to have had another.
    fn has_whole_offset(&self, site: &Site, text: &[u8]) -> bool {
        let (Some(boot), Some(name), Some(offset @ 0x10..)) = (self.boot(), site.name.clone(), site.offset)
        else {
            return false;
        };
        // A size that was begun may go on in the next line, and not fit.
        let is_hex = text[name.end..].starts_with(b"+0x") && !text[name.end..].contains(&b'/');
        let Some(name) = str::from_utf8(&text[name]).ok().filter(|_| is_hex) else { return false };
        let placed = boot.placed();
        let symbols = placed.kernel.image().symbols_named(name).unwrap_or_default();
        matches!(symbols[..], [only] if only.size.is_some_and(|size| offset.saturating_mul(16) > size))
            && placed.modules_with(name).is_empty()
    }

    /// Whether the kernel's call traces start with the faulting instruction, as those of x86 do not.
    pub fn repeats_fault(&self) -> bool {
        self.boot().and_then(|_| self.machine()).is_some_and(|machine| !X86.contains(&machine))
    }

    pub fn has_symbol(&self, name: &[u8]) -> bool {
        let (Some(boot), Ok(name)) = (self.boot(), str::from_utf8(name)) else { return false };
        let placed = boot.placed();
        placed.kernel.image().symbols_named(name).is_ok_and(|found| !found.is_empty())
            || !placed.modules_with(name).is_empty()
    }

    /// `None` if the site is no place in the code.
    pub fn describe(&self, inquiry: Inquiry<'_>, warnings: &Warnings) -> Option<Description<'_>> {
        let Inquiry { site, text, reading, is_relative } = inquiry;
        let seek = |kind| {
            self.seek(Question { site, text, kind, is_relative, warnings })
                .map(|found| Description::of(found, kind))
        };
        let found = match reading {
            Reading::Instruction => seek(AddressKind::Instruction),
            Reading::Return => seek(AddressKind::Return),
            Reading::Warning => {
                seek(if self.warns_by_calling() { AddressKind::Return } else { AddressKind::Instruction })
            }
            Reading::Unknown | Reading::Either | Reading::Lost => {
                match (seek(AddressKind::Instruction), seek(AddressKind::Return)) {
                    // A function's first byte is a pointer to it.
                    (Ok(own), Ok(call))
                        if reading == Reading::Unknown
                            && own.only().is_some_and(|own| own.offset == Some(0))
                            || own.has_lines_of(&call) =>
                    {
                        Ok(own)
                    }
                    _ if reading == Reading::Lost => Err(Reason::Ambiguous),
                    (Ok(own), Ok(call)) => Ok(Description::either(own, call)),
                    // What lies just past code, and is not in its size, is as likely data.
                    (own, call) => {
                        own.or_else(|reason| call.ok().filter(|_| site.size.is_some()).ok_or(reason))
                    }
                }
            }
        };
        let kind = if reading == Reading::Return { AddressKind::Return } else { AddressKind::Instruction };
        found.map_or_else(|reason| site.size.map(|_| Description::new(Err(reason), Some(kind))), Some)
    }

    fn seek(&self, question: Question<'_>) -> Outcome<'_> {
        match self {
            Self::Kernel(boot) => InKernel { question, boot }.seek(),
            Self::Program(program) => seek_in_program(&question, program),
        }
    }

    /// The ELF machine of the kernel's index, or of the program's.
    pub fn machine(&self) -> Option<u16> {
        let indexed = match self {
            Self::Kernel(boot) => boot.placed().kernel.image().indexed(),
            Self::Program(program) => program.space.modules().first()?.indexed(),
        };
        Some(indexed?.outline().machine()).filter(|&machine| machine != 0)
    }

    fn warns_by_calling(&self) -> bool {
        self.boot().and_then(|_| self.machine()).is_some_and(|machine| WARNS_BY_CALLING.contains(&machine))
    }
}

/// Whether a site is a bare address that, by its role or its value, should be in a kernel's code.
pub fn is_raw_kernel_code(site: &Site) -> bool {
    // Small negative numbers are error codes.
    const X86_64_CODE: Range<u64> = X86_64_IMAGE_AREA.start..0xffff_ffff_ff00_0000;
    // A walk through code without frame pointers ends in any bytes, half of which have the top bit set.
    const KERNEL_HALF: Range<u64> = 0xffff_0000_0000_0000..X86_64_CODE.end;
    // Where 32-bit kernels, LoongArch and powerpc are. Only a kernel's own frames are taken on trust there.
    const OTHERS: [Range<u64>; 3] =
        [0x8000_0000..0xffff_f000, 0x9000 << 48..0x9001 << 48, 0xc000 << 48..0xc009 << 48];
    site.address.filter(|_| site.name.is_none()).is_some_and(|address| {
        X86_64_CODE.contains(&address)
            || site.role != Role::Value && KERNEL_HALF.contains(&address)
            || site.role == Role::Frame && OTHERS.iter().any(|range| range.contains(&address))
    })
}
