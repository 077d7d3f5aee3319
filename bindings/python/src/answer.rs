//! The class `Answer`.

use crate::errors::Failure;
use crate::frame::Frame;
use crate::json::to_dict;
use crate::query::Given;
use crate::rows::RowHandle;
use pyo3::prelude::*;
use pyo3::types::PyList;
use std::hash::{DefaultHasher, Hash, Hasher};
use symidx_symbolizer::report::{Report, to_json};
use symidx_symbolizer::{Error, Found, Module, Reason, Spelling};

/// What is at an address or a name, with the fields of `symidx lookup --json`. What is unknown is None.
#[pyclass(module = "symidx", frozen)]
pub struct Answer {
    /// A candidate has none.
    pub query: Option<Given>,
    pub kept: Kept,
}

pub enum Kept {
    Row(RowHandle),
    Copied(Box<Copied>),
}

/// An answer that owns its text.
pub struct Copied {
    report: Report,
    detail: Option<String>,
}

impl Copied {
    pub fn new(found: &Found<'_>, spelling: Spelling) -> Result<Box<Self>, Error> {
        let detail = found.miss.as_ref().map(|miss| miss.detail.clone());
        Ok(Box::new(Self { report: Report::new("", found, spelling)?, detail }))
    }
}

impl Answer {
    fn report(&self) -> Result<Report, Failure> {
        let mut report = match &self.kept {
            Kept::Row(row) => row.report()?,
            Kept::Copied(copied) => copied.report.clone(),
        };
        report.query = self.query.as_ref().map(Given::text);
        Ok(report)
    }

    fn others(&self, pick: fn(&Report) -> &Vec<Report>) -> Vec<Self> {
        let reports = self.copied().into_iter().flat_map(|copied| pick(&copied.report));
        let copies = reports.map(|report| Box::new(Copied { report: report.clone(), detail: None }));
        copies.map(|copied| Self { query: None, kept: Kept::Copied(copied) }).collect()
    }

    fn copied(&self) -> Option<&Copied> {
        if let Kept::Copied(copied) = &self.kept { Some(copied) } else { None }
    }
}

#[pymethods]
impl Answer {
    /// The int or the str that was asked. A candidate has none.
    #[getter]
    fn query(&self) -> Option<Given> {
        self.query.clone()
    }

    /// The address. In a module that is not loaded, an offset into `section`.
    #[getter]
    fn address(&self) -> Option<u64> {
        match &self.kept {
            Kept::Row(row) => Some(row.row().answer.address),
            Kept::Copied(copied) => copied.report.location.address.map(|hex| hex.0),
        }
    }

    /// The section, only for a name in a module that is not loaded.
    #[getter]
    fn section(&self) -> Option<&str> {
        self.copied()?.report.location.section.as_deref()
    }

    /// The program, library, kernel or kernel module that holds the address.
    #[getter]
    fn module(&self) -> Option<&str> {
        match &self.kept {
            Kept::Row(row) => row.row().answer.module.map(Module::name).filter(|name| !name.is_empty()),
            Kept::Copied(copied) => copied.report.location.module.as_deref(),
        }
    }

    /// The module's build ID, in hex.
    #[getter]
    fn build_id(&self) -> Option<String> {
        match &self.kept {
            Kept::Row(row) => row.row().answer.module?.build_id().map(ToString::to_string),
            Kept::Copied(copied) => copied.report.location.build_id.clone(),
        }
    }

    /// The ELF symbol that covers the address.
    #[getter]
    fn symbol(&self) -> Option<&str> {
        match &self.kept {
            Kept::Row(row) => row.row().symbol,
            Kept::Copied(copied) => copied.report.location.symbol.as_deref(),
        }
    }

    /// How far the address is past the symbol's start.
    #[getter]
    fn offset(&self) -> Option<u64> {
        match &self.kept {
            Kept::Row(row) => row.row().answer.offset,
            Kept::Copied(copied) => copied.report.location.offset,
        }
    }

    /// The symbol's size.
    #[getter]
    fn size(&self) -> Option<u64> {
        match &self.kept {
            Kept::Row(row) => row.row().answer.symbol?.size,
            Kept::Copied(copied) => copied.report.location.size,
        }
    }

    /// The function and the calls inlined there, innermost first. A miss has none.
    #[getter]
    fn frames<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        match &self.kept {
            Kept::Row(row) => PyList::new(py, (0..row.frames().len()).map(|depth| Frame::of_row(row, depth))),
            Kept::Copied(copied) => PyList::new(py, copied.report.frames.iter().map(Frame::of_report)),
        }
    }

    /// The other functions that have this very code, because they were folded into one.
    #[getter]
    fn folded(&self) -> PyResult<Vec<String>> {
        let is_plain =
            matches!(&self.kept, Kept::Row(row) if row.row().answer.symbol.is_none_or(|it| !it.is_folded));
        Ok(if is_plain { Vec::new() } else { self.report()?.folded })
    }

    /// Why it is a miss, such as "unknown_address".
    #[getter]
    fn reason(&self) -> Option<&'static str> {
        let reason = match &self.kept {
            Kept::Row(row) => row.row().answer.reason,
            Kept::Copied(copied) => copied.report.reason,
        };
        reason.map(Reason::as_str)
    }

    /// For a miss that can be mended, what went wrong and what to do.
    #[getter]
    fn detail(&self) -> Option<&str> {
        self.copied()?.detail.as_deref()
    }

    /// If the reason is "ambiguous", each place that it could be.
    #[getter]
    fn candidates(&self) -> Vec<Self> {
        self.others(|report| &report.candidates)
    }

    /// In a stack, the frames that tail calls have hidden before the next one, innermost first.
    #[getter]
    fn tail_calls(&self) -> Vec<Self> {
        self.others(|report| &report.tail_calls)
    }

    /// The answer as `symidx lookup --json` gives it.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_dict(py, to_json(&self.report()?))
    }

    fn __str__(&self) -> PyResult<String> {
        Ok(self.report()?.to_string())
    }

    fn __repr__(&self) -> PyResult<String> {
        Ok(format!("<symidx.Answer {}>", self.__str__()?.lines().next().unwrap_or_default()))
    }

    fn __eq__(&self, other: &Self) -> PyResult<bool> {
        Ok(self.report()? == other.report()?)
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.address(), self.symbol(), self.reason()).hash(&mut hasher);
        hasher.finish()
    }
}
