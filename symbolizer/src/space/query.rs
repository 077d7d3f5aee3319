//! What can be asked of a space, and the ways people write it.

use symidx_base::text::{parse_hex, parse_number};
use symidx_model::{AddressKind, Reason};

/// An address or a name to look up, and how to read it.
///
/// Make one from a number, or from text: `ADDRESS` in hex, `NAME`, `NAME+0xOFF` or `NAME+0xOFF/0xSIZE`,
/// perhaps followed by ` [MODULE]`.
///
/// ```
/// use symidx_symbolizer::{AddressKind, Query};
///
/// let mut query = Query::from("vfs_read+0x55/0x370");
/// query.kind = AddressKind::Return;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query<'a> {
    given: Given<'a>,
    /// What the place is; an instruction by default.
    pub kind: AddressKind,
    /// The text is a name, even one such as `add` that is also an address there.
    pub is_name: bool,
    /// Where an address counts from.
    pub origin: Origin<'a>,
    /// The module to seek a name in, or to count an address from. With [`Origin::Space`], it counts from its `.text`.
    pub module: Option<&'a str>,
    /// Whether it is the caller of the query before it.
    pub(crate) is_caller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Given<'a> {
    Address(u64),
    Text(&'a str),
    /// A value in a stack that is not to be looked up.
    Passed(u64, Reason),
}

/// Where the address of a [`Query`] counts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin<'a> {
    /// It is one of the space's own addresses.
    #[default]
    Space,
    /// The start of the module's ELF file.
    File,
    /// The start of this section of the module.
    Section(&'a str),
    /// The kernel's `_stext`.
    Stext,
}

impl<'a> Query<'a> {
    fn new(given: Given<'a>) -> Self {
        Self {
            given,
            kind: AddressKind::Instruction,
            is_name: false,
            origin: Origin::Space,
            module: None,
            is_caller: false,
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        matches!(self.given, Given::Text(text) if text.trim().is_empty())
    }

    pub(crate) fn parse(&self) -> Option<ParsedQuery<'a>> {
        match self.given {
            Given::Address(address) => Some(ParsedQuery::at(address, "", None)),
            Given::Text(text) => ParsedQuery::parse(text, self.is_name),
            Given::Passed(..) => None,
        }
    }

    pub(crate) fn pass_over(&mut self, value: u64, reason: Reason) {
        self.given = Given::Passed(value, reason);
    }

    /// Why it has no answer, if it cannot be parsed, and its value if it has one.
    pub(crate) fn failure(&self) -> (Reason, Option<u64>) {
        if let Given::Passed(value, reason) = self.given {
            (reason, Some(value))
        } else {
            (Reason::InvalidQuery, None)
        }
    }
}

impl From<u64> for Query<'_> {
    fn from(address: u64) -> Self {
        Self::new(Given::Address(address))
    }
}

impl<'a> From<&'a str> for Query<'a> {
    fn from(text: &'a str) -> Self {
        Self::new(Given::Text(text))
    }
}

/// What to [`find`](crate::Space::find).
///
/// Make one from a name, a glob with `*`, `?` and `[a-z]`, or `FILE:LINE`. A name matches mangled,
/// demangled, or without its parameters. A path may be its last components.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search<'a> {
    /// The name, the glob or the source line.
    pub pattern: &'a str,
    /// Also find where matching functions were inlined.
    pub inlined: bool,
    /// Find where to put probes: the one instruction that each call, or each copy of the line, starts with.
    /// Lines and inlined calls need an index with calls.
    pub probes: bool,
}

impl<'a> From<&'a str> for Search<'a> {
    fn from(pattern: &'a str) -> Self {
        Self { pattern, inlined: false, probes: false }
    }
}

impl<'a> Search<'a> {
    /// The file and the line, if that is what the pattern is.
    pub fn source_line(&self) -> Option<(&'a str, u32)> {
        let (file, line) = self.pattern.rsplit_once(':')?;
        Some((file.strip_prefix("./").unwrap_or(file), line.parse().ok()?))
    }
}

