//! Turns symbols from any source into one sorted list, with a winner at each address.

use super::names::{Name, NameList};
use super::symbols::{Binding, Folding, Symbol, Symbols};
use rayon::slice::ParallelSliceMut;
use std::cmp::Reverse;
use symidx_base::memory::{large_vector, prefer_huge_pages};

/// A symbol as its source gave it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub address: u64,
    /// 0 if it has none.
    pub size: u64,
    /// Without a size, it reaches no further than this.
    pub limit: u64,
    pub is_code: bool,
    /// Whether it is declared a function or an object, rather than a bare label.
    pub is_typed: bool,
    pub binding: Binding,
}

impl Candidate {
    pub fn function(address: u64, size: u64) -> Self {
        Self { address, size, limit: address, is_code: true, is_typed: true, binding: Binding::Local }
    }
}

/// How to pick among aliases. A kernel's names should match its own output.
#[derive(Clone, Copy)]
pub enum Ranking {
    Program,
    Kernel,
    Module,
}

#[derive(Default)]
pub struct SymbolSet {
    names: NameList,
    candidates: Vec<(Name, Candidate)>,
}

impl SymbolSet {
    /// Their names take about `size` bytes.
    pub fn reserve(&mut self, count: usize, size: usize) {
        self.names.reserve(count, size);
        self.candidates.reserve(count + count / 16);
        prefer_huge_pages(&mut self.candidates);
    }

    pub fn add(&mut self, name: &[u8], candidate: Candidate) {
        self.candidates.push((self.names.push(name), candidate));
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.names.iter().any(|(_, other)| other == name)
    }

    pub fn finish(self, ranking: Ranking) -> Symbols {
        let Self { names, candidates } = self;
        let mut order = large_vector(candidates.len());
        order.extend(candidates.iter().zip(0u32..).map(|((_, it), position)| (it.address, position)));
        order.par_sort_unstable_by_key(|&(address, position)| {
            u128::from(address) << 32 | u128::from(position)
        });

        let mut list = large_vector(order.len());
        let mut enclosing_ends: Vec<u64> = Vec::new();
        let mut groups = order.chunk_by(|a, b| a.0 == b.0).peekable();
        let mut aliases = Vec::new();
        while let Some(group) = groups.next() {
            aliases.clear();
            aliases.extend(group.iter().map(|&(_, position)| candidates[position as usize]));
            if aliases.len() > 1 {
                // Several tables may hold one symbol. The first keeps its place.
                aliases.sort_by_key(|(name, _)| names.get(*name));
                aliases.dedup_by_key(|(name, _)| names.get(*name));
                aliases.sort_by_cached_key(|(name, candidate)| {
                    Reverse(rank(names.get(*name), candidate, ranking))
                });
            }
            let address = aliases[0].1.address;
            while enclosing_ends.pop_if(|end| *end <= address).is_some() {}
            let largest = aliases.iter().map(|(_, candidate)| candidate.size).max().unwrap_or(0);
            if largest > 0 {
                enclosing_ends.push(address.saturating_add(largest));
            }
            // A label stops at the next symbol, and with the symbol that holds it.
            let next = groups.peek().map_or(u64::MAX, |next| next[0].0);
            let label_end = enclosing_ends.last().map_or(next, |&end| end.min(next));
            list.extend(aliases.iter().map(|&(name, candidate)| Symbol {
                name,
                address,
                extent: match candidate.size {
                    0 => label_end.min(candidate.limit).saturating_sub(address).max(1),
                    size => size,
                },
                is_sized: candidate.size != 0,
                is_code: candidate.is_code,
                binding: candidate.binding,
                folding: Folding::None,
            }));
        }
        Symbols { names, list }
    }
}

/// Orders aliases: the lowest rank wins. `symidx lookup --help` states the rule.
fn rank<'a>(name: &'a [u8], candidate: &Candidate, ranking: Ranking) -> impl Ord + use<'a> {
    let is_weak = candidate.binding == Binding::Weak;
    let is_local = candidate.binding == Binding::Local;
    let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
    let is_decorated = name.iter().any(|byte| b"@.$".contains(byte)) && !name.ends_with(b"@plt");
    let (is_kernel, flags) = match ranking {
        Ranking::Program => (false, [is_decorated, is_local]),
        Ranking::Kernel => (true, [is_weak, false]),
        // The kernel takes a module's first symbol, and locals come first: `loop_exit`, not `cleanup_module`.
        Ranking::Module => (true, [is_weak, !is_local]),
    };
    (
        is_kernel && !candidate.is_code,
        candidate.size == 0,
        !candidate.is_typed,
        flags,
        underscores,
        is_weak,
        name,
    )
}
