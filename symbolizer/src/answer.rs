//! What symbolizing gives for one address.

use crate::{AddressKind, LinkAddress, Module, Reason, Symbol};
use std::sync::Arc;
use symidx_reader::{Error, Frame};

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
