//! A loaded thing, and where its names come from.

use crate::address::{FileOffset, LinkAddress};
use crate::build_id::BuildId;
use crate::frame_kind::{AddressKind, Entries};
use crate::miss::{Error, Miss, Reason};
use crate::name_cache::{HeldNames, KeptName, NameRoom, Spelled};
use crate::names::{DemangledNames, HashedNames, Indexed, NameSource, Symbol};
use crate::pattern::{LTO_SUFFIX, MANGLED_STARTS, Pattern};
use crate::spelling::Spelling;
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};
use symidx_format::symbols::PADDING_PREFIX;
use symidx_reader::{Binding, Frame, Object, Text};

/// How far past its size a symbol's offset may point, as it does in a kernel's output.
const MAX_PADDING: u64 = 4096;
/// A batch of this many is worth a whole index of any file that it is in.
pub(crate) const MANY: usize = 256;

/// A program, library, kernel, kernel module or JIT map.
#[derive(Debug)]
pub struct Module {
    name: String,
    build_id: Option<BuildId>,
    source: NameSource,
    hashed: HashedNames,
    demangled: DemangledNames,
    entries: OnceLock<Entries>,
}

impl From<Indexed> for Module {
    fn from(indexed: Indexed) -> Self {
        Self::new(indexed.name(), indexed.build_id(), NameSource::Index(indexed))
    }
}

impl Module {
    /// A module whose names come from `source`.
    pub fn new(name: impl Into<String>, build_id: Option<BuildId>, source: NameSource) -> Self {
        Self {
            name: name.into(),
            build_id,
            source,
            hashed: HashedNames::default(),
            demangled: DemangledNames::default(),
            entries: OnceLock::new(),
        }
    }

    /// Its path in a process; otherwise its file's or kernel module's name. Empty if unknown.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `name` is its name or its file's. `-` and `_` count as equal, as they do to the kernel.
    pub fn is_named(&self, name: &str) -> bool {
        let own = self.name.rsplit('/').next().unwrap_or_default();
        self.name == name
            || same_module_name(own, name)
            || name.strip_suffix(".ko").is_some_and(|name| same_module_name(own, name))
    }

    /// Its build ID.
    #[inline]
    pub fn build_id(&self) -> Option<&BuildId> {
        self.build_id.as_ref()
    }

    /// Its index, if that is where its names come from.
    #[inline]
    pub fn indexed(&self) -> Option<&Indexed> {
        if let NameSource::Index(indexed) = &self.source { Some(indexed) } else { None }
    }

    /// Why it has no names, if it has none.
    pub fn miss(&self) -> Option<&Miss> {
        if let NameSource::Missing(miss) = &self.source { Some(miss) } else { None }
    }

    /// Why it has names and no lines, if the symbolizer's limits are the cause.
    ///
    /// With [`Reason::Pending`], a later call may have them, and some addresses may have them already. With [`Reason::OverBudget`], it needs a larger budget.
    #[inline]
    pub fn why_no_lines(&self) -> Option<&Miss> {
        Some(&self.indexed()?.shortfall()?.miss)
    }

    /// Whether its index, or its lines, are on their way.
    pub fn is_pending(&self) -> bool {
        self.miss().or(self.why_no_lines()).is_some_and(|miss| miss.reason == Reason::Pending)
    }

