//! Address spaces, and names within them.

use crate::{AddressKind, LinkAddress, Module, Place, Reason, Symbol, SymbolOffset};
use std::sync::Arc;
use symidx_reader::Error;

/// Modules at addresses: one file, a kernel or a process.
pub trait Space {
    /// Where `address` falls.
    fn locate(&self, address: u64) -> Place<'_>;

    /// Every module. The kernel or the program comes first.
    fn modules(&self) -> &[Arc<Module>];

    /// Where a module's address is in this space, if that is known.
    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64>;

    /// The places that `wanted` could mean; more than one if it is ambiguous.
    ///
    /// The kernel prints `[module]` after every module's symbol, so without
    /// one, the first module's symbols hide the others'.
    fn resolve(
        &self,
        wanted: SymbolOffset<'_>,
        module: Option<&str>,
        kind: AddressKind,
    ) -> Result<Resolved<'_>, Error> {
        let mut resolved = Resolved { candidates: Vec::new(), miss: Place::nowhere(Reason::UnknownAddress) };
        let mut is_module_known = module.is_none();
        for (position, found) in self.modules().iter().enumerate() {
            if module.is_some_and(|name| !found.is_named(name)) {
                continue;
            }
            is_module_known = true;
            if let Some(miss) = found.miss().filter(|_| module.is_some() || position == 0) {
                resolved.miss = Place::within(found, Err(miss.reason));
            }
            for symbol in found.symbols_named(wanted.name)? {
                match fit(found, &symbol, wanted, kind)? {
                    Ok(address) => resolved.candidates.push(Candidate { module: found, symbol, address }),
                    Err(reason) => resolved.miss = Place::within(found, Err(reason)),
                }
            }
            if position == 0
                && (!resolved.candidates.is_empty() || resolved.miss.address == Err(Reason::BuildIdMismatch))
            {
                break;
            }
        }
        if !is_module_known {
            resolved.miss = Place::nowhere(Reason::MissingSymbols);
        }
        Ok(resolved)
    }
}

/// What [`Space::resolve`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Resolved<'a> {
    /// The symbols that fit.
    pub candidates: Vec<Candidate<'a>>,
    miss: Place<'a>,
}

impl<'a> Resolved<'a> {
    /// The one place meant, or why there is not exactly one.
    pub fn place(&self) -> Place<'a> {
        match &self.candidates[..] {
            [] => self.miss,
            [only] => Place::within(only.module, Ok(only.address)),
            _ => Place::nowhere(Reason::Ambiguous),
        }
    }
}

/// A symbol that fits a query.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// Its module.
    pub module: &'a Arc<Module>,
    /// The symbol.
    pub symbol: Symbol<'a>,
    /// The place to look up: for a return address, the byte before it.
    pub address: LinkAddress,
}

/// The place in `symbol` that `wanted` means, if its offset and size fit.
fn fit(
    module: &Module,
    symbol: &Symbol<'_>,
    wanted: SymbolOffset<'_>,
    kind: AddressKind,
) -> Result<Result<LinkAddress, Reason>, Error> {
    let start = symbol.start.0;
    let next =
        module.indexed().map(|indexed| indexed.object().next_symbol_start(start)).transpose()?.flatten();
    let distance = next.map_or(symbol.extent, |next| next.wrapping_sub(start));
    if let Some(size) = wanted.size.filter(|&size| Some(size) != symbol.size && size != distance) {
        // The kernel measures a section's last symbol against whatever it loaded next.
        let section = module.indexed().and_then(|indexed| {
            indexed.object().sections().flatten().find(|section| section.contains(start))
        });
        let is_last = section.is_none_or(|section| next.is_none_or(|next| !section.contains(next)));
        if !is_last || size < symbol.size.unwrap_or(0) {
            return Ok(Err(Reason::BuildIdMismatch));
        }
    }
    let offset = kind.adjust(wanted.offset);
    let address = start
        .checked_add(wanted.offset)
        .filter(|_| offset < symbol.extent.max(distance.min(MAX_PADDING + symbol.extent)));
    Ok(address.map(|address| LinkAddress(kind.adjust(address))).ok_or(Reason::UnknownAddress))
}

/// How far past its size a symbol's offset may point, as it does in a kernel's output.
const MAX_PADDING: u64 = 4096;
