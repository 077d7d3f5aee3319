//! The answers of a batch, kept without an allocation for each name.
//!
//! A row holds all that was looked up, with its names demangled. It borrows them from its modules' tables of
//! names, and only their Python strings are left to be made.

use self_cell::self_cell;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use symidx_symbolizer::report::Report;
use symidx_symbolizer::{Answer, Error, Found, Frame, HeldNames, Module, Space, Spelling, Text};

self_cell!(
    /// Some rows, with the space and the tables that they borrow from.
    pub struct SharedRows {
        owner: (Arc<Space>, Tables),
        #[covariant]
        dependent: Rows,
    }
);

pub type Tables = elsa::sync::FrozenVec<Box<HeldNames>>;

pub struct Rows<'a> {
    tables: &'a Tables,
    modules: Vec<Names<'a>>,
    pub spelling: Spelling,
    pub answers: Vec<Row<'a>>,
    pub frames: Vec<FrameRow<'a>>,
}

pub struct Row<'a> {
    pub answer: Answer<'a>,
    pub symbol: Option<&'a str>,
    /// Among the frames of all the rows.
    pub frames: Range<usize>,
}

pub struct FrameRow<'a> {
    pub function: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<NonZeroU32>,
    pub column: Option<NonZeroU32>,
    pub start_line: Option<NonZeroU32>,
}

/// A module, with its table.
type Names<'a> = (&'a Module, &'a HeldNames);

/// The outer `None` is for a text that the module does not remember.
#[inline(always)]
fn spell<'a>(
    names: Option<Names<'a>>,
    text: Option<Text<'_>>,
    spelling: Spelling,
) -> Option<Option<&'a str>> {
    let Some(text) = text else { return Some(None) };
    let (module, table) = names?;
    Some(Some(module.spell_into(Some(table), text, spelling).ok()?.text))
}

impl<'a> Rows<'a> {
    pub fn new(tables: &'a Tables, count: usize, spelling: Spelling) -> Self {
        Self {
            tables,
            modules: Vec::new(),
            spelling,
            answers: Vec::with_capacity(count),
            frames: Vec::with_capacity(4 * count),
        }
    }

    /// Returns the new row's position, or `None` if a row cannot hold all that was found.
    #[inline]
    pub fn push(&mut self, found: &Found<'a>, frames: &[Frame<'a>]) -> Option<usize> {
        let Found { answer, address, candidates, miss, .. } = found;
        if *address != Some(answer.address)
            || !candidates.is_empty()
            || miss.is_some()
            || !found.tail_calls.is_empty()
        {
            return None;
        }
        let names = answer.module.and_then(|module| self.names_of(module));
        let symbol = spell(names, answer.symbol.map(|symbol| symbol.name), self.spelling)?;
        let first = self.frames.len();
        if frames.iter().try_for_each(|frame| self.push_frame(frame, names)).is_none() {
            self.frames.truncate(first);
            return None;
        }
        self.answers.push(Row { answer: *answer, symbol, frames: first..self.frames.len() });
        Some(self.answers.len() - 1)
    }

    #[inline]
    fn names_of(&mut self, module: &'a Module) -> Option<Names<'a>> {
        self.modules.iter().copied().rfind(|known| std::ptr::eq(known.0, module)).or_else(|| {
            self.modules.push((module, self.tables.push_get(module.hold_names()?.into())));
            self.modules.last().copied()
        })
    }

    #[inline]
    fn push_frame(&mut self, frame: &Frame<'a>, names: Option<Names<'a>>) -> Option<()> {
        let number = |number: Option<u32>| number.and_then(NonZeroU32::new);
        self.frames.push(FrameRow {
            function: spell(names, frame.function, self.spelling)?,
            file: spell(names, frame.file, Spelling::Mangled)?,
            line: number(frame.line),
            column: number(frame.column),
            start_line: number(frame.start_line),
        });
        Some(())
    }
}

/// One row of a batch.
#[derive(Clone)]
pub struct RowHandle {
    pub rows: Arc<SharedRows>,
    pub position: usize,
}

impl RowHandle {
    pub fn row(&self) -> &Row<'_> {
        &self.rows.borrow_dependent().answers[self.position]
    }

    pub fn frames(&self) -> &[FrameRow<'_>] {
        &self.rows.borrow_dependent().frames[self.row().frames.clone()]
    }

    /// What the command would print, less the query.
    pub fn report(&self) -> Result<Report, Error> {
        Report::of_answer(&self.row().answer, self.rows.borrow_dependent().spelling)
    }
}
