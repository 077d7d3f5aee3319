//! What symbolizing gives: one answer for each address.

use crate::{LinkAddress, Miss, Module, Reason, Symbol};
use std::sync::Arc;
use symidx_reader::{Error, Frame};

/// What an address points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    /// The instruction itself: a sampled or faulting instruction pointer, or a function pointer.
    Instruction,
    /// The instruction after a call. The call is looked up, one byte earlier.
    Return,
}

impl AddressKind {
    /// The address to look up.
    #[inline]
    pub fn adjust(self, address: u64) -> u64 {
        address.saturating_sub((self == Self::Return).into())
    }
}

/// What the addresses of a batch are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addresses {
    /// An instruction pointer, then return addresses: a stack, leaf first.
    Stack,
    /// All of one kind.
    All(AddressKind),
}

impl Addresses {
    /// The kind of the address at `position`.
    #[inline]
    pub fn kind(self, position: usize) -> AddressKind {
        match self {
            Self::Stack if position == 0 => AddressKind::Instruction,
            Self::Stack => AddressKind::Return,
            Self::All(kind) => kind,
        }
    }
}

/// Where an address falls.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// What is loaded there, if anything is.
    pub module: Option<&'a Arc<Module>>,
    /// The address in that module, or why it is unknown.
    pub address: Result<LinkAddress, Reason>,
}

impl<'a> Place<'a> {
    /// An address in no module.
    pub fn nowhere(reason: Reason) -> Self {
        Self { module: None, address: Err(reason) }
    }

    /// An address in `module`.
    pub fn within(module: &'a Arc<Module>, address: Result<LinkAddress, Reason>) -> Self {
        Self { module: Some(module), address }
    }

    /// Looks the place up. It is where `kind.adjust(address)` falls.
    pub fn answer(self, address: u64, kind: AddressKind) -> Answer<'a> {
        let mut answer = Answer {
            address,
            module: self.module.map(|module| &**module),
            link_address: None,
            symbol: None,
            offset: None,
            reason: None,
        };
        let found = self.address.and_then(|link| Ok((answer.module.ok_or(Reason::Unmapped)?, link)));
        let (module, link) = match found {
            Ok(found) => found,
            Err(reason) => return Answer { reason: Some(reason), ..answer },
        };
        answer.link_address = Some(link);
        // A damaged index shows as an error among the frames.
        answer.symbol = module.symbol(link).ok().flatten();
        answer.offset = answer.symbol.map(|symbol| {
            link.0.wrapping_sub(symbol.start.0).wrapping_add((kind == AddressKind::Return).into())
        });
        if answer.symbol.is_none() && answer.frames().next().is_none() {
            answer.reason = Some(module.miss().map_or(Reason::UnknownAddress, |miss| miss.reason));
        }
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
}

impl<'a> Answer<'a> {
    /// The function and the calls inlined there, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Result<Frame<'a>, Error>> + use<'a> {
        let indexed = self.module.and_then(Module::indexed);
        let mut frames =
            indexed.zip(self.link_address).map(|(indexed, address)| indexed.object().frames(address.0));
        let mut name = self.symbol.filter(|_| indexed.is_none()).map(|symbol| symbol.name);
        std::iter::from_fn(move || match &mut frames {
            Some(frames) => frames.next(),
            None => {
                let mut frame = Frame::default();
                frame.function = Some(name.take()?);
                Some(Ok(frame))
            }
        })
    }
}

/// The answers for a batch of addresses, in order. It keeps their indexes mapped.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Held once each, since threads would contend on a count for every address.
    modules: Vec<Arc<Module>>,
    entries: Vec<Entry>,
    pub(crate) unavailable: Option<Miss>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    address: u64,
    kind: AddressKind,
    module: Option<usize>,
    link_address: Result<LinkAddress, Reason>,
}

impl Stack {
    pub(crate) fn with_capacity(addresses: usize) -> Self {
        Self { entries: Vec::with_capacity(addresses), ..Self::default() }
    }

    pub(crate) fn push(&mut self, address: u64, kind: AddressKind, place: Place<'_>) {
        let module = place.module.map(|module| {
            self.modules.iter().rposition(|known| Arc::ptr_eq(known, module)).unwrap_or_else(|| {
                self.modules.push(module.clone());
                self.modules.len() - 1
            })
        });
        self.entries.push(Entry { address, kind, module, link_address: place.address });
    }

    /// The kernel's stack, then the user stack that entered the kernel: leaf first, as one.
    pub fn merge_kernel_first(mut kernel: Self, user: Self) -> Self {
        let shift = kernel.modules.len();
        kernel.modules.extend(user.modules);
        kernel.entries.extend(
            user.entries
                .into_iter()
                .map(|entry| Entry { module: entry.module.map(|module| module + shift), ..entry }),
        );
        kernel.unavailable = kernel.unavailable.or(user.unavailable);
        kernel
    }

    /// Why the process or the kernel as a whole cannot be symbolized, if it cannot.
    /// In a merged stack, the kernel's reason comes first.
    pub fn unavailable(&self) -> Option<&Miss> {
        self.unavailable.as_ref()
    }

    /// How many addresses there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each address's answer.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Answer<'_>> {
        self.entries.iter().map(|entry| {
            let place = Place {
                module: entry.module.map(|module| &self.modules[module]),
                address: entry.link_address,
            };
            place.answer(entry.address, entry.kind)
        })
    }
}
