//! What each kind of target must provide, and how a file and a kernel provide it.

use crate::process::Mappings;
use std::fmt::Debug;
use std::sync::Arc;
use symidx_kernel::Kernel;
use symidx_model::{AddressKind, Indexed, LinkAddress, Miss, Module, Place};

/// Modules at addresses: one file, a kernel or a process.
pub trait AddressMap: Debug + Send + Sync {
    /// Where `address` falls.
    fn locate(&self, address: u64) -> Place<'_>;

    /// The same, in a module that has unwind rows if any can be had.
    fn locate_for_unwinding(&self, address: u64) -> Place<'_> {
        self.locate(address)
    }

    /// Every module. The kernel or the program comes first.
    fn modules(&self) -> &[Arc<Module>];

    /// Where a module's address is in this map, if that is known.
    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64>;

    /// The places that an ambiguous `address` could be.
    fn claimants(&self, _address: u64) -> Vec<Place<'_>> {
        Vec::new()
    }

    /// Why its addresses as a whole cannot be symbolized, if they cannot.
    fn unavailable(&self) -> Option<&Miss> {
        None
    }

    fn kernel(&self) -> Option<&Kernel> {
        None
    }

    fn mappings(&self) -> Option<&Mappings> {
        None
    }

    fn is_file(&self) -> bool {
        false
    }

    /// The address of this `kind` that falls at `place`, if that is known.
    fn address_at(&self, place: Place<'_>, kind: AddressKind) -> Option<u64> {
        self.address_of(place.module?, place.address.ok()?).map(|address| kind.restore(address))
    }

    /// As [`address_of`](Self::address_of), unless another module lies there now, as one may over freed init code.
    fn visible_address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        let is_visible =
            |&address: &u64| self.locate(address).module.is_some_and(|it| it.name() == module.name());
        self.address_of(module, address).filter(is_visible)
    }
}

/// A process that cannot be read.
#[derive(Debug)]
pub struct Unreadable(pub Miss);

impl AddressMap for Unreadable {
    fn locate(&self, _: u64) -> Place<'_> {
        Place::nowhere(self.0.reason)
    }

    fn modules(&self) -> &[Arc<Module>] {
        &[]
    }

    fn address_of(&self, _: &Arc<Module>, _: LinkAddress) -> Option<u64> {
        None
    }

    fn unavailable(&self) -> Option<&Miss> {
        Some(&self.0)
    }
}

/// An index at its link-time addresses.
#[derive(Debug)]
pub struct FileMap {
    modules: Vec<Arc<Module>>,
}

impl From<Arc<Module>> for FileMap {
    /// A kernel brings the modules of its bundle along.
    fn from(module: Arc<Module>) -> Self {
        let is_first = |indexed: &&Indexed| !indexed.outline().is_relocatable();
        let others: Vec<_> = module
            .indexed()
            .filter(is_first)
            .into_iter()
            .flat_map(|indexed| indexed.siblings().skip(1))
            .collect();
        Self {
            modules: [module]
                .into_iter()
                .chain(others.into_iter().map(|indexed| Arc::new(indexed.into())))
                .collect(),
        }
    }
}

impl AddressMap for FileMap {
    /// A relocatable object has no addresses, so for one, `address` is an offset into `.text`.
    fn locate(&self, address: u64) -> Place<'_> {
        let main = &self.modules[0];
        if main.is_relocatable() {
            return Place::within(main, main.address_in_section(".text", address));
        }
        // An index of saved kallsyms holds its modules at their run-time addresses.
        let mut others = self.modules[1..].iter().take_while(|module| !module.is_relocatable());
        let other = others.find(|module| matches!(module.symbol(LinkAddress(address)), Ok(Some(_))));
        Place::within(other.unwrap_or(main), Ok(LinkAddress(address)))
    }

    fn modules(&self) -> &[Arc<Module>] {
        &self.modules
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        (!module.is_relocatable()).then_some(address.0)
    }

    fn is_file(&self) -> bool {
        true
    }
}

/// A kernel at one moment of its layout's clock; `None` is the latest.
#[derive(Debug)]
pub struct KernelMap {
    pub kernel: Arc<Kernel>,
    pub time: Option<u64>,
}

impl AddressMap for KernelMap {
    fn locate(&self, address: u64) -> Place<'_> {
        self.kernel.locate(address, self.time)
    }

    fn modules(&self) -> &[Arc<Module>] {
        self.kernel.modules()
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        self.kernel.address_of(module, address, self.time)
    }

    fn claimants(&self, address: u64) -> Vec<Place<'_>> {
        self.kernel.claimants(address, self.time)
    }

    fn unavailable(&self) -> Option<&Miss> {
        self.kernel.unavailable()
    }

    fn kernel(&self) -> Option<&Kernel> {
        Some(&self.kernel)
    }
}
