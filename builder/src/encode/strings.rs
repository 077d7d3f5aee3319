//! Packs strings as a shared head and a tail.
//!
//! Mangled names repeat their beginnings, and kernels derive names
//! such as `__ksymtab_NAME` from others. Tails share their ends.

use crate::model::names::{Name, NameList, Names};
use foldhash::{HashMap, HashMapExt, HashSet};
use rayon::prelude::*;
use std::ops::Range;
use symidx_base::memory::large_vector;
use symidx_format::records::TextRef;

/// A head costs a lookup a further load, which a shorter one is not worth.
const MIN_HEAD_LENGTH: usize = 4;
/// What a head costs besides its bytes: its row, and wider references to it.
const HEAD_OVERHEAD: usize = 6;
/// The hottest names, which come first and are in half of all frames, stay whole.
const WHOLE_ONE_IN: usize = 32;
/// Bounds on a prefix that derives one name from another.
const MAX_PREFIX_LENGTH: usize = 32;
const MIN_PREFIX_USES: usize = 16;
/// Fewer names are not worth another thread.
pub const MIN_TASK: usize = 4096;

pub struct Packed {
    pub bytes: Vec<u8>,
    pub heads: Vec<[u32; 2]>,
    /// By name.
    pub references: Vec<TextRef>,
}

/// The first `length` bytes of `host`, which may be a longer head.
#[derive(Clone, Copy, Default)]
struct Head<'a> {
    host: &'a [u8],
    length: usize,
}

/// Every name, in byte order.
pub fn sort(names: &Names) -> Vec<Name> {
    order_by(names.len(), |number| names.get(Name::at(number))).map(Name::at).collect()
}

/// The numbers below `count`, in the order of their texts.
pub fn order_by<'a>(count: usize, text: impl Fn(u32) -> &'a [u8] + Sync) -> impl Iterator<Item = u32> {
    let mut keyed = large_vector(count);
    keyed.par_extend(
        (0..count as u32).into_par_iter().with_min_len(MIN_TASK).map(|it| (sort_key(text(it)), it)),
    );
    keyed.par_sort_unstable_by_key(|&([high, low], _)| u128::from(high) << 64 | u128::from(low));
    keyed
        .par_chunk_by_mut(|a, b| a.0 == b.0)
        .for_each(|run| run.sort_unstable_by_key(|it| (text(it.1), it.1)));
    keyed.into_iter().map(|(_, number)| number)
}

/// The first bytes as numbers, which settle most comparisons without a cache miss.
fn sort_key(text: &[u8]) -> [u64; 2] {
    let padded = || std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
    let key = u128::from_be_bytes(text.first_chunk().copied().unwrap_or_else(padded));
    [(key >> 64) as u64, key as u64]
}

/// The same for its last bytes, from the end.
fn key_from_end(text: &[u8]) -> u128 {
    let padded = || std::array::from_fn(|at| (text.len() + at).checked_sub(16).map_or(0, |at| text[at]));
    u128::from_le_bytes(text.last_chunk().copied().unwrap_or_else(padded))
}

pub fn reference(range: Range<usize>) -> TextRef {
    TextRef::new(0, range.start as u32, range.len() as u32)
}

/// Each name whole, after the bytes of `first`.
pub fn unpacked(first: &NameList, names: &NameList) -> Packed {
    let shift = first.bytes().len();
    let mut bytes = large_vector(shift + names.bytes().len());
    [first, names].iter().for_each(|it| bytes.extend_from_slice(it.bytes()));
    let references =
        names.iter().map(|(name, _)| names.range(name)).map(|it| reference(shift + it.start..shift + it.end));
    Packed { references: references.collect(), heads: vec![[0, 0]], bytes }
}

pub fn pack(names: &Names, sorted: &[Name]) -> Packed {
    let mut heads = vec![Head::default()];
    // `None` until decided.
    let mut head_of: Vec<Option<usize>> = vec![None; names.len()];
    head_of[..names.len() / WHOLE_ONE_IN].fill(Some(0));
    choose_prefixes(names, &mut heads, &mut head_of);
    let undecided: Vec<Name> =
        sorted.iter().copied().filter(|name| head_of[name.index()].is_none()).collect();
    choose_common_beginnings(names, &undecided, &mut heads, &mut head_of);

    // Names are numbered hottest first, so this order puts hot heads, then hot tails, together.
    let mut numbers = vec![0; heads.len()];
    let mut used = vec![heads[0]];
    let mut tails = Vec::with_capacity(names.len());
    for (name, text) in names.iter() {
        let head = head_of[name.index()].unwrap_or(0);
        if head != 0 && numbers[head] == 0 {
            numbers[head] = used.len() as u32;
            used.push(heads[head]);
        }
        tails.push((numbers[head], &text[heads[head].length..]));
    }
    let pieces: Vec<&[u8]> =
        used.iter().map(|head| head.host).chain(tails.iter().map(|&(_, tail)| tail)).collect();
    let (bytes, offsets) = lay_out(&pieces);
    let (head_offsets, tail_offsets) = offsets.split_at(used.len());
    Packed {
        bytes,
        heads: used.iter().zip(head_offsets).map(|(head, &offset)| [offset, head.length as u32]).collect(),
        references: tails
            .iter()
            .zip(tail_offsets)
            .map(|(&(head, tail), &offset)| TextRef::new(head, offset, tail.len() as u32))
            .collect(),
    }
}

