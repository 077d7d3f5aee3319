//! An index of names alone, from a list such as `System.map`.

use super::threads;
use crate::encode::Encoder;
use crate::error::Cause;
use crate::model::{Binding, Folding, Object, Symbol, Symbols};
use symidx_format::records::object_flags;

/// The symbols of the kernel, or of one module, at the addresses the list gave.
#[derive(Clone, Debug)]
pub struct ListedModule<'a> {
    /// Its name.
    pub name: &'a str,
    /// Whether it is the kernel image.
    pub is_kernel: bool,
    /// Its symbols. Among aliases the preferred name comes last.
    pub symbols: Vec<ListedSymbol<'a>>,
}

/// A symbol without a size.
#[derive(Clone, Copy, Debug)]
pub struct ListedSymbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its address.
    pub address: u64,
    /// How many bytes it answers for.
    pub extent: u64,
    /// Its type, as `nm` prints it.
    pub kind: u8,
}

/// Encodes `modules`, of which there must be at least one.
pub fn build_from_list(modules: &[ListedModule<'_>]) -> Result<Vec<u8>, Cause> {
    if modules.is_empty() {
        return Err(Cause::NoSymbols("the list is empty".into()));
    }
    threads::run(Some(1), || encode(modules))
}

fn encode(modules: &[ListedModule<'_>]) -> Result<Vec<u8>, Cause> {
    let mut encoder = Encoder::default();
    for module in modules {
        let mut symbols = Symbols::default();
        symbols.list.extend(module.symbols.iter().map(|symbol| Symbol {
            name: symbols.names.push(symbol.name.as_bytes()),
            address: symbol.address,
            extent: symbol.extent.max(1),
            is_sized: false,
            folding: Folding::None,
            is_code: b"TtWw".contains(&symbol.kind),
            binding: match symbol.kind {
                b'W' | b'w' | b'V' | b'v' => Binding::Weak,
                b'A'..=b'Z' => Binding::Global,
                _ => Binding::Local,
            },
        }));
        symbols.list.sort_by_key(|symbol| symbol.address);
        let flags = object_flags::ALL_SYMBOLS | if module.is_kernel { object_flags::KERNEL } else { 0 };
        encoder.add(&Object { name: module.name.into(), flags, symbols, ..Object::default() })?;
    }
    encoder.finish()
}
