//! Rows from every origin, made into one list.

use crate::model::Unwind;
use crate::model::layers::{self, Layer};
use foldhash::HashMap;
use std::ops::Range;
use symidx_format::unwind::Rule;

/// Where a row came from. Of rows that overlap, the last kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Instructions,
    GoTable,
    DebugFrame,
    EhFrame,
    GoRuntime,
}

/// Rows as they are found: in any order, and perhaps overlapping.
#[derive(Default)]
pub struct UnwindRows {
    /// Each row's origin, the start of its function (the inner of two wins), and its rule.
    pub layers: Vec<Layer<(Origin, u64, u32)>>,
    rules: Vec<Rule>,
    numbers: HashMap<Rule, u32>,
}

impl UnwindRows {
    pub fn add(&mut self, origin: Origin, function: u64, range: Range<u64>, rule: Rule) {
        let number = *self.numbers.entry(rule).or_insert_with(|| {
            self.rules.push(rule);
            self.rules.len() as u32 - 1
        });
        self.layers.push(Layer::new(range, (origin, function, number)));
    }

    pub fn finish(self) -> Unwind {
        let mut rows: Vec<Layer<u32>> = Vec::new();
        for Layer { start, end, value: (_, _, rule) } in layers::flatten(self.layers) {
            match rows.last_mut() {
                Some(last) if last.end == start && last.value == rule => last.end = end,
                _ => rows.push(Layer::new(start..end, rule)),
            }
        }
        Unwind { rules: self.rules, rows }
    }
}
