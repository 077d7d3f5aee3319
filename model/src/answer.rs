//! Where an address falls, and what is there.

use crate::address::{FileOffset, LinkAddress};
use crate::build_id::BuildId;
use crate::frame_kind::{AddressKind, Callee};
use crate::miss::{Error as LookupError, Reason};
use crate::module::Module;
use crate::names::{Indexed, Symbol};
use std::path::Path;
use std::sync::Arc;
use symidx_reader::{Error, Frame, Text, Twin};

/// Where an address falls: a module, and a link-time address in it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Place<'a> {
    /// What is loaded there, if anything is.
    pub module: Option<&'a Arc<Module>>,
    /// The address in that module, or why it is unknown.
    pub address: Result<LinkAddress, Reason>,
}

impl<'a> Place<'a> {
    /// An address in no module.
    #[inline]
    pub fn nowhere(reason: Reason) -> Self {
        Self { module: None, address: Err(reason) }
    }

    /// An address in `module`.
    #[inline]
    pub fn within(module: &'a Arc<Module>, address: Result<LinkAddress, Reason>) -> Self {
        Self { module: Some(module), address }
    }

    /// Looks the place up, as the answer for `address`. The place must be where `kind.adjust(address)` falls.
    pub fn answer(self, address: u64, kind: AddressKind) -> Answer<'a> {
        // A damaged index shows as an error among the frames.
        let symbol = self.linked().and_then(|(module, link)| module.symbol_with_folding(link).ok()?);
        self.answer_with(address, kind, symbol, |answer| answer.frames().next().is_some())
    }

    /// The same for a place that is known to be `offset` bytes into `symbol`, which may be an alias.
    #[inline]
    pub fn answer_in(self, symbol: Symbol<'a>, offset: u64, kind: AddressKind) -> Answer<'a> {
        Answer { offset: Some(offset), ..self.answer_with(0, kind, Some(symbol), |_| true) }
    }

    /// Its module and its address there, if both are known.
    #[inline]
    pub fn linked(self) -> Option<(&'a Module, LinkAddress)> {
        Some((self.module?, self.address.ok()?))
    }

    /// The kind and the place of a frame that was taken to be of this `kind`, which a signal's trampoline is not.
    #[inline]
    pub fn as_frame(self, kind: AddressKind) -> (AddressKind, Self) {
        let returned_to = self
            .linked()
            .filter(|_| kind == AddressKind::Return)
            .map(|(it, link)| (it, kind.restore(link.0)));
        match returned_to.filter(|(module, address)| module.entries().starts_trampoline(*address)) {
            Some((_, address)) => {
                (AddressKind::Instruction, Self { address: Ok(LinkAddress(address)), ..self })
            }
            None => (kind, self),
        }
    }

    /// What its function is to the frame after it.
    #[inline]
    pub fn callee(self) -> Callee {
        self.linked().map_or(Callee::Called, |(module, link)| module.entries().callee_at(link.0))
    }

    /// As [`answer`](Self::answer), once the symbol has been sought.
    #[inline]
    pub(crate) fn answer_with(
        self,
        address: u64,
        kind: AddressKind,
        symbol: Option<Symbol<'a>>,
        has_frames: impl FnOnce(&Answer<'a>) -> bool,
    ) -> Answer<'a> {
        let link_address = self.linked().map(|(_, link)| link);
        let offset = symbol.zip(link_address).map(|(symbol, link)| link.0.wrapping_sub(symbol.start.0));
        let mut answer = Answer {
            address,
            module: self.module.map(|module| &**module),
            link_address,
            symbol,
            offset: offset.map(|offset| kind.restore(offset)),
            reason: None,
            twin: None,
        };
        answer.reason = match self.linked() {
            None => Some(self.address.err().unwrap_or(Reason::Unmapped)),
            Some(_) if symbol.is_some() || has_frames(&answer) => None,
            Some((module, _)) => Some(module.miss().map_or(Reason::UnknownAddress, |miss| miss.reason)),
        };
        answer
    }
}

/// What is at one address. It borrows its text from the mapped index.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Answer<'a> {
    /// The address as it was given.
    pub address: u64,
    /// What is loaded there.
    pub module: Option<&'a Module>,
    /// What was looked up in the module: for a return address, the byte before it.
    pub link_address: Option<LinkAddress>,
    /// The symbol that covers it.
    pub symbol: Option<Symbol<'a>>,
    /// How far `address` is past the symbol's start.
    pub offset: Option<u64>,
    /// Why there are no frames.
    pub reason: Option<Reason>,
    twin: Option<Twin>,
}

