//! The areas of a kernel's memory, searched by address and time.

use std::ops::Range;

/// How firmly an area claims its addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// Freed once its module had started, and perhaps reused.
    Init,
    /// All the memory of a module whose sections are unknown.
    Rough,
    Exact,
}

#[derive(Clone, Debug)]
pub struct Area {
    pub range: Range<u64>,
    pub module: usize,
    pub link_start: u64,
    pub claim: Claim,
    pub loaded_at: Option<u64>,
    pub unloaded_at: Option<u64>,
}

impl Area {
    pub fn new(start: u64, size: u64, module: usize, link_start: u64) -> Self {
        Self {
            range: start..start.saturating_add(size),
            module,
            link_start,
            claim: Claim::Exact,
            loaded_at: None,
            unloaded_at: None,
        }
    }

    pub fn is_live(&self, time: u64) -> bool {
        self.loaded_at.is_none_or(|loaded| loaded <= time)
            && self.unloaded_at.is_none_or(|unloaded| time < unloaded)
    }
}

/// Areas may overlap. A module that comes and goes all through a trace leaves thousands at one address.
#[derive(Debug, Default)]
pub struct Areas {
    /// By range, then by the time of loading.
    sorted: Vec<Area>,
    reaches: Vec<Reach>,
}

/// What bounds a search backward from an area.
#[derive(Clone, Copy, Debug, Default)]
struct Reach {
    /// Of all areas up to it.
    highest_end: u64,
    /// The first area of the same range, and the latest unloading since that one.
    first_alike: usize,
    latest_unload: u64,
}

fn order(area: &Area) -> (u64, u64, Option<u64>) {
    (area.range.start, area.range.end, area.loaded_at)
}

impl Areas {
    pub fn all(&self) -> &[Area] {
        &self.sorted
    }

    /// Drops the areas that `is_gone`, and adds those that are `new`.
    pub fn update(&mut self, is_gone: impl Fn(&Area) -> bool, new: Vec<Area>) {
        self.sorted.retain(|area| !is_gone(area));
        self.sorted.extend(new);
        // This sort takes one pass over what is in order already.
        self.sorted.sort_by_key(order);
        self.reaches.clear();
        let mut reach = Reach::default();
        for (position, area) in self.sorted.iter().enumerate() {
            if self.sorted[reach.first_alike].range != area.range {
                reach.first_alike = position;
                reach.latest_unload = 0;
            }
            reach.highest_end = reach.highest_end.max(area.range.end);
            reach.latest_unload = reach.latest_unload.max(area.unloaded_at.unwrap_or(u64::MAX));
            self.reaches.push(reach);
        }
    }

    /// Visits the areas that hold `address` at `time`. Of those with one range, it visits only the last loaded.
    #[inline]
    pub fn covering<'a>(&'a self, address: u64, time: u64, mut visit: impl FnMut(&'a Area)) {
        let mut end = self.sorted.partition_point(|area| area.range.start <= address);
        while end > 0 && self.reaches[end - 1].highest_end > address {
            let first = self.reaches[end - 1].first_alike;
            if let [only] = &self.sorted[first..end] {
                if only.range.contains(&address) && only.is_live(time) {
                    visit(only);
                }
            } else if self.sorted[first].range.contains(&address) {
                let loaded = self.sorted[first..end].partition_point(|area| area.loaded_at <= Some(time));
                let may_be_live = |&position: &usize| self.reaches[position].latest_unload >= time;
                let loads = (first..first + loaded).rev().take_while(may_be_live).map(|it| &self.sorted[it]);
                let mut last_load = None;
                for area in loads {
                    if last_load.is_some_and(|last| last != area.loaded_at) {
                        break;
                    }
                    if area.is_live(time) {
                        last_load = Some(area.loaded_at);
                        visit(area);
                    }
                }
            }
            end = first;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Area, Areas};

    #[test]
    fn the_search_finds_the_last_loaded_of_the_live_areas() {
        let mut state = 1u64;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % limit
        };
        for _ in 0..200 {
            let mut areas = Areas::default();
            for module in 0..12 {
                let [loaded_at, unloaded_at] = [(); 2].map(|()| below(8).checked_sub(2));
                let area = Area { loaded_at, unloaded_at, ..Area::new(below(3), 1 + below(2), module, 0) };
                areas.update(|old| old.module + 9 == module, vec![area]);
            }
            for (address, time) in
                (0..5).flat_map(|address| [0, 1, 3, 5, u64::MAX].map(|time| (address, time)))
            {
                let mut found = Vec::new();
                areas.covering(address, time, |area| found.push((area.loaded_at, area.module)));
                let live =
                    areas.all().iter().filter(|area| area.range.contains(&address) && area.is_live(time));
                let mut expected: Vec<_> = live.map(|area| (area.loaded_at, area.module)).collect();
                for list in [&mut found, &mut expected] {
                    list.sort_unstable();
                    let last = list.last().map(|it| it.0);
                    list.retain(|it| Some(it.0) == last);
                }
                assert_eq!(found, expected);
            }
        }
    }
}
