//! Joins samples with the process's part of their call chains, which the kernel may give only as it returns there.

use super::frame::{Unfinished, Weight};
use foldhash::HashMap;

#[derive(Default)]
pub struct Deferred(HashMap<u32, Thread>);

#[derive(Default)]
struct Thread {
    /// Its latest chain. Samples may still come with that cookie.
    known: Option<(u64, Vec<u32>)>,
    /// By cookie and key. A long stay in the kernel has many samples, and few stacks.
    waiting: HashMap<(u64, Vec<u32>), Weight>,
}

/// A stack's key and weight, and whether it is whole.
pub type Joined = (Vec<u32>, Weight, bool);

impl Deferred {
    /// Gives the sample back if it has all that it needs.
    pub fn hold(&mut self, Unfinished { mut key, weight, thread, cookie }: Unfinished) -> Option<Joined> {
        let Some(cookie) = cookie else { return Some((key, weight, true)) };
        let thread = self.0.entry(thread).or_default();
        match thread.known.as_ref().filter(|known| known.0 == cookie) {
            Some((_, frames)) => key.extend(frames),
            None => {
                thread.waiting.entry((cookie, key)).or_default().add(weight);
                return None;
            }
        }
        Some((key, weight, true))
    }

    /// All that the thread has waiting. Those of an earlier cookie will get no chain any more.
    pub fn join(&mut self, thread: u32, cookie: u64, frames: Vec<u32>) -> Vec<Joined> {
        let thread = self.0.entry(thread).or_default();
        let joined = thread.waiting.drain().map(|((own, mut key), weight)| {
            key.extend(frames.iter().filter(|_| own == cookie));
            (key, weight, own == cookie)
        });
        let mut joined = Vec::from_iter(joined);
        joined.sort_by(|a, b| a.0.cmp(&b.0));
        thread.known = Some((cookie, frames));
        joined
    }

    pub fn finish(self) -> Vec<Joined> {
        let waiting = self.0.into_values().flat_map(|thread| thread.waiting);
        let mut rest = Vec::from_iter(waiting.map(|((_, key), weight)| (key, weight, false)));
        rest.sort_by(|a, b| a.0.cmp(&b.0));
        rest
    }
}
