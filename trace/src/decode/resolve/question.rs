//! One site, read one way: from its address or its name to descriptions.

use super::description::{Outcome, as_printed, is_alike};
use crate::decode::kernel::{EM_AARCH64, EM_X86_64, is_padding};
use crate::decode::scan::{Site, Span};
use crate::decode::warnings::Warnings;
use std::sync::Arc;
use symidx_symbolizer::{AddressKind, Answer, LinkAddress, Module, Place, Reason, Symbol, WarningKind};

pub const PAGE_SIZE: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub site: &'a Site,
    pub text: &'a [u8],
    pub kind: AddressKind,
    /// Whether its address is an offset from `_stext`.
    pub is_relative: bool,
    pub warnings: &'a Warnings,
}

impl Question<'_> {
    pub fn part(&self, span: &Option<Span>) -> Option<&str> {
        str::from_utf8(&self.text[span.clone()?]).ok()
    }

    pub fn by_address<'s>(&self, address: u64, locate: impl Fn(u64) -> Place<'s>) -> Outcome<'s> {
        let answer = |kind: AddressKind| {
            let (kind, place) = locate(kind.adjust(address)).as_frame(kind);
            place.answer(address, kind)
        };
        let mut found = answer(self.kind);
        // No call ends in the padding before a function: this is a pointer to the function.
        if found.symbol.is_none_or(|symbol| is_padding(symbol.name)) && self.kind == AddressKind::Return {
            found = Some(answer(AddressKind::Instruction))
                .filter(|exact| exact.offset == Some(0))
                .unwrap_or(found);
        }
        if found.reason.is_some() || found.symbol.is_some_and(|symbol| !symbol.is_code) {
            return Err(found.reason.unwrap_or(Reason::UnknownAddress));
        }
        Ok(vec![as_printed(found)])
    }

    pub fn by_name<'s>(&self, name: &str, modules: &[&'s Arc<Module>]) -> Outcome<'s> {
        let mut found = Vec::new();
        let mut reason = Reason::UnknownAddress;
        for &module in modules {
            reason = module.miss().map_or(reason, |miss| miss.reason);
            let symbols = module.few_symbols_named(name).map_err(|error| {
                self.warnings
                    .say(WarningKind::DamagedIndex, format_args!("the index of {}: {error}", module.name()));
                Reason::MissingSymbols
            })?;
            let (first, mut is_picked) = (found.len(), false);
            for symbol in symbols.iter().filter(|symbol| symbol.is_code) {
                let implied = self.site.address.and_then(|address| offset_in(module, symbol, address));
                let offset = match (self.site.offset, implied) {
                    // An offset without a size may have been cut, and then the address has the rest of its digits.
                    (Some(given), Some(whole))
                        if self.site.size.is_none() && (1..4).any(|cut| whole >> (4 * cut) == given) =>
                    {
                        whole
                    }
                    (Some(offset), _) | (None, Some(offset)) => offset,
                    (None, None) if self.site.address.is_none() => 0,
                    (None, None) => continue,
                };
                // Of functions that share a name, the address picks the one at its place in a page.
                let fits = implied == Some(offset);
                match self.in_symbol(module, symbol, offset) {
                    Ok(place) if fits && !is_picked => {
                        found.splice(first.., [place]);
                        is_picked = true;
                    }
                    Ok(place) => found.extend((fits == is_picked).then_some(place)),
                    Err(why) => reason = why,
                }
            }
        }
        found.dedup_by(|a, b| is_alike(a, b));
        if found.is_empty() { Err(reason) } else { Ok(found) }
    }

    fn in_symbol<'s>(
        &self,
        module: &'s Arc<Module>,
        symbol: &Symbol<'s>,
        offset: u64,
    ) -> Result<Answer<'s>, Reason> {
        let kind = if offset == 0 { AddressKind::Instruction } else { self.kind };
        let address = module.address_in_symbol(symbol, offset, self.site.size, kind)?;
        // After a call that never returns, the return address is the next function's first byte.
        if kind != self.kind {
            let before =
                Place::within(module, Ok(LinkAddress(address.0.wrapping_sub(1)))).answer(0, self.kind);
            if before.symbol.is_some_and(|symbol| symbol.is_code && !is_padding(symbol.name)) {
                return Ok(before);
            }
        }
        Ok(Place::within(module, Ok(address)).answer_in(*symbol, offset, kind))
    }
}

/// The offset in `symbol` that a run-time address has wherever the module is loaded, if only one is possible.
fn offset_in(module: &Module, symbol: &Symbol<'_>, address: u64) -> Option<u64> {
    let object = module.indexed()?.outline();
    let (origin, alignment) = if object.is_relocatable() {
        // Only x86 starts a module's code with its first section, on a page boundary.
        let first = object.sections().flatten().find(|section| section.executable && section.size > 0)?;
        (
            Some(first)
                .filter(|first| first.contains(symbol.start.0) && object.machine() == EM_X86_64)?
                .address,
            PAGE_SIZE,
        )
    } else {
        // KASLR moves the image by a multiple of 64 KiB on these. An index of System.map records no machine.
        let is_aligned = object.is_kernel() && matches!(object.machine(), 0 | EM_X86_64 | EM_AARCH64);
        (0, if is_aligned { 64 << 10 } else { PAGE_SIZE })
    };
    let offset = address.wrapping_sub(symbol.start.0 - origin) % alignment;
    (offset <= symbol.extent && offset + alignment > symbol.extent).then_some(offset)
}