/// Splits names that are a common prefix plus another name, which then stays whole.
fn choose_prefixes<'a>(names: &'a Names, heads: &mut Vec<Head<'a>>, head_of: &mut [Option<usize>]) {
    let all: Vec<_> = names.iter().collect();
    let derivations: Vec<(Name, &[u8], Name)> = (all.par_iter())
        .filter(|(_, text)| text.starts_with(b"__"))
        .filter_map(|&(name, text)| {
            let mut splits = (3..text.len().min(MAX_PREFIX_LENGTH)).filter(|&at| text[at - 1] == b'_');
            splits.find_map(|at| Some((name, &text[..at], names.find(&text[at..])?)))
        })
        .collect();
    let mut uses: HashMap<&[u8], usize> = HashMap::new();
    derivations.iter().for_each(|&(_, prefix, _)| *uses.entry(prefix).or_default() += 1);
    let common = derivations.iter().filter(|(_, prefix, _)| uses[prefix] >= MIN_PREFIX_USES);
    let bases: HashSet<Name> = common.clone().map(|&(_, _, base)| base).collect();

    let mut numbers = HashMap::new();
    for &(name, prefix, base) in common {
        head_of[base.index()] = Some(0);
        if !bases.contains(&name) {
            head_of[name.index()] = Some(*numbers.entry(prefix).or_insert_with(|| {
                heads.push(Head { host: prefix, length: prefix.len() });
                heads.len() - 1
            }));
        }
    }
}

/// A run of sorted names that share their first `length` bytes.
#[derive(Clone, Copy, Default)]
struct Run<'a> {
    length: usize,
    /// Where its names that have no head yet start in the waiting list.
    first_waiting: usize,
    /// A head chosen within it, which holds this run's bytes too.
    host: Option<&'a [u8]>,
}

/// Walks the trie of `sorted` bottom-up, making a head wherever it saves more than it costs.
fn choose_common_beginnings<'a>(
    names: &'a Names,
    sorted: &[Name],
    heads: &mut Vec<Head<'a>>,
    head_of: &mut [Option<usize>],
) {
    let mut waiting: Vec<Name> = Vec::new();
    let mut runs: Vec<Run> = Vec::new();
    for (position, &name) in sorted.iter().enumerate() {
        let text = names.get(name);
        let shared = sorted.get(position + 1).map_or(0, |&next| common_length(text, names.get(next)));
        let mut closed = Run { length: shared, first_waiting: waiting.len(), host: None };
        waiting.push(name);
        while let Some(run) = runs.pop_if(|run| run.length > shared) {
            let parent_length = runs.last().map_or(0, |parent| parent.length).max(shared);
            let gained = run.length - if parent_length < MIN_HEAD_LENGTH { 0 } else { parent_length };
            let mut host = run.host.or(closed.host);
            let cost = HEAD_OVERHEAD + if host.is_some() { 0 } else { run.length };
            if run.length >= MIN_HEAD_LENGTH && (waiting.len() - run.first_waiting) * gained > cost {
                waiting.drain(run.first_waiting..).for_each(|name| head_of[name.index()] = Some(heads.len()));
                heads.push(Head { host: host.get_or_insert(&text[..run.length]), length: run.length });
            }
            closed = Run { length: shared, first_waiting: run.first_waiting, host };
        }
        match runs.last_mut() {
            Some(parent) if parent.length == shared => parent.host = parent.host.or(closed.host),
            _ => runs.push(closed),
        }
    }
}

/// The length of the common beginning, short of splitting a UTF-8 character.
fn common_length(a: &[u8], b: &[u8]) -> usize {
    let mut length = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let is_continuation = |text: &[u8], at: usize| text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    while length > 0 && (is_continuation(a, length) || is_continuation(b, length)) {
        length -= 1;
    }
    length
}

/// Concatenates `pieces` in order, leaving out those that end another. Returns each one's offset.
fn lay_out(pieces: &[&[u8]]) -> (Vec<u8>, Vec<u32>) {
    let mut by_end: Vec<_> = pieces
        .par_iter()
        .zip(0..pieces.len() as u32)
        .map(|(piece, index)| (key_from_end(piece), index))
        .collect();
    by_end.par_sort_unstable_by(|a, b| {
        a.0.cmp(&b.0)
            .then_with(|| compare_from_end(pieces[a.1 as usize], pieces[b.1 as usize]))
            .then(a.1.cmp(&b.1))
    });
    let mut hosts = vec![0; pieces.len()];
    let mut host = None;
    for &(_, index) in by_end.iter().rev() {
        let index = index as usize;
        host = host.filter(|&host: &usize| pieces[host].ends_with(pieces[index])).or(Some(index));
        hosts[index] = host.unwrap_or(index);
    }

    let mut bytes = Vec::new();
    let mut ends = vec![None; pieces.len()];
    let offsets = pieces.iter().zip(hosts).map(|(piece, host)| {
        if piece.is_empty() {
            return bytes.len() as u32;
        }
        let end = *ends[host].get_or_insert_with(|| {
            bytes.extend_from_slice(pieces[host]);
            bytes.len()
        });
        (end - piece.len()) as u32
    });
    let offsets = offsets.collect();
    (bytes, offsets)
}

fn compare_from_end(mut a: &[u8], mut b: &[u8]) -> std::cmp::Ordering {
    while let (Some((rest_a, end_a)), Some((rest_b, end_b))) =
        (a.split_last_chunk::<8>(), b.split_last_chunk::<8>())
    {
        if end_a != end_b {
            return u64::from_le_bytes(*end_a).cmp(&u64::from_le_bytes(*end_b));
        }
        a = rest_a;
        b = rest_b;
    }
    a.iter().rev().cmp(b.iter().rev())
}
