//! A space that was opened without waiting for its large builds and its downloads.

use super::map::AddressMap;
use crate::cache::Resolver;
use crate::process::Mappings;
use foldhash::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use symidx_base::sync::lock;
use symidx_model::{Indexed, LinkAddress, Module, Place};

/// How often the symbolizer is asked whether it has better for a module. It has its own pauses between retries.
const ASK_EVERY: Duration = Duration::from_secs(1);

type Open = dyn Fn(&Arc<Resolver>) -> Box<dyn AddressMap> + Send + Sync;

/// Answers may borrow from any view, so each stays. One is added only if it has better for some module.
#[derive(Debug)]
struct View {
    map: Box<dyn AddressMap>,
    next: OnceLock<Box<View>>,
}

impl View {
    fn and_later(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |view| view.next.get().map(|next| &**next))
    }
}

/// An address gets the best that there is so far. A search needs all, and waits.
#[derive(derive_more::Debug)]
pub struct Settling {
    first: View,
    whole: OnceLock<Box<dyn AddressMap>>,
    resolver: Arc<Resolver>,
    /// When to ask again, by the address of the module.
    due: Mutex<HashMap<usize, Instant>>,
    #[debug(skip)]
    open: Box<Open>,
}

fn has_all_lines(module: &Module) -> bool {
    module.indexed().is_some_and(Indexed::has_all_lines)
}

fn rank(place: Place<'_>) -> Option<[bool; 3]> {
    place.module.map(|it| [it.indexed().is_some(), has_all_lines(it), !it.is_pending()])
}

impl Settling {
    /// Under a time limit, and in the background, the map stays as `open` first gave it.
    pub fn open(
        resolver: &Arc<Resolver>,
        open: impl Fn(&Arc<Resolver>) -> Box<dyn AddressMap> + Send + Sync + 'static,
    ) -> Box<dyn AddressMap> {
        let map = open(resolver);
        if !resolver.is_quick() {
            return map;
        }
        Box::new(Self {
            first: View { map, next: OnceLock::new() },
            whole: OnceLock::new(),
            resolver: resolver.clone(),
            due: Mutex::default(),
            open: Box::new(open),
        })
    }

    fn is_due(&self, module: &Arc<Module>) -> bool {
        if module.is_pending() && self.resolver.modules.is_underway(module) {
            return false;
        }
        let (now, mut due) = (self.resolver.clock().now(), lock(&self.due));
        let time = due.entry(Arc::as_ptr(module).addr()).or_insert(now);
        let is_due = now >= *time;
        if is_due {
            *time = now + ASK_EVERY;
        }
        is_due
    }

    fn locate_latest(&self, address: u64) -> Place<'_> {
        let last = self.first.and_later().last().unwrap_or(&self.first);
        let place = last.map.locate(address);
        if !place.module.is_some_and(|module| !has_all_lines(module) && self.is_due(module)) {
            return place;
        }
        let map = (self.open)(&self.resolver);
        if rank(map.locate(address)) <= rank(place) {
            return place;
        }
        last.next.get_or_init(|| Box::new(View { map, next: OnceLock::new() })).map.locate(address)
    }
}

impl AddressMap for Settling {
    #[inline]
    fn locate(&self, address: u64) -> Place<'_> {
        let place = self.first.map.locate(address);
        if place.module.is_none_or(|module| has_all_lines(module)) {
            place
        } else {
            self.locate_latest(address)
        }
    }

    fn locate_for_unwinding(&self, address: u64) -> Place<'_> {
        if self.is_file() { self.locate(address) } else { self.first.map.locate_for_unwinding(address) }
    }

    fn modules(&self) -> &[Arc<Module>] {
        self.whole.get_or_init(|| (self.open)(&self.resolver.patient().into())).modules()
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        let mut maps = self.first.and_later().map(|view| &view.map).chain(self.whole.get());
        maps.find_map(|map| map.address_of(module, address))
    }

    fn mappings(&self) -> Option<&Mappings> {
        self.first.map.mappings()
    }

    fn is_file(&self) -> bool {
        self.first.map.is_file()
    }
}