    /// Writes out one of this module's names or paths. Bytes that are not UTF-8 are replaced.
    ///
    /// Each name of an index is demangled once, and then borrowed. Threads share the results without a lock.
    /// They count against the symbolizer's memory budget, and a result holds its index's table of them in memory.
    #[inline(always)]
    pub fn spell(&self, text: Text<'_>, spelling: Spelling) -> Spelled<'_> {
        match self.indexed() {
            Some(indexed) => indexed.name_cache().spell(text, spelling),
            None => Spelled::owned(spelling.spell(text)),
        }
    }

    /// Its table of names as it is now, if it has an index.
    pub fn hold_names(&self) -> Option<HeldNames> {
        self.indexed().map(|indexed| indexed.name_cache().hold())
    }

    /// As [`spell`](Self::spell), for a text that is to last as long as `held`, which must be this module's.
    /// What is not kept there is given as a copy.
    #[inline(always)]
    pub fn spell_into<'a>(
        &self,
        held: Option<&'a HeldNames>,
        text: Text<'_>,
        spelling: Spelling,
    ) -> Result<KeptName<'a>, String> {
        match self.indexed().zip(held) {
            Some((indexed, held)) => indexed.name_cache().spell_into(held, text, spelling),
            None => Err(spelling.spell(text)),
        }
    }

    /// Says whose memory its names are to take, unless that has been said.
    pub fn keep_names_in(&self, room: &Arc<NameRoom>) {
        self.indexed().inspect(|indexed| indexed.name_cache().move_into(room));
    }

    /// Says that this many of its addresses will be asked for. For many, one build is quicker than reading each one's part.
    pub fn expect_addresses(&self, count: usize) {
        self.indexed().filter(|_| count >= MANY).map(Indexed::finish);
    }

    /// The symbol that covers `address`.
    pub fn symbol(&self, address: LinkAddress) -> Result<Option<Symbol<'_>>, symidx_reader::Error> {
        Ok(match &self.source {
            NameSource::Index(indexed) => indexed.outline().symbol(address.0)?.map(Symbol::from),
            NameSource::Names(table) => table.find(address.0).map(|range| table.symbol(range)),
            NameSource::Missing(_) => None,
        })
    }

    /// The same. Only the debug info shows whether a function's several names are those of several functions.
    pub(crate) fn symbol_with_folding(
        &self,
        address: LinkAddress,
    ) -> Result<Option<Symbol<'_>>, symidx_reader::Error> {
        let Some(indexed) = self.indexed() else { return self.symbol(address) };
        let is_shared = |symbol: Symbol<'_>| indexed.outline().symbols_at(symbol.start.0).nth(1).is_some();
        if indexed.is_in_part() && !self.symbol(address)?.is_some_and(is_shared) {
            return self.symbol(address);
        }
        Ok(indexed.object_at(address.0).symbol(address.0)?.map(Symbol::from))
    }

    #[inline]
    pub(crate) fn entries(&self) -> &Entries {
        self.entries.get_or_init(|| Entries::of(&self.source))
    }

    /// The one frame of `function`, which is at `address` in a module without an index.
    pub(crate) fn listed_frame<'a>(&'a self, function: Text<'a>, address: Option<LinkAddress>) -> Frame<'a> {
        let mut frame = Frame::default();
        frame.function = Some(function);
        if let (NameSource::Names(table), Some(LinkAddress(address))) = (&self.source, address)
            && let Some(row) = table.find(address).and_then(|range| range.line_at(address - range.start))
        {
            let known = |number: u32| (number != 0 && row.line != 0).then_some(number);
            frame.file = Some((*row.file).into()).filter(|_| !row.file.is_empty());
            frame.line = known(row.line);
            frame.column = known(row.column);
        }
        frame
    }

    /// Every symbol, by address.
    pub fn symbols(&self) -> Result<Vec<Symbol<'_>>, symidx_reader::Error> {
        self.symbols_where(|_| true)
    }

    fn symbols_where(
        &self,
        mut is_wanted: impl FnMut(Text<'_>) -> bool,
    ) -> Result<Vec<Symbol<'_>>, symidx_reader::Error> {
        match &self.source {
            NameSource::Index(indexed) => {
                let symbols = indexed.outline().symbols().map(|symbol| symbol.map(Symbol::from));
                symbols.filter(|symbol| symbol.as_ref().map_or(true, |it| is_wanted(it.name))).collect()
            }
            NameSource::Names(table) => Ok(table
                .ranges
                .iter()
                .map(|range| table.symbol(range))
                .filter(|it| is_wanted(it.name))
                .collect()),
            NameSource::Missing(_) => Ok(Vec::new()),
        }
    }

    /// The symbols whose names match, by address.
    pub fn symbols_matching(&self, pattern: &Pattern<'_>) -> Result<Vec<Symbol<'_>>, symidx_reader::Error> {
        let mut stored = Vec::new();
        let mut matches = |name: Text<'_>| {
            stored.clear();
            name.append_to(&mut stored);
            str::from_utf8(&stored)
                .map_or_else(|_| pattern.matches(&name.to_string()), |name| pattern.matches(name))
        };
        let (Some(object), Some(start)) = (self.indexed().map(Indexed::outline), pattern.stored_start())
        else {
            return self.symbols_where(matches);
        };
        let hashed = if pattern.is_glob() { None } else { self.demangled.addresses(object, start)? };
        let mangled = MANGLED_STARTS.into_iter().filter(|_| hashed.is_none());
        let starts = mangled.chain(pattern.is_glob().then_some(start));
        let named = (!pattern.is_glob()).then(|| object.symbols_named(start.as_bytes()));
        let mut addresses = Vec::new();
        for symbol in starts
            .flat_map(|start| object.symbols_starting_with(start.as_bytes()))
            .chain(named.into_iter().flatten())
        {
            addresses.extend(Some(symbol?).filter(|symbol| matches(symbol.name)).map(|symbol| symbol.start));
        }
        addresses.extend(hashed.into_iter().flatten());
        addresses.sort_unstable();
        addresses.dedup();
        let mut found = Vec::new();
        for address in addresses {
            let aliases = object.symbols_at(address).collect::<Result<Vec<_>, _>>()?;
            found.extend(aliases.into_iter().rev().filter(|symbol| matches(symbol.name)).map(Symbol::from));
        }
        Ok(found)
    }

    /// The symbols that are called `name` or demangle to it, with or without their parameters.
    pub fn symbols_demangled_as(&self, name: &str) -> Result<Vec<Symbol<'_>>, symidx_reader::Error> {
        self.symbols_matching(&Pattern::literal(name))
    }

    /// Every symbol, by address, with its type as `nm` prints it.
    pub fn typed_symbols(&self) -> Result<Vec<(Symbol<'_>, u8)>, symidx_reader::Error> {
        let object = match &self.source {
            NameSource::Index(indexed) => indexed.outline(),
            NameSource::Names(table) => {
                return Ok(table.ranges.iter().map(|range| (table.symbol(range), range.kind)).collect());
            }
            NameSource::Missing(_) => return Ok(Vec::new()),
        };
        let mut constant = object.sections().collect::<Result<Vec<_>, _>>()?;
        constant.retain(|section| !section.writable);
        let typed = object.symbols().map(|symbol| {
            let symbol = symbol?;
            let kind = match (symbol.binding, symbol.is_code) {
                (Binding::Weak, true) => b'W',
                (Binding::Weak, false) => b'V',
                (_, true) => b'T',
                _ if constant.iter().any(|section| section.contains(symbol.start)) => b'R',
                _ => b'D',
            };
            let is_local = symbol.binding == Binding::Local;
            Ok((symbol.into(), if is_local { kind.to_ascii_lowercase() } else { kind }))
        });
        typed.collect()
    }

    /// The symbols called `name`, with or without the `.llvm.N` that clang's LTO adds and some kernels strip.
    pub fn symbols_named(&self, name: &str) -> Result<Vec<Symbol<'_>>, symidx_reader::Error> {
        self.few_symbols_named(name).map(SmallVec::into_vec)
    }

    /// The same, with no allocation for one symbol.
    pub fn few_symbols_named<'a>(
        &'a self,
        name: &str,
    ) -> Result<SmallVec<[Symbol<'a>; 1]>, symidx_reader::Error> {
        match &self.source {
            NameSource::Index(indexed) => {
                let object = indexed.outline();
                let mut found = SmallVec::<[Symbol<'a>; 1]>::new();
                // No search by prefix finds a kernel's padding.
                let is_padding = name.as_bytes().starts_with(PADDING_PREFIX);
                let suffix_of = |symbol: &symidx_reader::Symbol<'a>| {
                    symbol.name.bytes().skip(name.len()).take(LTO_SUFFIX.len())
                };
                let is_plain = !is_padding
                    && memchr::memchr(b'.', name.as_bytes())
                        .is_none_or(|at| !name[at..].contains(LTO_SUFFIX));
                if let Some(candidates) = is_plain.then(|| self.hashed.candidates(object, name)).flatten() {
                    for symbol in candidates {
                        let symbol = symbol?;
                        let is_suffixed = || {
                            symbol.name.starts_with(name.as_bytes())
                                && suffix_of(&symbol).eq(LTO_SUFFIX.bytes())
                        };
                        found.extend((symbol.name == name || is_suffixed()).then(|| Symbol::from(symbol)));
                    }
                    found.sort_by(|a, b| a.name.bytes().cmp(b.name.bytes()).then(a.start.0.cmp(&b.start.0)));
                    return Ok(found);
                } else if is_padding {
                    found = object
                        .symbols_named(name.as_bytes())
                        .map(|it| it.map(Symbol::from))
                        .collect::<Result<_, _>>()?;
                }
                // The name and its suffixed forms stand near each other, so one search finds both.
                for symbol in object.symbols_starting_with(name.as_bytes()) {
                    let symbol = symbol?;
                    let suffix = || suffix_of(&symbol);
                    if symbol.name.len() == name.len() && !is_padding || suffix().eq(LTO_SUFFIX.bytes()) {
                        found.push(symbol.into());
                    } else if suffix().gt(LTO_SUFFIX.bytes()) {
                        break;
                    }
                }
                // An index of such a kernel's kallsyms lacks the suffix.
                match found.is_empty().then(|| name.split_once(LTO_SUFFIX)).flatten() {
                    Some((bare, _)) => {
                        object.symbols_named(bare.as_bytes()).map(|symbol| symbol.map(Symbol::from)).collect()
                    }
                    None => Ok(found),
                }
            }
            NameSource::Names(table) => Ok(table
                .ranges
                .iter()
                .filter(|range| &*range.name == name)
                .map(|range| table.symbol(range))
                .collect()),
            NameSource::Missing(_) => Ok(SmallVec::new()),
        }
    }

    /// Where the byte at `offset` in its file is linked.
    #[inline]
    pub fn address_of_file_offset(&self, offset: FileOffset) -> Result<LinkAddress, Reason> {
        let indexed = match &self.source {
            NameSource::Index(indexed) => indexed,
            NameSource::Names(_) => return Err(Reason::MissingComponent),
            NameSource::Missing(miss) => return Err(miss.reason),
        };
        let reason = || {
            if indexed.outline().segments().next().is_some() {
                Reason::InvalidFileOffset
            } else {
                Reason::MissingComponent
            }
        };
        indexed.address_of_file_offset(offset.0).map(LinkAddress).ok_or_else(reason)
    }

    /// Where the byte at `offset` in the named section is linked.
    pub fn address_in_section(&self, section: &str, offset: u64) -> Result<LinkAddress, Reason> {
        let object =
            self.indexed().ok_or(self.miss().map_or(Reason::MissingComponent, |miss| miss.reason))?.outline();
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

    /// Where the byte is linked that is `offset` past a section's start, or failing that, past the one symbol of that name.
    pub fn address_from(&self, origin: &str, offset: u64) -> Result<LinkAddress, Reason> {
        match self.address_in_section(origin, offset) {
            Err(Reason::MissingComponent) => match self.few_symbols_named(origin).as_deref() {
                Ok([symbol]) => Ok(LinkAddress(symbol.start.0.wrapping_add(offset))),
                Ok([]) => Err(Reason::MissingComponent),
                Ok(_) => Err(Reason::Ambiguous),
                Err(_) => Err(Reason::MissingSymbols),
            },
            in_section => in_section,
        }
    }

    /// The address to look up for `NAME+OFFSET/SIZE`, where `symbol` is one of this module's of that name.
    ///
    /// `size` may be the symbol's own or, as the kernel prints it, the distance to the next symbol.
    /// Any other is a [`Reason::BuildIdMismatch`].
    pub fn address_in_symbol(
        &self,
        symbol: &Symbol<'_>,
        offset: u64,
        size: Option<u64>,
        kind: AddressKind,
    ) -> Result<LinkAddress, Reason> {
        let start = symbol.start.0;
        if kind.adjust(offset) < symbol.extent && (size.is_none() || size == symbol.size) {
            return start
                .checked_add(offset)
                .map(|it| LinkAddress(kind.adjust(it)))
                .ok_or(Reason::UnknownAddress);
        }
        let object = self.indexed().map(Indexed::outline);
        let next = object.map_or(Ok(None), |object| object.next_symbol_start(start));
        let next = next.map_err(|_| Reason::MissingSymbols)?;
        let distance = next.map_or(symbol.extent, |next| next.wrapping_sub(start));
        if let Some(size) = size.filter(|&size| Some(size) != symbol.size && size != distance) {
            // The kernel measures a section's last symbol against whatever it loaded next.
            let section = object.and_then(|object| object.sections().flatten().find(|it| it.contains(start)));
            let is_last = section.is_none_or(|section| next.is_none_or(|next| !section.contains(next)));
            if !is_last || size < symbol.size.unwrap_or(0) {
                return Err(Reason::BuildIdMismatch);
            }
        }
        let reach = symbol.extent.max(distance.min(symbol.extent.saturating_add(MAX_PADDING)));
        let address = start.checked_add(offset).filter(|_| kind.adjust(offset) < reach);
        address.map(|address| LinkAddress(kind.adjust(address))).ok_or(Reason::UnknownAddress)
    }

    /// Whether it has yet to be linked, as a kernel module has.
    pub fn is_relocatable(&self) -> bool {
        self.indexed().is_some_and(|indexed| indexed.outline().is_relocatable())
    }

    /// The error for damage to its index.
    pub fn damaged(&self, cause: symidx_reader::Error) -> Error {
        Error::DamagedIndex { module: self.name.clone(), cause }
    }

    /// For a relocatable module, the section that holds `address` and the offset in it.
    pub fn section_offset(&self, address: LinkAddress) -> Option<(Text<'_>, u64)> {
        let object = self.indexed().map(Indexed::outline).filter(Object::is_relocatable)?;
        // A label may stand at a section's end, and sections never touch.
        let section = object.sections().flatten().find(|section| {
            address.0.checked_sub(section.address).is_some_and(|offset| offset <= section.size)
        })?;
        Some((section.name, address.0 - section.address))
    }
}

/// To the kernel, `-` and `_` are equal.
#[inline]
pub fn same_module_name(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte };
    // Names of one length differ at their ends more often than at their starts.
    a.len() == b.len() && a.bytes().rev().map(plain).eq(b.bytes().rev().map(plain))
}

/// A module's name as the kernel spells it. All the names that [`Module::is_named`] accepts give the same.
pub fn plain_module_name(name: &str) -> String {
    name.rsplit('/').next().unwrap_or_default().trim_end_matches(".ko").replace('-', "_")
}
