//! A loaded thing, and where its names come from.

use crate::name_table::{NameTable, NamedRange, is_code};
use crate::{BuildId, FileOffset, Indexed, LinkAddress, Miss, Reason};
use symidx_reader::{Object, Text};

/// A program, library, kernel, kernel module or JIT map.
#[derive(Debug)]
pub struct Module {
    name: String,
    build_id: Option<BuildId>,
    pub(crate) source: Source,
}

#[derive(Debug)]
pub(crate) enum Source {
    Index(Indexed),
    /// Its link-time addresses are its run-time ones.
    Names(NameTable),
    Missing(Miss),
}

/// A function, variable or label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, mangled.
    pub name: Text<'a>,
    /// Where it starts.
    pub start: LinkAddress,
    /// Its size, if its source gives one.
    pub size: Option<u64>,
    /// How many bytes it answers for.
    pub extent: u64,
    /// Whether it names code rather than data.
    pub is_code: bool,
}

impl<'a> From<symidx_reader::Symbol<'a>> for Symbol<'a> {
    fn from(symbol: symidx_reader::Symbol<'a>) -> Self {
        let symidx_reader::Symbol { name, start, size, extent, is_code, .. } = symbol;
        Self { name, start: LinkAddress(start), size: (size != 0).then_some(size), extent, is_code }
    }
}

impl NameTable {
    fn symbol<'a>(&self, range: &'a NamedRange) -> Symbol<'a> {
        Symbol {
            name: (*range.name).into(),
            start: LinkAddress(range.start),
            size: self.is_sized.then_some(range.extent),
            extent: range.extent,
            is_code: is_code(range.kind),
        }
    }
}

impl From<Indexed> for Module {
    fn from(indexed: Indexed) -> Self {
        Self { name: indexed.name(), build_id: indexed.build_id(), source: Source::Index(indexed) }
    }
}

impl Module {
    pub(crate) fn new(name: impl Into<String>, build_id: Option<BuildId>, source: Source) -> Self {
        Self { name: name.into(), build_id, source }
    }

    /// Its path in a process; otherwise its file's or kernel module's name. Empty if unknown.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `name` is its name or its file's. `-` and `_` count as equal, as they do to the kernel.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn is_named(&self, name: &str) -> bool {
        let own = self.name.rsplit('/').next().unwrap_or_default();
        self.name == name
            || same_module_name(own, name)
            || name.strip_suffix(".ko").is_some_and(|name| same_module_name(own, name))
    }

    /// Its build ID.
    pub fn build_id(&self) -> Option<&BuildId> {
        self.build_id.as_ref()
    }

    /// Its index, if that is where its names come from.
    #[inline]
    pub fn indexed(&self) -> Option<&Indexed> {
        if let Source::Index(indexed) = &self.source { Some(indexed) } else { None }
    }

    /// Why it has no names, if it has none.
    pub fn miss(&self) -> Option<&Miss> {
        if let Source::Missing(miss) = &self.source { Some(miss) } else { None }
    }

    /// The symbol that covers `address`.
    pub fn symbol(&self, address: LinkAddress) -> Result<Option<Symbol<'_>>, symidx_reader::Error> {
        Ok(match &self.source {
            Source::Index(indexed) => indexed.object().symbol(address.0)?.map(Symbol::from),
            Source::Names(table) => table.find(address.0).map(|range| table.symbol(range)),
            Source::Missing(_) => None,
        })
    }

    /// Every symbol, by address, with its type as `nm` prints it.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn symbols(&self) -> Result<Vec<(Symbol<'_>, u8)>, symidx_reader::Error> {
        let object = match &self.source {
            Source::Index(indexed) => indexed.object(),
            Source::Names(table) => {
                return Ok(table.ranges.iter().map(|range| (table.symbol(range), range.kind)).collect());
            }
            Source::Missing(_) => return Ok(Vec::new()),
        };
        let mut constant = object.sections().collect::<Result<Vec<_>, _>>()?;
        constant.retain(|section| !section.writable);
        let typed = object.symbols().map(|symbol| {
            let symbol = symbol?;
            let kind = match (symbol.binding, symbol.is_code) {
                (symidx_reader::Binding::Weak, true) => b'W',
                (symidx_reader::Binding::Weak, false) => b'V',
                (_, true) => b'T',
                _ if constant.iter().any(|section| section.contains(symbol.start)) => b'R',
                _ => b'D',
            };
            Ok((
                symbol.into(),
                if symbol.binding == symidx_reader::Binding::Local {
                    kind.to_ascii_lowercase()
                } else {
                    kind
                },
            ))
        });
        typed.collect()
    }

    /// The symbols called `name`.
    pub fn symbols_named(&self, name: &str) -> Result<Vec<Symbol<'_>>, symidx_reader::Error> {
        match &self.source {
            Source::Index(indexed) => indexed
                .object()
                .symbols_named(name.as_bytes())
                .map(|symbol| symbol.map(Symbol::from))
                .collect(),
            Source::Names(table) => Ok(table
                .ranges
                .iter()
                .filter(|range| &*range.name == name)
                .map(|range| table.symbol(range))
                .collect()),
            Source::Missing(_) => Ok(Vec::new()),
        }
    }

    /// Where the byte at `offset` in its file is linked.
    pub fn address_of_file_offset(&self, offset: FileOffset) -> Result<LinkAddress, Reason> {
        let object = match &self.source {
            Source::Index(indexed) => indexed.object(),
            Source::Names(_) => return Err(Reason::MissingComponent),
            Source::Missing(miss) => return Err(miss.reason),
        };
        let reason = || {
            if object.segments().next().is_some() {
                Reason::InvalidFileOffset
            } else {
                Reason::MissingComponent
            }
        };
        object.address_of_file_offset(offset.0).map(LinkAddress).ok_or_else(reason)
    }

    /// Where the byte at `offset` in the named section is linked.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn address_in_section(&self, section: &str, offset: u64) -> Result<LinkAddress, Reason> {
        let object =
            self.indexed().ok_or(self.miss().map_or(Reason::MissingComponent, |miss| miss.reason))?.object();
        let section = object
            .sections()
            .flatten()
            .find(|found| found.name == section)
            .ok_or(Reason::MissingComponent)?;
        if offset < section.size {
            Ok(LinkAddress(section.address.wrapping_add(offset)))
        } else {
            Err(Reason::UnknownAddress)
        }
    }

    /// For a relocatable module, the section that holds `address` and the offset in it.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn section_offset(&self, address: LinkAddress) -> Option<(Text<'_>, u64)> {
        let object = self.indexed().map(Indexed::object).filter(Object::is_relocatable)?;
        // A label may stand at a section's end, and sections never touch.
        let section = object.sections().flatten().find(|section| {
            address.0.checked_sub(section.address).is_some_and(|offset| offset <= section.size)
        })?;
        Some((section.name, address.0 - section.address))
    }
}

pub(crate) fn same_module_name(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte };
    a.len() == b.len() && a.bytes().map(plain).eq(b.bytes().map(plain))
}
