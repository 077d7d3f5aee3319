//! The class `Frame`.

use crate::errors::Failure;
use crate::json::to_dict;
use crate::rows::RowHandle;
use pyo3::prelude::*;
use std::hash::{Hash, Hasher};
use symidx_symbolizer::report::{FrameReport, to_json};

/// A function, or an inlined call, and the place in its source. What is unknown is None.
#[pyclass(module = "symidx", frozen, eq, hash)]
pub struct Frame(Kept);

enum Kept {
    /// With the frame's depth in the row.
    Row(RowHandle, usize),
    Report(Box<FrameReport>),
}

impl Frame {
    pub fn of_row(row: &RowHandle, depth: usize) -> Self {
        Self(Kept::Row(row.clone(), depth))
    }

    pub fn of_report(report: &FrameReport) -> Self {
        Self(Kept::Report(Box::new(report.clone())))
    }

    fn report(&self) -> Result<FrameReport, Failure> {
        Ok(match &self.0 {
            Kept::Row(row, depth) => row.report()?.frames.swap_remove(*depth),
            Kept::Report(report) => (**report).clone(),
        })
    }

    fn fields(&self) -> (Option<&str>, Option<&str>, [Option<u32>; 3]) {
        (self.function(), self.file(), [self.line(), self.column(), self.start_line()])
    }
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl Hash for Frame {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fields().hash(hasher);
    }
}

#[pymethods]
impl Frame {
    /// The function's name.
    #[getter]
    fn function(&self) -> Option<&str> {
        match &self.0 {
            Kept::Row(row, depth) => row.frames()[*depth].function,
            Kept::Report(report) => report.function.as_deref(),
        }
    }

    /// The source file.
    #[getter]
    fn file(&self) -> Option<&str> {
        match &self.0 {
            Kept::Row(row, depth) => row.frames()[*depth].file,
            Kept::Report(report) => report.file.as_deref(),
        }
    }

    /// The address's line in the innermost frame. In the others, the line of the inlined call.
    #[getter]
    fn line(&self) -> Option<u32> {
        match &self.0 {
            Kept::Row(row, depth) => row.frames()[*depth].line.map(u32::from),
            Kept::Report(report) => report.line,
        }
    }

    /// The column on that line, from 1.
    #[getter]
    fn column(&self) -> Option<u32> {
        match &self.0 {
            Kept::Row(row, depth) => row.frames()[*depth].column.map(u32::from),
            Kept::Report(report) => report.column,
        }
    }

    /// The line on which the function is declared.
    #[getter]
    fn start_line(&self) -> Option<u32> {
        match &self.0 {
            Kept::Row(row, depth) => row.frames()[*depth].start_line.map(u32::from),
            Kept::Report(report) => report.start_line,
        }
    }

    /// The frame as `symidx lookup --json` gives it.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_dict(py, to_json(&self.report()?))
    }

    fn __str__(&self) -> PyResult<String> {
        Ok(self.report()?.to_string())
    }

    fn __repr__(&self) -> PyResult<String> {
        Ok(format!("<symidx.Frame {}>", self.report()?))
    }
}
