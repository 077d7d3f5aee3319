//! Which locations of a sample are instructions, and which are return addresses.

use std::collections::HashSet;
use symidx_symbolizer::AddressKind;

/// What is known of a profile's locations, by their IDs.
#[derive(Default)]
pub struct Stacks {
    pub in_kernel: HashSet<u64>,
    pub exception_entries: HashSet<u64>,
}

impl Stacks {
    /// Each of a sample's locations, with its kind. A process's first is where it entered the kernel.
    pub fn kinds<'a>(&'a self, ids: &'a [u64]) -> impl Iterator<Item = (u64, AddressKind)> + 'a {
        let callees = [None].into_iter().chain(ids.iter().map(Some));
        ids.iter().zip(callees).map(|(id, callee)| {
            let is_interrupted = callee.is_none_or(|callee| {
                self.exception_entries.contains(callee)
                    || self.in_kernel.contains(callee) && !self.in_kernel.contains(id)
            });
            (*id, if is_interrupted { AddressKind::Instruction } else { AddressKind::Return })
        })
    }
}