/// An address or a name, perhaps with its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParsedQuery<'a> {
    /// The address or name.
    pub wanted: Wanted<'a>,
    /// What stood in brackets after it.
    pub module: Option<&'a str>,
    /// For an address, its text, if a symbol could be called that.
    pub as_name: Option<&'a str>,
    /// For a name, whether it is so odd that, unless it is found, it was meant as none.
    pub is_doubtful: bool,
}

/// What a [`ParsedQuery`] asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted<'a> {
    /// An address.
    Address(u64),
    /// A place in a symbol.
    Symbol(SymbolOffset<'a>),
}

/// `NAME+0xOFFSET/0xSIZE`, as the kernel prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SymbolOffset<'a> {
    /// The symbol's name, mangled.
    pub name: &'a str,
    /// How far past its start.
    pub offset: u64,
    /// Its size in the ELF, or its distance to the next symbol.
    pub size: Option<u64>,
}

impl<'a> ParsedQuery<'a> {
    /// Reads `ADDRESS`, `NAME`, `NAME+0xOFF` or `NAME+0xOFF/0xSIZE`, perhaps followed by ` [MODULE]`.
    ///
    /// With `is_name`, bare hex such as `add` is no address.
    pub fn parse(text: &'a str, is_name: bool) -> Option<Self> {
        if let Some(address) = parse_hex(text).filter(|_| !is_name) {
            return Some(Self::at(address, text, None));
        }
        let text = text.trim();
        let bracketed = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let (text, module) = match bracketed.filter(|(before, _)| before.ends_with(char::is_whitespace)) {
            // A build ID may follow the module's name.
            Some((before, inside)) => (before.trim_end(), Some(inside.split_whitespace().next()?)),
            None => (text, None),
        };
        if let Some(address) = parse_hex(text).filter(|_| !is_name) {
            return Some(Self::at(address, text, module));
        }
        let symbol =
            match text.rsplit_once('+').filter(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit())) {
                Some((name, rest)) => match rest.split_once('/') {
                    Some((offset, size)) => {
                        SymbolOffset { name, offset: parse_number(offset)?, size: Some(parse_number(size)?) }
                    }
                    None => SymbolOffset { name, offset: parse_number(rest)?, size: None },
                },
                None => SymbolOffset { name: text, offset: 0, size: None },
            };
        let name = symbol.name;
        let is_odd = name.ends_with('+') || name.contains(char::is_whitespace);
        let is_doubtful = is_odd && !is_name && !name.contains("::") && !name.contains('(');
        (name.starts_with(|c: char| is_name || !c.is_ascii_digit())).then_some(Self {
            wanted: Wanted::Symbol(symbol),
            module,
            as_name: None,
            is_doubtful,
        })
    }

    #[inline]
    fn at(address: u64, text: &'a str, module: Option<&'a str>) -> Self {
        // A kernel's addresses start with a letter too, and are too many to seek as names.
        let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && (text.len() <= 10
                || !text.starts_with("ffff") && !text.contains(|c: char| c.is_ascii_digit()));
        Self {
            wanted: Wanted::Address(address),
            module,
            as_name: is_word.then_some(text),
            is_doubtful: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_parses() {
        let symbol = |name, offset, size| Wanted::Symbol(SymbolOffset { name, offset, size });
        for (text, wanted, module) in [
            ("0XFF", Wanted::Address(255), None),
            (" add\r", Wanted::Address(0xadd), None),
            ("add+0x0", symbol("add", 0, None), None),
            ("f.cold+0x12/0x40", symbol("f.cold", 0x12, Some(0x40)), None),
            ("f+18\t[xfs 01ab]", symbol("f", 18, None), Some("xfs")),
            ("main.Map[int]", symbol("main.Map[int]", 0, None), None),
        ] {
            let parsed = ParsedQuery::parse(text, false).unwrap();
            assert_eq!((parsed.wanted, parsed.module), (wanted, module), "{text}");
        }
        assert_eq!(ParsedQuery::parse("add", true).unwrap().wanted, symbol("add", 0, None));
        for text in ["", "0x", "0xfffffffffffffffff", "f+0xg", "f+0x1/", "+0x1", "f []"] {
            assert_eq!(ParsedQuery::parse(text, false), None, "{text}");
        }
    }
}
