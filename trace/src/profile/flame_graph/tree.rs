//! Merges stacks into the boxes of a flame graph.

use crate::profile::view::{Stack, View, Weights};

/// A box that is a smaller share of the whole than this is not written. It would take a zoom to a few samples.
const MIN_SHARE: f64 = 1e-4;
/// Only recursion goes deeper.
const MAX_DEPTH: usize = 1000;

pub struct Node {
    /// The heaviest of the frames that it stands for; `None` for the root.
    pub frame: Option<u32>,
    pub depth: usize,
    /// The weight of all that is to its left.
    pub start: u64,
    pub weights: Weights,
}

pub struct Tree {
    /// The root comes first, and each box before those that stand on it.
    pub nodes: Vec<Node>,
    /// The base's weight in stacks that are gone.
    pub vanished: u64,
}

fn sum(stacks: &[&Stack]) -> Weights {
    stacks.iter().fold(Weights::default(), |sum, stack| sum.plus(stack.weights))
}

impl Tree {
    pub fn of(view: &View) -> Self {
        let mut labels = Vec::from_iter(0..view.texts.len());
        labels.sort_unstable_by_key(|&label| &view.texts[label]);
        let mut ranks = vec![0; labels.len()];
        labels.into_iter().zip(0u32..).for_each(|(label, rank)| ranks[label] = rank);
        let ranks = Vec::from_iter(view.frames.iter().map(|frame| ranks[frame.label as usize]));

        let total = view.total();
        let mut tree = Self { nodes: Vec::new(), vanished: 0 };
        let mut stacks = Vec::from_iter(&view.stacks);
        let mut pending = vec![(Node { frame: None, depth: 0, start: 0, weights: total }, &mut stacks[..])];
        while let Some((node, stacks)) = pending.pop() {
            let frame_of = |stack: &Stack| view.path(stack).get(node.depth).copied();
            let rank_of = |stack: &Stack| frame_of(stack).map_or(u32::MAX, |frame| ranks[frame as usize]);
            // What a function weighs itself is at its right.
            stacks.sort_by_cached_key(|stack| (rank_of(stack), frame_of(stack)));
            let mut start = node.start;
            let first_child = pending.len();
            for alike in stacks.chunk_by_mut(|a, b| rank_of(a) == rank_of(b)) {
                let weights = sum(alike);
                let heaviest =
                    alike.chunk_by(|a, b| frame_of(a) == frame_of(b)).max_by_key(|same| sum(same).now);
                let frame = heaviest.and_then(|same| frame_of(same[0]));
                if frame.is_some() && weights.now == 0 {
                    tree.vanished = tree.vanished.saturating_add(weights.base);
                } else if frame.is_some()
                    && node.depth < MAX_DEPTH
                    && weights.now as f64 >= MIN_SHARE * total.now as f64
                {
                    pending.push((Node { frame, depth: node.depth + 1, start, weights }, alike));
                }
                start = start.saturating_add(weights.now);
            }
            pending[first_child..].reverse();
            tree.nodes.push(node);
        }
        tree
    }
}
