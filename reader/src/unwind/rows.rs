use super::Rule;
use crate::{Error, Index, Object, Part};
use symidx_format::container::{Container, Kind};
use symidx_format::records::{self, Span};
use symidx_format::unwind::{self, Page, Rules, Runs};

const CORRUPT: Error = Error::Corrupt(Part::Unwind);

/// Addresses that share a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnwindRow {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// The rule.
    pub rule: Rule,
}

#[derive(Clone)]
pub(crate) struct Sections<'a> {
    objects: &'a [unwind::Object],
    pages: &'a [Page],
    runs: &'a [u8],
    rules: Rules<'a>,
}

impl<'a> Sections<'a> {
    /// `None` if they are absent or damaged, which must not cost the index its other answers.
    pub fn parse(container: &Container<'a>) -> Option<Self> {
        Some(Self {
            objects: records::parse(container.section(Kind::UNWIND_OBJECTS))
                .filter(|objects| !objects.is_empty())?,
            pages: records::parse(container.section(Kind::UNWIND_PAGES))?,
            runs: container.section(Kind::UNWIND_RUNS),
            rules: Rules::parse(container.section(Kind::UNWIND_RULES))?,
        })
    }
}

/// One object's part of the sections.
#[derive(Clone, Copy)]
struct Table<'a> {
    sections: &'a Sections<'a>,
    pages: &'a [Page],
    first_page: usize,
    rules: Span,
}

impl<'a> Table<'a> {
    #[inline]
    fn runs(self, page: usize) -> Result<Runs<'a>, Error> {
        Runs::of_page(self.sections.pages, self.first_page + page, self.sections.runs).ok_or(CORRUPT)
    }

    #[inline]
    fn rule(self, number: u32) -> Result<Rule, Error> {
        let columns = self.rules.range().nth(number as usize).and_then(|row| self.sections.rules.get(row));
        columns.map(Rule::from_columns).ok_or(CORRUPT)
    }

    fn rows_of(self, page: usize) -> impl Iterator<Item = Result<UnwindRow, Error>> + use<'a> {
        let runs = self.runs(page);
        let limit = self.pages.get(page + 1).map_or(u64::MAX, |next| next.address.get());
        let is_ordered = self.pages.get(page).is_some_and(|page| page.address.get() < limit);
        let failure = (runs.is_err() || !is_ordered).then_some(Err(CORRUPT));
        failure.into_iter().chain(runs.unwrap_or_default().filter_map(move |run| {
            let Some(run) = run.filter(|run| run.range.end <= limit) else { return Some(Err(CORRUPT)) };
            Some(self.rule(run.rule?).map(|rule| UnwindRow {
                start: run.range.start,
                end: run.range.end,
                rule,
            }))
        }))
    }
}

impl<'a> Object<'a> {
    #[inline]
    fn unwind_table(&self) -> Result<Option<Table<'a>>, Error> {
        if !self.has_unwind_rows() {
            return Ok(None);
        }
        let sections = self.index.unwind.as_ref().ok_or(CORRUPT)?;
        let record = sections.objects.get(self.position()).ok_or(CORRUPT)?;
        let pages = record.pages.of(sections.pages).ok_or(CORRUPT)?;
        Ok(Some(Table {
            sections,
            pages,
            first_page: record.pages.first.get() as usize,
            rules: record.rules,
        }))
    }

    /// The unwind rule at `address`. For a return address, ask for the byte before it.
    pub fn unwind_rule(&self, address: u64) -> Result<Option<Rule>, Error> {
        let Some(table) = self.unwind_table()? else { return Ok(None) };
        let after = table.pages.partition_point(|page| page.address.get() <= address);
        let Some(page) = after.checked_sub(1) else { return Ok(None) };
        for run in table.runs(page)? {
            let run = run.ok_or(CORRUPT)?;
            if address < run.range.end {
                return run.rule.map(|number| table.rule(number)).transpose();
            }
        }
        Ok(None)
    }

    /// Every unwind row, by address.
    pub fn unwind_rows(&self) -> impl Iterator<Item = Result<UnwindRow, Error>> + use<'a> {
        let table = self.unwind_table();
        let rows = (table.ok().flatten().into_iter())
            .flat_map(|table| (0..table.pages.len()).flat_map(move |page| table.rows_of(page)));
        table.err().map(Err).into_iter().chain(rows)
    }
}

impl Index<'_> {
    /// [`Object::unwind_rule`] of the first object.
    #[inline]
    pub fn unwind_rule(&self, address: u64) -> Result<Option<Rule>, Error> {
        self.main_object().unwind_rule(address)
    }
}
