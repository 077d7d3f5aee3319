//! A layout joined with its indexes.

use crate::layout::Layout;
use crate::select::{Reach, find_bundle};
use areas::{Area, Areas, Claim};
use arrange::Arrangement;
use foldhash::HashMap;
use sections::EM_X86_64;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use symidx_model::{Addresses, Indexed, LinkAddress, Miss, Module, Place, Reason, Stack, same_module_name};
use symidx_store::Indexer;

mod areas;
mod arrange;
mod sections;

/// A kernel and its modules at their run-time addresses.
#[derive(Debug)]
pub struct Kernel {
    arrangement: Arrangement,
    areas: Areas,
    /// The positions of each module's areas, by the module's own address.
    by_module: OnceLock<HashMap<usize, Vec<usize>>>,
}

impl Kernel {
    /// Finds the bundle by the layout's build ID, or failing that its release.
    pub fn find(layout: &Layout, indexer: &Indexer) -> Self {
        let bundle = find_bundle(layout, indexer, Reach::Servers, |id| indexer.by_build_id(id));
        Self::of_found(layout, bundle, indexer)
    }

    /// Uses `bundle`. Modules that it lacks are sought in the indexer's store by build ID.
    pub fn new(layout: &Layout, bundle: Indexed, indexer: &Indexer) -> Self {
        Self::of_found(layout, Ok(bundle), indexer)
    }

    /// Uses what a search for the bundle gave.
    pub fn of_found(layout: &Layout, bundle: Result<Indexed, Miss>, indexer: &Indexer) -> Self {
        let (arrangement, new) = Arrangement::new(layout, bundle, indexer);
        let mut areas = Areas::default();
        areas.update(|_| false, new);
        Self { arrangement, areas, by_module: OnceLock::new() }
    }

    /// Catches up with `layout`, in which only the module `name` has been loaded or unloaded.
    ///
    /// It is much quicker than placing the whole kernel again. What was known of that module is forgotten.
    pub fn update_module(&mut self, layout: &Layout, name: &str, indexer: &Indexer) {
        let loads = layout.modules.iter().filter(|module| same_module_name(&module.name, name));
        let new = loads.flat_map(|module| self.arrangement.add(layout, module, indexer)).collect();
        let modules = &self.arrangement.modules;
        self.areas
            .update(|area| area.module != 0 && same_module_name(modules[area.module].name(), name), new);
        self.by_module.take();
    }

    /// One answer for each address, with the modules that were loaded last.
    pub fn symbolize(&self, addresses: &[u64], kinds: Addresses) -> Stack {
        Stack::of(addresses, kinds, |address| self.locate(address, None)).with_unavailable(self.unavailable())
    }

    /// The kernel image.
    pub fn image(&self) -> &Arc<Module> {
        &self.arrangement.modules[0]
    }

    /// Why the image's addresses cannot be symbolized, if they cannot.
    pub fn unavailable(&self) -> Option<&Miss> {
        self.arrangement.unplaced.as_ref().or(self.arrangement.modules[0].miss())
    }

    /// Why the image has no bundle, if the layout's own names stand in for it.
    pub fn why_names_only(&self) -> Option<&Miss> {
        self.arrangement.image_miss.as_ref().filter(|_| self.image().miss().is_none())
    }

    /// Where `_stext` is: what to add to an offset from it.
    pub fn stext(&self) -> Option<u64> {
        self.arrangement.stext
    }

    /// The image, then every module of the bundle or the layout, loaded or not.
    pub fn modules(&self) -> &[Arc<Module>] {
        &self.arrangement.modules
    }

