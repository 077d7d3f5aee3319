//! An open target, and the lookups in it. Nothing here needs the GIL.

use crate::answer::{Answer, Copied, Kept};
use crate::call::Warnings;
use crate::errors::Failure;
use crate::matched::Match;
use crate::query::{Given, Reading};
use crate::rows::{RowHandle, Rows, SharedRows};
use crate::sources::Sources;
use std::sync::Arc;
use symidx_symbolizer::report::MatchReport;
use symidx_symbolizer::{Error, Found, OpenOptions, Query, Search, Space, Spelling, Symbolizer, Target};

/// How many answers share their memory. One that is kept keeps the others' too.
const ROWS_TOGETHER: usize = 512;

pub struct Opened {
    view: View,
    pub has_layout: bool,
    pub warnings: Warnings,
}

enum View {
    Fixed(Arc<Space>),
    /// A process or the running kernel. Each call takes a look of its own, so that threads share no lock.
    Changing(Symbolizer, Target),
}

impl Opened {
    pub fn new(target: Target, sources: &Sources) -> Result<Self, Failure> {
        let (symbolizer, has_layout) = (sources.symbolizer(), sources.options.layout.is_some());
        let view = match target {
            Target::Process(_) | Target::Kernel if !has_layout => View::Changing(symbolizer, target),
            _ => View::Fixed(Arc::new(symbolizer.open(&target, &sources.options)?)),
        };
        Ok(Self { view, has_layout, warnings: sources.warnings.clone() })
    }

    fn space(&self) -> Result<Arc<Space>, Error> {
        match &self.view {
            View::Fixed(space) => Ok(space.clone()),
            View::Changing(symbolizer, target) => {
                symbolizer.open(target, &OpenOptions::default()).map(Arc::new)
            }
        }
    }

    fn copy(&self, found: &Found<'_>, spelling: Spelling) -> Result<Box<Copied>, Error> {
        found.miss.iter().for_each(|miss| self.warnings.explain(miss));
        Copied::new(found, spelling)
    }

    pub fn lookup(&self, given: Given, reading: &Reading) -> Result<Answer, Failure> {
        let copied = self.copy(&self.space()?.lookup(reading.query(&given))?, reading.spelling)?;
        Ok(Answer { query: Some(given), kept: Kept::Copied(copied) })
    }

    pub fn lookup_batch(&self, given: Vec<Given>, reading: &Reading) -> Result<Vec<Answer>, Failure> {
        let (space, mut answers) = (self.space()?, Vec::with_capacity(given.len()));
        // Rows keep their look at a process alive, which is larger than a stack's own text.
        let may_borrow = matches!(self.view, View::Fixed(_)) || given.len() >= ROWS_TOGETHER;
        for some in given.chunks(if reading.stack { usize::MAX } else { ROWS_TOGETHER }) {
            let mut queries = Vec::from_iter(some.iter().map(|one| reading.query(one)));
            if reading.stack {
                space.read_as_stack(&mut queries);
            }
            let kept = self.keep(&space, &queries, reading.spelling, may_borrow)?;
            answers.extend(kept.map(|kept| Answer { query: None, kept }));
        }
        answers.iter_mut().zip(given).for_each(|(answer, query)| answer.query = Some(query));
        Ok(answers)
    }

    /// Looks `queries` up. An answer becomes a row if it can, and is copied otherwise.
    fn keep(
        &self,
        space: &Arc<Space>,
        queries: &[Query<'_>],
        spelling: Spelling,
        may_borrow: bool,
    ) -> Result<impl Iterator<Item = Kept> + use<>, Error> {
        enum Slot {
            Row(usize),
            Copied(Box<Copied>),
        }
        let mut slots = Vec::with_capacity(queries.len());
        let rows = Arc::new(SharedRows::try_new((space.clone(), Default::default()), |(space, tables)| {
            let mut rows = Rows::new(tables, if may_borrow { queries.len() } else { 0 }, spelling);
            space.lookup_each(queries, |_, found, frames| -> Result<(), Error> {
                slots.push(match may_borrow.then(|| rows.push(found, frames)).flatten() {
                    Some(position) => Slot::Row(position),
                    None => Slot::Copied(self.copy(found, spelling)?),
                });
                Ok(())
            })?;
            rows.frames.shrink_to_fit();
            Ok::<_, Error>(rows)
        })?);
        Ok(slots.into_iter().map(move |slot| match slot {
            Slot::Row(position) => Kept::Row(RowHandle { rows: rows.clone(), position }),
            Slot::Copied(copied) => Kept::Copied(copied),
        }))
    }

    pub fn find(&self, search: Search<'_>, spelling: Spelling) -> Result<Vec<Match>, Failure> {
        let space = self.space()?;
        space.require_symbols()?;
        space.find(search).map(|matched| Ok(Match(MatchReport::new(&matched?, spelling)))).collect()
    }
}
