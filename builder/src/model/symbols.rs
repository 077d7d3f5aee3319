//! The names of addresses.

use super::names::{Name, NameList};
use std::ops::Range;

/// Symbols by address. Among aliases the preferred name comes last.
#[derive(Debug, Default)]
pub struct Symbols {
    pub names: NameList,
    pub list: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub name: Name,
    pub address: u64,
    /// How many bytes it answers for; at least 1.
    pub extent: u64,
    pub is_sized: bool,
    pub is_code: bool,
    pub binding: Binding,
    pub folding: Folding,
}

/// Whether a symbol's code is that of several functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folding {
    None,
    /// It is, and this is the name of one of them.
    Twin,
    /// It is, and this is a further name.
    Alias,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

impl Symbol {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.extent)
    }
}

impl Symbols {
    /// Those that overlap `window`, with their aliases.
    pub fn around(&self, window: &Range<u64>) -> Self {
        let mut near = Self::default();
        let end = self.list.partition_point(|symbol| symbol.address < window.end);
        let groups = self.list[..end].chunk_by(|a, b| a.address == b.address);
        for symbol in groups.filter(|group| group.iter().any(|it| it.range().end > window.start)).flatten() {
            near.list.push(Symbol { name: near.names.push(self.names.get(symbol.name)), ..*symbol });
        }
        near
    }

    /// The names that start at `address`, the preferred one first.
    pub fn names_at(&self, address: u64) -> impl Iterator<Item = &[u8]> + Clone {
        let before = &self.list[..self.list.partition_point(|symbol| symbol.address <= address)];
        before
            .iter()
            .rev()
            .take_while(move |symbol| symbol.address == address)
            .map(|symbol| self.names.get(symbol.name))
    }
}

/// Drops what compilers append to the pieces and clones of a function, as in `f.isra.0.cold`.
pub fn without_clone_suffix(mut symbol: &[u8]) -> &[u8] {
    while let Some(dot) = symbol.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0) {
        let suffix = &symbol[dot + 1..];
        let is_known = matches!(
            suffix,
            b"cold"
                | b"part"
                | b"isra"
                | b"constprop"
                | b"lto_priv"
                | b"llvm"
                | b"localalias"
                | b"specialized"
        );
        if !is_known && !suffix.iter().all(u8::is_ascii_digit) {
            break;
        }
        symbol = &symbol[..dot];
    }
    symbol
}

/// A symbol's name without its version, or the marks of a clone.
pub fn source_name(symbol: &[u8]) -> &[u8] {
    without_clone_suffix(symbol.split(|&byte| byte == b'@').next().unwrap_or(symbol))
}
