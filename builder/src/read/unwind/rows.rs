//! Rows from every origin, made into one list.

use crate::model::Unwind;
use crate::model::layers::{self, Layer};
use foldhash::HashMap;
use std::ops::Range;
use symidx_format::unwind::{Architecture, Cfa, Rule, Saved};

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

/// The rule of code that has moved the stack pointer down by `depth` since it was called, and has saved nothing.
pub fn derived_rule(architecture: Architecture, depth: i32) -> Rule {
    let mut rule = Rule::default();
    rule.is_derived = true;
    let mut offset = depth;
    match architecture.link_register() {
        Some(register) => rule.return_register = register,
        None => {
            rule.return_register = gimli::X86_64::RA.0 as u8;
            rule.return_address = Saved::AtCfa(-8);
            offset = depth.saturating_add(8);
        }
    }
    rule.cfa = Cfa::Register { register: architecture.stack_pointer(), offset };
    rule
}