    /// The modules that could have been at `address` at `time`: more than one if it is ambiguous.
    pub fn claimants(&self, address: u64, time: Option<u64>) -> Vec<Place<'_>> {
        let address = self.unwrapped(address, time);
        let mut areas = Vec::new();
        self.areas.covering(address, time.unwrap_or(u64::MAX), |area| areas.push(area));
        let best = areas.iter().map(|area| rank(area)).max();
        areas
            .into_iter()
            .filter(|area| Some(rank(area)) == best)
            .map(|area| self.place_in(area, address))
            .collect()
    }

    /// Where `address` fell at `time`, which is on the layout's clock. `None` is the latest.
    pub fn locate(&self, address: u64, time: Option<u64>) -> Place<'_> {
        let address = self.unwrapped(address, time);
        match self.best(address, time) {
            Some((best, true)) if best.claim != Claim::Rough => Place::nowhere(Reason::Ambiguous),
            Some((best, _)) => self.place_in(best, address),
            None => {
                let of_modules = || self.unplaced_modules().filter(|_| self.may_hold_module(address));
                let miss = self.arrangement.unplaced.as_ref().or_else(of_modules);
                Place::nowhere(miss.map_or(Reason::Unmapped, |miss| miss.reason))
            }
        }
    }

    /// Why an address outside the image may yet be a module's, if the layout leaves that open.
    pub fn unplaced_modules(&self) -> Option<&Miss> {
        self.arrangement.unplaced_modules.as_ref()
    }

    fn may_hold_module(&self, address: u64) -> bool {
        const X86_64_IMAGE: Range<u64> = 0xffff_ffff_8000_0000..0xffff_ffff_c000_0000;
        const X86_64_MODULES: Range<u64> = 0xffff_ffff_a000_0000..0xffff_ffff_ff00_0000;
        /// Modules are within a call's reach of the image, or else in the kernel's half of memory.
        const REACH: u64 = 1 << 31;
        let is_x86_64 =
            self.image().indexed().is_none_or(|it| matches!(it.outline().machine(), 0 | EM_X86_64));
        match self.stext() {
            Some(stext) if is_x86_64 && X86_64_IMAGE.contains(&stext) => X86_64_MODULES.contains(&address),
            Some(stext) => {
                address.wrapping_sub(stext).wrapping_add(REACH) < 2 * REACH || (address & stext) >> 63 == 1
            }
            None => address >> 63 == 1,
        }
    }

    /// The area with the best claim to `address`, and whether another module's is as good.
    #[inline]
    fn best(&self, address: u64, time: Option<u64>) -> Option<(&Area, bool)> {
        let mut found: Option<(&Area, bool)> = None;
        self.areas.covering(address, time.unwrap_or(u64::MAX), |area| {
            found = Some(match found.filter(|(best, _)| rank(best) >= rank(area)) {
                Some((best, has_rival)) if rank(best) == rank(area) => (
                    if area.range.start < best.range.start { best } else { area },
                    has_rival || area.module != best.module,
                ),
                better => better.unwrap_or((area, false)),
            });
        });
        found
    }

    /// Where a module's address was at `time`.
    pub fn address_of(&self, module: &Arc<Module>, address: LinkAddress, time: Option<u64>) -> Option<u64> {
        let by_module = self.by_module.get_or_init(|| {
            let mut by_module = HashMap::<_, Vec<_>>::default();
            for (position, area) in self.areas.all().iter().enumerate() {
                by_module
                    .entry(Arc::as_ptr(&self.arrangement.modules[area.module]).addr())
                    .or_default()
                    .push(position);
            }
            by_module
        });
        let own =
            by_module.get(&Arc::as_ptr(module).addr())?.iter().map(|&position| &self.areas.all()[position]);
        let areas = own.filter(|area| area.is_live(time.unwrap_or(u64::MAX)) && !self.lacks_sections(area));
        let found = areas.filter_map(|area| {
            let offset = address
                .0
                .checked_sub(area.link_start)
                .filter(|&offset| offset < area.range.end - area.range.start)?;
            Some((Reverse(area.loaded_at), area.range.start + offset))
        });
        found.min().map(|(_, address)| address)
    }

    /// A 32-bit kernel's address may come sign-extended, or with the carry from adding an offset to `_stext`.
    /// This gives it as the areas have it.
    fn unwrapped(&self, address: u64, time: Option<u64>) -> u64 {
        const HIGH_HALF: u64 = u64::MAX << 32;
        if !self.arrangement.is_32_bit || !matches!((address >> 32) as u32, 0 | 1 | u32::MAX) {
            return address;
        }
        let spellings = [address & !HIGH_HALF, address | HIGH_HALF];
        spellings.into_iter().find(|&it| self.best(it, time).is_some()).unwrap_or(address)
    }

    /// Whether `area` is the memory of an indexed module, with no word on which section is where.
    fn lacks_sections(&self, area: &Area) -> bool {
        area.claim == Claim::Rough && self.arrangement.modules[area.module].indexed().is_some()
    }

    fn place_in(&self, area: &Area, address: u64) -> Place<'_> {
        let link = LinkAddress(area.link_start.wrapping_add(address - area.range.start));
        let link = if self.lacks_sections(area) { Err(Reason::MissingComponent) } else { Ok(link) };
        Place::within(&self.arrangement.modules[area.module], link)
    }
}

/// A later load proves that what was there has gone; otherwise the firmer claim wins.
fn rank(area: &Area) -> (Option<u64>, Claim) {
    (area.loaded_at, area.claim)
}
