//! What bpftrace has printed of one map, however often.

use crate::profile::frame::Weight;
use crate::profile::recording::{Heading, Recording};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    /// The parts that are no stacks.
    pub words: Vec<String>,
    /// The recording's numbers, leaf first.
    pub frames: Vec<u32>,
}

#[derive(Default)]
struct Counts {
    sum: u64,
    /// In the last print that has the key, and in the one before that.
    last: u64,
    earlier: u64,
    print: u64,
}

#[derive(Default)]
pub struct Prints {
    counts: IndexMap<Key, Counts, RandomState>,
    /// How many have ended.
    ended: u64,
    is_open: bool,
    /// Whether a count has fallen or a key has gone, as after `clear()`.
    was_cleared: bool,
}

impl Prints {
    pub fn add(&mut self, key: Key, count: u64) {
        self.is_open = true;
        let counts = self.counts.entry(key).or_default();
        if std::mem::replace(&mut counts.print, self.ended) != self.ended {
            counts.earlier = std::mem::take(&mut counts.last);
        }
        counts.last = counts.last.saturating_add(count);
        counts.sum = counts.sum.saturating_add(count);
    }

    pub fn end_print(&mut self) {
        if std::mem::take(&mut self.is_open) {
            let has_fallen = |it: &Counts| it.print != self.ended || it.last < it.earlier;
            self.was_cleared = self.was_cleared || self.counts.values().any(has_fallen);
            self.ended += 1;
        }
    }

    pub fn finish(mut self, map: &str, recording: &mut Recording) {
        self.end_print();
        if self.ended > 1 && !self.was_cleared {
            let times = self.ended;
            recording.warn_of_loss(format_args!(
                "{map} is printed {times} times and never falls, as without clear(), so only its last print is used"
            ));
        }
        for (Key { words, frames }, counts) in self.counts {
            let count = if self.was_cleared { counts.sum } else { counts.last };
            let ids = [words.iter().find_map(|word| word.parse().ok()), None];
            let heading = Heading { command: &words.join(" "), event: map, ids, ..Heading::default() };
            if let Some(taken) = recording.begin(heading) {
                recording.add(taken, &frames, Weight { samples: count, period: count });
            }
        }
    }
}
