//! What symbolizing gives for one address.

use super::address::LinkAddress;
use super::error;
use super::miss::Reason;
use super::module::Module;
use super::symbol::Symbol;
use symidx_reader::{Error, Frame};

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
    pub(crate) fn damaged(&self, cause: Error) -> error::Error {
        error::Error::DamagedIndex { module: self.module.map_or("", Module::name).into(), cause }
    }

    /// The function and the calls inlined there, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Result<Frame<'a>, Error>> + use<'a> {
        let indexed = self.module.and_then(Module::indexed);
        let mut frames =
            indexed.zip(self.link_address).map(|(indexed, address)| indexed.object().frames(address.0));
        let mut name = self.symbol.filter(|_| indexed.is_none()).map(|symbol| symbol.name);
        let (module, address) = (self.module, self.link_address);
        std::iter::from_fn(move || match &mut frames {
            Some(frames) => frames.next(),
            None => Some(Ok(module?.listed_frame(name.take()?, address))),
        })
    }
}
