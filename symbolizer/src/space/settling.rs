//! A space that was opened without waiting for its large builds and its downloads.

use super::map::AddressMap;
use crate::cache::Resolver;
use std::sync::{Arc, OnceLock};
use symidx_model::{LinkAddress, Module, Place};

type Open = dyn Fn(&Arc<Resolver>) -> Box<dyn AddressMap> + Send + Sync;

/// An address gets what there was at once, until its module has been made. A search needs all, and waits.
#[derive(derive_more::Debug)]
pub struct Settling {
    quick: Box<dyn AddressMap>,
    whole: OnceLock<Box<dyn AddressMap>>,
    /// It waits for whole indexes.
    resolver: Arc<Resolver>,
    #[debug(skip)]
    open: Box<Open>,
}

impl Settling {
    /// `quick` is what `open` gives for `resolver`. It stays as it is under a time limit, and in the background.
    pub fn around(
        quick: Box<dyn AddressMap>,
        resolver: &Resolver,
        open: impl Fn(&Arc<Resolver>) -> Box<dyn AddressMap> + Send + Sync + 'static,
    ) -> Box<dyn AddressMap> {
        if !resolver.is_quick() {
            return quick;
        }
        Box::new(Self {
            quick,
            whole: OnceLock::new(),
            resolver: resolver.patient().into(),
            open: Box::new(open),
        })
    }

    fn whole(&self) -> &dyn AddressMap {
        &**self.whole.get_or_init(|| (self.open)(&self.resolver))
    }

    fn has_settled(&self, module: &Module) -> bool {
        module.is_pending() && !self.resolver.modules.is_underway(module)
    }
}

impl AddressMap for Settling {
    #[inline]
    fn locate(&self, address: u64) -> Place<'_> {
        let place = self.quick.locate(address);
        if place.module.is_some_and(|module| self.has_settled(module)) {
            self.whole().locate(address)
        } else {
            place
        }
    }

    fn locate_for_unwinding(&self, address: u64) -> Place<'_> {
        if self.is_file() { self.locate(address) } else { self.quick.locate_for_unwinding(address) }
    }

    fn modules(&self) -> &[Arc<Module>] {
        self.whole().modules()
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        self.quick.address_of(module, address).or_else(|| self.whole.get()?.address_of(module, address))
    }

    fn is_file(&self) -> bool {
        self.quick.is_file()
    }
}
