//! A layout joined with its indexes.

use super::Layout;
use super::arrange::{Area, Arrangement, Claim, arrange};
use crate::{Addresses, Indexed, Indexer, LinkAddress, Miss, Module, Place, Reason, Space, Stack};
use std::cmp::Reverse;
use std::sync::Arc;

/// A kernel and its modules at their run-time addresses.
#[derive(Debug)]
pub struct Kernel {
    /// The image first.
    modules: Vec<Arc<Module>>,
    /// By start.
    areas: Vec<Area>,
    /// For each area, the highest end up to it, which bounds a backward search.
    highest_ends: Vec<u64>,
    /// Why the image has no address.
    unplaced: Option<Miss>,
    stext: Option<u64>,
    time: Option<u64>,
}

impl Kernel {
    /// Finds the bundle by the layout's build ID, or failing that its release.
    pub fn find(layout: &Layout, indexer: &Indexer) -> Self {
        let bundle = match (&layout.build_id, &layout.release) {
            (Some(id), _) => indexer.by_build_id(id),
            (None, release) => {
                let stored = release.as_ref().and_then(|release| indexer.store.find_release(release));
                stored.map(|stored| stored.indexed).ok_or_else(|| {
                    Reason::MissingSymbols
                        .because(format_args!("no bundle for this kernel in {}", indexer.store.describe()))
                })
            }
        };
        Self::of_found(layout, bundle, indexer)
    }

    /// Uses `bundle`. Modules that it lacks are sought in the indexer's store by build ID.
    pub fn new(layout: &Layout, bundle: Indexed, indexer: &Indexer) -> Self {
        Self::of_found(layout, Ok(bundle), indexer)
    }

    /// Uses what a search for the bundle gave.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn of_found(layout: &Layout, bundle: Result<Indexed, Miss>, indexer: &Indexer) -> Self {
        let Arrangement { modules, mut areas, stext, unplaced } = arrange(layout, bundle, indexer);
        areas.sort_by_key(|area| area.range.start);
        let ends = areas.iter().scan(0, |highest, area| {
            *highest = area.range.end.max(*highest);
            Some(*highest)
        });
        Self { highest_ends: ends.collect(), modules, areas, unplaced, stext, time: None }
    }

    /// One answer for each address, with the modules that were loaded last.
    pub fn symbolize(&self, addresses: &[u64], kinds: Addresses) -> Stack {
        self.stack(addresses, kinds, None)
    }

    /// As [`symbolize`](Self::symbolize), with the modules of one moment: nanoseconds on the layout's clock.
    pub fn symbolize_at(&self, time: u64, addresses: &[u64], kinds: Addresses) -> Stack {
        self.stack(addresses, kinds, Some(time))
    }

    fn stack(&self, addresses: &[u64], kinds: Addresses, time: Option<u64>) -> Stack {
        let mut stack = Stack::of(addresses, kinds, |address| self.locate_at(address, time));
        stack.unavailable = self.unavailable().cloned();
        stack
    }

    /// The kernel image.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn image(&self) -> &Arc<Module> {
        &self.modules[0]
    }

    /// Why the image's addresses cannot be symbolized, if they cannot.
    pub fn unavailable(&self) -> Option<&Miss> {
        self.unplaced.as_ref().or(self.modules[0].miss())
    }

    /// Where `_stext` is: what to add to an offset from it.
    pub fn stext(&self) -> Option<u64> {
        self.stext
    }

    /// Sets the time that [`Space::locate`] answers for. The default, `None`, is the latest.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn set_time(&mut self, time: Option<u64>) {
        self.time = time;
    }

    /// The modules that could have been at `address` at `time`: more than one if it is ambiguous.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn claimants(&self, address: u64, time: Option<u64>) -> Vec<Place<'_>> {
        let best = self.covering(address, time).map(rank).max();
        self.covering(address, time)
            .filter(|area| Some(rank(area)) == best)
            .map(|area| self.place_in(area, address))
            .collect()
    }

    /// Where `address` fell at `time`.
    ///
    /// Not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn locate_at(&self, address: u64, time: Option<u64>) -> Place<'_> {
        let Some(best) = self.covering(address, time).max_by_key(|area| (rank(area), area.range.start))
        else {
            return Place::nowhere(self.unplaced.as_ref().map_or(Reason::Unmapped, |miss| miss.reason));
        };
        let mut rivals = self
            .covering(address, time)
            .filter(|area| rank(area) == rank(best) && area.module != best.module);
        if best.claim != Claim::Rough && rivals.next().is_some() {
            return Place::nowhere(Reason::Ambiguous);
        }
        self.place_in(best, address)
    }

    fn covering(&self, address: u64, time: Option<u64>) -> impl Iterator<Item = &Area> {
        let after = self.areas.partition_point(|area| area.range.start <= address);
        let reaching = (0..after).rev().take_while(move |&position| self.highest_ends[position] > address);
        reaching
            .map(|position| &self.areas[position])
            .filter(move |area| area.range.contains(&address) && area.is_live(time.unwrap_or(u64::MAX)))
    }

    fn place_in(&self, area: &Area, address: u64) -> Place<'_> {
        Place::within(
            &self.modules[area.module],
            Ok(LinkAddress(area.link_start.wrapping_add(address - area.range.start))),
        )
    }
}

/// A later load proves that what was there has gone; otherwise the firmer claim wins.
fn rank(area: &Area) -> (Option<u64>, Claim) {
    (area.loaded_at, area.claim)
}

impl Space for Kernel {
    fn locate(&self, address: u64) -> Place<'_> {
        self.locate_at(address, self.time)
    }

    fn modules(&self) -> &[Arc<Module>] {
        &self.modules
    }

    fn address_of(&self, module: &Arc<Module>, address: LinkAddress) -> Option<u64> {
        let areas = self.areas.iter().filter(|area| {
            Arc::ptr_eq(&self.modules[area.module], module) && area.is_live(self.time.unwrap_or(u64::MAX))
        });
        let found = areas.filter_map(|area| {
            let offset = address
                .0
                .checked_sub(area.link_start)
                .filter(|&offset| offset < area.range.end - area.range.start)?;
            Some((Reverse(area.loaded_at), area.range.start + offset))
        });
        found.min().map(|(_, address)| address)
    }
}