impl<'a> Answer<'a> {
    /// The answer for a jump that made a tail call.
    pub(crate) fn of_jump((module, link): (&'a Module, LinkAddress), address: u64) -> Self {
        let symbol = module.symbol_with_folding(link).ok().flatten();
        let offset = symbol.map(|symbol| link.0.wrapping_sub(symbol.start.0));
        Self {
            address,
            module: Some(module),
            link_address: Some(link),
            symbol,
            offset,
            reason: None,
            twin: None,
        }
    }

    /// Its module and its address there, if both are known.
    #[inline]
    pub fn linked(&self) -> Option<(&'a Module, LinkAddress)> {
        self.module.zip(self.link_address)
    }

    /// The same answer, now that its caller has shown which of the functions that were folded there it is in.
    #[inline]
    pub fn as_twin(self, twin: Option<Twin>) -> Self {
        let name = twin.and_then(|twin| self.module?.indexed()?.object().calls()?.twin_name(twin));
        match self.symbol.zip(name) {
            Some((symbol, name)) => {
                Self { symbol: Some(Symbol { name, is_folded: false, ..symbol }), twin, ..self }
            }
            None => self,
        }
    }

    /// The error for damage to its module's index.
    pub fn damaged(&self, cause: Error) -> LookupError {
        LookupError::DamagedIndex { module: self.module.map_or("", Module::name).into(), cause }
    }

    /// The other functions that have this very code, because a linker or a compiler folded them into the one that the
    /// frames show. Any of them may have been running. The names are mangled.
    #[inline]
    pub fn folded(&self) -> Vec<Text<'a>> {
        // An outline's symbols do not know.
        let is_unmarked = || self.module.and_then(Module::indexed).is_some_and(Indexed::has_outline);
        if self.twin.is_none() && self.symbol.is_some_and(|symbol| symbol.is_folded || is_unmarked()) {
            self.other_twins()
        } else {
            Vec::new()
        }
    }

    #[cold]
    fn other_twins(&self) -> Vec<Text<'a>> {
        let (Some(indexed), Some(symbol), Some(link)) =
            (self.module.and_then(Module::indexed), self.symbol, self.link_address)
        else {
            return Vec::new();
        };
        let own = self.frames().flatten().last().and_then(|frame| frame.function).unwrap_or(symbol.name);
        // A symbol may have the suffix of a clone or a version.
        let is_own = |name: &Text<'_>| {
            let (name, own) = (Vec::from_iter(name.bytes()), Vec::from_iter(own.bytes()));
            // The complete and the base forms of a constructor or a destructor are one function.
            let is_alike = |at: usize| {
                name[at] == own[at]
                    || at > 0
                        && matches!([own[at - 1], own[at], name[at]], [b'C' | b'D' | b'I', b'1', b'2'])
                        && own.starts_with(b"_Z")
            };
            name.len() >= own.len()
                && (0..own.len()).all(is_alike)
                && matches!(name.get(own.len()), None | Some(b'.' | b'@'))
        };
        let twins = indexed.object_at(link.0).twins_at(symbol.start.0).flatten().map(|twin| twin.name);
        twins.filter(|name| !is_own(name)).collect()
    }

    /// The function and the calls inlined there, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Result<Frame<'a>, Error>> + use<'a> {
        let indexed = self.module.and_then(Module::indexed);
        let mut frames = indexed.zip(self.link_address).map(|(indexed, address)| {
            let object = indexed.object_at(address.0);
            match self.twin.and_then(|twin| Some((twin, object.calls()?))) {
                Some((twin, calls)) => calls.twin_frames(twin, address.0),
                None => object.frames(address.0),
            }
        });
        let mut name = self.symbol.filter(|_| indexed.is_none()).map(|symbol| symbol.name);
        let module = self.module;
        let address = self.link_address;
        std::iter::from_fn(move || match &mut frames {
            Some(frames) => frames.next(),
            None => Some(Ok(module?.listed_frame(name.take()?, address))),
        })
    }
}

/// An address as any machine can symbolize it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Normalized {
    /// The build of the file that is mapped there.
    pub build_id: BuildId,
    /// The position in that file. If the store's index is of a copy whose code patchelf has moved, or the
    /// reverse, it is the position in the file that was indexed.
    pub offset: FileOffset,
    /// Where that byte is linked, which is the same in every copy of the file.
    pub link_address: Option<LinkAddress>,
    /// What the address points at. The offset is not adjusted for it.
    pub kind: AddressKind,
    /// The file's path in the process, or the name of the kernel's module.
    pub path: Arc<Path>,
    /// In a kernel, the section or the symbol that `offset` counts from.
    pub origin: Option<Arc<str>>,
}

impl Normalized {
    /// Puts together what another machine has sent. Its path is empty.
    pub fn new(
        build_id: BuildId,
        offset: FileOffset,
        link_address: Option<LinkAddress>,
        kind: AddressKind,
    ) -> Self {
        Self { build_id, offset, link_address, kind, path: Path::new("").into(), origin: None }
    }

    /// The same, for an address in a kernel. An empty `origin` is none.
    pub fn with_origin(self, origin: &str) -> Self {
        Self { origin: (!origin.is_empty()).then(|| origin.into()), ..self }
    }
}
