//! The class `Layout`, and the arguments `layout` and `time`.

use crate::arguments::{FilePath, Many, wrong_type};
use crate::call::without_gil;
use crate::errors::Failure;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use std::path::{Path, PathBuf};
use symidx_symbolizer::{Store, kernel, printable};

/// Where a kernel and its modules were loaded, in one boot.
///
/// Each source is another Layout, or what `--layout` takes: a file, a folder with a saved proc and sys,
/// "SYMBOL=ADDRESS" or "[MODULE]=ADDRESS". Where two disagree, the later one wins.
#[pyclass(module = "symidx", frozen, eq)]
#[derive(PartialEq)]
pub struct Layout(kernel::Layout);

#[pymethods]
impl Layout {
    #[new]
    #[pyo3(signature = (*sources))]
    fn new(sources: &Bound<'_, PyTuple>) -> PyResult<Self> {
        Ok(Self(read(sources.py(), Some(sources.extract()?))?.unwrap_or_default()))
    }

    /// Reads the text of kallsyms, /proc/modules, VMCOREINFO, a log or a trace.
    #[staticmethod]
    fn from_text(text: &Bound<'_, PyAny>) -> PyResult<Self> {
        let bytes = bytes_of(text)?;
        without_gil(text.py(), || {
            let mut layout = kernel::Layout::default();
            layout
                .read_text(&symidx_base::text::decode_text(&bytes))
                .map_err(|miss| Failure::Layout(miss.detail))?;
            Ok(Self(layout))
        })
    }

    /// Reads what `to_json` or `symidx snapshot` wrote, in either form.
    #[staticmethod]
    fn from_snapshot(snapshot: &Bound<'_, PyAny>) -> PyResult<Self> {
        let bytes = bytes_of(snapshot)?;
        without_gil(snapshot.py(), || kernel::Layout::from_snapshot(&bytes).map(Self).map_err(unusable))
    }

    /// The layout of the running kernel.
    #[staticmethod]
    fn running(py: Python<'_>) -> PyResult<Self> {
        without_gil(py, || Ok(Self(kernel::Layout::running(Path::new("/"))?)))
    }

    /// The kernel's `uname -r`, if it is known.
    #[getter]
    fn release(&self) -> Option<&str> {
        self.0.release.as_deref()
    }

    /// The kernel's build ID in hex, if it is known.
    #[getter]
    fn build_id(&self) -> Option<String> {
        self.0.build_id.as_ref().map(ToString::to_string)
    }

    /// The layout as a snapshot, which reveals the KASLR slide.
    ///
    /// Without `all_names`, it leaves out the names that the kernel's bundle has, as `symidx snapshot` does.
    #[pyo3(signature = (*, all_names = true))]
    fn to_json(&self, py: Python<'_>, all_names: bool) -> PyResult<String> {
        let store = Store::from_env();
        without_gil(py, || {
            let mut layout = self.0.clone();
            if !all_names {
                layout.drop_indexed_names(&store);
            }
            String::from_utf8(layout.to_json().map_err(unusable)?).map_err(unusable)
        })
    }

    fn __repr__(&self) -> String {
        let release = printable(self.release().unwrap_or("an unnamed kernel"));
        format!("<symidx.Layout of {release}, modules: {}>", self.0.modules.len())
    }
}

fn unusable(why: impl ToString) -> Failure {
    Failure::Layout(why.to_string())
}

fn bytes_of(text: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    if let Ok(text) = text.cast::<PyString>() {
        return Ok(text.to_string_lossy().into_owned().into_bytes());
    }
    let bytes = text.cast::<PyBytes>().map_err(|_| wrong_type("str or bytes", text))?;
    Ok(bytes.as_bytes().to_vec())
}

/// One `--layout`.
pub enum Source {
    Read(Py<Layout>),
    Named(PathBuf),
}

impl FromPyObject<'_, '_> for Source {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.cast::<Layout>() {
            Ok(layout) => Ok(Self::Read(layout.to_owned().unbind())),
            Err(_) => value.extract().map(|FilePath(path)| Self::Named(path)),
        }
    }
}

/// All that `sources` say, or `None` if there are none.
pub fn read(py: Python<'_>, sources: Option<Many<Source>>) -> PyResult<Option<kernel::Layout>> {
    let sources = Many::or_none(sources);
    if sources.is_empty() {
        return Ok(None);
    }
    without_gil(py, || {
        let mut layout = kernel::Layout::default();
        for source in &sources {
            match source {
                Source::Read(other) => layout.merge(other.get().0.clone()),
                Source::Named(path) => layout.read_source(path).map_err(|error| match error {
                    kernel::LayoutError::Io(error) if error.raw_os_error().is_some() => {
                        Failure::File(path.clone(), error)
                    }
                    error => Failure::Layout(format!("{}: {error}", path.display())),
                })?,
            }
        }
        Ok(Some(layout))
    })
}

/// A moment on a layout's clock, given in seconds and held in nanoseconds.
pub struct Time(pub u64);

impl FromPyObject<'_, '_> for Time {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        // Rust writes a float with its shortest digits, and never with an exponent.
        let seconds = match value.cast::<PyString>() {
            Ok(text) => text.to_cow()?.into_owned(),
            Err(_) => value.extract::<f64>()?.to_string(),
        };
        let invalid = || PyValueError::new_err(format!("time is in seconds from 0, not {seconds:?}"));
        kernel::Layout::parse_time(&seconds).map(Self).ok_or_else(invalid)
    }
}
